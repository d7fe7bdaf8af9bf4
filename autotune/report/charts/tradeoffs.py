"""Throughput against warm-up and against graph memory, with the front and the picks marked."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.messages import wording
from autotune.core.messages.figures import WARMUP, Figure
from autotune.core.outcome import Screened
from autotune.core.result import Result, Source
from autotune.report.charts.canvas import ALARM, FAINT, QUIET, Chart, Key, Plot, Point
from autotune.report.charts.scales import cost_scale, plain_scale
from autotune.report.entries import TRIAL_LOOK, Entries, Entry, Look
from autotune.report.trials import MOST_ROWS, TrialRow
from autotune.study.study import Study

_TOO_LARGE = "var(--faint-bad)"


@dataclass(frozen=True)
class _Spot:
    entry: Entry
    x: float
    y: float
    sources: tuple[Source, Source]


def tradeoff_charts(study: Study, entries: Entries, listed: Sequence[TrialRow]) -> list[Chart]:
    """`listed` are the rows of the table of trials, to which the points lead."""
    budgets = study.spec.budgets
    costs = zip(entries.costs, (budgets.max_warmup_seconds, budgets.max_graph_memory_gib), strict=True)
    return [chart for cost, budget in costs if (chart := _chart(study, entries, listed, cost, budget))]


def front(points: Sequence[Point]) -> list[Point]:
    """The points that no other beats on both cost (x) and throughput (y), cheapest first."""
    kept: list[Point] = []
    for x, y in sorted(points, key=lambda point: (point[0], -point[1])):
        if not kept or y > kept[-1][1]:
            kept.append((x, y))
    return kept


def _chart(
    study: Study, entries: Entries, listed: Sequence[TrialRow], cost: Figure, budget: float | None
) -> Chart | None:
    spots = _spots(entries, cost)
    if not spots:
        return None
    # The screening predicts a Gaudi, so it never shares an axis with a CPU's figures.
    on_cpu = any("cpu" in spot.sources for spot in spots)
    outcome = None if on_cpu else study.outcome
    screened = outcome.screened if outcome else ()
    if len(spots) == 1 and not screened:
        return None  # one point is no trade-off
    limit = outcome.zero_padding_tokens_per_second if outcome else None
    low, high = _throughput_range(spots, screened, limit)
    shown = [point for point in screened if point.output_tokens_per_second >= low]
    timed = cost.field == WARMUP.field
    costs = [spot.x for spot in spots] + [getattr(point, cost.field) for point in shown]
    budget = budget if budget and budget <= 2 * max(costs) else None  # a far one would squeeze the points
    across = cost_scale(
        "Warm-up" if timed else "Graph memory (GiB)", costs + ([budget] if budget else []), seconds=timed
    )
    plot = Plot(across, plain_scale(f"Throughput ({entries.speed.unit})", low, high))
    behind = _draw_limits(plot, limit, budget, cost) + _draw_front(plot, shown, spots, cost)
    behind += _draw_screened(plot, shown, listed, cost, entries)
    keys = _draw_spots(plot, spots, listed, cost, entries) + behind
    hidden = len(screened) - len(shown)
    return Chart(
        f"Throughput against {cost.label.lower()}",
        wording.sources([source for spot in spots for source in spot.sources] + ["predicted"] * bool(shown)),
        plot.svg(),
        tuple(keys),
        f"Below the scale: {wording.plural(hidden, 'slower screened config')}." if hidden else "",
    )


def _spots(entries: Entries, cost: Figure) -> list[_Spot]:
    spots = []
    for entry in (*entries.compared, *entries.tried):
        result = entry.result
        x, y = cost.of(result), result.output_tokens_per_second
        if result.ok and x is not None and y is not None:
            spots.append(
                _Spot(entry, x, y, (result.source_of(cost.field), result.source_of(entries.speed.field)))
            )
    if any("cpu" in spot.sources for spot in spots):
        return [spot for spot in spots if spot.entry.result.source == "cpu"]
    return spots


def _throughput_range(spots: list[_Spot], screened: Sequence[Screened], limit: float | None) -> Point:
    """Wide enough that noise does not look like a difference, yet not stretched by hopeless configs."""
    marked = [spot.y for spot in spots]
    others = [point.output_tokens_per_second for point in screened]
    high = max(*marked, *others, limit or 0)
    floor = min(marked) - max(high - min(marked), 0.1 * high)
    low = min([*marked, *(value for value in others if value >= floor)])
    room = max((high - low) * 0.12, (high * 0.1 - (high - low)) / 2) or 1
    return max(low - room, 0), high + room


def _values(result: Result | Screened, entries: Entries) -> str:
    lines = []
    for figure in (entries.speed, *entries.costs):
        source = result.source_of(figure.field) if isinstance(result, Result) else "predicted"
        value = f"{figure.write(figure.of(result))} {figure.unit}".strip()
        lines.append(f"{figure.label}: {value} ({source})")
    return "\n".join(lines)


def _draw_spots(
    plot: Plot, spots: list[_Spot], listed: Sequence[TrialRow], cost: Figure, entries: Entries
) -> list[Key]:
    keys: dict[tuple[str, str], Key] = {}
    rows = {row.candidate.id: row.anchor for row in listed if row.candidate}
    for spot in spots:
        entry, (x_source, y_source) = spot.entry, spot.sources
        compared = entry in entries.compared
        note = x_source if x_source == y_source else f"throughput {y_source}, {cost.label.lower()} {x_source}"
        key = Key(entry.label, entry.look, note) if compared else Key("other starts", TRIAL_LOOK, note)
        keys[key.label, note] = key
        tip = "\n".join(filter(None, (entry.label, _values(entry.result, entries), entry.impact)))
        row = entries.anchor(entry) if compared else rows.get(entry.candidate.id, "")
        plot.spot((spot.x, spot.y), entry.look, tip, row, entry.name if compared else "")
    return list(keys.values())


def _draw_front(plot: Plot, screened: list[Screened], spots: list[_Spot], cost: Figure) -> list[Key]:
    fitting = [(getattr(p, cost.field), p.output_tokens_per_second) for p in screened if p.fits_memory]
    picked = [(s.x, s.y) for s in spots if set(s.sources) == {"predicted"} and not s.entry.unsafe]
    if not screened or not (best := front(fitting + picked)):
        return []
    ends = [x for x, _ in best[1:]] + [plot.x.high]
    steps = [corner for (x, y), end in zip(best, ends, strict=True) for corner in ((x, y), (end, y))]
    plot.line(steps, Look(QUIET, "-"), 1)
    return [Key("the best for each cost", Look(QUIET, "-"), "predicted")]


def _draw_screened(
    plot: Plot, screened: list[Screened], listed: Sequence[TrialRow], cost: Figure, entries: Entries
) -> list[Key]:
    rows = {id(row.screened): row.anchor for row in listed if row.screened}
    drawn = [point for point in screened if id(point) in rows] or screened[:: len(screened) // MOST_ROWS + 1]
    keys = {}
    for point in drawn:
        label, colour = ("screened", FAINT) if point.fits_memory else ("screened, would not fit", _TOO_LARGE)
        tip = f"{label}: {wording.plural(point.buckets, 'bucket')}\n{_values(point, entries)}"
        place = getattr(point, cost.field), point.output_tokens_per_second
        plot.dot(place, colour, 1.7, tip, rows.get(id(point), ""))
        keys[label] = Key(label, Look(colour, "."), "predicted")
    return list(keys.values())


def _draw_limits(plot: Plot, limit: float | None, budget: float | None, cost: Figure) -> list[Key]:
    keys = []
    if limit:
        keys.append(Key("limit with no padding", Look(QUIET, ":"), "predicted"))
        plot.level(limit, keys[-1].look)
    if budget:
        keys.append(Key(f"your budget, {cost.write(budget)}", Look(ALARM, "--")))
        plot.upright(budget, keys[-1].look)
    return keys
