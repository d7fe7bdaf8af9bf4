"""For one setting and strategy: the best halves of each phase, any two of which make a config."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Candidate, Phase, Strategy
from autotune.core.spec import Spec
from autotune.core.traffic import Floats
from autotune.engine.coverage.cover import complete_bucket_list, reachable_corners
from autotune.search.placement.place import place
from autotune.search.ranges.optimize import RangeSearch
from autotune.search.ranges.space import range_space
from autotune.search.screening.histogram import phase_shapes
from autotune.search.screening.phases import PhaseBuckets, ScoredPhase, front, joined, safest, score
from autotune.search.screening.variants import EngineVariant

# Optuna's trials. As many again go to polishing the front that it finds.
_TRIALS: dict[tuple[Strategy, Phase], int] = {
    ("lin", "prompt"): 120,
    ("lin", "decode"): 240,
    ("pad", "prompt"): 100,
    ("pad", "decode"): 180,
    ("exp", "prompt"): 60,
    ("exp", "decode"): 60,
}
_FEWEST_TRIALS = 60


@dataclass(eq=False)
class PhaseFronts:
    setting: EngineVariant
    strategy: Strategy
    prompt: list[ScoredPhase]
    decode: list[ScoredPhase]  # scored beside `reference`
    reference: ScoredPhase  # the prompt option, which was scored beside the decodes' reference
    scored: int
    searches: dict[Phase, RangeSearch] = field(default_factory=dict)

    @property
    def totals(self) -> Floats:
        return _totals(self.setting)

    def candidate(self, prompt: int, decode: int) -> Candidate:
        return joined(self.setting.base, self.strategy, self.prompt[prompt].half, self.decode[decode].half)


def placed_family(setting: EngineVariant, spec: Spec, headroom: float) -> PhaseFronts | None:
    plan, prices = setting.plan, setting.predictor.prices(setting.base)

    def guarded(phase: Phase, buckets: Sequence[Bucket]) -> PhaseBuckets:
        whole = complete_bucket_list(plan, buckets, setting.block_bound(headroom))
        return PhaseBuckets(
            buckets=tuple(bucket for bucket in whole if (bucket[1] == 1) == (phase == "decode"))
        )

    bare = {phase: guarded(phase, ()) for phase in PHASES}
    drift = 0 if spec.workload.batch_size else 2 if spec.workload.coarse else 1
    by_memory = spec.budgets.max_graph_memory_gib is not None
    options = {}
    for phase, other in zip(PHASES, reversed(PHASES), strict=True):
        lists = place(
            plan, prices, phase, setting.training, bare[phase].buckets, drift=drift, by_memory=by_memory
        )
        options[phase] = [score(setting, "file", phase, guarded(phase, each), bare[other]) for each in lists]
    reference = score(setting, "file", "prompt", bare["prompt"], bare["decode"])
    return _family(setting, "file", options["prompt"], options["decode"], reference)


def searched_family(
    setting: EngineVariant, spec: Spec, strategy: Strategy, headroom: float, effort: float
) -> PhaseFronts | None:
    bound = setting.block_bound(headroom)
    spaces = {
        phase: range_space(
            setting.plan, strategy, phase, _tops(setting, phase, bound), bound, spec.space.bounds
        )
        for phase in PHASES
    }

    def search(phase: Phase, other: PhaseBuckets) -> RangeSearch:
        scorer = partial(score, setting, strategy, phase, other=other)
        found = RangeSearch(spaces[phase], scorer, _totals(setting))
        trials = max(round(_TRIALS[strategy, phase] * effort), _FEWEST_TRIALS)
        found.run(trials, spec.seed)
        found.polish(trials)
        return found

    coarsest = spaces["decode"].variables(
        {name: values[-1] for name, values in spaces["decode"].ladders.items()}
    )
    prompts = search("prompt", PhaseBuckets(variables=tuple(coarsest.items())))
    if not (safe := safest(prompts.options)):
        return None
    reference = min(safe, key=lambda option: option.warmup_seconds)
    decodes = search("decode", reference.half)
    family = _family(setting, strategy, prompts.options, decodes.options, reference)
    if family:
        family.searches = {"prompt": prompts, "decode": decodes}
    return family


def _family(
    setting: EngineVariant,
    strategy: Strategy,
    prompt: Sequence[ScoredPhase],
    decode: Sequence[ScoredPhase],
    reference: ScoredPhase,
) -> PhaseFronts | None:
    prompts, decodes = (front(options, _totals(setting)) for options in (prompt, decode))
    if not prompts or not decodes:
        return None
    return PhaseFronts(setting, strategy, prompts, decodes, reference, len(prompt) + len(decode))


def _totals(setting: EngineVariant) -> Floats:
    return setting.held_out.unpadded_seconds(setting.predictor.prices(setting.base))


def _tops(setting: EngineVariant, phase: Phase, bound: int) -> tuple[int, int, int]:
    shapes = (
        reachable_corners(setting.plan, phase, bound),
        phase_shapes(setting.whole.traffic, phase).shapes,
    )
    batch, query, blocks = np.concatenate(shapes).max(axis=0).tolist()
    return batch, query, blocks
