"""A candidate's figures and their source, or why it failed. An unknown figure is None, never 0."""

from typing import Literal, NamedTuple

from autotune.core.candidate import Bucket
from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Message
from autotune.core.record import Record
from autotune.core.step_times import StepTimes
from autotune.core.traffic import Load

Source = Literal["predicted", "measured", "cpu"]
Status = Literal[
    "ok",
    "out_of_memory",
    "kv_cache_too_small",
    "bad_buckets",
    "hang",
    "crash",
    "device_unavailable",
    "cpu_fallback",
    "bad_output",
    "not_applied",
]


class Interval(Record):
    low: float
    high: float


class Percentiles(Record):
    mean: float
    p50: float
    p90: float
    p99: float


class LoadPoint(Record):
    """Speed at one load. TTFT and TPOT are defined as `vllm bench serve` defines them."""

    load: Load
    source: Source
    requests: int
    output_tokens_per_second: float
    requests_per_second: float | None = None
    ttft_ms: Percentiles | None = None
    tpot_ms: Percentiles | None = None
    unwarmed_shapes: int | None = None
    stall_seconds: float | None = None
    preemptions: int | None = None
    iteration_seconds: tuple[float, ...] = ()  # the latency benchmark's, the first included


class Memory(Record):
    """One card's memory, in GiB."""

    total: float | None = None
    weights: float | None = None
    kv_cache: float | None = None
    graph_reserve: float | None = None
    margin: float | None = None
    prompt_graphs: float | None = None
    decode_graphs: float | None = None


class BucketLists(Record):
    prompt: tuple[Bucket, ...] = ()
    decode: tuple[Bucket, ...] = ()


class WarmupMark(NamedTuple):
    """A progress line of the warm-up: the engine is about to begin one bucket of a pass."""

    label: str  # the engine's own, such as Graph/Prompt
    number: int  # from 1
    total: int
    seconds: float | None  # only differences mean something
    bucket: Bucket | None = None  # a progress bar names none
    free_gib: float | None = None


class Result(Record):
    source: Source
    status: Status = "ok"
    error: str | None = None
    env: dict[str, str] = {}
    engine_args: tuple[str, ...] = ()
    buckets: int | None = None
    output_tokens_per_second: float | None = None
    requests_per_second: float | None = None  # the most within a study's latency targets, if it has some
    warmup_seconds: float | None = None
    startup_seconds: float | None = None
    graph_memory_gib: float | None = None
    kv_blocks: int | None = None
    padding_share: float | None = None
    unwarmed_shapes: int | None = None
    # The first of those shapes, padded. A decode with a second block list has its length as a fourth number.
    unwarmed: tuple[tuple[int, ...], ...] = ()
    ttft_ms: Percentiles | None = None
    tpot_ms: Percentiles | None = None
    prompt_warmup_seconds: float | None = None
    decode_warmup_seconds: float | None = None
    warm_restart_seconds: float | None = None  # launch to ready with the recipe cache filled
    memory: Memory = Memory()
    bucket_lists: BucketLists | None = None
    warmup_marks: tuple[WarmupMark, ...] = ()  # of one process; a calibration learns bucket prices from them
    loads: tuple[LoadPoint, ...] = ()  # the study's own load first
    step_times: StepTimes | None = None  # if this start was probed
    stressed: bool = False  # the largest buckets ran with the cache full
    sources: dict[str, Source] = {}  # figures whose source is not `source`
    intervals: dict[str, Interval] = {}  # by the figure's name
    caveats: tuple[Message, ...] = ()  # where a prediction is outside its evidence
    findings: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def source_of(self, figure: str) -> Source:
        return self.sources.get(figure, self.source)
