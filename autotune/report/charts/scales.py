"""Axes whose ticks are numbers that people say aloud, and few enough for a phone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_LOG_FROM = 12  # times between the least and the greatest value
_MOST_TICKS = 6  # as many labels like "30 min" as fit the axis
_DURATIONS = (0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 18000, 36000, 86400, 360000)
_DURATION_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 18000)


@dataclass(frozen=True)
class Scale:
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value lies."""
        if self.logarithmic:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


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


def cost_scale(label: str, values: Sequence[float], *, seconds: bool = False) -> Scale:
    """From zero, or logarithmic where the values lie far apart."""
    low, high = min(values), max(values)
    write = duration if seconds else compact
    if low > 0 and high / low > _LOG_FROM:
        room = (high / low) ** 0.06
        low, high = low / room, high * room
        ticks = [tick for tick in _log_ticks(low, high, seconds) if low <= tick <= high]
        ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]
        return Scale(f"{label}, log scale", low, high, {tick: write(tick) for tick in ticks}, True)
    high = high * 1.08 or 1
    ticks = _duration_ticks(high) if seconds else _even_ticks(0, high)
    if seconds and any(tick % 60 for tick in ticks):
        return Scale(label, 0, high, {tick: f"{tick:g} s" for tick in ticks})
    return Scale(label, 0, high, {tick: write(tick) for tick in ticks})


def plain_scale(label: str, low: float, high: float, write: Callable[[float], str] = compact) -> Scale:
    return Scale(label, low, high, {tick: write(tick) for tick in _even_ticks(low, high)})


def root_scale(label: str, top: float) -> Scale:
    """For values that are plotted as their square roots: small ones stay apart, and zero has a place."""
    end = math.sqrt(top)
    ticks = {0.0: "0"}
    for power in range(int(math.log2(max(top, 1))), -1, -1):
        value, place = 2**power, math.sqrt(2**power)
        if all(abs(place - tick) > end * 0.12 for tick in ticks):
            ticks[place] = f"{value // 1024}K" if value >= 16384 else str(value)
    return Scale(label, -end * 0.04, end * 1.05, ticks)


def _even_ticks(low: float, high: float) -> list[float]:
    least = (high - low) / (_MOST_TICKS - 0.5)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(lead * power for lead in (1, 2, 5, 10) if lead * power >= least)
    return [round(step * index, 10) for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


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
