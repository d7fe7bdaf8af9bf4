"""Repeated times of one thing, and how well they are known."""

import math
import statistics
from dataclasses import dataclass, field

_WANTED_NOISE = 0.005
_MOST_SAMPLES = 15
_LEAST_STALL_SECONDS = 0.02  # and a compile at least doubles the time
_SIGMA_PER_DEVIATION = 1.4826  # of a normal distribution, by its median absolute deviation
_MEDIAN_ERROR = 1.2533  # a median's standard error, over a mean's


@dataclass
class Samples:
    """Medians, because a host that is disturbed makes some times much longer."""

    taken: list[float] = field(default_factory=list)

    @property
    def stall(self) -> float | None:
        """What the first took on top, if that looks like a compile."""
        if len(self.taken) < 2:
            return None
        usual = statistics.median(self.taken[1:])
        return self.taken[0] - usual if self.taken[0] - usual > max(usual, _LEAST_STALL_SECONDS) else None

    @property
    def kept(self) -> list[float]:
        return self.taken[1:] if self.stall else self.taken

    @property
    def usable(self) -> bool:
        """One time alone may be a compile's."""
        return len(self.kept) > 1

    @property
    def seconds(self) -> float:
        return statistics.median(self.kept)

    @property
    def error(self) -> float:
        """The standard error of `seconds`. Among few times, two can be close by chance."""
        kept, middle = self.kept, self.seconds
        robust = _SIGMA_PER_DEVIATION * statistics.median(abs(each - middle) for each in kept)
        deviation = statistics.stdev(kept) if len(kept) < 5 else robust
        return _MEDIAN_ERROR * deviation / math.sqrt(len(kept))

    def is_known(self, least: int, noise: float = _WANTED_NOISE) -> bool:
        count = len(self.kept)
        return count >= _MOST_SAMPLES or (count >= least and self.error <= noise * self.seconds)
