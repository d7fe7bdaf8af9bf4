"""For one engine variant and strategy: each phase's Pareto front. A point from each makes a config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Candidate, Phase, Strategy
from autotune.engine.coverage.cover import reachable_corners
from autotune.engine.coverage.guards import complete_bucket_list
from autotune.search.placement.place import place
from autotune.search.ranges.optimize import RangeSearch
from autotune.search.ranges.space import range_space
from autotune.search.screening.histogram import phase_shapes
from autotune.search.screening.phases import PhaseBuckets, ScoredPhase, front, joined, safest, score
from autotune.search.screening.variants import EngineVariant

# Optuna's trials, and as many again to polish its front. They are most of a sweep's time, so they go
# where there are most choices.
_TRIALS: dict[tuple[Strategy, Phase], int] = {
    ("lin", "prompt"): 120,
    ("lin", "decode"): 240,
    ("pad", "prompt"): 100,
    ("pad", "decode"): 180,
    ("exp", "prompt"): 60,
    ("exp", "decode"): 60,
}
_FEWEST_TRIALS = 60  # one and a half generations


@dataclass(eq=False)
class PhaseFronts:
    variant: EngineVariant
    strategy: Strategy
    prompt: list[ScoredPhase]
    decode: list[ScoredPhase]  # scored beside `reference`
    reference: ScoredPhase  # the prompt point, which was scored beside the decodes' reference
    searches: dict[Phase, RangeSearch] = field(default_factory=dict)

    def candidate(self, prompt: int, decode: int) -> Candidate:
        return joined(
            self.variant.base,
            self.strategy,
            self.prompt[prompt].phase_buckets,
            self.decode[decode].phase_buckets,
        )


def placed_fronts(variant: EngineVariant, headroom: float) -> PhaseFronts:
    spec, plan, prices = variant.spec, variant.plan, variant.predictor.prices(variant.base)

    def guarded(phase: Phase, buckets: Sequence[Bucket]) -> PhaseBuckets:
        whole = complete_bucket_list(plan, buckets, variant.block_bound(headroom))
        return PhaseBuckets(
            buckets=tuple(bucket for bucket in whole if (bucket[1] == 1) == (phase == "decode"))
        )

    bare = {phase: guarded(phase, ()) for phase in PHASES}
    drift = 0 if spec.workload.batch_size else 2 if spec.workload.coarse else 1
    by_memory = spec.budgets.max_graph_memory_gib is not None
    points = {}
    for phase, other in zip(PHASES, reversed(PHASES), strict=True):
        lists = place(
            plan, prices, phase, variant.training, bare[phase].buckets, drift=drift, by_memory=by_memory
        )
        points[phase] = [score(variant, "file", phase, guarded(phase, each), bare[other]) for each in lists]
    reference = score(variant, "file", "prompt", bare["prompt"], bare["decode"])
    prompt, decode = (front(points[phase], variant.totals) for phase in PHASES)
    return PhaseFronts(variant, "file", prompt, decode, reference)


def searched_fronts(
    variant: EngineVariant, strategy: Strategy, headroom: float, effort: float
) -> PhaseFronts | None:
    spec, bound = variant.spec, variant.block_bound(headroom)
    spaces = {
        phase: range_space(
            variant.plan, strategy, phase, _tops(variant, phase, bound), bound, spec.space.bounds
        )
        for phase in PHASES
    }

    def search(phase: Phase, other: PhaseBuckets) -> RangeSearch:
        scorer = partial(score, variant, strategy, phase, other=other)
        found = RangeSearch(spaces[phase], scorer, variant.totals)
        trials = max(round(_TRIALS[strategy, phase] * effort), _FEWEST_TRIALS)
        found.run(trials, spec.seed)
        found.polish(trials)
        return found

    coarsest = spaces["decode"].variables(
        {name: values[-1] for name, values in spaces["decode"].choices.items()}
    )
    prompts = search("prompt", PhaseBuckets(variables=tuple(coarsest.items())))
    if not (safe := safest(prompts.points)):
        return None
    reference = min(safe, key=lambda point: point.warmup_seconds)
    decodes = search("decode", reference.phase_buckets)
    prompt, decode = (front(each.points, variant.totals) for each in (prompts, decodes))
    return PhaseFronts(variant, strategy, prompt, decode, reference, {"prompt": prompts, "decode": decodes})


def _tops(variant: EngineVariant, phase: Phase, bound: int) -> tuple[int, int, int]:
    shapes = (
        reachable_corners(variant.plan, phase, bound),
        phase_shapes(variant.whole.traffic, phase).shapes,
    )
    batch, query, blocks = np.concatenate(shapes).max(axis=0).tolist()
    return batch, query, blocks
