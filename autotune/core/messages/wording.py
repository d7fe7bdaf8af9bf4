"""How the report and the terminal write numbers and names. What is not known is said to be so, never 0."""

import functools
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from autotune.core.messages.check import Check
from autotune.core.result import Source, Status
from autotune.core.secrets import redact
from autotune.core.units import format_seconds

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


def span(low: str, high: str, space: str = " ") -> str:
    """A range that names a shared unit once: 3.1 to 4.0 GiB. `space` stands inside each end."""
    start, _, unit = low.partition(" ")
    shared = unit and unit == high.partition(" ")[2] and " " not in unit
    ends = [low] if low == high else [start if shared else low, high]
    return " to ".join(end.replace(" ", space) for end in ends)


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last


@functools.lru_cache(maxsize=4096)  # a table repeats a few texts thousands of times
def printable(text: str) -> str:
    """The text without secrets, and without characters that hide, reorder or cannot be encoded."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", redact(text.replace("\r\n", "\n")))


def shortened(text: str, length: int) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= length else line[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def sources(found: Iterable[Source]) -> str:
    return listed(sorted(set(found)))


def tally(checks: Sequence[Check]) -> str:
    """Only a check that ran and found nothing counts as passed."""
    others = [
        f"{status}: {', '.join(names)}"
        for status in ("failed", "warned", "skipped")
        if (names := [check.name for check in checks if check.status == status])
    ]
    passed = sum(check.status == "passed" for check in checks)
    return "; ".join([f"passed {f'{passed} of' if others else 'all'} {len(checks)} checks", *others])


def shell_path(path: Path) -> str:
    """As a shell word, relative where it lies below the working directory."""
    path = path.absolute()
    shown = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return shlex.quote(f"./{shown}" if shown.startswith("-") else shown)
