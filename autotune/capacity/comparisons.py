"""A pick on other devices, tensor-parallel sizes and precisions."""

import itertools
from collections.abc import Iterator, Sequence
from typing import cast

from autotune.core.candidate import Candidate, Device
from autotune.core.errors import InputError
from autotune.core.model.shape import ModelShape
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.coverage.guards import complete_bucket_list
from autotune.engine.faults.avoid import avoid_faults
from autotune.engine.memory import without_cache_size
from autotune.engine.variables import uses_contiguous_pa
from autotune.predict.cost.served_model import served_model
from autotune.predict.predictor import Predictor
from autotune.workload.fixed import fixed_workload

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
            # A cache size that was stated or read from a log holds for the study's own set-up only.
            settings = without_cache_size(candidate.settings)
            settings = settings.but(device=cast(Device, device), tensor_parallel_size=size)
            moved, label = candidate.but(settings=settings), f"{name} on {size} x {device}"
            if precision != own[2]:
                moved = _in_precision(moved, model, precision)
            yield f"{label} in {precision}" if precisions else label, _refitted(moved, model)


def _refitted(candidate: Candidate, model: ModelShape) -> Candidate:
    """Under contiguous PA a bucket file's top follows the cache."""
    if candidate.bucket_list is None or not uses_contiguous_pa(candidate):
        return candidate
    try:
        plan = Predictor(model, fixed_workload(1, 1, 1)).plan(candidate)
    except InputError:  # its row says why
        return candidate
    decodes = [each for each in complete_bucket_list(plan, plan.decode, window_floor=False) if each[1] == 1]
    return with_bucket_list(candidate, (*plan.prompt, *decodes))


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
