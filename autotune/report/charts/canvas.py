"""The charts' shared look, and their way into the page as inline SVG.

Every chart is one small panel, so that it is legible on a phone. Text stays text, and legends are
HTML, where long names can wrap.
"""

import io
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from autotune.report.entries import Look

INK, QUIET, FAINT, GRID, ALARM = "#1c2330", "#586273", "#b4bcc8", "#e8ebf0", "#b3261e"
_SIZE = (4.7, 3.2)  # inches: its text is still legible at a phone's width
_PANEL = (0.155, 0.16, 0.815, 0.81)  # left, bottom, width, height; fixed, so that charts line up
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "autotune",
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 10.5,
    "font.family": "DejaVu Sans",
    "text.color": INK,
    "axes.labelcolor": QUIET,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.color": QUIET,
    "ytick.color": QUIET,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
}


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


@contextmanager
def panel(x_label: str, y_label: str) -> Iterator[Axes]:
    """Axes in the report's style, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        axes = Figure(figsize=_SIZE).add_axes(_PANEL)
        axes.set_xlabel(x_label)
        axes.set_ylabel(y_label)
        axes.xaxis.set_label_coords(0.5, -0.125)
        axes.yaxis.set_label_coords(-0.148, 0.5)
        yield axes


def set_ticks(axis: Axis, ticks: list[float], write: Callable[[float], str]) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))


def mark(axes: Axes, x: list[float], y: list[float], look: Look, size: float = 9, line: str = "") -> None:
    axes.plot(
        x,
        y,
        marker=look.marker,
        markersize=size * (0.85 if look.marker in "sD" else 1.05),
        color=look.colour,
        markeredgecolor="white",
        markeredgewidth=0.8,
        linestyle=line or "none",
        linewidth=1.4,
        zorder=4,
    )


def to_svg(axes: Axes) -> Markup:
    """The chart without what only a file of its own needs. Call it inside `panel`."""
    figure, text = axes.get_figure(), io.StringIO()
    assert isinstance(figure, Figure)
    figure.savefig(text, format="svg", transparent=True, metadata={"Date": None})
    box, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)</svg>', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", body, flags=re.DOTALL)
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    body = re.sub(r"(?<=>)\s+(?=<)", "", body)
    # Charts share one document, so equal ids are told apart by the chart's content.
    prefix = f"c{zlib.crc32(body.encode(errors='replace')):x}-"
    body = re.sub(r"<[^>]+>", lambda tag: _tidy(tag[0], prefix), body)
    return Markup(f'<svg {box} aria-hidden="true">{body}</svg>')


def _tidy(tag: str, prefix: str) -> str:
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", tag.replace("xlink:href", "href"))
    return re.sub(r"(\.\d\d)\d+", r"\1", tag)
