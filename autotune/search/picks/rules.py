"""The rules that turn figures into picks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.outcome import SMALLEST_GAIN
from autotune.core.spec import Budgets

NEARLY = 1 - SMALLEST_GAIN  # of a throughput
SLOWEST = 1.10  # time per token against the baseline's, on the workload itself at any load
SPARE_WARMUP = 1.25  # of the least that a pick could have, where the baseline's is out of reach
SAME_THROUGHPUT = 0.999  # without it, `max-throughput` would warm hundreds of buckets for the last digit
_BOUNDED_THROUGHPUT = 0.998  # of the best within a bound: the rest would take a tenth more buckets
USABLE = 0.9  # of the best throughput: the floor of `fastest-start` when the baseline gives none
# An incumbent (the baseline, or a config that was already started) keeps its place against
# a rival that is only this much better, since the change or the extra start would buy nothing.
_INCUMBENT_WARMUP = 1.10
_INCUMBENT_THROUGHPUT = 0.997


@dataclass(frozen=True)
class Objectives:
    candidate: Candidate
    throughput: float
    warmup_seconds: float
    graph_memory_gib: float
    buckets: int
    incumbent: bool = False
    misses: int = 0  # shapes of the traffic that its release cannot warm together with the rest
    margin: float = 0.0  # the share of its throughput that does not count towards a floor

    def keeps(self, floor: float) -> bool:
        return self.throughput * (1 - self.margin) >= floor

    def within(self, budgets: Budgets) -> bool:
        costs = self.warmup_seconds, self.graph_memory_gib, self.buckets
        return all(cost <= limit for cost, limit in zip(costs, budgets.limits, strict=True))


@dataclass(frozen=True)
class SlowdownLimit:
    """On a config's time over the baseline's, for some kind of traffic."""

    ratio: Callable[[Candidate], float]
    most: float
    column: Literal["worst_ratio", "slowdown"]  # the screened table's estimate of `ratio`
    words: str
    dropped: str = ""  # the code of the note, if it gets one
    least_throughput: float = 0.0  # below this, keeping it is not worth the price

    def beside(self, top: float) -> "SlowdownLimit":
        """Nor is a limit that has a price worth over half of the gain on offer."""
        least = self.least_throughput
        return replace(self, least_throughput=least and max(least, (least + NEARLY * top) / 2))

    @property
    def is_bound(self) -> bool:
        return self.column == "worst_ratio"

    def kept_by(self, config: Objectives) -> bool:
        return config.throughput >= self.least_throughput and self.ratio(config.candidate) <= self.most

    def floor(self, best: float, top: float) -> float:
        """What to keep of the `best` within the limit. A bound's own cost counts against the 1%."""
        return max(NEARLY * best, min(_BOUNDED_THROUGHPUT * best, NEARLY * top) if self.is_bound else 0.0)


def choose(
    eligible: Sequence[Objectives],
    baseline: Objectives | None,
    limits: Sequence[SlowdownLimit],
    predicted_baseline: Objectives | None = None,
) -> tuple[dict[str, Objectives], list[Message]]:
    """The picks, and a note for each rule that had to give way.

    `eligible` are safe and within the budgets. `baseline` is None when it is no reference;
    `predicted_baseline` then still says how many buckets are few.
    `limits` are for `recommended` and `ranges`, the strictest first.
    """
    if not eligible:
        return {}, []
    notes: list[Message] = []
    safest, usual = _unstalled(eligible), baseline or predicted_baseline
    picks = {"recommended": _recommended("recommended", safest, baseline, usual, limits, notes)}
    picks["fastest-start"] = _fastest_start(safest, baseline, notes)
    picks["max-throughput"] = _max_throughput(safest)
    if ranges := _unstalled([each for each in eligible if each.candidate.bucket_list is None]):
        same = picks["recommended"] in ranges
        picks["ranges"] = (
            picks["recommended"] if same else _recommended("ranges", ranges, baseline, usual, limits, notes)
        )
    return picks, notes


def _unstalled(configs: Sequence[Objectives]) -> list[Objectives]:
    """Where a release must miss some shapes, their stalls already count in the throughput."""
    return [each for each in configs if not each.misses] or list(configs)


