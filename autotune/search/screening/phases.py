"""One phase's buckets as a building block. The phases add up, so each is searched on its own."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Bucket, Candidate, Phase, Strategy
from autotune.core.outcome import SMALLEST_SHIFTS
from autotune.core.traffic import Floats
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.configure import with_bucket_list, with_ranges
from autotune.engine.coverage.cover import uncovered
from autotune.engine.faults.avoid import likelier_faults
from autotune.predict.predictor import Predictor
from autotune.safety.verdict import decode_block_bound
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.histogram import Usage
from autotune.search.screening.variants import EngineVariant

_HARM_GRADES = (0.0, 0.14, 0.32, 0.71, 1.39)  # past a bound of 10%: within it, 20%, 30%, 45% and 60%
_MOST_WORTH_WARMING = 400  # in one phase: thousands buy a fraction of a percent for an hour of warm-up


@dataclass(frozen=True)
class PhaseBuckets:
    """What a config says of one phase: range variables, or a list."""

    variables: tuple[tuple[str, int], ...] = ()
    buckets: tuple[Bucket, ...] = ()


def joined(base: Candidate, strategy: Strategy, first: PhaseBuckets, second: PhaseBuckets) -> Candidate:
    if strategy == "file":
        return with_bucket_list(base, (*first.buckets, *second.buckets))
    prompts_first = sorted((*first.variables, *second.variables), key=lambda each: "DECODE" in each[0])
    return with_ranges(base, strategy, dict(prompts_first))


@dataclass(frozen=True, eq=False)
class ScoredPhase:
    """One phase's buckets, scored beside the other phase's reference buckets."""

    phase_buckets: PhaseBuckets
    phase: Phase
    plan: BucketPlan
    usage: Usage
    uncovered: int
    seconds: Floats  # of this phase, per output token, at each load
    warmup_seconds: float  # of the whole start
    graph_memory_gib: float
    fits: bool
    harm: float = 0.0  # how far the worst forward's time ratio is past the aim; below 0, it is within
    mean_harm: float = 0.0  # over all forwards, with 0 for those within: it moves when the worst does not

    @property
    def count(self) -> int:
        return len(self.plan.buckets(self.phase))

    def repriced(self, predictor: Predictor) -> "ScoredPhase":
        startup = predictor.startup(self.plan)
        return dataclasses.replace(
            self,
            seconds=self.usage.seconds_with_stalls(predictor.prices(self.plan.candidate), self.phase),
            warmup_seconds=startup.warmup_seconds,
            graph_memory_gib=startup.graph_memory_gib,
            fits=startup.fits,
        )


def score(
    variant: EngineVariant,
    strategy: Strategy,
    phase: Phase,
    phase_buckets: PhaseBuckets,
    other: PhaseBuckets,
    plan: BucketPlan | None = None,
) -> ScoredPhase:
    """Raises `InputError` where the engine would not start. `plan` is that of both, if it is known."""
    plan = plan or variant.predictor.plan(joined(variant.base, strategy, phase_buckets, other))
    usage = variant.held_out.usage(plan, phase)
    if variant.schedules_by_bucket(phase):
        usage = dataclasses.replace(usage, missed=0)
    gaps = uncovered(plan, phase, decode_block_bound(plan, variant.whole.peak_decode_blocks))
    baseline = variant.baseline if phase == "decode" and plan.layout.hybrid else None
    gap_count = len(gaps) + (len(likelier_faults(plan, baseline, 0, 0)) if baseline else 0)
    probes = None if gap_count else variant.probes_for(plan, phase)
    past = probes.ratios(variant.predictor, plan) - variant.aim if probes else np.zeros(0)
    harm = float(past.max(initial=-1.0)), float(past.clip(min=0).sum() / max(past.size, 1))
    unpriced = ScoredPhase(phase_buckets, phase, plan, usage, gap_count, np.zeros(0), 0.0, 0.0, True, *harm)
    return unpriced.repriced(variant.predictor)


def safest(points: Sequence[ScoredPhase]) -> list[ScoredPhase]:
    """Those that cover all they can. Where all must miss some shapes, the stalls count as time."""
    covering = [point for point in points if not point.uncovered]
    fitting = [point for point in covering if point.fits] or covering
    return [point for point in fitting if not point.usage.missed] or fitting


def undominated(costs: Floats) -> Mask:
    """The rows that no other row beats or equals in every column. Of equal rows, the first."""
    kept = np.zeros(len(costs), dtype=bool)
    left = np.lexsort(costs.T[::-1])
    while len(left):
        kept[left[0]] = True
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return kept


def front(points: Sequence[ScoredPhase], totals: Floats) -> list[ScoredPhase]:
    """The safe points worth keeping. `totals` are whole seconds per token at each load, for scale."""
    safe = safest(points)
    if not safe:
        return []
    most = max(_MOST_WORTH_WARMING, 2 * min(point.count for point in safe))
    bounded = min((point.count for point in safe if point.harm <= 0), default=0)
    most = max(most, bounded) if bounded <= 2 * most else most  # the bound is worth more than throughput
    safe = [point for point in safe if point.count <= most]
    shares = np.array([point.seconds for point in safe]) / totals
    excess = shares - shares.min(axis=0)
    costs = np.column_stack(
        [
            np.round(excess[:, 0] / 2e-4),  # a fifth of what the picks count as the same throughput
            np.round(excess.max(axis=1) / 1e-2),  # a tenth of the slowdown allowed at the worst load
            np.searchsorted(_HARM_GRADES, [point.harm for point in safe]),
            [point.warmup_seconds for point in safe],
            [round(point.graph_memory_gib / SMALLEST_SHIFTS[2]) for point in safe],
        ]
    )
    return [point for point, kept in zip(safe, undominated(costs), strict=True) if kept]
