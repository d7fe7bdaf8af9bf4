"""Latency against load, as charts and as the table behind them."""

import math
from dataclasses import dataclass

from autotune.core.capacity import CapacityPlan
from autotune.core.messages import wording
from autotune.core.result import LoadPoint, Percentiles, Source
from autotune.core.traffic import Load
from autotune.report.charts.canvas import ALARM, Chart, Key, Plot
from autotune.report.charts.scales import Scale, compact, cost_scale, plain_scale
from autotune.report.entries import Entries, Entry, Look
from autotune.report.tables import Cell, Column, Row, Table, table, value_cell

_KINDS = ("concurrency", "rate", "trace", "full")
_AXIS_LABELS = {
    "concurrency": "Requests in flight",
    "rate": "Requests/s",
    "trace": "Requests/s, with the trace's bursts",
}
_METRICS = {"ttft_ms": "Time to first token", "tpot_ms": "Time per output token"}
_MOST_TICKS = 8  # as many short labels as fit the axis


@dataclass(frozen=True)
class _Curve:
    entry: Entry
    source: Source
    values: dict[Load, float]


def latency_charts(entries: Entries, plan: CapacityPlan | None) -> list[Chart]:
    """A pair of charts for each kind of load that makes a curve."""
    charts = []
    for kind in _AXIS_LABELS:
        for metric in _metrics(entries):
            curves = _curves(entries, plan, kind, metric)
            if any(len(curve.values) > 1 for curve in curves):
                target = getattr(plan.targets, metric.replace("_ms", "_p99_ms")) if plan else None
                charts.append(_chart(kind, metric, curves, target, entries))
    return charts


def latency_table(entries: Entries, plan: CapacityPlan | None) -> Table | None:
    points = [(entry, point) for entry in entries.leading for point in _points(entry, plan)]
    points = [(entry, point) for entry, point in points if point.ttft_ms or point.tpot_ms]
    if not points:
        return None
    columns = [Column("Config", numeric=False), Column("Load", numeric=False, minor=True)]
    names = [metric.removesuffix("_ms").upper() for metric in _metrics(entries)]
    columns += [Column(f"{name} {which}", "ms") for name in names for which in ("median", "p99")]
    points.sort(key=lambda pair: _order(pair[1].load))
    return table(columns, [_row(entry, point, entries) for entry, point in points])


def _metrics(entries: Entries) -> list[str]:
    return ["ttft_ms"] if entries.pooling else list(_METRICS)


def _anchor(entry: Entry, load: Load, entries: Entries) -> str:
    return f"{entries.anchor(entry)}-{load.kind}-{load.value}"


def _row(entry: Entry, point: LoadPoint, entries: Entries) -> Row:
    cells = [Cell(entry=entry), Cell(str(point.load))]
    for spread in (getattr(point, metric) for metric in _metrics(entries)):
        for value in (spread.p50, spread.p99) if spread else (None, None):
            cells.append(value_cell(value, wording.number(value), point.source))
    return Row(tuple(cells), anchor=_anchor(entry, point.load, entries))


def _points(entry: Entry, plan: CapacityPlan | None) -> list[LoadPoint]:
    """For each load the measured point, or else the predicted. A CPU's never stand beside predictions."""
    points = [point for result in entry.results for point in result.loads] if entry.result.ok else []
    for config in plan.configs if plan else ():
        points += config.curve if config.name in entry.names and not config.compared else ()
    found = {point.load: point for point in reversed(points)}
    on_cpu = [point for point in found.values() if point.source == "cpu"]
    return on_cpu if entry.result.source == "cpu" else list(found.values())


def _order(load: Load) -> tuple[int, float]:
    return _KINDS.index(load.kind), load.value or 0


def _curves(entries: Entries, plan: CapacityPlan | None, kind: str, metric: str) -> list[_Curve]:
    # With the queue always full, the time to a first token only tells the length of the queue.
    with_full = kind == "concurrency" and metric == "tpot_ms"
    curves = []
    for entry in entries.pair:  # more lines would lie on top of each other
        by_source: dict[Source, dict[Load, float]] = {}
        for point in sorted(_points(entry, plan), key=lambda point: _order(point.load)):
            spread: Percentiles | None = getattr(point, metric)
            load = point.load
            if spread and ((load.kind == kind and load.value) or (with_full and load.kind == "full")):
                by_source.setdefault(point.source, {})[load] = spread.p99
        curves += [_Curve(entry, source, values) for source, values in by_source.items()]
    has_kind = any(load.kind == kind for curve in curves for load in curve.values)
    return curves if has_kind else []


def _chart(kind: str, metric: str, curves: list[_Curve], target: float | None, entries: Entries) -> Chart:
    loads = sorted({load for curve in curves for load in curve.values}, key=_order)
    values = [value for curve in curves for value in curve.values.values()] + ([target] if target else [])
    mixed = len({curve.source for curve in curves}) > 1
    across, places = (_doubling_axis if kind == "concurrency" else _rate_axis)(_AXIS_LABELS[kind], loads)
    plot = Plot(across, cost_scale("Milliseconds", values))
    keys = {curve.entry.label: Key(curve.entry.label, curve.entry.look) for curve in curves}
    if target:
        keys[""] = Key(f"target, {wording.number(target)} ms", Look(ALARM, ":"))
        plot.level(target, keys[""].look)
    for curve in curves:
        look, dashed = curve.entry.look, mixed and curve.source == "predicted"
        points = {load: (places[load], value) for load, value in curve.values.items()}
        plot.line(points.values(), Look(look.colour, "--" if dashed else "-"))
        for load, point in points.items():
            # The baseline's marker is the larger, so that it shows behind the pick's.
            size = 0.4 if dashed else 0.9 if curve.entry is entries.baseline else 0.6
            plot.mark(point, look, _tip(load, curves), _anchor(curve.entry, load, entries), size)
    return Chart(
        f"{_METRICS[metric]} (p99), by {'concurrency' if kind == 'concurrency' else 'rate'}",
        wording.sources(curve.source for curve in curves),
        plot.svg(),
        tuple(keys.values()),
        "Large markers are measured; dashed lines are predicted." if mixed else "",
    )


def _tip(load: Load, curves: list[_Curve]) -> str:
    there = [curve for curve in curves if load in curve.values]
    lines = [f"{c.entry.name}: {wording.number(c.values[load])} ms ({c.source})" for c in there]
    return "\n".join([str(load), *lines])


def _doubling_axis(label: str, loads: list[Load]) -> tuple[Scale, dict[Load, float]]:
    """Each doubling takes the same room, and the full queue stands one further."""
    top = math.ceil(max(math.log2(load.value) for load in loads if load.value))
    places = {load: math.log2(load.value) if load.value else top + 1 for load in loads}
    first, last = math.floor(min(places.values())), math.ceil(max(places.values()))
    marked = range(last, first - 1, -((last - first) // _MOST_TICKS + 1))
    ticks = {float(place): "full" if place > top else compact(2.0**place) for place in marked}
    return Scale(label, first - 0.4, last + 0.4, ticks), places


def _rate_axis(label: str, loads: list[Load]) -> tuple[Scale, dict[Load, float]]:
    places = {load: load.value or 0 for load in loads}
    return plain_scale(label, 0, max(places.values()) * 1.05), places
