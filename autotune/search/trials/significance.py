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
    if noise is None:
        return Gain(value=math.expm1(difference), source=source)
    margin = noise.margin(len(used), len(baseline))
    low, high = math.expm1(difference - margin), math.expm1(difference + margin)
    if not repeats:
        low = min(low, 0.0)
    return _gain(math.expm1(difference), low, high, source)


def predicted_gain(whole: float, held_out: float) -> Gain:
    """From the gain on the whole workload, and on the part that placed no bucket, without compile stalls."""
    least, most = sorted((whole, held_out))
    low, high = max(least - _MODEL_ERROR * abs(least), -1.0), most + _MODEL_ERROR * abs(most)
    return _gain(whole, low, high, "predicted")


def _gain(value: float, low: float, high: float, source: Source) -> Gain:
    gain = Gain(value=value, low=low, high=high, source=source)
    return gain.but(significant=gain.difference == "gain")
