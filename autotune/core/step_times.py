"""What a probe measured: the time of a step at each padded shape."""

import statistics
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from autotune.core.candidate import Candidate, Phase
from autotune.core.record import Record

MOST_SHAPES = 1000  # of one table, whose interpolation is cubic in them


class TimedShape(Record):
    phase: Phase
    shape: tuple[int, ...]  # a decode with a second block list has its length as a fourth number
    seconds: float  # of a step that holds this forward alone
    noise: float  # the standard error of `seconds`, as a share of it
    samples: int
    compile_seconds: float | None = None  # what its first run took on top, if that compiled
    predicted_seconds: float | None = None  # by the uncalibrated model


class StepTimes(Record):
    source: Literal["measured", "cpu"]
    shapes: tuple[TimedShape, ...]
    shared_seconds: float | None = None  # what a step pays once, however many forwards it holds

    @property
    def compile_seconds(self) -> float | None:
        """One or two slow first answers can be chance."""
        stalls = [each.compile_seconds for each in self.shapes if each.compile_seconds]
        return statistics.median(stalls) if len(stalls) >= min(3, max(1, len(self.shapes))) else None

    def updated(self, later: "StepTimes") -> "StepTimes":
        shapes = {(each.phase, each.shape): each for each in (*self.shapes, *later.shapes)}
        shared = self.shared_seconds if later.shared_seconds is None else later.shared_seconds
        return later.but(shapes=tuple(shapes.values())[-MOST_SHAPES:], shared_seconds=shared)


@dataclass(frozen=True)
class IdleServer:
    """A trial's server, once its loads have ended."""

    url: str
    headers: Mapping[str, str]
    served_name: str
    candidate: Candidate
    kv_blocks: int
    on_token: Callable[[float], None]


# Given the server and a time limit in seconds.
Prober = Callable[[IdleServer, float], Coroutine[Any, Any, StepTimes]]
