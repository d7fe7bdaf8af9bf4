"""Replayed shapes as a placement problem: which values each dimension may take, and what each cell costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.traffic import Floats, Ints, PhaseShapes
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.guards import can_warm
from autotune.predict.cost.prices import BucketPrices
from autotune.search.harm.forwards import spread
from autotune.search.placement.first_fit import Choice, Grid, Mask

_QUERY_MULTIPLE = 32  # finer sizes would save little padding, and make the grid larger
_AXIS_VALUES = 64  # enough for every query size up to the usual token budget


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid, and the bucket that each of its cells stands for (rows x columns x 3)."""

    grid: Grid
    cells: Ints
    dimensions: tuple[int, int]

    def locate(self, shapes: Ints) -> tuple[Ints, Ints]:
        return _locate(self.cells, self.dimensions, shapes)

    def buckets(self, chosen: Mask) -> list[Bucket]:
        return [(batch, query, blocks) for batch, query, blocks in self.cells[chosen].tolist()]


def query_multiple(plan: BucketPlan) -> int:
    """A hybrid's queries lie on the grid of its scan's chunks."""
    return math.lcm(_QUERY_MULTIPLE, plan.layout.query_alignment)


def lay_out(
    plan: BucketPlan,
    prices: BucketPrices,
    phase: Phase,
    shapes: PhaseShapes,
    guards: Sequence[Bucket],
    dimensions: tuple[int, int],
    offered: Ints,
    exact: Ints,
) -> Layout:
    """`dimensions` are the outer and the inner one. The third is the same in all shapes and guards.

    The values of the `offered` and the `exact` buckets are on the axes whether or not the shapes ask for
    them. The first are rounded, and thinned with the others.
    """
    fixed = np.array(guards, dtype=np.int64)
    units = 1, query_multiple(plan), 1
    rows, columns = (
        _axis(
            shapes.shapes[:, dimension],
            shapes.counts,
            np.append(fixed[:, dimension], _below(exact[:, dimension], fixed[:, dimension].max())),
            offered[:, dimension],
            units[dimension],
        )
        for dimension in dimensions
    )
    cells = np.tile(fixed[0], (len(rows), len(columns), 1))
    cells[..., dimensions[0]], cells[..., dimensions[1]] = rows[:, None], columns[None, :]

    flat, size = cells.reshape(-1, 3), cells.shape[:2]
    weight, forced = np.zeros(size), np.zeros(size, dtype=bool)
    np.add.at(weight, _locate(cells, dimensions, shapes.shapes), shapes.counts)
    forced[_locate(cells, dimensions, fixed)] = True
    grid = Grid(
        weight=weight,
        seconds=prices.forward_seconds(phase, flat).reshape(size),
        price=prices.bucket_warmup_seconds(phase, flat).reshape(size),
        allowed=(can_warm(plan, phase, flat) & _spares_guards(plan, phase, flat, fixed)).reshape(size)
        | forced,
        forced=forced,
        row_price=prices.sampler_warmup_seconds if phase == "decode" else 0.0,
        # Contiguous PA fixes the batch size before it looks up the highest block id.
        closed=phase == "decode" and plan.contiguous_pa,
    )
    # Rounding up can push a shape past the guards, where no bucket can serve it.
    weight[Choice(grid, forced).landing == forced.size] = 0
    return Layout(grid, cells, dimensions)


def _locate(cells: Ints, dimensions: tuple[int, int], shapes: Ints) -> tuple[Ints, Ints]:
    outer, inner = dimensions
    rows, columns = cells[:, 0, outer], cells[0, :, inner]
    return (
        np.searchsorted(rows, shapes[:, outer]).clip(max=len(rows) - 1),
        np.searchsorted(columns, shapes[:, inner]).clip(max=len(columns) - 1),
    )


def context_room(plan: BucketPlan, prompts: Ints) -> Ints:
    """The context blocks that fit the model length beside each query."""
    return (plan.inputs.max_model_len - prompts[:, 1]) // plan.inputs.block_size


def _spares_guards(plan: BucketPlan, phase: Phase, buckets: Ints, guards: Ints) -> Mask:
    """Warm-up cuts a context that passes the model length, so a bucket there could take a guard's turn."""
    if phase == "decode" or plan.layout.pooling:
        return np.ones(len(buckets), dtype=bool)
    room = context_room(plan, buckets)
    return np.asarray(
        (buckets[:, 2] < room) | ((buckets[:, 2] == room) & ~np.isin(buckets[:, 1], guards[:, 1]))
    )


def _below(values: Ints, top: int) -> Ints:
    return spread(values[values < top], _AXIS_VALUES)


def _axis(values: Ints, weights: Floats, guarded: Ints, offered: Ints, unit: int) -> Ints:
    """Values spread by weight, so that common ones are exact, and by ratio, so that rare ones are near."""
    top, size = int(guarded.max()), _AXIS_VALUES
    rounded, offered = (np.minimum(-(-each // unit) * unit, top) for each in (values, offered))
    distinct, place = np.unique(rounded, return_inverse=True)
    if len(distinct) > size:
        running = np.cumsum(np.bincount(place, weights))
        by_weight = np.searchsorted(running, (np.arange(size // 2) + 0.5) * running[-1] / (size // 2))
        ratios = np.geomspace(max(distinct[0], 1), distinct[-1], size // 2)
        by_ratio = np.searchsorted(distinct, ratios).clip(max=len(distinct) - 1)
        distinct = distinct[np.union1d(np.append(by_weight, 0), by_ratio)]
    return np.union1d(distinct, np.append(guarded, spread(offered, size)))
