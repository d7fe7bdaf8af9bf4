"""The figures of a result: what each is called, and how it is written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from autotune.core.messages.wording import UNKNOWN, number, percent
from autotune.core.outcome import Screened
from autotune.core.result import Result
from autotune.core.units import format_gib, format_seconds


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


def in_one_unit(figure: Figure, values: Iterable[float | None]) -> Figure:
    """For a column, which is hard to compare if 117 s stands above 2 min 26 s."""
    if figure.write is format_gib:
        return replace(figure, write=lambda gib: UNKNOWN if gib is None else f"{gib:.2f} GiB")
    if figure.write is format_seconds:
        return replace(figure, write=_minutes if max(filter(None, values), default=0) >= 119.5 else _seconds)
    return figure


def _seconds(value: float | None) -> str:
    return format_seconds(value) if value is None or value < 119.5 else f"{value:,.0f} s"


def _minutes(value: float | None) -> str:
    return UNKNOWN if value is None else "{:,} min {:02d} s".format(*divmod(round(value), 60))
