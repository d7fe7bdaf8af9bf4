"""Telling a hung engine from one that is silent because it is loading or compiling."""

import contextlib
from dataclasses import dataclass

import psutil

from autotune.core.units import format_seconds
from autotune.measure.process.group import members

_BUSY_CORES = 0.05  # an idle server's timers stay well below this
_BUSY_BYTES_PER_SECOND = 2**20  # below a slow download, above any logging
# Ranks that wait for each other spin, so work alone cannot count as progress for ever.
_BUSY_PATIENCE = 10
_SHORTEST_BUSY_SECONDS = 60.0  # importing vLLM is silent work


@dataclass(frozen=True)
class Work:
    cpu_seconds: float = 0.0
    bytes_moved: int = 0


class WorkMeter:
    """Adds up what an engine's processes have done, those that have since ended included."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._seen: dict[int, Work] = {}

    def read(self) -> Work:
        for process in members(self._leader):
            with contextlib.suppress(psutil.Error):
                times = process.cpu_times()
                cpu_seconds = times.user + times.system + times.children_user + times.children_system
                self._seen[process.pid] = Work(cpu_seconds, _bytes_moved(process))
        done = self._seen.values()
        return Work(sum(work.cpu_seconds for work in done), sum(work.bytes_moved for work in done))


def _bytes_moved(process: psutil.Process) -> int:
    """Weights are read, mapped (which only read_bytes shows) or downloaded."""
    try:
        counters = process.io_counters()
    except (AttributeError, ValueError, psutil.Error):  # not every kernel counts
        return 0
    return max(counters.read_chars, counters.read_bytes) + counters.write_bytes


class Watchdog:
    def __init__(self, stall_seconds: float, now: float) -> None:
        self._stall_seconds = stall_seconds
        self._busy_seconds = max(stall_seconds * _BUSY_PATIENCE, _SHORTEST_BUSY_SECONDS)
        self._sample_seconds = min(max(stall_seconds / 4, 0.5), 5.0)  # so that a clock tick is not work
        self._progress = 0
        self._progressed_at = self._worked_at = self._sampled_at = now
        self._work = Work()

    def is_due(self, now: float) -> bool:
        return now - self._sampled_at >= self._sample_seconds

    def judge(self, now: float, progress: int, work: Work) -> str | None:
        """Why the engine counts as hung, if it does. `progress` counts log lines and tokens."""
        elapsed = now - self._sampled_at
        if (
            work.cpu_seconds - self._work.cpu_seconds > _BUSY_CORES * elapsed
            or work.bytes_moved - self._work.bytes_moved > _BUSY_BYTES_PER_SECOND * elapsed
        ):
            self._worked_at = now
        if progress != self._progress:
            self._progressed_at = self._worked_at = now
        self._sampled_at, self._progress, self._work = now, progress, work
        if now - self._worked_at >= self._stall_seconds:
            return f"The engine made no progress and sat idle for {format_seconds(now - self._worked_at)}"
        if now - self._progressed_at >= self._busy_seconds:
            return f"The engine was busy but made no progress for {format_seconds(now - self._progressed_at)}"
        return None
