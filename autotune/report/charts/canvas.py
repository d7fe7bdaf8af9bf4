"""Charts as inline SVG, whose colours follow the page's theme and whose points carry their values.

Every chart is one small panel, so that it is legible on a phone. Legends are HTML, where long names wrap.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup, escape

from autotune.core.messages.wording import printable, shortened
from autotune.report.charts.scales import Scale
from autotune.report.entries import Look

QUIET, FAINT, ALARM = "var(--quiet)", "var(--faint)", "var(--bad)"
_WIDTH, _HEIGHT = 340, 232
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 328, 8, 196
_LONGEST_LABEL = 18  # letters: a third of the panel's width
_APART = 12  # a marker's width, and a little
# In a box of 12 by 12.
_SHAPES = {
    "o": "M6 1a5 5 0 1 0 .01 0z",
    "s": "M1.5 1.5h9v9h-9z",
    "^": "M6 .5 11.5 11H.5z",
    "v": "M6 11.5 .5 1h11z",
    "<": "M.5 6 11 .5v11z",
    ">": "M11.5 6 1 .5v11z",
    "D": "M6 0l6 6-6 6-6-6z",
    "p": "M6 .5l5.5 4-2 6.5h-7L.5 4.5z",
    "P": "M4 .5h4V4h3.5v4H8v3.5H4V8H.5V4H4z",
    ".": "M6 3.5a2.5 2.5 0 1 0 .01 0z",
}
_STROKES = {
    "-": "M0 6h12",
    "--": "M0 6h4.5M7.5 6H12",
    ":": "M0 6h2M5 6h2M10 6h2",
    "|": "M6 0v12",
    "+": "M6 1v10M1 6h10",
}
_DASHES = {"-": "none", "--": "5 3", ":": "1.5 2.5"}
Point = tuple[float, float]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Key:
    """A line of a legend. Besides markers, `look.marker` may be -, -- or : for a line."""

    label: str
    look: Look
    note: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    source: str
    svg: Markup
    keys: tuple[Key, ...] = ()
    caption: str = ""


def marker_path(look: Look, placed: str = "") -> Markup:
    if look.marker in _SHAPES:
        return Markup(f'<path d="{_SHAPES[look.marker]}" style="fill:{look.colour}"{placed}/>')
    style = f"fill:none;stroke:{look.colour};stroke-width:1.5"
    return Markup(f'<path d="{_STROKES[look.marker]}" style="{style}"{placed}/>')


@dataclass
class Plot:
    """What is drawn later lies on top. A `tip` is a point's values, and `row` the id of its table row."""

    x: Scale
    y: Scale
    _parts: list[str] = field(default_factory=list)
    _spots: list[Point] = field(default_factory=list)
    _names: list[tuple[Point, str, str]] = field(default_factory=list)

    def place(self, point: Point) -> Point:
        across, up = self.x.share(point[0]), self.y.share(point[1])
        return round(_LEFT + across * (_RIGHT - _LEFT), 1), round(_BOTTOM - up * (_BOTTOM - _TOP), 1)

    def line(self, points: Iterable[Point], look: Look, width: float = 1.3) -> None:
        path = " ".join("{},{}".format(*self.place(point)) for point in points)
        style = f"stroke:{look.colour};stroke-width:{width};stroke-dasharray:{_DASHES[look.marker]}"
        self._parts.append(f'<polyline points="{path}" fill="none" style="{style}"/>')

    def level(self, y: float, look: Look) -> None:
        self.line([(self.x.low, y), (self.x.high, y)], look)

    def upright(self, x: float, look: Look, width: float = 1.3) -> None:
        self.line([(x, self.y.low), (x, self.y.high)], look, width)

    def crosses(self, points: Iterable[Point], colour: str) -> None:
        path = "".join("M{} {}m-3 0h6m-3-3v6".format(*self.place(point)) for point in points)
        self._parts.append(f'<path d="{path}" style="stroke:{colour}" pointer-events="none"/>')

    def dot(self, point: Point, colour: str, radius: float, tip: str, row: str = "") -> None:
        """One of many, so the keyboard passes over it."""
        x, y = self.place(point)
        self._point(f'<circle cx="{x}" cy="{y}" r="{radius}" style="fill:{colour}"/>', tip, row, -1)

    def bar(self, left: float, right: float, height: float, colour: str, tip: str) -> None:
        (x, y), (end, floor) = self.place((left, height)), self.place((right, 0))
        self._point(f'<path d="M{x} {y}H{end}V{floor}H{x}z" style="fill:{colour}"/>', tip, "", -1)

    def mark(self, point: Point, look: Look, tip: str, row: str = "", size: float = 0.75) -> None:
        self._mark(self.place(point), look, tip, row, size)

    def spot(self, point: Point, look: Look, tip: str, row: str, name: str = "") -> None:
        """A marker that hides no other: it steps aside, and a line leads to where it belongs."""
        x, y = self.place(point)
        turns = [(reach, turn * math.pi / 4) for reach in (16, 28, 40) for turn in (0, 4, 1, 3, 5, 7, 2, 6)]
        around = [(round(x + r * math.cos(a), 1), round(y + r * math.sin(a), 1)) for r, a in turns]
        inside = [(x, y), *(at for at in around if _LEFT < at[0] < _RIGHT and _TOP < at[1] < _BOTTOM)]
        at = next((at for at in inside if all(math.dist(at, s) >= _APART for s in self._spots)), (x, y))
        if at != (x, y):
            style = f'style="stroke:{look.colour}" pointer-events="none"'
            self._parts.append(f'<path d="M{x} {y}L{at[0]} {at[1]}" {style}/>')
        self._spots.append(at)
        self._names += [(at, shortened(name, _LONGEST_LABEL), look.colour)] if name else []
        self._mark(at, look, tip, row, 0.9)

    def svg(self) -> Markup:
        body = "".join((*self._axes(), *self._parts, *self._labels()))
        return Markup(f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}">{body}</svg>')

    def _mark(self, at: Point, look: Look, tip: str, row: str, size: float) -> None:
        placed = f' transform="translate({at[0] - 6 * size:.1f} {at[1] - 6 * size:.1f}) scale({size})"'
        reach = f'<circle cx="{at[0]}" cy="{at[1]}" r="6" fill="transparent"/>'  # for a finger
        self._point(reach + str(marker_path(look, placed)), tip, row, 0)

    def _point(self, shape: str, tip: str, row: str, order: int) -> None:
        tag, link = ("a", f' href="#{row}"') if row else ("g", "")
        title = f"<title>{escape(printable(tip))}</title>"
        self._parts.append(f'<{tag} class="point"{link} tabindex="{order}">{title}{shape}</{tag}>')

    def _axes(self) -> Iterable[str]:
        for value, text in self.x.ticks.items():
            x = self.place((value, self.y.high))[0]
            middle = min(x, _WIDTH - _width(text) / 2)
            yield f'<path class="grid" d="M{x} {_TOP}V{_BOTTOM}"/>' + _text(middle, _BOTTOM + 13, text)
        for value, text in self.y.ticks.items():
            y = self.place((self.x.high, value))[1]
            yield f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>' + _text(_LEFT - 4, y + 3, text, "end")
        yield f'<path class="frame" d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/>'
        yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 5, self.x.label)
        yield _text(-(_TOP + _BOTTOM) / 2, 10, self.y.label, more=' transform="rotate(-90)"')

    def _labels(self) -> Iterable[str]:
        """Each name where it covers no marker and no other name. The legend has those left out."""
        taken = [(x - 6, y - 6, x + 6, y + 6) for x, y in self._spots]
        for (x, y), name, colour in self._names:
            width = _width(name)
            centred = min(max(x - width / 2, _LEFT), _WIDTH - width)
            beside = ((centred, y - 18), (x + 8, y - 5), (x - 8 - width, y - 5), (centred, y + 7))
            slanted = ((left, top) for top in (y - 18, y + 7) for left in (x, x - width))
            for left, top in (*beside, *slanted):
                box = (left, top, left + width, top + 11)
                if _within(box) and not any(_overlap(box, other) for other in taken):
                    taken.append(box)
                    share = 0 if left >= x else 1 if left + width <= x else 0.5
                    anchor = {0: "start", 0.5: "middle", 1: "end"}[share]
                    more = f' class="label" style="fill:{colour}"'
                    yield _text(left + width * share, top + 8.5, name, anchor, more)
                    break


def _text(x: float, y: float, text: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{more}>{escape(text)}</text>'


def _width(text: str) -> float:
    """On a phone, in bold DejaVu Sans: the widest font that a browser is likely to fall back on."""
    narrow = sum(map(text.count, " -.,fijlrt"))
    wide = sum(each in "mwMW" or not each.isascii() for each in text)
    return 7.6 * len(text) - 3.0 * narrow + 3.6 * wide


def _within(box: Box) -> bool:
    return box[0] >= _LEFT and box[1] >= 0 and box[2] <= _WIDTH and box[3] <= _BOTTOM


def _overlap(a: Sequence[float], b: Sequence[float]) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
