"""For one engine variant and strategy: each phase's Pareto front. A point from each makes a config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from autotune.core.candidate import PHASES, Candidate, Phase, Strategy
from autotune.engine.coverage.configure import with_cache_fixed
from autotune.search.joint.optimize import JointFinds, Params
from autotune.search.ranges.optimize import RangeSearch
from autotune.search.ranges.phase_spaces import phase_spaces
from autotune.search.screening.lists import PhaseLists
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
_BOUND_SHARE = 0.5  # of the polish, for ranges that keep the bound on the harm
_FEWEST_TRIALS = 60  # one and a half generations


@dataclass(eq=False)
class PhaseFronts:
    variant: EngineVariant
    strategy: Strategy
    prompt: list[ScoredPhase]
    decode: list[ScoredPhase]  # scored beside `reference`
    reference: ScoredPhase  # the prompt point, which was scored beside the decodes' reference
    searches: dict[Phase, RangeSearch] = field(default_factory=dict)
    joint: JointFinds | None = None  # of the whole screening, under --tune-settings

    def candidate(self, prompt: int, decode: int) -> Candidate:
        candidate = joined(
            self.variant.base,
            self.strategy,
            self.prompt[prompt].phase_buckets,
            self.decode[decode].phase_buckets,
        )
        return with_cache_fixed(candidate, self.variant.plan) if self.strategy == "file" else candidate


def placed_fronts(variant: EngineVariant, headroom: float) -> PhaseFronts:
    lists = {phase: PhaseLists(variant, phase, variant.block_bound(headroom)) for phase in PHASES}
    bare = {phase: PhaseBuckets(buckets=lists[phase].guards) for phase in PHASES}
    prompt, decode = (
        front(
            [
                score(variant, "file", phase, PhaseBuckets(buckets=each), bare[other])
                for each in lists[phase].placed()
            ],
            variant.totals,
        )
        for phase, other in zip(PHASES, reversed(PHASES), strict=True)
    )
    reference = score(variant, "file", "prompt", bare["prompt"], bare["decode"])
    return PhaseFronts(variant, "file", prompt, decode, reference)


def searched_fronts(
    variant: EngineVariant, strategy: Strategy, headroom: float, effort: float, finds: Sequence[Params] = ()
) -> PhaseFronts | None:
    """`finds` are the joint search's, and join those of each phase's own."""
    if not (spaces := phase_spaces(variant, strategy, headroom)):
        return None

    def search(phase: Phase, other: PhaseBuckets) -> RangeSearch:
        scorer = partial(score, variant, strategy, phase, other=other)
        found = RangeSearch(spaces[phase], scorer, variant.totals)
        trials = max(round(_TRIALS[strategy, phase] * effort), _FEWEST_TRIALS)
        found.run(trials, variant.spec.seed)
        for params in finds:
            found.at(spaces[phase].at_positions(params))
        share = _BOUND_SHARE if variant.probes else 0
        if variant.baseline and share:
            found.approach_bound(spaces[phase].like(variant.baseline.ranges), round(share * trials))
        found.polish(round((1 - share) * trials))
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
