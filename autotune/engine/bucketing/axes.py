"""From each dimension's range to its values."""

import math

from autotune.core.errors import InputError
from autotune.engine.bucketing import spacing
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.limits import MAX_BUCKETS, refuse_too_large, refuse_too_many
from autotune.engine.bucketing.ranges import Range, Ranges
from autotune.engine.variables import range_variable

Axes = dict[str, list[int]]
_MAX_EXP_LIMIT = 2000


def axes_of(inputs: BucketInputs, ranges: Ranges) -> Axes:
    if inputs.strategy == "lin":
        keep = inputs.release.lin_keeps_below_min
        sizes = {
            name: spacing.linear_count(low, step, high, keep) for name, (low, step, high) in ranges.items()
        }
        _refuse_oversize(sizes)
    axes = {dimension: _values(inputs, dimension, values) for dimension, values in ranges.items()}
    _refuse_oversize({dimension: len(values) for dimension, values in axes.items()})
    if _adds_whole_cache(inputs) and max(axes["DECODE_BLOCK"], default=0) < inputs.kv_blocks:
        axes["DECODE_BLOCK"].append(inputs.kv_blocks)
    return axes


def _adds_whole_cache(inputs: BucketInputs) -> bool:
    if inputs.release.family == "B":
        stated = range_variable("DECODE_BLOCK", "MAX") in inputs.env
        return inputs.contiguous_pa and inputs.strategy == "lin" and not stated
    return inputs.contiguous_pa and inputs.release.family == "C"


def _refuse_oversize(sizes: dict[str, int]) -> None:
    prompt, decode = (
        math.prod(max(size, 1) for dimension, size in sizes.items() if dimension.startswith(phase))
        for phase in ("PROMPT", "DECODE")
    )
    if MAX_BUCKETS < prompt + decode < 10**60:
        refuse_too_many(prompt + decode, f" ({prompt:,} prompt and {decode:,} decode, before filters)")
    refuse_too_many(prompt + decode)


def _values(inputs: BucketInputs, dimension: str, values: Range) -> list[int]:
    low, step, high, *rest = values
    if inputs.strategy == "pad" and (steps := (high - low) // step + 1) > MAX_BUCKETS:
        refuse_too_many(steps, f" at most in {range_variable(dimension, '*')} alone")
    for value in values:
        refuse_too_large(value, range_variable(dimension, "*"))
    if inputs.strategy == "lin":
        return spacing.linear(low, step, high, inputs.release.lin_keeps_below_min)
    if inputs.strategy == "pad":
        return list(spacing.padding_limited(*values))
    return _exponential(inputs, dimension, low, step, high, rest[0])


def _exponential(
    inputs: BucketInputs, dimension: str, low: int, step: int, high: int, limit: int
) -> list[int]:
    release = inputs.release
    if release.family == "C":
        return spacing.exponential(
            low,
            step,
            high,
            limit,
            pin=inputs.contiguous_pa,
            seeds=release.exp_seeds,
            clamp=release.exp_clamps,
        )
    if release.family == "A":
        if limit > _MAX_EXP_LIMIT:
            name = range_variable(dimension, "LIMIT")
            raise InputError(
                f"{name} asks for {limit:,} values; the limit is {_MAX_EXP_LIMIT:,}.", "Lower it."
            )
        return spacing.exponential_filled(low, step, high, limit)
    if dimension == "PROMPT_SEQ" and inputs.max_model_len >= release.split_queries_from and limit >= 4:
        return spacing.half_exponential(low, step, high, limit)
    return spacing.exponential_filled(low, step, high, limit, pin=inputs.contiguous_pa)
