"""Requests, and the loads at which they are sent."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from autotune.core.messages.message import Message
from autotune.core.record import Record

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Load(Record):
    """How requests arrive: all at once, N in flight, Poisson at R a second, or at the trace's times.

    For `trace`, a `value` rescales the times to that mean rate and keeps the bursts.
    """

    kind: Literal["full", "concurrency", "rate", "trace"] = "full"
    value: float | None = None

    def __str__(self) -> str:
        if self.kind == "full":
            return "queue always full"
        if self.kind == "concurrency":
            return f"concurrency {self.value:g}"
        if self.kind == "rate":
            return f"{self.value:g} requests/s"
        return "the trace's own times" + (f" at {self.value:g} requests/s" if self.value else "")


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Request i starts with the chunks ids[offsets[i]:offsets[i + 1]], each `chunk_tokens` long.

    Ids are dense from 0, and an id stands for its chunk and all before it, so equal ids mean an
    equal prefix. Tokens past a request's last chunk are its own; the last chunk may overhang.
    """

    offsets: Ints
    ids: Ints
    chunk_tokens: int


@dataclass(frozen=True, eq=False)
class Workload:
    """Token counts and times in arrival order. Never text."""

    name: str
    prompt_tokens: Ints
    output_tokens: Ints
    arrival_seconds: Floats | None = None  # from 0
    prefixes: Prefixes | None = None
    batch_size: int | None = None  # set for a fixed shape: one batch of the latency benchmark
    coarse: bool = False  # lengths were drawn from wide histogram bins
    skipped: dict[Message, int] = field(default_factory=dict)  # reason -> requests
    credit: str = ""
    notes: tuple[Message, ...] = ()  # what the reader assumed

    def __len__(self) -> int:
        return len(self.prompt_tokens)


@dataclass(frozen=True, eq=False)
class TrialLoad:
    """The requests that every measured trial of a study is sent at one load."""

    load: Load
    workload: Workload


@dataclass(frozen=True, eq=False)
class PhaseShapes:
    """Distinct unpadded shapes (n x 3, as the bucket lookup sees them) and how often each ran."""

    shapes: Ints
    counts: Floats


@dataclass(frozen=True, eq=False)
class Traffic:
    """One replay, reduced to what scoring a bucket list needs."""

    prompt: PhaseShapes
    decode: PhaseShapes
    steps: int
    output_tokens: int
    fixed_seconds: float  # busy time that no bucket changes
    # The decodes again, n x 4, with the blocks of the second list of a model with a window or a chunk.
    windows: PhaseShapes | None = None


class Spread(Record):
    mean: float
    p50: float
    p99: float
    max: float


class WorkloadSummary(Record):
    name: str
    digest: str  # of the requests, so that a resumed study notices a changed trace
    requests: int
    skipped: int
    skipped_reasons: dict[str, int] = {}
    prompt_tokens: Spread
    output_tokens: Spread
    requests_per_second: float | None = None
    shared_prefix_share: float | None = None
    batch_size: int | None = None
    coarse: bool = False
    credit: str = ""
    notes: tuple[Message, ...] = ()  # what the reader assumed


def is_one_batch(workload: Workload | WorkloadSummary, load: Load) -> bool:
    """Whether the traffic is one fixed batch, sent at once, as `vllm bench latency` sends it."""
    return workload.batch_size is not None and load.kind == "full"
