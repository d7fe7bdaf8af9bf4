"""Bucket lists for one phase, placed where the replayed shapes are, for every budget."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.traffic import PhaseShapes, Traffic
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.cost.prices import BucketPrices
from autotune.search.placement.grids import Layout, lay_out
from autotune.search.placement.local_search import best_choices
from autotune.search.screening.histogram import phase_shapes

MOST_PER_PHASE = 160  # more than a default warms in both phases (130 at length 8192)
# How much the light loads weigh together, beside the study's own load. The first suits
# `max-throughput`, and the others buy responsiveness for `recommended`.
_LIGHT_SHARES: dict[Phase, tuple[float, ...]] = {"prompt": (0.1,), "decode": (0.01, 0.15, 1.0)}
# Tomorrow's contexts will not be today's: some weight goes to shorter and longer ones, so that no
# cliff waits just past the trace. Lengths drawn from wide histogram bins drift twice as far.
# A prompt chunk's context follows the token budget more than the lengths, so it drifts less.
_DRIFT: dict[Phase, dict[float, float]] = {
    "prompt": {1.0: 0.97, 1.25: 0.02, 2.0: 0.01},
    "decode": {1.0: 0.72, 0.9: 0.1, 1.1: 0.1, 0.75: 0.02, 1.25: 0.04, 1.5: 0.015, 2.0: 0.005},
}
_COARSE_QUERY = 128  # lengths drawn from wide bins say nothing finer than a block


def place(
    plan: BucketPlan,
    prices: BucketPrices,
    phase: Phase,
    traffics: Sequence[Traffic],
    guards: Sequence[Bucket],
    *,
    drift: float = 1.0,
    by_memory: bool = False,
) -> list[list[Bucket]]:
    """`traffics` holds the study's own load first. `drift` is 0 for a fixed shape, 2 for binned lengths."""
    lists = []
    for light_share in _LIGHT_SHARES[phase]:
        shapes = _drifted(_blended(traffics, phase, light_share), phase, drift)
        layouts = _layouts(plan, prices, phase, shapes, guards)
        lists += _joined([_solved(layout) for layout in layouts])
        if by_memory:
            lists += _joined([_solved(_priced_by_memory(layout, prices, phase)) for layout in layouts])
    return [list(buckets) for buckets in dict.fromkeys(tuple(sorted(buckets)) for buckets in lists)]


def _blended(traffics: Sequence[Traffic], phase: Phase, light_share: float) -> PhaseShapes:
    """Weighted by steps, so that one percent counts the same at every load."""
    shares = [1.0] + [light_share / max(len(traffics) - 1, 1)] * (len(traffics) - 1)
    parts = [phase_shapes(traffic, phase) for traffic in traffics]
    counts = [
        part.counts * share / traffic.steps
        for part, share, traffic in zip(parts, shares, traffics, strict=True)
    ]
    return PhaseShapes(np.concatenate([part.shapes for part in parts]), np.concatenate(counts))


def _drifted(shapes: PhaseShapes, phase: Phase, drift: float) -> PhaseShapes:
    copies = []
    for factor in _DRIFT[phase]:
        copy = shapes.shapes.copy()
        copy[:, 2] = np.ceil(copy[:, 2] * factor**drift)
        if phase == "decode":
            copy[:, 2] = np.maximum(copy[:, 2], copy[:, 0])
        elif drift > 1:
            copy[:, 1] = -(-copy[:, 1] // _COARSE_QUERY) * _COARSE_QUERY
        copies.append(copy)
    return PhaseShapes(
        np.concatenate(copies), np.concatenate([shapes.counts * share for share in _DRIFT[phase].values()])
    )


def _layouts(
    plan: BucketPlan, prices: BucketPrices, phase: Phase, shapes: PhaseShapes, guards: Sequence[Bucket]
) -> list[Layout]:
    if phase == "decode":
        return [lay_out(plan, prices, phase, shapes, guards, (0, 2))]
    # Prompts that share a forward have no context, so they are a problem of their own.
    layouts = []
    for batched, dimensions in ((False, (1, 2)), (True, (0, 1))):
        own = (shapes.shapes[:, 0] > 1) == batched
        if own_guards := [guard for guard in guards if (guard[0] > 1) == batched]:
            part = PhaseShapes(shapes.shapes[own], shapes.counts[own])
            layouts.append(lay_out(plan, prices, phase, part, own_guards, dimensions))
    return layouts


def _priced_by_memory(layout: Layout, prices: BucketPrices, phase: Phase) -> Layout:
    each = [prices.graph_memory_gib(phase, bucket) for bucket in layout.cells.reshape(-1, 1, 3)]
    price = np.reshape(each, layout.grid.price.shape) + 1e-6  # a free bucket would always be bought
    return dataclasses.replace(layout, grid=dataclasses.replace(layout.grid, price=price, row_price=0.0))


def _solved(layout: Layout) -> list[tuple[float, list[Bucket]]]:
    return [
        (choice.seconds, layout.buckets(choice.chosen))
        for choice in best_choices(layout.grid, MOST_PER_PHASE)
    ]


def _joined(fronts: Sequence[list[tuple[float, list[Bucket]]]]) -> list[list[Bucket]]:
    """For each count, the fastest way to take one list from every front."""
    best: dict[int, tuple[float, list[Bucket]]] = {}
    for parts in itertools.product(*fronts):
        joined = sum(seconds for seconds, _ in parts), [bucket for _, buckets in parts for bucket in buckets]
        best[len(joined[1])] = min(joined, best.get(len(joined[1]), joined))
    return [buckets for _, buckets in best.values()]
