"""Axes whose ticks are numbers that people say aloud, and few enough for a phone."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from autotune.report.charts.canvas import set_ticks

_LOG_FROM = 12  # times between the least and the greatest value
_MOST_TICKS = 6  # as many labels like "30 min" as fit the axis
_DURATIONS = (0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 18000, 36000, 86400, 360000)
_DURATION_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 18000)


def compact(value: float) -> str:
    """At most six characters, to fit the margin."""
    if abs(value) >= 1e6:
        return f"{value / 1e6:.4g}M"
    if abs(value) >= 1e4:
        return f"{value / 1e3:.4g}k"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds: float) -> str:
    if seconds >= 3600 and seconds % 3600 == 0:
        return f"{seconds / 3600:g} h"
    if seconds >= 60 and seconds % 60 == 0:
        return f"{seconds / 60:g} min"
    return f"{seconds:g} s" if seconds else "0"


def cost_axis(axes: Axes, which: str, values: Sequence[float], *, seconds: bool = False) -> bool:
    """From zero, or logarithmic where the values lie far apart. Says whether it is logarithmic."""
    low, high = min(values), max(values)
    logarithmic = low > 0 and high / low > _LOG_FROM
    if logarithmic:
        room = (high / low) ** 0.06
        low, high = low / room, high * room
        ticks = _thinned([tick for tick in _log_ticks(low, high, seconds) if low <= tick <= high])
    else:
        low, high = 0, high * 1.08 or 1
        ticks = _duration_ticks(high) if seconds else _even_ticks(low, high)
    _apply(axes, which, (low, high), ticks, duration if seconds else compact, logarithmic)
    return logarithmic


def plain_axis(
    axes: Axes, which: str, low: float, high: float, write: Callable[[float], str] = compact
) -> None:
    _apply(axes, which, (low, high), _even_ticks(low, high), write, logarithmic=False)


def root_axis(axes: Axes, which: str, top: float) -> None:
    """For values that are plotted as their square roots: small ones stay apart, and zero has a place."""
    end = math.sqrt(top)
    ticks = [0.0]
    for power in range(int(math.log2(max(top, 1))), -1, -1):
        place = math.sqrt(2**power)
        if all(abs(place - tick) > end * 0.12 for tick in ticks):
            ticks.append(place)
    limits = (-end * 0.04, end * 1.05)
    _apply(axes, which, limits, sorted(ticks), lambda root: _binary(round(root**2)), logarithmic=False)


def _binary(value: int) -> str:
    return f"{value // 1024}K" if value >= 16384 else str(value)


def _apply(
    axes: Axes,
    which: str,
    limits: tuple[float, float],
    ticks: list[float],
    write: Callable[[float], str],
    logarithmic: bool,
) -> None:
    axes.set(**{f"{which}scale": "log" if logarithmic else "linear", f"{which}lim": limits})
    set_ticks(axes.xaxis if which == "x" else axes.yaxis, ticks, write)


def _even_ticks(low: float, high: float) -> list[float]:
    ticks = MaxNLocator(_MOST_TICKS - 1, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [float(tick) for tick in np.round(ticks, 10) if low <= tick <= high]


def _duration_ticks(high: float) -> list[float]:
    step = next((step for step in _DURATION_STEPS if high / step < _MOST_TICKS), None)
    if step is None:
        return [3600 * hours for hours in _even_ticks(0, high / 3600)]
    return [round(step * index, 1) for index in range(int(high / step) + 1)]


def _log_ticks(low: float, high: float, seconds: bool) -> Sequence[float]:
    if seconds:
        return _DURATIONS
    leads = (1, 2, 5) if high / low < 80 else (1, 3) if high / low < 800 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [lead * 10.0**power for power in powers for lead in leads]


def _thinned(ticks: list[float]) -> list[float]:
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]
