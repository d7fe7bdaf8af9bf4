"""The settings that interact with the ranges: the values of each, and which combinations are allowed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from autotune.core.errors import InputError
from autotune.core.spec import Spec
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.faults import fault_findings
from autotune.engine.checks.start import start_findings
from autotune.engine.faults.avoid import likelier_faults
from autotune.engine.faults.traits import least_token_budget
from autotune.predict.predictor import Predictor
from autotune.search.harm.worst_case import HarmCheck
from autotune.search.screening.settings import (
    CONTIGUOUS,
    LARGEST_RESERVE,
    PROMPTS,
    RESERVE,
    SLOTS,
    TOKEN_BUDGET,
    settings_of,
    with_settings,
    without_faults,
)
from autotune.search.screening.variants import EngineVariant

_SLOT_FACTORS = (0.5, 0.75, 1.5, 2, 3, 4)  # of the baseline's
_MOST_SLOTS = 1024  # vLLM's largest default
_BUDGET_FACTORS = (0.25, 0.5, 2, 4)
_LEAST_BUDGET, _MOST_BUDGET = 512, 32_768
_PROMPT_BATCHES = (1, 2, 4)  # each size has prompt buckets of its own
_RESERVE_RAISES = (
    0.1,
    0.2,
)  # a cut needs a stress run, so the screening decides on it
REFUSED = 1.0  # the least violation of a setting that is ruled out, and not merely past a limit


@dataclass(eq=False)
class SettingSpace:
    """Each combination is replayed once, however many ranges are tried under it."""

    predictor: Predictor
    spec: Spec
    _checked: dict[str, tuple[EngineVariant, float]] = field(default_factory=dict, init=False)

    @cached_property
    def own(self) -> EngineVariant:
        """The baseline's settings, with the engine's faults avoided."""
        base = without_faults(with_settings(self.spec.baseline, {}))[0]
        return EngineVariant(self.predictor, self.spec, base)

    @cached_property
    def present(self) -> dict[str, float]:
        return settings_of(self.own.plan)

    @cached_property
    def choices(self) -> dict[str, list[float]]:
        """Ascending, with the baseline's. Values that the user listed take the place of the usual ones."""
        space, own, release = self.spec.space, self.present, self.own.plan.release
        slots = (max(1, round(each * own[SLOTS])) for each in _SLOT_FACTORS)
        budgets = (round(each * own[TOKEN_BUDGET]) for each in _BUDGET_FACTORS)
        reserves = (round(own[RESERVE] + each, 2) for each in _RESERVE_RAISES)
        usual = {
            SLOTS: [each for each in slots if each <= max(_MOST_SLOTS, own[SLOTS])],
            TOKEN_BUDGET: [each for each in budgets if _LEAST_BUDGET <= each <= _MOST_BUDGET],
            PROMPTS: _PROMPT_BATCHES if release.prompt_batch in ("flag", "variable") else (),
            CONTIGUOUS: () if release.contiguous_pa == "absent" else (False, True),
            RESERVE: [each for each in reserves if own[RESERVE] and each <= LARGEST_RESERVE],
        }
        listed = {  # the first count and the first budget only state the baseline's
            SLOTS: space.max_num_seqs[1:],
            TOKEN_BUDGET: space.max_num_batched_tokens[1:],
            PROMPTS: space.prompt_batch_size,
            CONTIGUOUS: space.contiguous_pa,
        }
        return {name: sorted({own[name], *(listed.get(name) or usual[name])}) for name in own}

    def at(self, values: Mapping[str, float]) -> tuple[EngineVariant, float]:
        """The variant, and how far it breaks the rules whatever its buckets: 0 if it is allowed."""
        changes = {name: value for name, value in values.items() if value != self.present[name]}
        if (key := str(sorted(changes.items()))) not in self._checked:
            variant = EngineVariant(self.predictor, self.spec, with_settings(self.own.base, changes))
            try:
                self._checked[key] = (variant, self._violation(variant)) if changes else (self.own, 0.0)
            except InputError:  # the engine would not start, or a request would not fit its cache
                self._checked[key] = variant, 2 * REFUSED
        return self._checked[key]

    @cached_property
    def _harm(self) -> HarmCheck:
        return HarmCheck(self.predictor, self.spec)

    @cached_property
    def _usual_findings(self) -> set[str]:
        return _finding_codes(self.own.plan)

    def _violation(self, variant: EngineVariant) -> float:
        plan, base = variant.plan, variant.base
        if base.settings.max_num_batched_tokens < least_token_budget(base)[0]:
            return 2 * REFUSED
        if without_faults(base)[1] or _finding_codes(plan) - self._usual_findings:
            return REFUSED
        # Compared with itself, since the batch sizes that a hybrid must keep are the ranges' to keep.
        if likelier_faults(plan, plan, variant.whole.preemptions, self.own.whole.preemptions):
            return REFUSED
        return min(max(self._harm.settings_ratio(plan) - variant.aim, 0.0), REFUSED)


def _finding_codes(plan: BucketPlan) -> set[str]:
    """Warnings count too: a search may not add a hazard that the baseline lacks."""
    return {found.code for found in (*fault_findings(plan), *start_findings(plan))}
