"""What a sweep asks of whatever runs its trials."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from autotune.core.candidate import Candidate
from autotune.core.result import Result
from autotune.core.step_times import Prober
from autotune.core.traffic import TrialLoad


@dataclass(frozen=True)
class TrialJob:
    """One engine start."""

    number: int
    candidate: Candidate
    folder: Path  # the trial's own: its log, bucket file and process record
    expected_kv_blocks: int
    stress: bool = False  # also run the largest buckets with the cache full
    max_attempts: int = 3  # engine starts that it may use: a stress run and a warm restart may each take one
    probe: Prober | None = None  # also time its buckets
    rate_load: TrialLoad | None = None  # sent last: the rate at which it should keep the latency targets


@dataclass(frozen=True)
class TrialRun:
    result: Result
    seconds: float
    host: str = ""
    cards: tuple[int, ...] = ()
    shared_host: bool = False
    attempts: int = 1


@dataclass(frozen=True)
class Observation:
    """A measured result, whose `loads` line up with `trial_loads`."""

    candidate: Candidate
    result: Result
    trial_loads: tuple[TrialLoad, ...]


OnPhase = Callable[[int, str], None]  # trial number, what it is doing now


class TrialRunner(Protocol):
    """Runs trials on free cards, here or on other hosts."""

    @property
    def slots(self) -> int:
        """How many trials can run at once."""

    def submit(self, job: TrialJob) -> Future[TrialRun]: ...

    def close(self) -> None:
        """Stop every engine that is still running."""