def _by_warmup(configs: Sequence[Objectives]) -> list[Objectives]:
    def cost(each: Objectives) -> tuple[float, float, float]:
        warmup = each.warmup_seconds / (_INCUMBENT_WARMUP if each.incumbent else 1)
        return warmup, -each.throughput, each.graph_memory_gib

    return sorted(configs, key=cost)


def _near_best(configs: Sequence[Objectives], share: float) -> list[Objectives]:
    best = max(each.throughput for each in configs)
    return [each for each in configs if each.keeps(share * best) or each.throughput == best]


def _max_throughput(eligible: Sequence[Objectives]) -> Objectives:
    incumbents = [each for each in _near_best(eligible, _INCUMBENT_THROUGHPUT) if each.incumbent]
    return _by_warmup(_near_best(incumbents or eligible, SAME_THROUGHPUT))[0]


def _fastest_start(
    eligible: Sequence[Objectives], baseline: Objectives | None, notes: list[Message]
) -> Objectives:
    if baseline is None:
        return _by_warmup(_near_best(eligible, USABLE))[0]
    keeping = [each for each in eligible if each.keeps(NEARLY * baseline.throughput)]
    if not keeping:
        text = "No safe config keeps the baseline's throughput, so fastest-start is the nearest one."
        notes.append(Message("throughput_rule_dropped", text, pick="fastest-start"))
    return _by_warmup(keeping or _near_best(eligible, NEARLY))[0]


def _recommended(
    name: str,
    eligible: Sequence[Objectives],
    baseline: Objectives | None,
    usual: Objectives | None,
    limits: Sequence[SlowdownLimit],
    notes: list[Message],
) -> Objectives:
    """The warm-up rule gives way before a limit does, and a stricter limit before the next."""
    quick = [each for each in eligible if not baseline or each.warmup_seconds <= baseline.warmup_seconds]
    few = [each for each in quick if usual and each.buckets <= usual.buckets]
    top = max(each.throughput for each in eligible)
    for limit in (each.beside(top) for each in limits):
        found = _cheapest_near_best(few, limit, top) if limit.is_bound else None
        if not (found and usual and found.keeps(NEARLY * usual.throughput)):
            found = _cheapest_near_best(quick, limit, top)
        if found:
            return found
        if found := _cheapest_near_best(_nearly_quickest(eligible, baseline, limit), limit, 0.0):
            text = (
                f"No safe config for {name} starts as quickly as the baseline and is {limit.words}, "
                "so it starts more slowly."
            )
            notes.append(Message("warmup_rule_dropped", text, pick=name))
            return found
        if limit.dropped:
            text = f"No safe config for {name} within the budgets is {limit.words}: rule dropped."
            notes.append(Message(limit.dropped, text, pick=name))
    if baseline and not any(each.keeps(NEARLY * baseline.throughput) for each in quick):
        quick = []  # a quick start is not worth both a loss and an unbounded harm
    return _by_warmup(_near_best(quick or eligible, NEARLY))[0]


def _cheapest_near_best(configs: Sequence[Objectives], limit: SlowdownLimit, top: float) -> Objectives | None:
    """Checks as few as it can, since a check can take many replays."""
    fastest = sorted(configs, key=lambda each: -each.throughput)
    if not (best := next(filter(limit.kept_by, fastest), None)):
        return None
    floor = limit.floor(best.throughput, top)
    rivals = [
        each
        for each in configs
        if each is best or each.keeps(NEARLY * best.throughput if each.incumbent else floor)
    ]
    return next(filter(limit.kept_by, _by_warmup(rivals)))


def _nearly_quickest(
    configs: Sequence[Objectives], baseline: Objectives | None, limit: SlowdownLimit
) -> list[Objectives]:
    """Past the baseline's warm-up, a pick spends little more than the limit and its throughput need."""
    kept = list(filter(limit.kept_by, configs))
    best = max((each.throughput for each in kept), default=0.0)
    floor = NEARLY * min(best, baseline.throughput if baseline else best)
    useful = [each for each in kept if each.throughput >= floor]
    least = min((each.warmup_seconds for each in useful), default=0.0)
    return [each for each in useful if each.warmup_seconds <= SPARE_WARMUP * least]
