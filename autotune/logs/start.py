"""What a log says of one engine start. A figure that the log does not hold is None."""

from typing import Any, Literal

from pydantic import Field

from autotune.core.candidate import Bucket, Phase, Strategy
from autotune.core.record import Record
from autotune.core.result import BucketLists, Memory, WarmupMark

Failure = Literal["out_of_memory", "device_unavailable", "kv_cache_too_small", "bad_buckets", "other"]
Activity = Literal["loading", "profiling", "warmup", "serving"]


class Unwarmed(Record):
    """A padded shape that was compiled on first use."""

    phase: Phase
    bucket: Bucket
    shape: Bucket | None = None  # before padding, where the log gives it
    at_startup: bool = False  # the profiling run's: no request waited for it
    line: str = Field("", exclude=True)


class WarmupProgress(Record):
    """How far the last warm-up pass got."""

    label: str  # the engine's own, such as Graph/Prompt
    phase: Phase | None  # None for multimodal and unified passes
    done: int
    total: int
    seconds_per_bucket: float | None = None
    elapsed_seconds: float | None = None  # since the first bucket of the first pass
    bucket: Bucket | None = None  # the one being warmed
    before_log: int = 0  # buckets of the log's first pass that were done before its first line
    first_phase: Phase | None = None  # of that pass


class Benchmark(Record):
    """What one run of a vLLM benchmark printed."""

    kind: Literal["latency", "throughput", "serve"]
    figures: dict[str, float]  # named as in the benchmark's own JSON where it has the figure


class LoggedStart(Record):
    """With several ranks: the largest seconds and memory, and the fewest blocks."""

    number: int = 1
    pod: str | None = None
    version: str | None = None  # vLLM's, from the banner
    on_cpu: bool = False
    other_platform: str | None = None  # such as cuda
    stated: dict[str, Any] = {}  # fields of EngineSettings
    arguments: dict[str, Any] = {}  # other arguments and resolved features that bear on buckets
    env: dict[str, str] = {}
    overwritten: tuple[str, ...] = ()  # variables that the engine says it overrides
    features: tuple[str, ...] = ()  # those that change buckets and are not modelled
    model_kinds: tuple[str, ...] = ()  # hybrid, multimodal or pooling

    strategy: Strategy | None = None
    ranges: dict[str, tuple[int, ...]] = {}  # by dimension, such as PROMPT_BS: (min, step, max, ...)
    bucket_lists: BucketLists | None = None  # a list that the log cuts short is empty
    prompt_buckets_generated: int | None = None
    decode_buckets_generated: int | None = None

    warmup_skipped: bool = False
    warmup_seconds: float | None = None
    prompt_warmup_seconds: float | None = None
    decode_warmup_seconds: float | None = None
    tower_warmup_seconds: float | None = None
    startup_seconds: float | None = None  # from the first line of the launch
    timeline: dict[str, float] = {}  # seconds by part of the start-up, in order
    progress: WarmupProgress | None = None
    ready: bool = False  # the engine finished starting
    serving: bool = False  # and so did its HTTP server
    stopped: bool = False  # by a signal

    device_total_gib: float | None = None
    weights_gib: float | None = None
    profile_gib: float | None = None
    free_gib: float | None = None  # after weights and profiling
    usable_gib: float | None = None
    graph_reserved_gib: float | None = None
    kv_cache_gib: float | None = None
    kv_blocks: int | None = None
    kv_tokens: int | None = None
    kv_block_tokens: int | None = None  # a hybrid's cache has larger blocks than its buckets count in
    warmup_memory_gib: float | None = None
    least_free_gib: float | None = None  # between warm-up buckets
    prompt_graphs_captured: int | None = None
    decode_graphs_captured: int | None = None
    prompt_graph_memory_gib: float | None = None
    decode_graph_memory_gib: float | None = None
    captured_share: dict[Phase, float] = {}
    memory: Memory = Memory()

    unwarmed_shapes: int | None = None
    unwarmed: tuple[Unwarmed, ...] = ()  # of thousands, the first and the largest
    preemptions: int | None = None  # at least: the fork logs one in fifty
    peak_kv_usage: float | None = None

    failure: Failure | None = None
    failure_line: str | None = None
    failed_while: Activity | None = None

    benchmarks: tuple[Benchmark, ...] = ()
    avg_latency_seconds: float | None = None  # this and the next: of the last benchmark
    output_tokens_per_second: float | None = None

    # Working material for findings and release detection, left out of the JSON.
    warmup_marks: tuple[WarmupMark, ...] = Field((), exclude=True)  # of the process that printed most
    command_line: tuple[str, ...] = Field((), exclude=True, repr=False)  # beyond `stated`; may hold secrets
    secret_env: dict[str, str] = Field({}, exclude=True, repr=False)
    unread_flags: tuple[str, ...] = Field((), exclude=True)
    defaults: dict[str, int] = Field({}, exclude=True)  # of range variables, as the engine printed them
    clues: frozenset[str] = Field(frozenset(), exclude=True)  # wordings that only some releases use
    numbers: dict[str, float] = Field({}, exclude=True)  # from error messages
    lines: dict[str, str] = Field({}, exclude=True)  # evidence by topic, without secrets

    @property
    def unwarmed_under_traffic(self) -> int | None:
        """`unwarmed_shapes` without those of the profiling run."""
        if self.unwarmed_shapes is None:
            return None
        return self.unwarmed_shapes - sum(miss.at_startup for miss in self.unwarmed)

    @property
    def cut_off_in_warmup(self) -> bool:
        return self.progress is not None and self.warmup_seconds is None and not self.ready

    def evidence(self, *topics: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.lines[topic] for topic in topics if topic in self.lines))
