"""One phase's buckets as a building block. The phases add up, so each is searched on its own."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Bucket, Candidate, Phase, Strategy
from autotune.core.traffic import Floats
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.configure import with_bucket_list, with_ranges
from autotune.engine.coverage.cover import uncovered
from autotune.predict.predictor import Predictor
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.histogram import Usage
from autotune.search.screening.variants import EngineVariant, decode_block_bound

_MOST_WORTH_WARMING = 400  # in one phase: thousands buy a fraction of a percent for an hour of warm-up


@dataclass(frozen=True)
class PhaseBuckets:
    """What a config says of one phase: range variables, or a list."""

    variables: tuple[tuple[str, int], ...] = ()
    buckets: tuple[Bucket, ...] = ()


def joined(base: Candidate, strategy: Strategy, first: PhaseBuckets, second: PhaseBuckets) -> Candidate:
    if strategy == "file":
        return with_bucket_list(base, (*first.buckets, *second.buckets))
    return with_ranges(
        base, strategy, dict(sorted((*first.variables, *second.variables), key=_prompts_first))
    )


def _prompts_first(variable: tuple[str, int]) -> bool:
    return "DECODE" in variable[0]


@dataclass(frozen=True, eq=False)
class ScoredPhase:
    """A half, scored beside the other phase's reference half."""

    half: PhaseBuckets
    phase: Phase
    plan: BucketPlan
    usage: Usage
    uncovered: int
    seconds: Floats  # of this phase, per output token, at each load
    warmup_seconds: float  # of the whole start
    graph_memory_gib: float
    fits: bool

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
    setting: EngineVariant, strategy: Strategy, phase: Phase, half: PhaseBuckets, other: PhaseBuckets
) -> ScoredPhase:
    """Raises `InputError` where the engine would not start."""
    plan = setting.predictor.plan(joined(setting.base, strategy, half, other))
    usage = setting.held_out.usage(plan, phase)
    if setting.schedules_by_bucket(phase):
        usage = dataclasses.replace(usage, missed=0)
    gaps = uncovered(plan, phase, decode_block_bound(plan, setting.whole.peak_decode_blocks))
    return ScoredPhase(half, phase, plan, usage, len(gaps), np.zeros(0), 0.0, 0.0, True).repriced(
        setting.predictor
    )


def safest(options: Sequence[ScoredPhase]) -> list[ScoredPhase]:
    """Those that cover all they can. Where all must miss some shapes, the stalls count as time."""
    covering = [option for option in options if not option.uncovered]
    fitting = [option for option in covering if option.fits] or covering
    return [option for option in fitting if not option.usage.missed] or fitting


def undominated(costs: Floats) -> Mask:
    """The rows that no other row beats or equals in every column. Of equal rows, the first."""
    kept = np.zeros(len(costs), dtype=bool)
    left = np.lexsort(costs.T[::-1])
    while len(left):
        kept[left[0]] = True
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return kept


def front(options: Sequence[ScoredPhase], totals: Floats) -> list[ScoredPhase]:
    """The safe options worth keeping. `totals` are whole seconds per token at each load, for scale."""
    safe = safest(options)
    if not safe:
        return []
    most = max(_MOST_WORTH_WARMING, 2 * min(option.count for option in safe))
    safe = [option for option in safe if option.count <= most]
    shares = np.array([option.seconds for option in safe]) / totals
    excess = shares - shares.min(axis=0)
    costs = np.column_stack(
        [
            np.round(excess[:, 0] / 2e-4),
            np.round(excess.max(axis=1) / 1e-2),
            [option.warmup_seconds for option in safe],
            [round(option.graph_memory_gib / 0.02) for option in safe],
        ]
    )
    return [option for option, kept in zip(safe, undominated(costs), strict=True) if kept]
