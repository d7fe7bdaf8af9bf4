"""Seconds of warm-up: a fixed part, a price per bucket, and a sampler run per decode batch size."""

from typing import NamedTuple

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.traffic import Floats, Ints
from autotune.predict.deployment import Deployment
from autotune.predict.factors import Factors


class WarmupConstants(NamedTuple):
    """Seconds for a dense BF16 model of 32 layers."""

    fixed: float
    first_bucket: float  # what the first bucket of a phase takes on top
    prompt_bucket: float
    prompt_token: float
    decode_bucket: float
    capture_share: float  # of a bucket's price, saved where the fork captures no graph
    layer_power: float  # how the prices grow with the number of layers
    fp8: float


# Read from published start-up logs; benchmarks/fit_cost_model.py sets the two side by side.
_LAZY = WarmupConstants(3.0, 0.0, 0.9, 5e-5, 0.6, 0.45, 1.0, 3.0)
_COMPILED = WarmupConstants(3.0, 5.0, 1.35, 7e-5, 0.95, 0.0, 0.5, 1.0)
_CONTEXT_TOKEN = 4e-6
_DECODE_SEQUENCE = 3e-4
_DECODE_TOKEN = 2e-7
_SAMPLER = 0.6
_EXPERTS = 3.0
_CACHED_RECIPE_SHARE = 23 / 66  # Llama 3.1 8B in BF16, in vllm-gaudi's warm-up guide


def _constants(deployment: Deployment) -> WarmupConstants:
    return _COMPILED if deployment.mode == "compiled" else _LAZY


def _compile_effort(deployment: Deployment) -> float:
    constants, model = _constants(deployment), deployment.model
    depth: float = (model.layers / 32) ** constants.layer_power
    return depth * (constants.fp8 if deployment.fp8 else 1) * (_EXPERTS if model.experts else 1)


def bucket_terms(deployment: Deployment, phase: Phase, buckets: Ints) -> dict[str, Floats]:
    """Each bucket's seconds, by the factor that scales them."""
    constants, effort = _constants(deployment), _compile_effort(deployment)
    batch = buckets[:, 0].astype(np.float64)
    if phase == "prompt":
        return {
            "prompt_bucket": np.full(len(buckets), effort * constants.prompt_bucket),
            "prompt_size": effort * constants.prompt_token * batch * buckets[:, 1],
            "prompt_context": effort * _CONTEXT_TOKEN * deployment.block_size * batch * buckets[:, 2],
        }
    return {
        "decode_bucket": np.full(len(buckets), effort * constants.decode_bucket),
        "decode_batch": effort * _DECODE_SEQUENCE * batch,
        "decode_size": effort * _DECODE_TOKEN * deployment.decode_tokens(buckets),
    }


def phase_terms(deployment: Deployment, phase: Phase, buckets: Ints, graphs: int) -> dict[str, float]:
    """A phase's seconds by factor, when `graphs` of its buckets are captured."""
    if not len(buckets):
        return {}
    terms = {name: float(each.sum()) for name, each in bucket_terms(deployment, phase, buckets).items()}
    terms[f"{phase}_bucket"] *= 1 - _constants(deployment).capture_share * (1 - graphs / len(buckets))
    return terms | {"first_bucket": first_bucket_seconds(deployment)}


def first_bucket_seconds(deployment: Deployment) -> float:
    return _constants(deployment).first_bucket * _compile_effort(deployment)


def shared_terms(deployment: Deployment, decode_batch_sizes: int) -> dict[str, float]:
    """What belongs to neither phase. Only the plugin from 0.11 warms its sampler."""
    sampler = _SAMPLER if deployment.release.family == "C" else 0.0
    return {"fixed_warmup": _constants(deployment).fixed, "sampler": sampler * decode_batch_sizes}


def stall_seconds(deployment: Deployment, factors: Factors) -> float:
    """An unwarmed shape is compiled like a bucket, and gets no graph."""
    constants = _constants(deployment)
    prompt = constants.prompt_bucket * factors["prompt_bucket"]
    decode = constants.decode_bucket * factors["decode_bucket"]
    return (prompt + decode) / 2 * (1 - constants.capture_share) * _compile_effort(deployment)


def cached_share(deployment: Deployment) -> float:
    """The share of a cold warm-up that is left once the recipe cache is filled."""
    return _CACHED_RECIPE_SHARE / (_constants(deployment).fp8 if deployment.fp8 else 1)
