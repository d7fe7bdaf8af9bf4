"""How long a start-up probe should wait. One that gives up sooner restarts the pod for ever."""

import math

PROBE_MARGIN = 1.5  # a probe that is too patient costs nothing on a good start


def probe_seconds(slowest_start: float, download: float = 0.0) -> int:
    """In whole minutes. `slowest_start` is a logged start's time, or the upper end of an estimate."""
    return 60 * math.ceil((slowest_start * PROBE_MARGIN + download) / 60)
