"""A pick on other devices, tensor-parallel sizes and precisions."""

import itertools
from collections.abc import Iterator, Sequence
from typing import cast

from autotune.core.candidate import Candidate, Device
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.engine.faults.avoid import avoid_faults
from autotune.predict.cost.served_model import served_model

PRECISIONS = ("bf16", "fp8")
_SCALES = "maxabs_quant.json"  # only that there is one matters to a prediction


def precision_of(candidate: Candidate, model: ModelShape) -> str:
    return served_model(candidate, model).scope.precision


def comparisons(
    name: str,
    candidate: Candidate,
    model: ModelShape,
    devices: Sequence[str],
    sizes: Sequence[int],
    precisions: Sequence[str],
) -> Iterator[tuple[str, Candidate]]:
    """Every combination but the study's own."""
    own = candidate.settings.device, candidate.settings.tensor_parallel_size, precision_of(candidate, model)
    setups = itertools.product(devices or own[:1], sizes or own[1:2], precisions or own[2:])
    for device, size, precision in dict.fromkeys(setups):
        if (device, size, precision) != own:
            # A cache size that was pinned or read from a log holds for the study's own set-up only.
            settings = candidate.settings.but(
                device=cast(Device, device), tensor_parallel_size=size, kv_blocks=None
            )
            moved, label = candidate.but(settings=settings), f"{name} on {size} x {device}"
            if precision != own[2]:
                moved = _in_precision(moved, model, precision)
            yield f"{label} in {precision}" if precisions else label, moved


def _in_precision(candidate: Candidate, model: ModelShape, precision: str) -> Candidate:
    """FP8 is Intel Neural Compressor's, for the weights and the KV cache."""
    if model.quantization or model.fp8_checkpoint:
        raise InputError(
            f"{model.name} is a quantized checkpoint, so it does not run in {precision}.",
            "Sweep the model's BF16 checkpoint to compare precisions.",
        )
    env = {name: value for name, value in candidate.env.items() if name != "QUANT_CONFIG"}
    settings = candidate.settings.but(dtype="bfloat16", quantization=None, kv_cache_dtype="auto")
    if precision == "fp8":
        env["QUANT_CONFIG"], settings = _SCALES, settings.but(quantization="inc", kv_cache_dtype="fp8_inc")
    return avoid_faults(candidate.but(env=env, settings=settings))[0]
