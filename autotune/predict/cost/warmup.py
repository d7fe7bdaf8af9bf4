"""Seconds of warm-up: a fixed part, a price per bucket, and a sampler run per decode batch size."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.traffic import Floats, Ints
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost.served_model import ServedModel


class WarmupConstants(NamedTuple):
    """Seconds for a dense BF16 model of 32 layers."""

    fixed: float
    first_bucket: float  # what the first bucket of a phase takes on top
    prompt_bucket: float
    prompt_token: float
    decode_bucket: float
    capture_share: float  # of a bucket's fixed price, which is saved where no graph is captured
    layer_power: float  # how the prices grow with the number of layers
    fp8: float
    experts: float = 3.0  # how much longer routed experts take to compile; a guess, where no log says
    sampler: float = 0.6  # for each decode batch size


# Read from published start-up logs; benchmarks/fit_cost_model.py sets the two side by side.
_LAZY = WarmupConstants(3.0, 0.0, 0.9, 5e-5, 0.6, 0.45, 1.0, 3.0)
_LAZY_PLUGIN = WarmupConstants(3.0, 0.0, 1.2, 5e-5, 1.4, 0.45, 0.3, 3.0, experts=1.3, sampler=0.9)
_COMPILED = WarmupConstants(3.0, 5.0, 1.35, 7e-5, 0.95, 0.0, 0.5, 1.0)
_CONTEXT_TOKEN = 1.5e-5  # this and the next two are seconds for each; guesses, left to a calibration
_DECODE_SEQUENCE = 3e-4
_DECODE_TOKEN = 2e-7
_CACHED_RECIPE_SHARE = 23 / 66  # Llama 3.1 8B in BF16, in vllm-gaudi's warm-up guide

# Compile time need not grow in a straight line, so a calibration prices each band of a size apart.
# The edges, in tokens, are guesses that divide the usual bucket lists.
_BAND_EDGES = {
    "prompt_size": (512, 2048, 8192),
    "prompt_context": (1024, 4096),
    "decode_size": (2**16, 2**19),
}


def band_names(term: str) -> list[str]:
    return [f"{term}_from_{edge}" for edge in (0, *_BAND_EDGES[term])]


def _banded(term: str, seconds_per_token: float, tokens: Floats | Ints) -> dict[str, Floats]:
    edges = pairwise((0, *_BAND_EDGES[term], np.inf))
    return {
        name: seconds_per_token * (np.minimum(np.maximum(tokens, low), high) - low)
        for name, (low, high) in zip(band_names(term), edges, strict=True)
    }


def _constants(served: ServedModel) -> WarmupConstants:
    if served.lazy_plugin:
        return _LAZY_PLUGIN
    return _COMPILED if served.mode == "compiled" else _LAZY


def _compile_effort(served: ServedModel) -> float:
    constants, model = _constants(served), served.model
    depth: float = (model.layers / 32) ** constants.layer_power
    return depth * (constants.fp8 if served.fp8 else 1) * (constants.experts if model.experts else 1)


def compile_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """Each bucket's seconds without its graph, by the factor that scales them."""
    constants, effort = _constants(served), _compile_effort(served)
    batch, compiling = buckets[:, 0].astype(np.float64), effort * (1 - constants.capture_share)
    if phase == "prompt":
        context = batch * buckets[:, 2] * served.block_size
        return {
            "prompt_bucket": np.full(len(buckets), compiling * constants.prompt_bucket),
            **_banded("prompt_size", effort * constants.prompt_token, batch * buckets[:, 1]),
            **_banded("prompt_context", effort * _CONTEXT_TOKEN, context),
        }
    return {
        "decode_bucket": np.full(len(buckets), compiling * constants.decode_bucket),
        "decode_batch": effort * _DECODE_SEQUENCE * batch,
        **_banded("decode_size", effort * _DECODE_TOKEN, served.decode_tokens(buckets)),
    }


def capture_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """What capturing each bucket's graph adds."""
    constants = _constants(served)
    capturing = _compile_effort(served) * constants.capture_share
    if phase == "decode":
        return {"decode_capture": np.full(len(buckets), capturing * constants.decode_bucket)}
    return {
        "prompt_capture": np.full(len(buckets), capturing * constants.prompt_bucket),
        "prompt_capture_size": capturing * constants.prompt_token * buckets[:, 0] * buckets[:, 1],
    }


def bucket_terms(served: ServedModel, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    return compile_terms(served, phase, buckets) | capture_terms(served, phase, buckets)


def phase_terms(served: ServedModel, phase: Phase, buckets: Ints, graphs: Ints) -> dict[str, float]:
    """A phase's seconds by factor. `graphs` are those of its buckets that are captured."""
    if not len(buckets):
        return {}
    terms = compile_terms(served, phase, buckets) | capture_terms(served, phase, graphs)
    return summed(terms) | {"first_bucket": first_bucket_seconds(served)}


def summed(terms: dict[str, Floats]) -> dict[str, float]:
    return {name: float(each.sum()) for name, each in terms.items()}


def first_bucket_seconds(served: ServedModel) -> float:
    return _constants(served).first_bucket * _compile_effort(served)


def shared_terms(served: ServedModel, decode_batch_sizes: int) -> dict[str, float]:
    """What belongs to neither phase."""
    constants, tower = _constants(served), served.model.tower
    sampler = constants.sampler if served.release.warms_sampler else 0.0
    terms = {"fixed_warmup": constants.fixed, "sampler": sampler * decode_batch_sizes}
    if tower and served.tower_warmups:  # a guess: each shape costs what a prompt bucket of that depth does
        each = constants.prompt_bucket * (tower.layers / 32) ** constants.layer_power
        terms["prompt_bucket"] = each * served.tower_warmups
    return terms


def stall_seconds(served: ServedModel, factors: Factors) -> float:
    """An unwarmed shape is compiled like a bucket, and gets no graph."""
    constants = _constants(served)
    prompt = constants.prompt_bucket * factors["prompt_bucket"]
    decode = constants.decode_bucket * factors["decode_bucket"]
    return (prompt + decode) / 2 * (1 - constants.capture_share) * _compile_effort(served)


def cached_share(served: ServedModel) -> float:
    """The share of a cold warm-up that is left once the recipe cache is filled."""
    return _CACHED_RECIPE_SHARE / (_constants(served).fp8 if served.fp8 else 1)
