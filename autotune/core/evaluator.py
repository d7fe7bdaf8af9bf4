"""The interfaces through which the search and the sweep get figures."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from autotune.core.candidate import Candidate, Phase
from autotune.core.result import Result
from autotune.core.traffic import Floats, Ints, Probe


class Evaluator(Protocol):
    def evaluate(self, candidate: Candidate) -> Result: ...


class Prices(Protocol):
    """The cost model for one model, device and mode. `buckets` is an n x 3 array."""

    @property
    def compile_seconds(self) -> float:
        """The stall when an unwarmed shape first runs."""

    def forward_seconds(self, phase: Phase, buckets: Ints) -> Floats:
        """Device time of one forward at each padded shape."""

    def bucket_warmup_seconds(self, phase: Phase, buckets: Ints) -> Floats:
        """What each bucket adds to the warm-up."""

    @property
    def fixed_warmup_seconds(self) -> float: ...

    @property
    def sampler_warmup_seconds(self) -> float:
        """What each distinct decode batch size adds to the warm-up."""

    def graph_memory_gib(self, phase: Phase, buckets: Ints) -> float:
        """Memory that stays allocated once all of these buckets are warmed."""

    def peak_memory_gib(self, phase: Phase, buckets: Ints) -> Floats:
        """Memory that each bucket needs for a moment, to compile and to run."""


@dataclass(frozen=True)
class TrialJob:
    """One engine start."""

    number: int
    candidate: Candidate
    folder: Path  # the trial's own: its log, bucket file and process record
    expected_kv_blocks: int
    stress: bool = False  # also run the largest buckets with the cache full
    max_attempts: int = 3  # engine starts that it may use: a stress run and a warm restart may each take one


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
    """A measured result, whose `loads` line up with `probes`."""

    candidate: Candidate
    result: Result
    probes: tuple[Probe, ...]


OnPhase = Callable[[int, str], None]  # trial number, what it is doing now


class TrialRunner(Protocol):
    """Runs trials on free cards, here or on other hosts."""

    @property
    def slots(self) -> int:
        """How many trials can run at once."""

    def submit(self, job: TrialJob) -> Future[TrialRun]: ...

    def close(self) -> None:
        """Stop every engine that is still running."""
