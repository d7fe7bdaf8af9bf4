"""A capacity plan: what one replica sustains, and the fleet that a request rate needs."""

import math
from typing import Literal

from autotune.core.candidate import Device
from autotune.core.messages.message import Message
from autotune.core.record import Record
from autotune.core.result import Interval, LoadPoint, Source

CARDS_PER_NODE = 8  # of Intel's Gaudi 2 and Gaudi 3 servers


class Targets(Record):
    """Latency limits at the 99th percentile. None means no limit."""

    ttft_p99_ms: float | None = None
    tpot_p99_ms: float | None = None

    def __str__(self) -> str:
        limits = (("TTFT", self.ttft_p99_ms), ("TPOT", self.tpot_p99_ms))
        stated = [f"p99 {name} {limit:,.10g} ms" for name, limit in limits if limit is not None]
        return " and ".join(stated) or "no latency target"


class Count(Record):
    """Replicas for one estimate of a replica's speed. `replicas` and `cards` exclude the spares."""

    replicas: int
    spares: int | None  # None when the workload has no times to find bursts in
    cards: int
    cards_with_spares: int
    nodes: int  # of 8 cards, spares included


class Fleet(Record):
    """What one config needs for one request rate. Costs include the spares."""

    expected: Count
    low: Count | None = None  # if the card is at the fast end of the prediction's range
    high: Count | None = None  # at the slow end; None if the targets are then out of reach
    card_hours_per_million_tokens: float  # output tokens
    cost_per_million_tokens: float | None = None
    cost_per_hour: float | None = None


class ReplicaCapacity(Record):
    """One config on one kind of replica. Nothing here depends on the fleet's size."""

    name: str  # "baseline" or a pick's name
    device: Device
    cards_per_replica: int
    precision: str | None = None  # of the weights, such as bf16 or fp8
    compared: bool = False  # on another device, tensor-parallel size or precision than the study's
    requests_per_second: float | None = None  # the highest within the targets; None: see `problem`
    requests_per_second_low: float | None = None
    requests_per_second_high: float | None = None
    limited_by: Literal["ttft", "tpot", "throughput"] | None = None
    at_capacity: LoadPoint | None = None
    curve: tuple[LoadPoint, ...] = ()  # latency against the rate of one replica, ascending
    problem: Message | None = None
    nearest_targets: Targets | None = None  # set when the targets are impossible
    output_tokens_per_request: float = 0.0
    ready_seconds: float | None = None  # from the engine's launch until it serves
    stall_seconds: float = 0.0  # the part of `ready_seconds` that a skipped warm-up leaves to the traffic
    ready_source: Source = "predicted"
    ready_range: Interval | None = None
    burst_factor: float | None = None  # 1 + the steepest rise within `ready_seconds`, over the mean rate
    card_price: float | None = None  # per card and hour
    caveats: tuple[Message, ...] = ()  # where the prediction is outside its evidence

    def count(self, request_rate: float, per_replica: float | None) -> Count | None:
        if not per_replica:
            return None
        replicas = replicas_for(request_rate, per_replica)
        total = replicas_for(request_rate * (self.burst_factor or 1), per_replica)
        return Count(
            replicas=replicas,
            spares=None if self.burst_factor is None else total - replicas,
            cards=replicas * self.cards_per_replica,
            cards_with_spares=total * self.cards_per_replica,
            nodes=math.ceil(total * self.cards_per_replica / CARDS_PER_NODE),
        )

    def fleet(self, request_rate: float) -> Fleet | None:
        """None when no fleet meets the targets. Programs call it on the plan of a `Study`."""
        expected = self.count(request_rate, self.requests_per_second)
        if expected is None:
            return None
        cards, price = expected.cards_with_spares, self.card_price
        card_hours = cards * 1e6 / (request_rate * self.output_tokens_per_request * 3600)
        return Fleet(
            expected=expected,
            low=self.count(request_rate, self.requests_per_second_high),
            high=self.count(request_rate, self.requests_per_second_low),
            card_hours_per_million_tokens=card_hours,
            cost_per_million_tokens=None if price is None else card_hours * price,
            cost_per_hour=None if price is None else cards * price,
        )


class CapacityPlan(Record):
    version: int = 1
    source: Source = "predicted"  # the rates come from the replay, also in a measured study
    calibrated: bool = False  # the speed was learnt from measurements
    request_rate: float
    targets: Targets
    headline: str  # the name of the config that the plan is for
    configs: tuple[ReplicaCapacity, ...]  # the baseline, the picks, then comparisons
    requests_replayed: int
    notes: tuple[Message, ...] = ()  # what was assumed

    @property
    def main(self) -> ReplicaCapacity:
        return next(config for config in self.configs if config.name == self.headline)

    @property
    def caveats(self) -> tuple[Message, ...]:
        """Where the plan is outside the evidence. Show these before any figure."""
        return tuple(dict.fromkeys(caveat for config in self.configs for caveat in config.caveats))


def replicas_for(request_rate: float, per_replica: float) -> int:
    # The allowance keeps a rate of exactly n replicas from rounding up to n + 1.
    return max(1, math.ceil(request_rate / per_replica - 1e-9))
