"""The values that each range variable may take, and the variables that a choice among them stands for."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from autotune.core.candidate import Phase, Strategy
from autotune.engine.bucketing.inputs import Ranges
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import dimensions
from autotune.engine.bucketing.spacing import ceil_div
from autotune.engine.coverage.configure import range_dimensions
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.variables import range_variable
from autotune.search.placement.grids import query_multiple

Choices = dict[str, list[int]]
REPAIR_COVERAGE = "repair_coverage"  # a switch beside the variables: move the choice until it covers
_PARTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64)  # a step is the top over one of these
_PAD_PERCENTS = [
    5,
    10,
    15,
    20,
    25,
    30,
    35,
    40,
    45,
    50,
]  # around the default of 25; the engine takes no more than 50
_MOST_PER_PHASE = 2500  # buckets: a longer list is slow to build, and far too slow to warm
_MOST_QUERIES = 128  # each has about a dozen contexts, so more would warm for hours
_LIKE_PERCENTS = (50, 25, 15, 10, 5)
_QUERY_PADDING = range_variable("PROMPT_QUERY", "PAD_MAX")
_LIMITS = [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20]  # to past the default, which is about log2 of the top


@dataclass(frozen=True)
class RangeSpace:
    """One phase under one strategy. The choices of each variable ascend."""

    strategy: Strategy
    choices: Choices
    dimensions: tuple[str, ...]
    bounds: Mapping[str, tuple[int, int]]
    covering: Callable[[Mapping[str, int]], Mapping[str, int]]

    def variables(self, chosen: Mapping[str, int]) -> dict[str, int]:
        """The choice, repaired where the engine would refuse it or drop its top value."""
        values = {name: value for name, value in chosen.items() if name != REPAIR_COVERAGE}
        if chosen.get(REPAIR_COVERAGE):
            repaired = self.covering(values)
            return {name: value if name in self.bounds else repaired[name] for name, value in values.items()}
        for dimension in self.dimensions if self.strategy != "exp" else ():
            low, step, high = (range_variable(dimension, field) for field in ("MIN", "STEP", "MAX"))
            if self.strategy == "lin" and high not in self.bounds:
                values[high] = ceil_div(values[high], values[step]) * values[step]
            if low not in self.bounds:
                values[low] = min(values[low], values[step], values[high])
        return values

    def like(self, ranges: Ranges) -> Iterator[dict[str, int]]:
        """Covering choices with about the minima and steps of `ranges`, from coarse to fine."""
        wished = {
            range_variable(dimension, field): value
            for dimension, values in ranges.items()
            for field, value in zip(("MIN", "STEP"), values, strict=False)
        }
        for percent in _LIKE_PERCENTS if self.strategy == "pad" else _LIKE_PERCENTS[:1]:
            chosen = {}
            for name, values in self.choices.items():
                wish = percent if name.endswith("PAD_PERCENT") else wished.get(name, math.inf)
                chosen[name] = max((value for value in values if value <= wish), default=values[0])
            yield chosen
            if _QUERY_PADDING in chosen:
                yield chosen | {_QUERY_PADDING: self.choices[_QUERY_PADDING][0]}

    def at_positions(self, positions: Mapping[str, float]) -> dict[str, int]:
        """Each from 0 for the least choice to 1 for the greatest. Without one, only a maximum is high."""
        chosen = {}
        for name, values in self.choices.items():
            position = positions.get(name, float(name.endswith("MAX")))
            chosen[name] = values[min(int(position * len(values)), len(values) - 1)]
        return chosen

    def is_too_long(self, values: Mapping[str, int]) -> bool:
        """Known before the list is built, which takes long for a huge one."""
        if self.strategy != "lin":
            return False
        spans = (
            [values[range_variable(each, field)] for field in ("MAX", "STEP")] for each in self.dimensions
        )
        return math.prod(high // step + 1 for high, step in spans if high > 1) > _MOST_PER_PHASE


def range_space(
    plan: BucketPlan,
    strategy: Strategy,
    phase: Phase,
    tops: tuple[int, int, int],
    block_bound: int,
    bounds: Mapping[str, tuple[int, int]],
) -> RangeSpace:
    """`tops` are the largest batch, query and blocks that must be covered."""
    choices: Choices = {}
    names = range_dimensions(plan.release, strategy)[phase]
    if strategy == "exp" and plan.family.obeys_exp_limit:
        names = tuple(name for name in dimensions(plan.release) if name.startswith(phase.upper()))
    for dimension in names:
        fields = {"LIMIT": _LIMITS} if strategy == "exp" else _fields(plan, strategy, dimension, tops)
        choices |= {range_variable(dimension, field): values for field, values in fields.items()}
    for name in choices.keys() & bounds.keys():
        low, high = bounds[name]
        choices[name] = sorted({low, high, *(value for value in choices[name] if low <= value <= high)})
    if strategy == "lin":
        choices[REPAIR_COVERAGE] = [0, 1]
    return RangeSpace(strategy, choices, names, bounds, lambda wish: covering_ranges(plan, wish, block_bound))


def with_decode_batches(space: RangeSpace, batches: Sequence[int]) -> RangeSpace:
    """Only the linear steps that list all of these sizes: a range doubles up to its step."""
    low, step = (range_variable("DECODE_BS", field) for field in ("MIN", "STEP"))
    if step not in space.choices:
        return space
    steps = [
        each
        for each in space.choices[step]
        if all(size % each == 0 or size in _doublings(1, each) for size in batches)
    ]
    return replace(
        space, choices=space.choices | {low: space.choices[low][:1], step: steps or space.choices[step]}
    )


def _fields(plan: BucketPlan, strategy: Strategy, dimension: str, tops: tuple[int, int, int]) -> Choices:
    block, kind = plan.inputs.block_size, dimension.split("_")[1]
    if kind == "BS":
        top = plan.max_prompt_batch if plan.release.v1 and dimension == "PROMPT_BS" else tops[0]
        may_cut = dimension == "PROMPT_BS" and not plan.release.v1
        fields = _batch_fields(top, exact=strategy == "lin", may_cut=may_cut)
    elif kind == "QUERY":
        fields = _length_fields(tops[1], query_multiple(plan), exact=strategy == "lin", may_cut=False)
    elif kind == "SEQ":
        top = tops[1] if dimension == "PROMPT_SEQ" else tops[2]
        fields = _length_fields(top, block, exact=False, may_cut=True)
    else:
        fields = _block_fields(max(tops[2], 1), from_zero=kind == "CTX")
    top = fields["MAX"][-1]
    if strategy == "pad":
        unit = query_multiple(plan) if kind == "QUERY" else 1
        paddings = {max(unit, ceil_div(top, parts * unit) * unit) for parts in (1, 2, 4, 8, 16)}
        if kind == "QUERY" and top <= _MOST_QUERIES * plan.layout.query_unit:
            paddings.add(plan.layout.query_unit)  # only a query for every block covers a long length's end
        fields["PAD_MAX"] = sorted(paddings)
        fields["PAD_PERCENT"] = _PAD_PERCENTS if top > 1 else [25]
    return fields


def _doublings(low: int, high: int) -> list[int]:
    return [low << power for power in range(max(high // low, 1).bit_length())]


def _batch_fields(top: int, *, exact: bool, may_cut: bool) -> Choices:
    """`exact`: the top is only warmed if it is on the step's grid, and a larger batch cannot be formed."""
    steps = {*_doublings(1, top), *(ceil_div(top, parts) for parts in _PARTS)}
    if may_cut:
        return {"MIN": [1], "STEP": _doublings(1, top), "MAX": sorted({*_doublings(1, top), top})}
    kept = sorted(step for step in steps if not exact or top % step == 0)
    return {"MIN": sorted({*_doublings(1, top), top}), "STEP": kept, "MAX": [top]}


def _length_fields(top: int, unit: int, *, exact: bool, may_cut: bool) -> Choices:
    steps = {ceil_div(top, parts * unit) * unit for parts in _PARTS} | set(_doublings(unit, top))
    kept = sorted({step for step in steps if top % step == 0} | {top} if exact else steps)
    cuts = {ceil_div(top * eighths, 8 * unit) * unit for eighths in range(1, 8)} if may_cut else set()
    lows = _doublings(unit, min(top, 16 * unit))  # a higher minimum only pads the short requests
    return {"MIN": lows, "STEP": kept, "MAX": sorted({top, *cuts})}


def _block_fields(top: int, *, from_zero: bool) -> Choices:
    unit = 1 if top < 512 else 8  # under 2% of the top, and gives rounder numbers
    steps = {ceil_div(top, parts * unit) * unit for parts in _PARTS} | set(_doublings(unit, top))
    # Minima about half a doubling apart, up to where a light load would be mostly padding.
    lows = sorted({*_doublings(1, min(top, 1024)), *_doublings(3, min(top, 1024))})
    return {"MIN": [0] if from_zero else lows, "STEP": sorted(steps), "MAX": [top]}
