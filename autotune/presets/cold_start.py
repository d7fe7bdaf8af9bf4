"""How long a container may take to become ready."""

import math
from dataclasses import dataclass

from autotune.core.outcome import ConfigSummary
from autotune.core.units import format_seconds
from autotune.engine.checks.probe import PROBE_MARGIN, probe_seconds
from autotune.study.study import Study

PROBE_PERIOD_SECONDS = 10  # Kubernetes' default
_SLOWER_NODE = 2.0  # stands in for the upper end where a figure has no interval
_DOWNLOAD_BYTES_PER_SECOND = 50e6  # a slow link: a shared 1 Gbit/s
_SHORTEST_SECONDS = 600  # a Deployment's default progress deadline
_UNKNOWN_SECONDS = 3600  # large models have taken over an hour on a cold node
_IMAGE_PULL_SECONDS = 900  # Gaudi images run to several GB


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

    def at_least(self, seconds: float, reason: str) -> "ColdStart":
        return self if seconds <= self.seconds else ColdStart(math.ceil(seconds), reason)

    def __str__(self) -> str:
        return f"allows {format_seconds(self.seconds)} for a cold start: {self.basis}."


def cold_start(study: Study, config: ConfigSummary, *, downloads: bool) -> ColdStart:
    slowest, basis = _upper_end(study, config)
    download = 0.0
    basis = f"{PROBE_MARGIN:g} times {format_seconds(slowest)} ({basis})"
    if downloads:
        model = study.spec.model
        download = model.parameters * (1 if model.fp8_checkpoint else 2) / _DOWNLOAD_BYTES_PER_SECOND
        basis += f", plus {format_seconds(download)} to download the weights"
    if (seconds := probe_seconds(slowest, download)) <= _SHORTEST_SECONDS:
        basis += ", raised to the least that is allowed"
    return ColdStart(max(seconds, _SHORTEST_SECONDS), basis)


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
        longer = warmup.high - (result.warmup_seconds or 0.0)
        return slowest + longer, "with the predicted warm-up's upper end"
    return slowest * _SLOWER_NODE, f"twice the {source} start-up time"
