"""Requests, and the loads at which they are sent."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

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
class RateHistory:
    """How many requests a fleet finished in each step of a window, where no request has a time of its own."""

    PEAK_SECONDS: ClassVar[int] = 60

    step_seconds: float
    requests: Floats

    @property
    def seconds(self) -> float:
        return self.step_seconds * len(self.requests)

    @property
    def mean(self) -> float:
        return float(self.requests.sum()) / self.seconds

    @property
    def peak(self) -> float:
        """Requests a second in the busiest minute."""
        return float(self.rates_over(self.PEAK_SECONDS).max())

    def rates_over(self, seconds: float) -> Floats:
        """The rate over about so long, from each step on."""
        steps = min(max(round(seconds / self.step_seconds), 1), len(self.requests))
        so_far = np.append(0, self.requests.cumsum())
        return np.asarray((so_far[steps:] - so_far[:-steps]) / (steps * self.step_seconds))


class WorkloadPart(Record):
    """One workload of a mix."""

    name: str
    share: float  # of the mix's requests
    requests: int  # that it was given with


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
    counted: int | None = None  # the requests behind the histograms that these were drawn from
    rates: RateHistory | None = None
    rows: Ints | None = None  # where traces were mixed or extended: the row that each request came from
    parts: tuple[WorkloadPart, ...] = ()  # of a mix, whose rows are numbered one part after another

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
    peak_requests_per_second: float | None = None  # in the busiest minute of a window of Prometheus
    requests_counted: int | None = None  # by the servers, where `requests` were drawn from histograms
    shared_prefix_share: float | None = None
    batch_size: int | None = None
    coarse: bool = False
    credit: str = ""
    notes: tuple[Message, ...] = ()  # what the reader assumed
    parts: tuple[WorkloadPart, ...] = ()


def is_one_batch(workload: Workload | WorkloadSummary, load: Load) -> bool:
    """Whether the traffic is one fixed batch, sent at once, as `vllm bench latency` sends it."""
    return workload.batch_size is not None and load.kind == "full"
