"""From each dimension's range to its values."""

import math

from autotune.engine.bucketing import spacing
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.inputs import Axes, BucketInputs, Range, Ranges
from autotune.engine.bucketing.limits import MAX_BUCKETS, refuse_too_large, refuse_too_many
from autotune.engine.variables import range_variable


def axes_of(inputs: BucketInputs, ranges: Ranges) -> Axes:
    if inputs.strategy == "lin":
        keep = inputs.release.lin_keeps_below_min
        sizes = {
            name: spacing.linear_count(low, step, high, keep) for name, (low, step, high) in ranges.items()
        }
        _refuse_oversize(sizes)
    axes = {dimension: _values(inputs, dimension, values) for dimension, values in ranges.items()}
    _refuse_oversize({dimension: len(values) for dimension, values in axes.items()})
    return axes


def _refuse_oversize(sizes: dict[str, int]) -> None:
    prompt, decode = (
        math.prod(max(size, 1) for dimension, size in sizes.items() if dimension.startswith(phase))
        for phase in ("PROMPT", "DECODE")
    )
    if MAX_BUCKETS < prompt + decode < 10**60:
        refuse_too_many(prompt + decode, f" ({prompt:,} prompt and {decode:,} decode, before filters)")
    refuse_too_many(prompt + decode)


def _values(inputs: BucketInputs, dimension: str, values: Range) -> list[int]:
    low, step, high = values[:3]
    if inputs.strategy == "pad" and (steps := (high - low) // step + 1) > MAX_BUCKETS:
        refuse_too_many(steps, f" at most in {range_variable(dimension, '*')} alone")
    for value in values:
        refuse_too_large(value, range_variable(dimension, "*"))
    if inputs.strategy == "lin":
        return spacing.linear(low, step, high, inputs.release.lin_keeps_below_min)
    if inputs.strategy == "pad":
        return list(spacing.padding_limited(*values))
    return family_of(inputs.release).exp_values(inputs, dimension, values)
