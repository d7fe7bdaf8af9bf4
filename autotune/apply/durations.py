"""Docker's health check, in `docker run` and in Compose."""

import re
from collections.abc import Mapping

from autotune.apply.splice import UnsafeEditError

_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_PART = r"(\d+(?:\.\d+)?)(ms|us|ns|h|m|s)"
_DEFAULTS = {"start_period": "0s", "interval": "30s", "retries": "3"}


def health_check_seconds(stated: Mapping[str, object]) -> float:
    """How long a start may take before the container counts as unhealthy."""
    start, interval, retries = (str(stated.get(name) or usual) for name, usual in _DEFAULTS.items())
    if not retries.isdecimal() or not all(
        re.fullmatch(f"0|(?:{_PART})+", text) for text in (start, interval)
    ):
        raise UnsafeEditError("The health check's times are not plain durations.")
    return _seconds(start) + _seconds(interval) * int(retries)


def _seconds(duration: str) -> float:
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, duration))
