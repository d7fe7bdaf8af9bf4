"""Durations and sizes, as people write and read them."""

import re

from autotune.core.errors import InputError

GIB = 2**30
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = rf"{_NUMBER}\s*(ms|sec|s|min|m|h|d)\s*"
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": GIB}
_BYTES |= {"": GIB, "g": GIB, "gi": GIB, "m": 2**20, "mi": 2**20}


def parse_seconds(text: str, option: str) -> float:
    """Read 90, 50ms, 5m or 1h30m. A bare number is seconds."""
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        return float(cleaned)
    if not re.fullmatch(f"(?:{_DURATION_PART})+", cleaned):
        raise InputError(f"{option} {text!r} is not a duration.", "Write it like 50ms, 90s, 5m or 1h30m.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, cleaned))


def parse_gib(text: str, option: str) -> float:
    """Read 4GiB or 500MB. A bare number is GiB."""
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.strip().lower())
    if not match or match[2] not in _BYTES:
        raise InputError(f"{option} {text!r} is not a size.", "Write it like 4GiB or 512MiB.")
    return float(match[1]) * _BYTES[match[2]] / GIB


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    whole = round(seconds)
    if whole < 120:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min {whole % 60:02d} s"
    minutes = round(seconds / 60)
    return f"{minutes // 60} h {minutes % 60:02d} min"


def format_gib(gib: float | None) -> str:
    if gib is None:
        return "unknown"
    return f"{gib * 1024:.0f} MiB" if 0 < abs(gib) < 0.1 else f"{gib:.2f} GiB"
