"""The ways in which the engine spaces values between a minimum and a maximum.

Floating-point steps keep the engine's order of operations: its rounding noise moves real buckets.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

from autotune.core.traffic import Ints

Counts = TypeVar("Counts", int, Ints)


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def round_up(value: Counts, step: int | Counts) -> Counts:
    return -(-value // step) * step


def doublings(value: float) -> int:
    return math.ceil(math.log2(value))


def _ramp(low: int, step: int, high: int) -> list[int]:
    values = [low] if low < step and low <= high else []
    while low and values and values[-1] * 2 < step and values[-1] * 2 <= high:
        values.append(values[-1] * 2)
    return values


def _first_multiple(low: int, step: int, keep_below_min: bool) -> int:
    return step if keep_below_min else max(step, round_up(low, step))


def linear(low: int, step: int, high: int, keep_below_min: bool = False) -> list[int]:
    """Doubles up to the step, then takes its multiples. A maximum off that grid is left out."""
    return [*_ramp(low, step, high), *range(_first_multiple(low, step, keep_below_min), high + 1, step)]


def linear_count(low: int, step: int, high: int, keep_below_min: bool) -> int:
    multiples = (high - _first_multiple(low, step, keep_below_min)) // step + 1
    return len(_ramp(low, step, high)) + max(0, multiples)


def dividing(low: int, step: int, high: int, unit: int) -> tuple[int, int, int]:
    """The nearest linear range, in multiples of `unit`, that ends exactly at `high`."""
    sizes = range(max(unit, min(step, high) // unit * unit), 0, -unit)
    step = next(size for size in sizes if high % size == 0)
    return min(round_up(max(low, 1), unit), step), step, high


def exp_range(low: int, step: int, high: int) -> tuple[int, int, int, int]:
    """With the engine's usual limit: one value for each doubling."""
    return low, step, high, doublings(high) + 1


def _powers(low: float, high: float, n: int) -> Iterator[float]:
    return (low * (high / low) ** ((1.0 / (n - 1)) * i) for i in range(n))


def _nearest_unused(target: float, grid: range, used: set[int]) -> int | None:
    if not grid:
        return None
    middle = min(max(int((target - grid.start) // grid.step), 0), len(grid) - 1)
    below = next((value for value in grid[middle::-1] if value not in used), None)
    above = next((value for value in grid[middle + 1 :] if value not in used), None)
    unused = [value for value in (below, above) if value is not None]
    return min(unused, key=lambda value: abs(value - target), default=None)


def _filled(powers: Iterator[float], grid: range, pinned_at: int | None) -> set[int]:
    """A power that rounds to a value already taken moves to the nearest free place on the grid."""
    values: set[int] = set()
    for i, power in enumerate(powers):
        value: int | None = grid.stop - 1 if i == pinned_at else math.ceil(power / grid.step) * grid.step
        if value in values:
            value = _nearest_unused(power, grid, values)
        if value is None:
            break
        values.add(value)
    return values


def exponential_filled(low: int, step: int, high: int, n: int, pin: bool = False) -> list[int]:
    if n == 1:
        return [high]
    return sorted(_filled(_powers(low, high, n), range(low, high + 1, step), n - 1 if pin else None))


def exponential(
    low: int, step: int, high: int, n: int, *, pin: bool, seeds: tuple[int, ...], clamp: bool
) -> list[int]:
    """A minimum among `seeds` is kept as it is, and the powers then start from the step."""
    if n == 1:
        return [high]
    seeded = low in seeds
    values = [math.ceil(power / step) * step for power in _powers(step if seeded else low, high, n)]
    if pin:
        values[-1] = high
    kept = sorted({*values, low} if seeded else set(values))
    if clamp and kept[-1] > high:
        kept[-1] = high
    return sorted(set(kept))


def half_exponential(low: int, step: int, high: int, n: int) -> list[int]:
    """Half of the values are powers up to high / n; the rest are evenly spaced from there."""
    half, turn = n // 2, high / n
    values = _filled(_powers(low, turn, half), range(low, high + 1, step), None)
    stride = (high - turn) / (n - half)
    values |= {math.ceil((turn + j * stride) / step) * step for j in range(1, n - half + 1)}
    return sorted(values)


@lru_cache(maxsize=256)
def padding_limited(low: int, step: int, high: int, pad_max: int, pad_percent: int) -> tuple[int, ...]:
    """Keeps a value where skipping it would pad by more than `pad_max` or `pad_percent`."""
    pad_max = pad_max or high
    values, value = [low], low
    while value <= high:
        if value <= step:
            value = max(1, 2 * value)
            if value <= high:
                values.append(value)
            continue
        waste = value + step - values[-1] - 1
        wasteful = waste / (value + step) > pad_percent / 100 or waste > pad_max
        if value != values[-1] and (wasteful or value % pad_max == 0):
            values.append(value)
        value += step
    return tuple(values if values[-1] == high else [*values, high])
