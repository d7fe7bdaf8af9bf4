"""The traffic of a window of time: its requests, and how their rate moved."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.traffic import RateHistory, Workload
from autotune.core.units import format_seconds
from autotune.workload.histograms import workload_from_scrapes
from autotune.workload.lifetimes import Lifetime
from autotune.workload.readers.series import SAVE_THIS

_STEP_SECONDS = 10
_FEWEST_STEPS, _MOST_STEPS = 60, 500_000


def workload_from_lifetimes(
    name: str, lifetimes: Sequence[Lifetime], seed: int, max_model_len: int | None = None
) -> Workload:
    scrapes = [life.scrape() for life in lifetimes if life.requests]
    if not (lifetimes and all(scrape.complete for scrape in scrapes)):
        raise InputError(
            f"{name} lacks the series vllm:request_prompt_tokens_bucket and "
            "vllm:request_generation_tokens_bucket. Functions such as increase() drop these names.",
            SAVE_THIS,
        )
    workload, rates = workload_from_scrapes(name, scrapes, seed, max_model_len), _rate_history(lifetimes)
    return replace(workload, rates=rates, notes=(*workload.notes, *_notes(lifetimes, rates)))


def _rate_history(lifetimes: Sequence[Lifetime]) -> RateHistory | None:
    """Between two scrapes, requests are spread evenly. Those of unknown time are left out."""
    curves = [
        (np.append(life.began, life.times), np.append(0, life.counts))
        if life.began is not None and life.began < life.times[0] and len(life.times) > 1
        else (life.times, life.counts)
        for life in lifetimes
    ]
    first, last = min(times[0] for times, _ in curves), max(times[-1] for times, _ in curves)
    if not any(counts[-1] > counts[0] for _, counts in curves):
        return None
    steps = min(max(math.ceil((last - first) / _STEP_SECONDS), _FEWEST_STEPS), _MOST_STEPS)
    edges, requests = np.linspace(first, last, steps + 1), np.zeros(steps)
    for times, counts in curves:
        low, high = np.searchsorted(edges, times[[0, -1]])
        low = max(low - 1, 0)
        requests[low:high] += np.diff(np.interp(edges[low : high + 1], times, counts))
    return RateHistory(float(last - first) / steps, requests)


def _notes(lifetimes: Sequence[Lifetime], rates: RateHistory | None) -> Iterator[Message]:
    if earlier := round(sum(life.counts[0] for life in lifetimes if not life.whole)):
        text = f"Not counted: {earlier:,} requests that had finished by the window's first samples."
        yield Message("requests_before_window", text, count=earlier)
    if rates is None:
        return
    pods = len({life.target for life in lifetimes})
    restarts = len({(life.target, life.times[-1]) for life in lifetimes}) - pods
    text = (
        f"{plural(pods, 'pod')} and {plural(restarts, 'restart')} in {format_seconds(rates.seconds)}: "
        f"{rates.mean:,.3g} requests/s, and {rates.peak:,.3g} in the busiest minute."
    )
    yield Message("request_rate", text, pods=pods, restarts=restarts, mean=rates.mean, peak=rates.peak)
    gaps = [float(np.median(np.diff(life.times))) for life in lifetimes if len(life.times) > 1]
    if (gap := max(gaps)) > 1.5 * RateHistory.PEAK_SECONDS:
        text = f"The samples are {format_seconds(gap)} apart, so shorter peaks do not show."
        yield Message("peaks_smoothed", text, seconds=gap)
