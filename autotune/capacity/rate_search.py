"""The highest request rate that one replica sustains within latency targets, found by replaying."""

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
TOLERANCE = 0.01  # of the rate: one replica in a hundred
ROUGH_TOLERANCE = 0.04  # for the ends of the prediction's range, which is far wider


class RateSearch:
    """Replays at Poisson rates, each once. The targets must hold on every one of `workloads`.

    The first workload gives the figures. No rate above `saturation` counts as sustained, although
    a trace may end before its queue has grown past the targets.
    """

    def __init__(
        self, workloads: Sequence[Workload], plan: BucketPlan, law: SpeedLaw, saturation: float, seed: int
    ) -> None:
        self.workloads, self.plan, self.law, self.seed = workloads, plan, law, seed
        self.saturation = saturation
        self._points: dict[float, list[LoadPoint]] = {}
        self.curve = tuple(self.point(share * saturation) for share in CURVE)

    def point(self, rate: float) -> LoadPoint:
        return self._replayed(rate)[0]

    def latencies(self, rate: float) -> tuple[float, float]:
        """The p99 TTFT and TPOT in milliseconds."""
        points = self._replayed(rate)
        ttft = max(point.ttft_ms.p99 if point.ttft_ms else 0.0 for point in points)
        return ttft, max(point.tpot_ms.p99 if point.tpot_ms else 0.0 for point in points)

    def unloaded(self) -> tuple[float, float]:
        return self.latencies(CURVE[0] * self.saturation)

    def missed(self, rate: float, targets: Targets) -> Literal["ttft", "tpot", "throughput"] | None:
        if rate > self.saturation:
            return "throughput"
        ttft, tpot = self.latencies(rate)
        if ttft > (targets.ttft_p99_ms or math.inf):
            return "ttft"
        return "tpot" if tpot > (targets.tpot_p99_ms or math.inf) else None

    def limit(self, rate: float, targets: Targets) -> Literal["ttft", "tpot", "throughput"]:
        """What gives way first above this rate."""
        misses = (self.missed(higher, targets) for higher in sorted(self._points) if higher > rate)
        return next(filter(None, misses), "throughput")

    def highest_rate(self, targets: Targets, tolerance: float = TOLERANCE) -> float | None:
        """The top of the first stretch of rates that meet the targets. None if no rate does."""
        good = None
        for rate in sorted(self._points):
            if not self.missed(rate, targets):
                good = rate
            elif good is not None:
                return self._bisect(good, rate, targets, tolerance)
        return good

    def rate_for_fleet(self, request_rate: float, targets: Targets) -> float | None:
        """The highest rate, such that the fleet it implies meets the targets and one replica fewer does not.

        A percentile does not rise quite smoothly with the rate, so both fleets are replayed.
        """
        rate = self.highest_rate(targets)
        if rate is None:
            return None
        one_replica = rate / request_rate / 2
        rate = self.highest_rate(targets, min(TOLERANCE, one_replica)) or rate
        lowest = min(known for known in self._points if not self.missed(known, targets))
        replicas = planned = replicas_for(request_rate, rate)
        while request_rate / replicas > lowest and self.missed(request_rate / replicas, targets):
            replicas += 1 + (replicas - planned) // 2
        while replicas > 1 and not self.missed(request_rate / (replicas - 1), targets):
            replicas -= 1
        return rate if replicas == planned else request_rate / replicas

    def rate_at_speed(self, targets: Targets, speed: float) -> float | None:
        """On a card `speed` times as fast, the same steps run at a higher rate in less time."""
        stretched = Targets(**{name: limit and limit * speed for name, limit in targets})
        rate = self.highest_rate(stretched, ROUGH_TOLERANCE)
        return rate and rate * speed

    def nearest_targets(self, targets: Targets) -> Targets:
        """The targets, each loosened as far as a nearly idle replica needs."""
        loosened = {
            name: limit if limit is None or limit >= best else round_up(best)
            for (name, limit), best in zip(targets, self.unloaded(), strict=True)
        }
        return Targets(**loosened)

    def _bisect(self, good: float, bad: float, targets: Targets, tolerance: float) -> float:
        while bad > good * (1 + tolerance):
            middle = math.sqrt(good * bad)
            good, bad = (good, middle) if self.missed(middle, targets) else (middle, bad)
        return good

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
