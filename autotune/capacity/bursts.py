"""How far a trace's rate can rise while a new replica is still starting."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d

from autotune.core.traffic import Floats, Ints, RateHistory

WINDOW_SECONDS = 60.0  # a queue absorbs shorter bursts, and no replica starts in time for them
_FEWEST_WINDOWS = 10  # a short trace gets shorter windows
_FEWEST_REQUESTS = 50  # five for each window
_LOOKS_PER_WINDOW = 6  # windows overlap, so that none splits a burst
_MOST_LOOKS = 500_000  # bounds the memory for a trace of months
_DEVIATIONS = 4.0  # of Poisson noise: chance exceeds it in about 1 window of 30,000


def burst_factor(arrival_seconds: Floats | None, ready_seconds: float) -> float | None:
    """1 + the steepest rise of the rate within `ready_seconds`, over the mean rate. None without times.

    The rate per replica already allows for Poisson arrivals, so what chance explains is left out.
    """
    times = arrival_seconds
    if times is None or len(times) < _FEWEST_REQUESTS or times[-1] <= 0:
        return None
    span = float(times[-1])
    window = min(WINDOW_SECONDS, span / _FEWEST_WINDOWS)
    gap = max(window / _LOOKS_PER_WINDOW, span / _MOST_LOOKS)
    window = max(window, gap)
    starts = np.append(np.arange(0, span - window, gap), span - window)
    counts = np.searchsorted(times, starts + window, side="right") - np.searchsorted(times, starts)
    return 1 + _steepest_rise(counts, ready_seconds / gap) / (len(times) * window / span)


def burst_factor_of_rates(rates: RateHistory, ready_seconds: float) -> float | None:
    """The same, from a fleet's counters."""
    if rates.requests.sum() < _FEWEST_REQUESTS:
        return None
    window = max(min(WINDOW_SECONDS, rates.seconds / _FEWEST_WINDOWS), rates.step_seconds)
    counts = np.maximum(rates.rates_over(window) * window, 0)
    return 1 + _steepest_rise(counts, ready_seconds / rates.step_seconds) / (rates.mean * window)


def _steepest_rise(counts: Floats | Ints, looks: float) -> float:
    reach = min(1 + math.ceil(looks), len(counts))
    peaks = maximum_filter1d(counts, reach, origin=-(reach // 2), mode="nearest")  # from each window onwards
    rise = peaks - counts - _DEVIATIONS * np.sqrt(peaks + counts)
    return max(0.0, float(rise.max()))
