"""The engine's settings that a search may vary: how each is read from a plan, and set on a candidate."""

from collections.abc import Mapping

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.configure import with_ranges
from autotune.engine.faults.avoid import avoid_faults
from autotune.engine.flags import flag_value, without_flags
from autotune.engine.releases import get_release
from autotune.engine.variables import CONTIGUOUS_PA, GRAPH_RESERVE, PROMPT_BATCH, graph_reserve_share

SLOTS, TOKEN_BUDGET, PROMPTS = "--max-num-seqs", "--max-num-batched-tokens", "prompt batch size"
CONTIGUOUS, RESERVE = CONTIGUOUS_PA, GRAPH_RESERVE
LARGEST_RESERVE = 0.7  # more would leave too little cache to serve with
_AWARE = "--use-padding-aware-scheduling"
_PREFILL_SEQS = "--max-num-prefill-seqs"


def settings_of(plan: BucketPlan) -> dict[str, float]:
    return {
        SLOTS: plan.candidate.settings.max_num_seqs,
        TOKEN_BUDGET: plan.candidate.settings.max_num_batched_tokens,
        PROMPTS: plan.max_prompt_batch,
        CONTIGUOUS: plan.contiguous_pa,
        RESERVE: graph_reserve_share(plan.candidate),
    }


def changed_settings(baseline: BucketPlan, plan: BucketPlan) -> tuple[Message, ...]:
    """What a config asks of a deployment beyond its buckets."""
    before, after = (settings_of(each) | {"prefix caching": each.prefix_caching} for each in (baseline, plan))
    changes = ", ".join(
        f"{name} from {_written(before[name])} to {_written(value)}"
        for name, value in after.items()
        if value != before[name]
    )
    text = f"Besides the buckets, it changes {changes}."
    return (Message("settings_changed", text, changes=changes),) if changes else ()


def _written(value: float) -> str:
    return ("off", "on")[value] if isinstance(value, bool) else str(value)


def with_settings(candidate: Candidate, values: Mapping[str, float]) -> Candidate:
    """Under the release's default strategy. A setting that `values` lacks stays as it is."""
    own = candidate.settings
    settings = own.but(
        max_num_seqs=int(values.get(SLOTS, own.max_num_seqs)),
        max_num_batched_tokens=int(values.get(TOKEN_BUDGET, own.max_num_batched_tokens)),
    )
    base = unbucketed(candidate.but(settings=settings))
    base = _padding_aware(_with_prompt_batch(base, int(values[PROMPTS])) if PROMPTS in values else base)
    base = _with_contiguous_pa(base, bool(values[CONTIGUOUS])) if CONTIGUOUS in values else base
    return _with_reserve(base, values[RESERVE]) if RESERVE in values else base


def unbucketed(candidate: Candidate) -> Candidate:
    return with_ranges(candidate, get_release(candidate.settings.engine).strategies[0], {})


def without_faults(base: Candidate) -> tuple[Candidate, tuple[Message, ...]]:
    changed, said = avoid_faults(base)
    if changed.settings.kv_cache_dtype != base.settings.kv_cache_dtype:  # a stated size was of the old cache
        changed = changed.but(settings=changed.settings.but(kv_blocks=None))
    return changed, said


def _with_reserve(base: Candidate, share: float) -> Candidate:
    """A stated cache size held for the old reserve only."""
    return base.but(
        env=base.env | {GRAPH_RESERVE: f"{share:.2f}"}, settings=base.settings.but(kv_blocks=None)
    )


def _padding_aware(base: Candidate) -> Candidate:
    """Without it, one long prompt among short ones pads to a batch that no config can warm."""
    args = base.settings.extra_args
    if get_release(base.settings.engine).padding_aware != "opt_in" or flag_value(args, _AWARE) is not None:
        return base
    return base.but(settings=base.settings.but(extra_args=(*args, _AWARE)))


def _with_prompt_batch(base: Candidate, batch: int) -> Candidate:
    if get_release(base.settings.engine).prompt_batch == "variable":
        return base.but(env=base.env | {PROMPT_BATCH: str(batch)})
    kept = without_flags(base.settings.extra_args, {_PREFILL_SEQS})
    return base.but(settings=base.settings.but(extra_args=(*kept, _PREFILL_SEQS, str(batch))))


def _with_contiguous_pa(base: Candidate, on: bool) -> Candidate:
    """No release runs contiguous PA and prefix caching together."""
    settings = base.settings.but(enable_prefix_caching=False) if on else base.settings
    return base.but(settings=settings, env=base.env | {CONTIGUOUS_PA: str(on).lower()})
