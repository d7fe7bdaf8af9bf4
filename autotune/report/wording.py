"""How the report writes numbers and names. What is not known is said to be so, never 0."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from autotune.core.result import Source, Status
from autotune.core.secrets import redact
from autotune.core.units import format_gib, format_seconds

UNKNOWN = "unknown"
MINUS = "\N{MINUS SIGN}"
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
DEVICES = {"gaudi2": "Gaudi 2", "gaudi3": "Gaudi 3", "cpu": "CPU"}
STRATEGIES = {
    "lin": "linear ranges",
    "exp": "exponential ranges",
    "pad": "padding-aware ranges",
    "file": "bucket file",
}
FAILURES: dict[Status, str] = {
    "out_of_memory": "Ran out of device memory",
    "kv_cache_too_small": "KV cache too small for the model length",
    "bad_buckets": "The engine refuses these buckets",
    "hang": "Stopped making progress",
    "crash": "Crashed",
    "device_unavailable": "No card was available",
    "cpu_fallback": "Fell back to the CPU",
    "bad_output": "Gave bad or failed answers",
    "not_applied": "The config did not reach the engine",
}


def number(value: float | None) -> str:
    """Whole numbers from 100 up, and three significant digits below."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{float(f'{value:.3g}'):g}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def change(share: float | None, digits: int = 1) -> str:
    """A signed percentage. One that rounds to nothing has no sign."""
    if share is None:
        return UNKNOWN
    size = f"{abs(share):,.{digits}%}" if abs(share) < 9 else f"{abs(share) * 100:,.0f}%"
    if round(share * 100, digits) == 0:
        return size
    return ("+" if share > 0 else MINUS) + size


def milliseconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{number(value)} ms" if value < 999.5 else format_seconds(value / 1000)


def span(low: str, high: str) -> str:
    """A range that names a shared unit once: 3.1 to 4.0 GiB."""
    if low == high:
        return low
    start, _, unit = low.partition(" ")
    return f"{start if unit and unit == high.partition(' ')[2] and ' ' not in unit else low} to {high}"


def unbroken(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last


@functools.lru_cache(maxsize=4096)
def printable(text: str) -> str:
    """The text without secrets, and without characters that hide, reorder or cannot be encoded."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", redact(text.replace("\r\n", "\n")))


def shortened(text: str, length: int) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= length else line[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def sources(found: Iterable[Source]) -> str:
    return listed(sorted(set(found)))


@dataclass(frozen=True)
class Figure:
    """A field of `Result`, and how to show it."""

    field: str
    label: str
    write: Callable[[float | None], str]
    unit: str = ""


THROUGHPUT = Figure("output_tokens_per_second", "Throughput", number, "tokens/s")
WARMUP = Figure("warmup_seconds", "Warm-up", format_seconds)
STARTUP = Figure("startup_seconds", "Launch to ready", format_seconds)
WARM_RESTART = Figure("warm_restart_seconds", "Warm restart", format_seconds)
GRAPH_MEMORY = Figure("graph_memory_gib", "Graph memory", format_gib)
BUCKETS = Figure("buckets", "Buckets", number)
KV_BLOCKS = Figure("kv_blocks", "KV blocks", number)
PADDING = Figure("padding_share", "Time on padding", percent)
UNWARMED = Figure("unwarmed_shapes", "Unwarmed shapes", number)
OBJECTIVES = (THROUGHPUT, WARMUP, GRAPH_MEMORY)
