"""Latency against load, as charts and as the table behind them."""

import math
from dataclasses import dataclass

from matplotlib.axes import Axes

from autotune.core import wording
from autotune.core.capacity import CapacityPlan
from autotune.core.result import LoadPoint, Percentiles, Source
from autotune.core.traffic import Load
from autotune.report.charts.canvas import ALARM, Chart, Key, mark, panel, set_ticks, to_svg
from autotune.report.charts.scales import compact, cost_axis, plain_axis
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
        for metric in _METRICS:
            curves = _curves(entries, plan, kind, metric)
            if any(len(curve.values) > 1 for curve in curves):
                target = getattr(plan.targets, metric.replace("_ms", "_p99_ms")) if plan else None
                charts.append(_chart(kind, metric, curves, target))
    return charts


def latency_table(entries: Entries, plan: CapacityPlan | None) -> Table | None:
    points = [(entry, point) for entry in entries.leading for point in _points(entry, plan)]
    points = [(entry, point) for entry, point in points if point.ttft_ms or point.tpot_ms]
    if not points:
        return None
    columns = [
        Column("Config", numeric=False),
        Column("Load", numeric=False, minor=True),
        Column("Throughput", "tokens/s", minor=True),
    ]
    columns += [Column(f"{name} {which}") for name in ("TTFT", "TPOT") for which in ("median", "p99")]
    points.sort(key=lambda pair: _order(pair[1].load))
    return table(columns, [_row(entry, point) for entry, point in points])


def _row(entry: Entry, point: LoadPoint) -> Row:
    speed = point.output_tokens_per_second
    cells = [Cell(entry=entry), Cell(str(point.load)), value_cell(speed, wording.number(speed), point.source)]
    for spread in (point.ttft_ms, point.tpot_ms):
        for value in (spread.p50, spread.p99) if spread else (None, None):
            cells.append(value_cell(value, wording.milliseconds(value), point.source))
    return Row(tuple(cells))


def _points(entry: Entry, plan: CapacityPlan | None) -> list[LoadPoint]:
    """One point for each load and source. A CPU's figures are not set beside a Gaudi's predictions."""
    points = [point for result in entry.results for point in result.loads] if entry.result.ok else []
    for config in plan.configs if plan else ():
        points += config.curve if config.name in entry.names and not config.compared else ()
    found = {(point.load, point.source): point for point in reversed(points)}
    on_cpu = [point for point in found.values() if point.source == "cpu"]
    return on_cpu if entry.result.source == "cpu" else list(found.values())


def _order(load: Load) -> tuple[int, float]:
    return _KINDS.index(load.kind), load.value or 0


def _curves(entries: Entries, plan: CapacityPlan | None, kind: str, metric: str) -> list[_Curve]:
    # With the queue always full, the time to a first token only tells the length of the queue.
    with_full = kind == "concurrency" and metric == "tpot_ms"
    curves = []
    for entry in entries.leading:
        by_source: dict[Source, dict[Load, float]] = {}
        for point in sorted(_points(entry, plan), key=lambda point: _order(point.load)):
            spread: Percentiles | None = getattr(point, metric)
            load = point.load
            if spread and ((load.kind == kind and load.value) or (with_full and load.kind == "full")):
                by_source.setdefault(point.source, {})[load] = spread.p99
        curves += [_Curve(entry, source, values) for source, values in by_source.items()]
    has_kind = any(load.kind == kind for curve in curves for load in curve.values)
    return curves if has_kind else []


def _chart(kind: str, metric: str, curves: list[_Curve], target: float | None) -> Chart:
    loads = sorted({load for curve in curves for load in curve.values}, key=_order)
    values = [value for curve in curves for value in curve.values.values()] + ([target] if target else [])
    unit, per_unit = ("Seconds", 1000) if max(values) >= 2000 else ("Milliseconds", 1)
    mixed = len({curve.source for curve in curves}) > 1
    with panel(_AXIS_LABELS[kind], unit) as axes:
        places = _doubling_axis(axes, loads) if kind == "concurrency" else _rate_axis(axes, loads)
        if cost_axis(axes, "y", [value / per_unit for value in values]):
            axes.set_ylabel(f"{unit}, log scale")
        for curve in sorted(curves, key=lambda curve: "recommended" in curve.entry.names):
            x = [places[load] for load in curve.values]
            y = [value / per_unit for value in curve.values.values()]
            if mixed and curve.source == "predicted":
                axes.plot(x, y, ".--", color=curve.entry.look.colour, linewidth=1, markersize=3, alpha=0.7)
            else:
                mark(axes, x, y, curve.entry.look, 7, "" if mixed else "-")
        keys = {curve.entry.label: Key(curve.entry.label, curve.entry.look) for curve in curves}
        if target:
            axes.axhline(target / per_unit, color=ALARM, linestyle=":", linewidth=1.2)
            keys[""] = Key(f"target, {wording.milliseconds(target)}", Look(ALARM, ":"))
        svg = to_svg(axes)
    return Chart(
        f"{_METRICS[metric]} (p99), by {'concurrency' if kind == 'concurrency' else 'rate'}",
        wording.sources(curve.source for curve in curves),
        svg,
        tuple(keys.values()),
        "Markers are measured; dashed lines are predicted." if mixed else "",
    )


def _doubling_axis(axes: Axes, loads: list[Load]) -> dict[Load, float]:
    """Each doubling takes the same room, and the full queue stands one further."""
    top = math.ceil(max(math.log2(load.value) for load in loads if load.value))
    places = {load: math.log2(load.value) if load.value else top + 1 for load in loads}
    first, last = math.floor(min(places.values())), math.ceil(max(places.values()))
    axes.set_xlim(first - 0.4, last + 0.4)
    ticks = range(last, first - 1, -((last - first) // _MOST_TICKS + 1))
    set_ticks(axes.xaxis, list(ticks), lambda place: "full" if place > top else compact(2.0**place))
    return places


def _rate_axis(axes: Axes, loads: list[Load]) -> dict[Load, float]:
    places = {load: load.value or 0 for load in loads}
    plain_axis(axes, "x", 0, max(places.values()) * 1.05)
    return places
