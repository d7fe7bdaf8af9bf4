"""How long a container may take to become ready. A probe that allows less restarts it for ever."""

import math
from dataclasses import dataclass

from autotune.core.outcome import ConfigSummary
from autotune.core.units import format_seconds
from autotune.study.study import Study

PROBE_PERIOD_SECONDS = 10
_MARGIN = 1.5
_SLOWER_NODE = 2.0  # stands in for the upper end where a figure has no interval
_DOWNLOAD_BYTES_PER_SECOND = 50e6
_SHORTEST_SECONDS = 600
_UNKNOWN_SECONDS = 3600  # large models have taken over an hour on a cold node
_IMAGE_PULL_SECONDS = 900


@dataclass(frozen=True)
class ColdStart:
    seconds: int
    basis: str

    @property
    def probe_failures(self) -> int:
        return math.ceil(self.seconds / PROBE_PERIOD_SECONDS)

    @property
    def deadline_seconds(self) -> int:
        return self.seconds + _IMAGE_PULL_SECONDS

    def __str__(self) -> str:
        return f"allows {format_seconds(self.seconds)} for a cold start: {self.basis}."


def cold_start(study: Study, config: ConfigSummary, *, downloads: bool) -> ColdStart:
    slowest, basis = _upper_end(study, config)
    seconds = slowest * _MARGIN
    basis = f"{_MARGIN:g} times {format_seconds(slowest)} ({basis})"
    if downloads:
        model = study.spec.model
        download = model.parameters * (1 if model.fp8_checkpoint else 2) / _DOWNLOAD_BYTES_PER_SECOND
        seconds += download
        basis += f", plus {format_seconds(download)} to download the weights"
    if seconds < _SHORTEST_SECONDS:
        basis += ", raised to the least that is allowed"
    return ColdStart(60 * math.ceil(max(seconds, _SHORTEST_SECONDS) / 60), basis)


def _upper_end(study: Study, config: ConfigSummary) -> tuple[float, str]:
    # A CPU start says nothing about a card's.
    result = config.predicted if config.result.source == "cpu" else config.result
    figure = result and (result.startup_seconds or result.warmup_seconds)
    if not result or not figure:
        return _UNKNOWN_SECONDS, "assumed, as no start-up time is known"
    source = result.source_of("startup_seconds")
    starts = [
        trial.result.startup_seconds or 0.0
        for trial in study.trials
        if trial.candidate == config.candidate and trial.result.source == "measured"
    ]
    slowest = max([figure, *starts])
    if interval := result.intervals.get("startup_seconds"):
        return max(interval.high, slowest), f"the upper end of the {source} start-up time"
    if (warmup := result.intervals.get("warmup_seconds")) and source == "predicted":
        return slowest + warmup.high - (
            result.warmup_seconds or 0.0
        ), "with the predicted warm-up's upper end"
    return slowest * _SLOWER_NODE, f"twice the {source} start-up time"
