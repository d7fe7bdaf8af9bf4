"""Latency targets, as people write them."""

import math

from autotune.core.capacity import Targets
from autotune.core.errors import InputError
from autotune.core.units import parse_seconds

_LONGEST_BARE_SECONDS = {"--ttft-p99": 60, "--tpot-p99": 1}


def parse_targets(ttft: str | None, tpot: str | None) -> Targets:
    return require_positive(
        Targets(ttft_p99_ms=_milliseconds(ttft, "--ttft-p99"), tpot_p99_ms=_milliseconds(tpot, "--tpot-p99"))
    )


def _milliseconds(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    seconds = parse_seconds(text, flag)
    # A bare 50 is far more likely to mean milliseconds, and as seconds it would plan too small a fleet.
    if not text.strip()[-1].isalpha() and seconds > _LONGEST_BARE_SECONDS[flag]:
        raise InputError(f"{flag} {text} has no unit.", f"Write {seconds:g}ms or {seconds:g}s.")
    return round(seconds * 1000, 9)


def require_positive(targets: Targets) -> Targets:
    for flag, limit in (("--ttft-p99", targets.ttft_p99_ms), ("--tpot-p99", targets.tpot_p99_ms)):
        if limit is not None and not 0 < limit < math.inf:
            raise InputError(f"{flag} is {limit:g} ms.", "Give a time above 0, such as 50ms or 2s.")
    return targets
