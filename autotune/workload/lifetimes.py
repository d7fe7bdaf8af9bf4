"""A window of time series, cut at each restart, so that every request in it is counted once.

PromQL's increase() would not do: it extrapolates to the window's ends, misses what a process served before
its first scrape, and misses a restart after which the counter has already passed its old value.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.traffic import Floats
from autotune.workload.readers.scrapes import BIRTHS, CACHE_CONFIG, Labels, Scrape, note_sample
from autotune.workload.readers.series import Series

COUNT = "request_prompt_tokens_count"
_OF_THE_ENGINE = ("engine", "model_name")
_SET_BY_VLLM = (*_OF_THE_ENGINE, "le", "finished_reason")
_GAUGES = ("prefix_cache_hit_rate",)
_JITTER_SECONDS = 2  # a process's start is worked out from the boot time, which moves with the clock
_YOUNG_SECONDS = 300  # a saved answer names no window: it is taken to hold a process this much older


@dataclass(frozen=True, eq=False)
class Lifetime:
    """One engine of one server process, as far as the window holds it."""

    labels: Labels
    series: Sequence[Series]
    times: Floats  # of its scrapes
    counts: Floats  # the requests that it had finished at each
    born: float | None
    whole: bool  # it counts from zero. Otherwise from its first scrape here
    began: float | None  # a time at which its count was zero

    @property
    def target(self) -> Labels:
        """The labels that Prometheus gave its pod."""
        return _without(self.labels, _SET_BY_VLLM)

    @property
    def place(self) -> str:
        labels = dict(self.labels)
        return labels.get("pod") or labels.get("instance") or "the server"

    @property
    def model(self) -> str:
        return dict(self.labels).get("model_name", "")

    @property
    def requests(self) -> float:
        return float(self.counts[-1] - (0 if self.whole else self.counts[0]))

    def scrape(self) -> Scrape:
        """The page of a server that had served only the window's requests."""
        scrape, first, last = Scrape(place=self.place), float(self.times[0]), float(self.times[-1])
        for each in self.series:
            since = last if each.name == CACHE_CONFIG else first
            if each.name not in BIRTHS and (value := each.latest(since, last)) is not None:
                earlier = None if self.whole or each.name in _GAUGES else each.latest(first, first)
                note_sample(scrape, each.name, dict(each.labels), max(value - (earlier or 0), 0))
        return scrape


def lifetimes_in(series: Sequence[Series], start: float | None = None) -> list[Lifetime]:
    """`start` is the window's. Without one, the window starts with its first sample."""
    counters = {_without(each.labels, ("le",)): each for each in series if _is_open_bin(each)}
    counters |= {each.labels: each for each in series if each.name == COUNT}
    if not counters:
        return []
    earliest = min(float(counter.times[0]) for counter in counters.values())
    by_target = _by_target(series, {_without(labels, _SET_BY_VLLM) for labels in counters})
    found: list[Lifetime] = []
    for labels, counter in counters.items():
        own = [each for each in by_target[_without(labels, _SET_BY_VLLM)] if _is_of(each, dict(labels))]
        found += _cut(labels, counter, own, start, earliest)
    return _each_once(found)


def _is_open_bin(series: Series) -> bool:
    return series.name == "request_prompt_tokens_bucket" and ("le", "+Inf") in series.labels


def _without(labels: Labels, names: Sequence[str]) -> Labels:
    return tuple(pair for pair in labels if pair[0] not in names)


def _by_target(series: Sequence[Series], targets: set[Labels]) -> dict[Labels, list[Series]]:
    grouped: dict[Labels, list[Series]] = defaultdict(list)
    label_names = {frozenset(dict(target)) for target in targets}
    for each in series:
        if each.name != CACHE_CONFIG:
            grouped[_without(each.labels, _SET_BY_VLLM)].append(each)
            continue
        for names in label_names:  # its settings are labels too
            grouped[tuple(pair for pair in each.labels if pair[0] in names)].append(each)
    return grouped


def _is_of(series: Series, engine: dict[str, str]) -> bool:
    """The cache's settings are those of all the server's engines."""
    labels = {} if series.name == CACHE_CONFIG else dict(series.labels)
    return all(labels[name] == engine.get(name) for name in _OF_THE_ENGINE if name in labels)


def _cut(
    labels: Labels, counter: Series, own: Sequence[Series], start: float | None, earliest: float
) -> Iterator[Lifetime]:
    times, births = counter.times, _births(own, counter.times)
    restarted = np.abs(np.diff(births)) > _JITTER_SECONDS
    for each in own:
        if each.name not in (*BIRTHS, *_GAUGES) and np.array_equal(each.times, times):
            restarted |= np.diff(each.values) < 0
    for first, end in itertools.pairwise([0, *(np.flatnonzero(restarted) + 1), len(times)]):
        born = None if np.isnan(births[end - 1]) else float(births[end - 1])
        if start is not None and times[end - 1] <= start:
            continue
        before = int(np.searchsorted(times, -np.inf if start is None else start, side="right")) - 1
        if before >= first:
            first, whole = before, False
        elif first or len(times) == 1:
            whole = bool(first) or start is None or born is None or born >= start
        elif born is not None:
            whole = born >= (earliest - _YOUNG_SECONDS if start is None else start)
        else:  # a series that begins in the window is a new pod's
            whole = start is not None or times[0] - earliest >= times[1] - times[0]
        began = (born or (float(times[first - 1]) if first else None)) if whole else None
        yield Lifetime(labels, own, times[first:end], counter.values[first:end], born, whole, began)


def _births(own: Sequence[Series], times: Floats) -> Floats:
    """When the process behind each scrape started. NaN with several API servers, which do not tell."""
    for name in BIRTHS:
        for each in own:
            if each.name == name:
                index = np.searchsorted(each.times, times, side="right") - 1
                return np.where(index >= 0, each.values[index], np.nan)
    return np.full(len(times), np.nan)


def _each_once(lifetimes: Sequence[Lifetime]) -> list[Lifetime]:
    """Two jobs, or two replicas of Prometheus, may scrape one process."""
    kept: dict[object, list[Lifetime]] = defaultdict(list)
    for life in sorted(lifetimes, key=lambda life: -life.requests):
        labels = dict(life.labels)
        process = (life.born, *map(labels.get, ("instance", *_OF_THE_ENGINE)))
        alike = kept[process if life.born and "instance" in labels else life]
        if not any(each.times[0] <= life.times[-1] and life.times[0] <= each.times[-1] for each in alike):
            alike.append(life)
    return sorted(itertools.chain(*kept.values()), key=lambda life: (life.times[-1], life.labels))
