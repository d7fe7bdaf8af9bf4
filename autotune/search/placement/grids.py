"""Replayed shapes as a placement problem: which values each dimension may take, and what each cell costs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.traffic import Floats, Ints, PhaseShapes
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.guards import can_warm
from autotune.predict.cost.prices import BucketPrices
from autotune.search.placement.first_fit import Choice, Grid, Mask

QUERY_MULTIPLE = 32  # finer sizes would save little padding, and make the grid larger
_AXIS_VALUES = 64  # enough for every query size up to the usual token budget


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid, and the bucket that each of its cells stands for (rows x columns x 3)."""

    grid: Grid
    cells: Ints

    def buckets(self, chosen: Mask) -> list[Bucket]:
        return [(batch, query, blocks) for batch, query, blocks in self.cells[chosen].tolist()]


def lay_out(
    plan: BucketPlan,
    prices: BucketPrices,
    phase: Phase,
    shapes: PhaseShapes,
    guards: Sequence[Bucket],
    dimensions: tuple[int, int],
) -> Layout:
    """`dimensions` are the outer and the inner one. The third is the same in all shapes and guards."""
    fixed = np.array(guards, dtype=np.int64)
    rows, columns = (
        _axis(shapes.shapes[:, dimension], shapes.counts, fixed[:, dimension], dimension)
        for dimension in dimensions
    )
    cells = np.tile(fixed[0], (len(rows), len(columns), 1))
    cells[..., dimensions[0]], cells[..., dimensions[1]] = rows[:, None], columns[None, :]

    def locate(points: Ints) -> tuple[Ints, Ints]:
        outer, inner = (points[:, dimension] for dimension in dimensions)
        return (
            np.searchsorted(rows, outer).clip(max=len(rows) - 1),
            np.searchsorted(columns, inner).clip(max=len(columns) - 1),
        )

    flat, size = cells.reshape(-1, 3), cells.shape[:2]
    weight, forced = np.zeros(size), np.zeros(size, dtype=bool)
    np.add.at(weight, locate(shapes.shapes), shapes.counts)
    forced[locate(fixed)] = True
    grid = Grid(
        weight=weight,
        seconds=prices.forward_seconds(phase, flat).reshape(size),
        price=prices.bucket_warmup_seconds(phase, flat).reshape(size),
        allowed=(can_warm(plan, phase, flat) & _spares_guards(plan, phase, flat, fixed)).reshape(size)
        | forced,
        forced=forced,
        row_price=prices.sampler_warmup_seconds if phase == "decode" else 0.0,
    )
    # Rounding up can push a shape past the guards, where no bucket can serve it.
    weight[Choice(grid, forced).landing == forced.size] = 0
    return Layout(grid, cells)


def _spares_guards(plan: BucketPlan, phase: Phase, buckets: Ints, guards: Ints) -> Mask:
    """Warm-up cuts a context that passes the model length, so a bucket there could take a guard's turn."""
    if phase == "decode":
        return np.ones(len(buckets), dtype=bool)
    settings = plan.candidate.settings
    room = (settings.max_model_len - buckets[:, 1]) // settings.block_size
    return np.asarray(
        (buckets[:, 2] < room) | ((buckets[:, 2] == room) & ~np.isin(buckets[:, 1], guards[:, 1]))
    )


def _axis(values: Ints, weights: Floats, guarded: Ints, dimension: int) -> Ints:
    """Values spread by weight, so that common ones are exact, and by ratio, so that rare ones are near."""
    top, size = int(guarded.max()), _AXIS_VALUES
    rounded = np.minimum(-(-values // QUERY_MULTIPLE) * QUERY_MULTIPLE if dimension == 1 else values, top)
    distinct, place = np.unique(rounded, return_inverse=True)
    if len(distinct) > size:
        running = np.cumsum(np.bincount(place, weights))
        by_weight = np.searchsorted(running, (np.arange(size // 2) + 0.5) * running[-1] / (size // 2))
        ratios = np.geomspace(max(distinct[0], 1), distinct[-1], size // 2)
        by_ratio = np.searchsorted(distinct, ratios).clip(max=len(distinct) - 1)
        distinct = distinct[np.union1d(np.append(by_weight, 0), by_ratio)]
    return np.union1d(distinct, guarded)
