"""Bucket lists for one phase, placed where the replayed shapes are, for every budget."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.traffic import Ints, PhaseShapes, Traffic
from autotune.engine.bucketing.plan import BucketPlan, as_array, distinct
from autotune.engine.coverage.windows import window_floor
from autotune.predict.cost.prices import BucketPrices
from autotune.predict.predictor import Predictor
from autotune.search.harm.forwards import every_corner
from autotune.search.placement.bounded import BoundedLayout
from autotune.search.placement.first_fit import Choice
from autotune.search.placement.grids import Layout, context_room, lay_out
from autotune.search.placement.local_search import best_choices
from autotune.search.screening.histogram import phase_shapes

MOST_PER_PHASE = 160  # more than a default warms in both phases (130 at length 8192)
# How much the light loads weigh together, beside the study's own load. The first suits
# `max-throughput`. The others buy responsiveness where a budget leaves no room for the bound.
LIGHT_SHARES: dict[Phase, tuple[float, ...]] = {"prompt": (0.1,), "decode": (0.01, 0.15, 1.0)}
# Tomorrow's contexts will not be today's: some weight goes to shorter and longer ones, so that no
# cliff waits just past the trace. A short trace, or wide histogram bins, drift twice as far.
# A prompt chunk's context follows the token budget more than the lengths, so it drifts less.
_DRIFT: dict[Phase, dict[float, float]] = {
    "prompt": {1.0: 0.97, 1.25: 0.02, 2.0: 0.01},
    "decode": {1.0: 0.72, 0.9: 0.1, 1.1: 0.1, 0.75: 0.02, 1.25: 0.04, 1.5: 0.015, 2.0: 0.005},
}
_REFINEMENTS = 3  # of a grid that is too coarse for the bound; each halves the cells that are
_COARSE_QUERY = 128  # lengths drawn from wide bins say nothing finer than a block


@dataclass(frozen=True, eq=False)
class Placement:
    """`traffics` holds the study's own load first. `drift` is 0 for a fixed shape, 2 for unsure lengths."""

    predictor: Predictor
    plan: BucketPlan
    phase: Phase
    traffics: Sequence[Traffic]
    drift: float = 1.0
    floored: bool = False  # every decode bucket holds a full window for each sequence
    coarse: bool = False  # the lengths were drawn from wide bins

    @property
    def _prices(self) -> BucketPrices:
        return self.predictor.prices(self.plan.candidate)

    def lists(
        self, guards: Sequence[Bucket], light_share: float, *, by_memory: bool = False
    ) -> list[list[Bucket]]:
        """For the traffic alone. The light loads weigh `light_share` together, beside the study's own."""
        layouts = self._layouts(guards, light_share, as_array([]), as_array([]))
        if by_memory:
            layouts = [_priced_by_memory(layout, self._prices, self.phase) for layout in layouts]
        return _joined([_listed(each, best_choices(each.grid, MOST_PER_PHASE)) for each in layouts])

    def bounded(self, guards: Sequence[Bucket], baseline: BucketPlan, ratio: float) -> list[list[Bucket]]:
        """Lists in which no forward takes more than `ratio` times the baseline's time."""
        offered = every_corner(self.predictor, baseline, self.plan, self.phase, as_array([])).baseline_buckets
        if self.phase == "prompt":
            at_end = offered[offered[:, 2] == context_room(self.plan, offered)]
            offered = np.concatenate([offered, at_end + np.array([0, 0, 1])])
        exact = _last_without_context(self.plan) if self.phase == "prompt" else as_array([])
        for _ in range(1 + _REFINEMENTS):
            parts = [
                BoundedLayout(self.predictor, self.plan, self.phase, layout, baseline, ratio)
                for layout in self._layouts(guards, LIGHT_SHARES[self.phase][0], offered, exact)
            ]
            if not len(finer := distinct(np.concatenate([part.finer() for part in parts]))):
                break
            exact = np.concatenate([exact, finer])
        return _joined([part.lists(min(MOST_PER_PHASE, baseline.count)) for part in parts])

    def _layouts(
        self, guards: Sequence[Bucket], light_share: float, offered: Ints, exact: Ints
    ) -> list[Layout]:
        plan, phase = self.plan, self.phase
        shapes = _drifted(_blended(self.traffics, phase, light_share), phase, self.drift, self.coarse)
        if phase == "decode":
            layout = lay_out(plan, self._prices, phase, shapes, guards, (0, 2), offered, exact)
            return [_floored(layout, plan) if self.floored else layout]
        layouts = []
        for batched, dimensions in ((False, (1, 2)), (True, (0, 1))):
            own = (shapes.shapes[:, 0] > 1) == batched
            near, needed = (each[(each[:, 0] > 1) == batched] for each in (offered, exact))
            if own_guards := [guard for guard in guards if (guard[0] > 1) == batched]:
                part = PhaseShapes(shapes.shapes[own], shapes.counts[own])
                layouts.append(lay_out(plan, self._prices, phase, part, own_guards, dimensions, near, needed))
        return layouts


