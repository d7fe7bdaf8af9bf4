"""Whether a config reached the engine, judged by what the engine logged."""

from collections.abc import Iterator

from autotune.core.candidate import PHASES, Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding, finding
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.bucketing.ranges import PAD_FIELDS
from autotune.engine.variables import skips_warmup, without_bucketing
from autotune.logs.start import LoggedStart
from autotune.measure.failure import EngineFailure
from autotune.measure.results import kv_blocks_of

_SETTINGS = ("tensor_parallel_size", "max_model_len", "max_num_seqs", "max_num_batched_tokens")
_FITTED_TO_CACHE = {("DECODE_BLOCK", "MIN"), ("DECODE_BLOCK", "MAX")}  # the engine may change these
_MOST_EXAMPLES = 3


def compare_with_log(candidate: Candidate, start: LoggedStart, expected_kv_blocks: int) -> list[Finding]:
    """Raises `not_applied` if the engine ran another config. If it only made other buckets of this one,
    as a newer release may, the log is trusted and a warning is returned."""
    kv_blocks = kv_blocks_of(candidate, start)
    plan = _plan(candidate, kv_blocks or expected_kv_blocks)
    # Decode buckets follow the cache size, so they can be compared only if that is known.
    comparable = PHASES if kv_blocks else PHASES[:1]
    phases = [phase for phase in comparable if _logged_count(start, phase) is not None]
    differing = [phase for phase in phases if not (plan and _matches(plan, start, phase))]
    reasons = [*_other_settings(candidate, start)]
    if plan and (differing or not phases):
        reasons += _other_ranges(plan, start)
    if differing and _shows_defaults(candidate, start, phases, kv_blocks or expected_kv_blocks):
        reasons.append("it made its default buckets")
    if reasons:
        raise EngineFailure(
            "not_applied",
            f"The config did not reach the engine: {'; '.join(reasons[:_MOST_EXAMPLES])}.",
            "A wrapper around vllm must pass on the arguments and every VLLM_* variable, and set none itself "
            "(`docker run` forwards no env; Intel's entrypoint sets its own). Check --engine too.",
        )
    if differing:
        return [_difference(candidate, plan, start, differing)]
    unconfirmed = "The engine logged no buckets, so they could not be compared with the computed ones."
    return (
        [] if phases or candidate.settings.device == "cpu" else [finding("buckets_not_logged", unconfirmed)]
    )


def same_buckets(one: Candidate, other: Candidate, kv_blocks: int) -> bool:
    """Whether both warm the same buckets, and steps land in them alike."""
    plans = [_plan(candidate, kv_blocks) for candidate in (one, other)]
    first, second = (plan and (plan.prompt, plan.decode, plan.contiguous_pa) for plan in plans)
    return first is not None and first == second


def _plan(candidate: Candidate, kv_blocks: int) -> BucketPlan | None:
    try:
        return plan_buckets(candidate, kv_blocks)
    except InputError:  # the engine has started all the same, and it is the judge
        return None


def _logged_count(start: LoggedStart, phase: Phase) -> int | None:
    return start.prompt_buckets_generated if phase == "prompt" else start.decode_buckets_generated


def _logged_list(start: LoggedStart, phase: Phase) -> set[tuple[int, int, int]]:
    return set(getattr(start.bucket_lists, phase, ()))


def _matches(plan: BucketPlan, start: LoggedStart, phase: Phase) -> bool:
    computed, logged = set(getattr(plan, phase)), _logged_list(start, phase)
    return computed == logged if logged else len(computed) == _logged_count(start, phase)


def _other_settings(candidate: Candidate, start: LoggedStart) -> Iterator[str]:
    for name in _SETTINGS:
        asked = getattr(candidate.settings, name)
        if (logged := start.stated.get(name)) not in (None, asked):
            yield f"{name} is {logged}, not {asked}"
    if start.warmup_skipped and not skips_warmup(candidate):
        yield "it skipped its warm-up"


def _other_ranges(plan: BucketPlan, start: LoggedStart) -> Iterator[str]:
    if start.ranges and start.strategy not in (None, plan.strategy):
        yield f"its strategy is {start.strategy}, not {plan.strategy}"
        return
    if plan.strategy not in ("lin", "pad"):
        return
    for dimension, values in plan.ranges.items():
        for field, asked, logged in zip(PAD_FIELDS, values, start.ranges.get(dimension, ()), strict=False):
            name = plan.inputs.source_of(dimension, field)
            is_set_by_someone = name in plan.candidate.env or name in start.env
            if is_set_by_someone and logged != asked and (dimension, field) not in _FITTED_TO_CACHE:
                yield f"{name} is {logged}, not {asked}"


def _shows_defaults(candidate: Candidate, start: LoggedStart, phases: list[Phase], kv_blocks: int) -> bool:
    for env in ({}, without_bucketing(candidate.env)):
        default = _plan(candidate.but(env=env, bucket_list=None), kv_blocks)
        if default and all(_matches(default, start, phase) for phase in phases):
            return True
    return False


def _difference(
    candidate: Candidate, plan: BucketPlan | None, start: LoggedStart, phases: list[Phase]
) -> Finding:
    evidence = []
    for phase in phases:
        computed, logged = set(getattr(plan, phase, ())), _logged_list(start, phase)
        line = f"{phase}: {_logged_count(start, phase)} logged, {len(computed)} computed"
        for label, only in (("logged", logged - computed), ("computed", computed - logged)):
            if logged and only:
                line += f"; only {label}: {', '.join(map(str, sorted(only)[:_MOST_EXAMPLES]))}"
        evidence.append(line)
    return finding(
        "buckets_differ",
        f"The engine took the config, but made other buckets than {candidate.settings.engine} does. "
        "The logged ones are used.",
        "Check --engine. Predictions for this engine are less exact.",
        evidence,
    )
