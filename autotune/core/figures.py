"""The figures of a result: what each is called, and how it is written."""

from collections.abc import Callable
from dataclasses import dataclass

from autotune.core.outcome import Screened
from autotune.core.result import Result
from autotune.core.units import format_gib, format_seconds
from autotune.core.wording import number, percent


@dataclass(frozen=True)
class Figure:
    field: str  # of `Result`
    label: str
    write: Callable[[float | None], str]
    unit: str = ""

    def of(self, result: Result | Screened) -> float | None:
        value: float | None = getattr(result, self.field, None)
        return value


THROUGHPUT = Figure("output_tokens_per_second", "Throughput", number, "tokens/s")
WARMUP = Figure("warmup_seconds", "Warm-up", format_seconds)
GRAPH_MEMORY = Figure("graph_memory_gib", "Graph memory", format_gib)
BUCKETS = Figure("buckets", "Buckets", number)
STARTUP = Figure("startup_seconds", "Launch to ready", format_seconds)
WARM_RESTART = Figure("warm_restart_seconds", "Warm restart", format_seconds)
KV_BLOCKS = Figure("kv_blocks", "KV blocks", number)
PADDING = Figure("padding_share", "Time on padding", percent)
UNWARMED = Figure("unwarmed_shapes", "Unwarmed shapes", number)
COSTS = (WARMUP, GRAPH_MEMORY)
OBJECTIVES = (THROUGHPUT, *COSTS)  # the first is maximized, and the others minimized
