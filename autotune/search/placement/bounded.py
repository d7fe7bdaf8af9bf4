"""One layout under the bound on the harm: the ceiling of each cell, and the lists that keep them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.traffic import Floats, Ints
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.spacing import round_up
from autotune.engine.coverage.guards import can_warm
from autotune.engine.coverage.reach import reachable
from autotune.predict.predictor import Predictor
from autotune.search.harm.forwards import every_corner, forward_times
from autotune.search.placement.ceilings import Ceilings, bounded_choices
from autotune.search.placement.first_fit import Choice, Grid, Mask
from autotune.search.placement.grids import Layout, context_room, query_multiple


@dataclass(frozen=True, eq=False)
class BoundedLayout:
    predictor: Predictor
    plan: BucketPlan
    phase: Phase
    layout: Layout
    baseline: BucketPlan
    ratio: float  # the most that a forward may take, over the baseline's time

    def lists(self, most: int) -> list[tuple[float, list[Bucket]]]:
        """Each with its seconds. Where even the fullest list is too slow, it sets the ceiling."""
        choices = bounded_choices(self._grid, self._ceilings.raised_to(self._fullest), most)
        return [(choice.seconds, self.layout.buckets(choice.chosen)) for choice in choices]

    def finer(self) -> Ints:
        """Buckets that would split the cells which no list can serve within their ceilings."""
        shapes, theirs, most = self._limits
        landing = self._fullest[self.layout.locate(shapes)]
        slow = (self._ceilings.times_at(landing) > most).any(axis=0) & (landing < len(self._cells))
        between = np.ceil(np.sqrt(shapes[slow] * self._cells[landing[slow]])).astype(np.int64)
        finer = np.concatenate([theirs[slow], between])
        if self.phase == "prompt":
            finer[:, 1] = round_up(finer[:, 1], query_multiple(self.plan))
        elif not self.plan.contiguous_pa:
            finer[:, 2] = np.minimum(finer[:, 2], finer[:, 0] * self.plan.inputs.blocks_per_seq)
        return finer

    @property
    def _cells(self) -> Ints:
        return self.layout.cells.reshape(-1, 3)

    @property
    def _overhangs(self) -> bool:
        return (
            self.layout.dimensions == (1, 2) and self.plan.release.prompt_overhang and self._cells[-1, 2] > 0
        )

    @cached_property
    def _reached(self) -> Mask:
        """The cells that a lone prompt can fall in, also past the baseline's token budget."""
        cells = self.layout.cells
        smallest = cells.copy()
        smallest[0, :, 1], smallest[1:, :, 1] = 1, cells[:-1, :, 1] + 1
        smallest[:, 0, 2], smallest[:, 1:, 2] = 0, cells[:, :-1, 2] + 1
        return reachable(self.plan, "prompt", smallest.reshape(-1, 3)).reshape(smallest.shape[:2])

    @cached_property
    def _grid(self) -> Grid:
        grid, cells = self.layout.grid, self._cells
        if not self._overhangs:
            return grid
        # Warm-up reaches one context past the model length for each query, whichever is listed. So each
        # query gets its own, and the one guard that pads them all to the longest is not needed.
        return replace(
            grid,
            weight=grid.weight * self._reached,
            allowed=can_warm(self.plan, "prompt", cells).reshape(grid.weight.shape),
            forced=np.zeros_like(grid.forced),
            final=(cells[:, 2] >= context_room(self.plan, cells)).reshape(grid.weight.shape),
        )

    @cached_property
    def _fullest(self) -> Ints:
        """Where each cell lands when every bucket that can be listed is."""
        grid, columns = self._grid, np.arange(self._grid.weight.shape[1])
        last = (np.isfinite(self._ceilings.most[0]) * columns).max(axis=1, keepdims=True)
        listed = grid.allowed if grid.final is None else grid.allowed & (~grid.final | (columns == last))
        return Choice(grid, listed).landing

    @cached_property
    def _limits(self) -> tuple[Ints, Ints, Floats]:
        """The shapes that test this layout, each with the baseline's bucket and a ceiling for each law."""
        probes = every_corner(self.predictor, self.baseline, self.plan, self.phase, self._cells)
        shapes, theirs = probes.shapes, probes.baseline_buckets
        own = (shapes <= self._cells[-1]).all(axis=1)
        if self.phase == "prompt":  # those that share a forward have no context, and a layout of their own
            own &= (shapes[:, 0] > 1) == (self._cells[0, 0] > 1)
        seconds = forward_times(self.predictor, self.baseline, self.phase, theirs)
        seconds[np.isinf(probes.baseline_times)] = np.inf
        if self._has_windows:
            short = shapes[:, 2] <= self.plan.layout.window_blocks * shapes[:, 0]
            seconds = np.vstack([seconds, np.where(short, probes.baseline_times, np.inf)])
        return shapes[own], theirs[own], self.ratio * seconds[:, own]

    @property
    def _has_windows(self) -> bool:
        return self.phase == "decode" and bool(self.plan.layout.window_blocks)

    @cached_property
    def _ceilings(self) -> Ceilings:
        # Requests shorter than the window have two equal block lists, which land in the same bucket.
        priced = [self._cells, self._cells[:, [0, 1, 2, 2]]] if self._has_windows else [self._cells]
        times = np.vstack([forward_times(self.predictor, self.plan, self.phase, each) for each in priced])
        times = times.reshape(-1, *self.layout.grid.weight.shape)
        most, (shapes, _, limits) = np.full_like(times, np.inf), self._limits
        for law, seconds in zip(most, limits, strict=True):
            np.minimum.at(law, self.layout.locate(shapes), seconds)
        # No guard covers these cells, so even those that the baseline never meets need a ceiling.
        if self._overhangs:
            most[0] = np.where(self._reached, np.minimum(most[0], times[0].max()), most[0])
        return Ceilings(times, most)
