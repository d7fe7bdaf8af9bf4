"""The rules that turn figures into picks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.outcome import SMALLEST_GAIN
from autotune.core.spec import Budgets

NEARLY = 1 - SMALLEST_GAIN  # of a throughput
SLOWEST = 1.10  # time per token against the baseline's, at any load; a lower limit takes more decode buckets
SAME_THROUGHPUT = 0.999  # without it, `max-throughput` would warm hundreds of buckets for the last digit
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


Slowdown = Callable[[Candidate], float]


def choose(
    eligible: Sequence[Objectives], baseline: Objectives | None, slowdown: Slowdown
) -> tuple[dict[str, Objectives], list[Message]]:
    """The picks, and a note for each rule that had to give way.

    `eligible` are safe and within the budgets. `baseline` is None when it is no reference.
    """
    if not eligible:
        return {}, []
    notes: list[Message] = []
    safest = _unstalled(eligible)
    picks = {"recommended": _recommended("recommended", safest, baseline, slowdown, notes)}
    picks["fastest-start"] = _fastest_start(safest, baseline, notes)
    picks["max-throughput"] = _max_throughput(safest)
    if ranges := _unstalled([each for each in eligible if each.candidate.bucket_list is None]):
        same = picks["recommended"] in ranges
        picks["ranges"] = (
            picks["recommended"] if same else _recommended("ranges", ranges, baseline, slowdown, notes)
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
    slowdown: Slowdown,
    notes: list[Message],
) -> Objectives:
    def responsive(each: Objectives) -> bool:
        return slowdown(each.candidate) <= SLOWEST

    if baseline is None:
        ranked = _by_warmup(_near_best(eligible, NEARLY))
        return next(filter(responsive, ranked), ranked[0])  # no rule any more, but still a virtue
    quick = [each for each in eligible if each.warmup_seconds <= baseline.warmup_seconds]
    best = [each for each in _near_best(eligible, NEARLY) if each in quick]
    if found := next(filter(responsive, _by_warmup(best)), None):
        return found
    rest = list(filter(responsive, quick))
    if not rest and (rest := list(filter(responsive, eligible))):
        text = f"No safe config for {name} starts as quickly as the baseline, so that rule was dropped."
        notes.append(Message("warmup_rule_dropped", text, pick=name))
    if not rest:
        text = f"No safe config for {name} is within 10% of the baseline at every load: rule dropped."
        notes.append(Message("light_load_rule_dropped", text, pick=name))
    return _by_warmup(_near_best(rest or quick or eligible, NEARLY))[0]
