"""Throughput against warm-up and against graph memory, with the front and the picks marked."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from autotune.core import wording
from autotune.core.figures import GRAPH_MEMORY, THROUGHPUT, WARMUP, Figure
from autotune.core.outcome import Screened
from autotune.core.result import Source
from autotune.report.charts.canvas import ALARM, FAINT, QUIET, Chart, Key, mark, panel, to_svg
from autotune.report.charts.scales import cost_axis, plain_axis
from autotune.report.entries import TRIAL_LOOK, Entries, Entry, Look
from autotune.study.study import Study

_MOST_DOTS = 500  # more only overlap, and each adds to the file
_UNSAFE_DOT = "#e3aaa5"
_LONGEST_LABEL = 18  # letters: 40% of the panel's width
Point = tuple[float, float]


@dataclass(frozen=True)
class _Spot:
    entry: Entry
    x: float
    y: float
    sources: tuple[Source, Source]


def tradeoff_charts(study: Study, entries: Entries) -> list[Chart]:
    budgets = study.spec.budgets
    costs = ((WARMUP, budgets.max_warmup_seconds), (GRAPH_MEMORY, budgets.max_graph_memory_gib))
    return [chart for cost, budget in costs if (chart := _chart(study, entries, cost, budget))]


def front(points: Sequence[Point]) -> list[Point]:
    """The points that no other beats on both cost (x) and throughput (y), cheapest first."""
    kept: list[Point] = []
    for x, y in sorted(points, key=lambda point: (point[0], -point[1])):
        if not kept or y > kept[-1][1]:
            kept.append((x, y))
    return kept


def _chart(study: Study, entries: Entries, cost: Figure, budget: float | None) -> Chart | None:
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
    with panel("Warm-up" if cost is WARMUP else "Graph memory (GiB)", "Output tokens/s") as axes:
        costs = [spot.x for spot in spots] + [getattr(point, cost.field) for point in shown]
        if cost_axis(axes, "x", costs + ([budget] if budget else []), seconds=cost is WARMUP):
            axes.set_xlabel(f"{axes.get_xlabel()}, log scale")
        plain_axis(axes, "y", low, high)
        keys = _draw_spots(axes, spots, cost, entries) + _draw_screened(axes, shown, spots, cost)
        keys += _draw_limits(axes, limit, budget, cost)
        _name_spots(axes, [spot for spot in spots if spot.entry in entries.compared])
        svg = to_svg(axes)
    hidden = len(screened) - len(shown)
    return Chart(
        f"Throughput against {cost.label.lower()}",
        wording.sources([source for spot in spots for source in spot.sources] + ["predicted"] * bool(shown)),
        svg,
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
                _Spot(entry, x, y, (result.source_of(cost.field), result.source_of(THROUGHPUT.field)))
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


def _draw_spots(axes: Axes, spots: list[_Spot], cost: Figure, entries: Entries) -> list[Key]:
    keys: dict[tuple[str, str], Key] = {}
    for spot in spots:
        entry, (x_source, y_source) = spot.entry, spot.sources
        compared = entry in entries.compared
        note = x_source if x_source == y_source else f"throughput {y_source}, {cost.label.lower()} {x_source}"
        key = Key(entry.label, entry.look, note) if compared else Key("other starts", TRIAL_LOOK, note)
        keys[key.label, note] = key
    # Where markers overlap, the recommended config's is on top, then the baseline's.
    for spot in sorted(spots, key=lambda spot: ("recommended" in spot.entry.names, spot is spots[0])):
        mark(axes, [spot.x], [spot.y], spot.entry.look, 10 if spot.entry in entries.compared else 7)
    unsafe = [(spot.x, spot.y) for spot in spots if spot.entry.unsafe]
    if unsafe:
        axes.plot(*zip(*unsafe, strict=True), "o", markersize=17, fillstyle="none", color=ALARM, zorder=5)
    ring = Key("unsafe", Look(ALARM, "ring"), next(iter(keys.values())).note)
    return [*keys.values(), *([ring] if unsafe else [])]


def _draw_screened(axes: Axes, screened: list[Screened], spots: list[_Spot], cost: Figure) -> list[Key]:
    def points(fits: bool) -> list[Point]:
        return [
            (getattr(p, cost.field), p.output_tokens_per_second) for p in screened if p.fits_memory == fits
        ]

    keys = []
    picked = [(s.x, s.y) for s in spots if set(s.sources) == {"predicted"} and not s.entry.unsafe]
    if screened and (best := front(points(fits=True) + picked)):
        line = [*best, (axes.get_xlim()[1], best[-1][1])]
        axes.step(*zip(*line, strict=True), where="post", color=QUIET, linewidth=1.2, zorder=3)
        keys.append(Key("front", Look(QUIET, "-"), "predicted"))
    kinds = ((True, "screened", Look(FAINT, ".")), (False, "screened, would not fit", Look(_UNSAFE_DOT, "x")))
    for fits, label, look in kinds:
        if dots := points(fits):
            x, y = zip(*dots[:: len(dots) // _MOST_DOTS + 1], strict=True)
            axes.plot(x, y, look.marker, color=look.colour, markersize=4 if fits else 3, zorder=2)
            keys.append(Key(label, look, "predicted"))
    return keys


def _draw_limits(axes: Axes, limit: float | None, budget: float | None, cost: Figure) -> list[Key]:
    keys = []
    if limit:
        axes.axhline(limit, color=QUIET, linestyle=":", linewidth=1.2)
        keys.append(Key("limit with no padding", Look(QUIET, ":"), "predicted"))
    if budget:
        axes.axvline(budget, color=ALARM, linestyle="--", linewidth=1)
        keys.append(Key(f"your budget, {cost.write(budget)}", Look(ALARM, "--")))
    return keys


def _name_spots(axes: Axes, spots: list[_Spot]) -> None:
    """Write each name where it covers no marker and no other name. The legend has those left out."""
    places = [tuple(axes.transLimits.transform(axes.transScale.transform((s.x, s.y)))) for s in spots]
    taken = [(x - 0.025, y - 0.035, x + 0.025, y + 0.035) for x, y in places]
    for spot, (x, y) in zip(spots, places, strict=True):
        name = wording.shortened(spot.entry.name, _LONGEST_LABEL)
        width, height = 0.022 * len(name), 0.06
        below, above, level = y - 0.045 - height, y + 0.045, y - height / 2
        centred = min(max(x - width / 2, 0.01), 1 - width)
        for left, bottom, align in (
            (centred, above, "center"),
            (centred, below, "center"),
            (x + 0.045, level, "left"),
            (x - 0.045 - width, level, "right"),
            (x, above, "left"),
            (x, below, "left"),
            (x - width, above, "right"),
            (x - width, below, "right"),
        ):
            box = (left, bottom, left + width, bottom + height)
            if min(box) < 0 or max(box) > 1.02 or any(_overlap(box, other) for other in taken):
                continue
            taken.append(box)
            anchor = left + width * {"left": 0, "center": 0.5, "right": 1}[align]
            style = {"color": spot.entry.look.colour, "ha": align, "va": "center", "zorder": 6}
            axes.text(anchor, bottom + height / 2, name, style, transform=axes.transAxes, weight="bold")
            break


def _overlap(a: Sequence[float], b: Sequence[float]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
