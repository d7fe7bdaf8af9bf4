"""The highest request rate that one replica sustains within latency targets, found by replaying."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

from autotune.core.capacity import Targets, replicas_for
from autotune.core.result import LoadPoint
from autotune.core.traffic import Load, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.replay.run import replay

# Shares of the full-queue rate. At the first, requests hardly ever meet.
CURVE = (0.001, 0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 1.0)
_FIRST_TRIED = CURVE.index(0.7)
_WIDEST_BRACKET = 0.4  # for the ends of a wide range: a line across it is off by a percent or two
TOLERANCE = 0.003  # of the rate: about what a p99 of 20,000 requests resolves
ROUGH_TOLERANCE = 0.04  # from this near, a straight line finds the rest
_LONGEST_STEP = 2.0  # of an estimate, in log rate
_MOST_STEPS = 12
_FLATTEST = 0.05  # log latency over log rate
_SLOPE_SPAN = 0.9  # of the rate: wide enough that a percentile's jitter does not count


class RateSearch:
    """Replays at Poisson rates, each once. The targets must hold on every one of `workloads`.

    The first workload gives the figures. No rate above `saturation` counts as sustained, although
    a trace may end before its queue has grown past the targets.
    """

    def __init__(
        self, workloads: Sequence[Workload], plan: BucketPlan, law: SpeedLaw, saturation: float, seed: int
    ) -> None:
        self.workloads, self.plan, self.law, self.seed = workloads, plan, law, seed
        self.saturation, self.idle_rate = saturation, CURVE[0] * saturation
        self._points: dict[float, list[LoadPoint]] = {}

    @property
    def curve(self) -> tuple[LoadPoint, ...]:
        return tuple(self.point(share * self.saturation) for share in CURVE)

    def point(self, rate: float) -> LoadPoint:
        return self._replayed(rate)[0]

    def latencies(self, rate: float) -> tuple[float, float]:
        """The p99 TTFT and TPOT in milliseconds."""
        points = self._replayed(rate)
        ttft = max(point.ttft_ms.p99 if point.ttft_ms else 0.0 for point in points)
        return ttft, max(point.tpot_ms.p99 if point.tpot_ms else 0.0 for point in points)

    def unloaded(self) -> tuple[float, float]:
        return self.latencies(self.idle_rate)

    def missed(self, rate: float, targets: Targets) -> Literal["ttft", "tpot", "throughput"] | None:
        if rate > self.saturation:
            return "throughput"
        ttft, tpot = self._excesses(rate, targets)
        return "ttft" if ttft > 0 else "tpot" if tpot > 0 else None

    def limit(self, rate: float, targets: Targets) -> Literal["ttft", "tpot", "throughput"]:
        """What gives way first above this rate."""
        misses = (self.missed(higher, targets) for higher in sorted(self._points) if higher > rate)
        return next(filter(None, misses), "throughput")

    def highest_rate(self, targets: Targets) -> float | None:
        """The top of a stretch of rates that meet the targets. None if no rate does.

        Earlier replays do not change the answer, so a sweep and a plan find the same.
        """
        return self._bracket(targets, TOLERANCE)[0]

    def rate_for_fleet(self, request_rate: float, targets: Targets) -> float | None:
        """The highest rate, such that the fleet it implies meets the targets and one replica fewer does not.

        A percentile does not rise quite smoothly with the rate, so both fleets are replayed.
        """
        rate, bad = self._bracket(targets, TOLERANCE)
        if rate is None:
            return None
        if bad:
            rate, _ = self._narrowed(rate, bad, targets, rate / request_rate / 2)  # to half a replica
        lowest = min(known for known in self._points if not self.missed(known, targets))
        replicas = planned = replicas_for(request_rate, rate)
        while request_rate / replicas > lowest and self.missed(request_rate / replicas, targets):
            replicas += 1 + (replicas - planned) // 2
        while replicas > 1 and not self.missed(request_rate / (replicas - 1), targets):
            replicas -= 1
        if replicas <= planned:
            return rate if replicas == planned else request_rate / replicas
        return self._narrowed(request_rate / replicas, request_rate / (replicas - 1), targets, TOLERANCE)[0]

    def rate_at_speed(self, targets: Targets, speed: float) -> float | None:
        """On a card `speed` times as fast, the same steps run at a higher rate in less time."""
        stretched = Targets(**{name: limit and limit * speed for name, limit in targets})
        good, bad = self._bracket(stretched, min(_WIDEST_BRACKET, max(TOLERANCE, 2 * abs(speed - 1))))
        return good and speed * (self._crossing(good, bad, stretched) if bad else good)

    def estimate(
        self, targets: Targets, guess: float, slope: float = 1.0, tolerance: float = ROUGH_TOLERANCE
    ) -> float:
        """Nearly `highest_rate`, in one replay if the guess is good. `slope` is a guess at `self.slope`.

        Targets that are out of reach give less than `idle_rate`: the further, the less.
        """
        rate, good, bad = min(max(guess, self.idle_rate), self.saturation), 0.0, 0.0
        for turn in range(_MOST_STEPS):
            excess = max(self._excesses(rate, targets))
            good, bad = (good, rate) if excess > 0 else (rate, bad)
            if bad == self.idle_rate:
                return bad * math.exp(-excess)
            if good and bad:
                return self._crossing(*self._narrowed(good, bad, targets, 4 * tolerance), targets)
            step = min(max(-excess / slope * 2**turn, -_LONGEST_STEP), _LONGEST_STEP)
            aim = min(max(rate * math.exp(step), self.idle_rate), self.saturation)
            if abs(math.log(aim / rate)) < tolerance and (good or aim > self.idle_rate):
                return aim
            rate = aim
        return rate

    def slope(self, rate: float, targets: Targets) -> float:
        """How steeply the latency that is nearest its target rises with the rate, on log scales."""
        lower, upper = (self._excesses(each, targets) for each in (_SLOPE_SPAN * rate, rate))
        top, below = max(zip(upper, lower, strict=True))
        return max((below - top) / math.log(_SLOPE_SPAN), _FLATTEST) if math.isfinite(top) else 1.0

    def nearest_targets(self, targets: Targets, digits: int = 3) -> Targets:
        """The targets, each loosened as far as a nearly idle replica needs."""
        loosened = {
            name: limit if limit is None or limit >= best else round_up(best, digits)
            for (name, limit), best in zip(targets, self.unloaded(), strict=True)
        }
        return Targets(**loosened)

    def _excesses(self, rate: float, targets: Targets) -> list[float]:
        """Each latency over its target, as a logarithm."""
        pairs = zip(self.latencies(rate), targets, strict=True)
        return [
            math.log(latency / limit) if latency and limit else -math.inf for latency, (_, limit) in pairs
        ]

    def _bracket(self, targets: Targets, tolerance: float) -> tuple[float | None, float | None]:
        """A rate that meets the targets, and one just above that does not."""
        rates = [share * self.saturation for share in CURVE]
        tried = (*range(_FIRST_TRIED, -1, -1), *range(_FIRST_TRIED + 1, len(rates)))
        start = next((index for index in tried if not self.missed(rates[index], targets)), None)
        if start is None:
            return None, None
        for good, bad in itertools.pairwise(rates[start:]):
            if self.missed(bad, targets):
                return self._narrowed(good, bad, targets, tolerance)
        return self.saturation, None

    def _crossing(self, good: float, bad: float, targets: Targets) -> float:
        """Where the first latency would reach its target, were it a straight line on log scales."""
        pairs = zip(self._excesses(good, targets), self._excesses(bad, targets), strict=True)
        share = min((low / (low - high) for low, high in pairs if low <= 0 < high), default=0.5)
        return float(good * (bad / good) ** share)

    def _narrowed(self, good: float, bad: float, targets: Targets, tolerance: float) -> tuple[float, float]:
        widths, inset = [math.inf, math.inf], 1 + 0.9 * tolerance
        while (width := math.log(bad / good)) > math.log1p(tolerance):
            aim = min(max(self._crossing(good, bad, targets), good * inset), bad / inset)
            # Near a full queue TTFT bends too sharply for a line.
            aim = aim if width < widths[-2] / 2 else math.sqrt(good * bad)
            good, bad = (good, aim) if self.missed(aim, targets) else (aim, bad)
            widths.append(width)
        return good, bad

    def _replayed(self, rate: float) -> list[LoadPoint]:
        if rate not in self._points:
            load = Load(kind="rate", value=rate)
            self._points[rate] = [
                replay(workload, self.plan, self.law, load, seed=self.seed).point
                for workload in self.workloads
            ]
        return self._points[rate]


def round_up(value: float, digits: int = 3) -> float:
    unit = 10.0 ** (math.floor(math.log10(value)) - digits + 1)
    return float(f"{math.ceil(value / unit) * unit:.{digits}g}")