def _last_without_context(plan: BucketPlan) -> Ints:
    """The longest query that can be warmed both with a context and without one, which is quicker."""
    query = plan.inputs.max_model_len - plan.inputs.block_size
    query -= query % plan.layout.query_alignment
    return as_array([(1, query, 0)] if 1 < query < plan.inputs.max_num_batched_tokens else [])


def _blended(traffics: Sequence[Traffic], phase: Phase, light_share: float) -> PhaseShapes:
    """Weighted by steps, so that one percent counts the same at every load."""
    shares = [1.0] + [light_share / max(len(traffics) - 1, 1)] * (len(traffics) - 1)
    parts = [phase_shapes(traffic, phase) for traffic in traffics]
    counts = [
        part.counts * share / traffic.steps
        for part, share, traffic in zip(parts, shares, traffics, strict=True)
    ]
    return PhaseShapes(np.concatenate([part.shapes for part in parts]), np.concatenate(counts))


def _drifted(shapes: PhaseShapes, phase: Phase, drift: float, coarse: bool) -> PhaseShapes:
    copies = []
    for factor in _DRIFT[phase]:
        copy = shapes.shapes.copy()
        copy[:, 2] = np.ceil(copy[:, 2] * factor**drift)
        if phase == "decode":
            copy[:, 2] = np.maximum(copy[:, 2], copy[:, 0])
        elif coarse:
            copy[:, 1] = -(-copy[:, 1] // _COARSE_QUERY) * _COARSE_QUERY
        copies.append(copy)
    return PhaseShapes(
        np.concatenate(copies), np.concatenate([shapes.counts * share for share in _DRIFT[phase].values()])
    )


def _floored(layout: Layout, plan: BucketPlan) -> Layout:
    """Each batch size also pays for the bucket at its floor, which its second block lists land on."""
    grid, floors = layout.grid, [[window_floor(plan, batch)] for batch in layout.cells[:, 0, 0].tolist()]
    allowed = grid.allowed & (layout.cells[..., 2] >= floors) | grid.forced
    row_price = grid.row_price + float(grid.price.mean())
    return dataclasses.replace(layout, grid=dataclasses.replace(grid, allowed=allowed, row_price=row_price))


def _priced_by_memory(layout: Layout, prices: BucketPrices, phase: Phase) -> Layout:
    each = [prices.graph_memory_gib(phase, bucket) for bucket in layout.cells.reshape(-1, 1, 3)]
    price = np.reshape(each, layout.grid.price.shape) + 1e-6  # a free bucket would always be bought
    return dataclasses.replace(layout, grid=dataclasses.replace(layout.grid, price=price, row_price=0.0))


def _listed(layout: Layout, choices: Sequence[Choice]) -> list[tuple[float, list[Bucket]]]:
    return [(choice.seconds, layout.buckets(choice.chosen)) for choice in choices]


def _joined(fronts: Sequence[list[tuple[float, list[Bucket]]]]) -> list[list[Bucket]]:
    """For each count, the fastest way to take one list from every front."""
    best: dict[int, tuple[float, list[Bucket]]] = {}
    for parts in itertools.product(*fronts):
        joined = sum(seconds for seconds, _ in parts), [bucket for _, buckets in parts for bucket in buckets]
        best[len(joined[1])] = min(joined, best.get(len(joined[1]), joined))
    return [buckets for _, buckets in best.values()]
