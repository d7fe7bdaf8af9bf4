"""The traffic's shapes, with a config's buckets drawn over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Phase
from autotune.core.messages import wording
from autotune.core.outcome import ShapeCount
from autotune.core.traffic import Floats
from autotune.engine.releases import get_release
from autotune.report.charts.canvas import Chart, Key, Plot
from autotune.report.charts.scales import plain_scale, root_scale
from autotune.report.entries import Entries, Entry, Look
from autotune.study.study import Study

_TRAFFIC = "var(--traffic)"
_BINS = 28  # along an axis: a cell is then about as wide as a middling dot
_DOT_SIZES = ((0.0, 1.0), (0.001, 2.0), (0.01, 3.8), (0.1, 7.0))  # from this share of steps up
_MOST_BUCKETS_DRAWN = 1500  # about one for each cell; more are merged
_MOST_NAMED = 2  # one more row of charts for each phase


@dataclass(frozen=True)
class _View:
    """Which two of a shape's three numbers are drawn, and how far each axis goes."""

    x: int
    y: int | None  # None where only x varies
    labels: tuple[str, str, str]
    tops: Floats


def shape_charts(study: Study, entries: Entries) -> list[Chart]:
    """For each phase, the baseline beside the recommended config, on the same axes.

    The first configs of the study file follow, where their buckets are yet another list.
    """
    if study.outcome is None:
        return []
    pair = entries.pair
    paired: list[Chart] = []
    named: list[Chart] = []
    for phase in PHASES:
        traffic = [shape for shape in study.outcome.shapes.get(phase, ()) if shape.count > 0]
        lists = [(entry, buckets) for entry in pair if (buckets := _buckets(entry, phase))]
        for entry in entries.named[:_MOST_NAMED]:
            if (own := _buckets(entry, phase)) and all(set(own) != set(other) for _, other in lists):
                lists.append((entry, own))
        if traffic and lists:
            every = [shape.shape for shape in traffic] + [b for _, buckets in lists for b in buckets]
            view = _view(phase, np.array(every, dtype=float), study.spec.baseline.settings.engine)
            for entry, buckets in lists:
                (paired if entry in pair else named).append(_chart(phase, view, traffic, entry, buckets))
    return paired + named


def _buckets(entry: Entry, phase: Phase) -> tuple[Bucket, ...]:
    lists = (getattr(result.bucket_lists, phase) for result in entry.results if result.bucket_lists)
    return next(filter(None, lists), ())


def _view(phase: Phase, every: Floats, engine: str) -> _View:
    tops = np.maximum(every.max(axis=0), 1)
    if phase == "decode":
        size = "Tokens per sequence" if get_release(engine).decode_in_tokens else "KV blocks in the step"
        return _View(0, 2, ("Batch size", "", size), tops)
    y = 2 if every[:, 2].max() > 0 else 0 if tops[0] > 1 else None
    return _View(1, y, ("Batch size", "Query tokens", "Context blocks"), tops)


def _chart(
    phase: Phase, view: _View, traffic: list[ShapeCount], entry: Entry, buckets: Sequence[Bucket]
) -> Chart:
    roots = np.sqrt(np.array([shape.shape for shape in traffic], dtype=float))
    counts = np.array([shape.count for shape in traffic])
    corners = np.sqrt(np.array(buckets, dtype=float))
    draw = _draw_histogram if view.y is None else _draw_plane
    plot, keys = draw(view, roots, counts / counts.sum(), corners, entry.look.colour)
    stacked = phase == "prompt" and view.y == 2 and view.tops[0] > 1
    return Chart(
        f"{phase.capitalize()} steps: {entry.name}, {wording.plural(len(buckets), 'bucket')}",
        "",
        plot.svg(),
        keys,
        "All batch sizes are drawn on top of each other." if stacked else "",
    )


def _draw_plane(
    view: _View, roots: Floats, shares: Floats, corners: Floats, colour: str
) -> tuple[Plot, tuple[Key, ...]]:
    assert view.y is not None
    plane = [view.x, view.y]
    across, up = (root_scale(view.labels[axis], view.tops[axis]) for axis in plane)
    plot = Plot(across, up)
    cell = np.sqrt(view.tops[plane]) / _BINS
    centres, weights = _merged(roots[:, plane], shares, cell)
    for (x, y), weight in zip(centres.tolist(), weights.tolist(), strict=True):
        radius = max(size for least, size in _DOT_SIZES if weight >= least)
        tip = f"{weight:.2%} of steps, around\n{across.label}: {x * x:,.0f}\n{up.label}: {y * y:,.0f}"
        plot.dot((x, y), _TRAFFIC, radius, tip)
    drawn = np.unique(corners[:, plane], axis=0)
    if len(drawn) > _MOST_BUCKETS_DRAWN:
        drawn, _ = _merged(drawn, np.ones(len(drawn)), cell)
    plot.crosses(drawn.tolist(), colour)
    return plot, (Key("traffic", Look(_TRAFFIC, "o"), "predicted"), Key("bucket", Look(colour, "+")))


def _draw_histogram(
    view: _View, roots: Floats, shares: Floats, corners: Floats, colour: str
) -> tuple[Plot, tuple[Key, ...]]:
    end, label = float(np.sqrt(view.tops[view.x])), view.labels[view.x]
    heights, edges = np.histogram(roots[:, view.x], bins=_BINS * 2, range=(0, end), weights=shares)
    up = plain_scale("Share of steps", 0, heights.max() * 1.1, lambda share: f"{share * 100:g}%")
    plot = Plot(root_scale(label, view.tops[view.x]), up)
    for corner in np.unique(corners[:, view.x].round(1)).tolist():
        plot.upright(corner, Look(colour, "-"), 0.7)
    for height, left, right in zip(heights.tolist(), edges.tolist(), edges[1:].tolist(), strict=False):
        if height:
            tip = f"{height:.2%} of steps\n{label}: {left**2:,.0f} to {right**2:,.0f}"
            plot.bar(left, right, height, _TRAFFIC, tip)
    return plot, (Key("traffic", Look(_TRAFFIC, "s"), "predicted"), Key("bucket", Look(colour, "|")))


def _merged(points: Floats, weights: Floats, cell: Floats) -> tuple[Floats, Floats]:
    """One point for each occupied cell of a grid, at its centre of weight."""
    _, index = np.unique(np.floor(points / cell), axis=0, return_inverse=True)
    totals = np.bincount(index.ravel(), weights).astype(float)
    sums = [np.bincount(index.ravel(), weights * points[:, axis]) for axis in (0, 1)]
    return np.column_stack(sums) / totals[:, None], totals
