"""From each dimension's range to its values."""

import math

from autotune.core.errors import InputError
from autotune.engine import spacing
from autotune.engine.inputs import Inputs
from autotune.engine.limits import MAX_BUCKETS, refuse_too_large, refuse_too_many
from autotune.engine.ranges import Range, Ranges
from autotune.engine.variables import range_variable

Axes = dict[str, list[int]]
_MAX_EXP_LIMIT = 2000


def axes_of(given: Inputs, ranges: Ranges) -> Axes:
    if given.strategy == "lin":
        keep = given.release.lin_keeps_below_min
        sizes = {
            name: spacing.linear_count(low, step, high, keep) for name, (low, step, high) in ranges.items()
        }
        _refuse_oversize(sizes)
    axes = {dimension: _values(given, dimension, values) for dimension, values in ranges.items()}
    _refuse_oversize({dimension: len(values) for dimension, values in axes.items()})
    if _adds_whole_cache(given) and max(axes["DECODE_BLOCK"], default=0) < given.cache:
        axes["DECODE_BLOCK"].append(given.cache)
    return axes


def _adds_whole_cache(given: Inputs) -> bool:
    if given.release.family == "B":
        stated = range_variable("DECODE_BLOCK", "MAX") in given.env
        return given.contiguous and given.strategy == "lin" and not stated
    return given.contiguous and given.release.family == "C"


def _refuse_oversize(sizes: dict[str, int]) -> None:
    prompt, decode = (
        math.prod(max(size, 1) for dimension, size in sizes.items() if dimension.startswith(phase))
        for phase in ("PROMPT", "DECODE")
    )
    if MAX_BUCKETS < prompt + decode < 10**60:
        refuse_too_many(prompt + decode, f" ({prompt:,} prompt and {decode:,} decode, before filters)")
    refuse_too_many(prompt + decode)


def _values(given: Inputs, dimension: str, values: Range) -> list[int]:
    low, step, high, *rest = values
    if given.strategy == "pad" and (steps := (high - low) // step + 1) > MAX_BUCKETS:
        refuse_too_many(steps, f" at most in {range_variable(dimension, '*')} alone")
    for value in values:
        refuse_too_large(value, range_variable(dimension, "*"))
    if given.strategy == "lin":
        return spacing.linear(low, step, high, given.release.lin_keeps_below_min)
    if given.strategy == "pad":
        return list(spacing.padding_limited(*values))
    return _exponential(given, dimension, low, step, high, rest[0])


def _exponential(given: Inputs, dimension: str, low: int, step: int, high: int, limit: int) -> list[int]:
    release = given.release
    if release.family == "C":
        return spacing.exponential(
            low, step, high, limit, pin=given.contiguous, seeds=release.exp_seeds, clamp=release.exp_clamps
        )
    if release.family == "A":
        if limit > _MAX_EXP_LIMIT:
            name = range_variable(dimension, "LIMIT")
            raise InputError(
                f"{name} asks for {limit:,} values; the limit is {_MAX_EXP_LIMIT:,}.", "Lower it."
            )
        return spacing.exponential_filled(low, step, high, limit)
    if dimension == "PROMPT_SEQ" and given.length >= release.split_queries_from and limit >= 4:
        return spacing.half_exponential(low, step, high, limit)
    return spacing.exponential_filled(low, step, high, limit, pin=given.contiguous)
