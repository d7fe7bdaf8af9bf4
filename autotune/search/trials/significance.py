"""Noise between engine starts, and gains that stand above it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from autotune.core.outcome import Gain
from autotune.core.result import Source

CONFIDENCE = 0.95  # the usual level; benchmarks/significance.py counts the false claims
_NOISE_FLOOR = 0.003  # two starts can agree by luck
_MODEL_ERROR = 0.5  # no published figure tests what padding costs, so a predicted gain may be half off


@dataclass(frozen=True)
class Noise:
    """The deviation of log throughput between starts of one config."""

    deviation: float
    freedom: int

    def margin(self, starts: float, other_starts: float) -> float:
        """Half the interval of a difference between two means."""
        quantile = float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2))
        return quantile * self.deviation * math.sqrt(1 / starts + 1 / other_starts)


def pooled_noise(groups: Iterable[Sequence[float]]) -> Noise | None:
    """From each config's throughputs. None until some config was started twice."""
    repeated = [np.log(group) for group in groups if len(group) > 1]
    freedom = sum(len(group) - 1 for group in repeated)
    if not freedom:
        return None
    squares = sum(float(((group - group.mean()) ** 2).sum()) for group in repeated)
    return Noise(max(math.sqrt(squares / freedom), _NOISE_FLOOR), freedom)


def measured_gain(
    baseline: Sequence[float], first: float, repeats: Sequence[float], noise: Noise | None, source: Source
) -> Gain:
    """`first` made the config a finalist. It was chosen for looking good, so it proves nothing."""
    used = repeats or [first]
    difference = float(np.log(used).mean() - np.log(baseline).mean())
    gain = Gain(value=math.expm1(difference), source=source, confirmed=bool(repeats))
    if noise is None:
        return gain
    margin = noise.margin(len(used), len(baseline))
    low, high = math.expm1(difference - margin), math.expm1(difference + margin)
    if not repeats:
        low = min(low, 0.0)
    return _judged(gain.but(low=low, high=high, noise=noise.deviation))


def sampling_margin(gains: Sequence[float]) -> float:
    """Half the interval of a gain, from the gains on equal stretches of the trace (batch means)."""
    if len(gains) < 2:
        return 0.0
    return Noise(float(np.std(gains, ddof=1)), len(gains) - 1).margin(len(gains), math.inf)


def predicted_gain(whole: float, held_out: float, sampling_error: float = 0.0) -> Gain:
    """From the gain on the whole workload, and on the part that placed no bucket, without compile stalls."""
    least, most = sorted((whole, held_out))
    below, above = (math.hypot(_MODEL_ERROR * each, sampling_error) for each in (least, most))
    low, high = max(least - below, -1.0), most + above
    return _judged(Gain(value=whole, low=low, high=high, sampling_error=sampling_error))


def _judged(gain: Gain) -> Gain:
    return gain.but(significant=gain.difference == "gain")
