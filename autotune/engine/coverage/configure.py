"""Candidates that carry every variable their release needs for the buckets to take effect safely."""

from collections.abc import Iterable, Mapping

from autotune.core.candidate import PHASES, Bucket, Candidate, Phase, Strategy
from autotune.core.errors import InputError
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import dimensions
from autotune.engine.memory import with_blocks_override
from autotune.engine.releases import Release, get_release
from autotune.engine.variables import EXPONENTIAL, PROMPT_BATCH, SLICING, STRATEGY, without_bucketing


def range_dimensions(release: Release, strategy: Strategy) -> dict[Phase, tuple[str, ...]]:
    """The dimensions whose MIN, STEP and MAX the strategy obeys."""
    names = dimensions(release) if strategy in ("lin", "pad") else ()
    return {phase: tuple(name for name in names if name.startswith(phase.upper())) for phase in PHASES}


def with_ranges(base: Candidate, strategy: Strategy, variables: Mapping[str, int]) -> Candidate:
    """The base under another strategy, with the given VLLM_*_BUCKET_* variables."""
    release = _release_with(base, strategy)
    if strategy == "file":
        raise InputError("The file strategy takes a list of buckets, not ranges.", "Use lin, pad or exp.")
    env = _unbucketed_env(base, release) | {name: str(value) for name, value in variables.items()}
    if release.strategy_variable == "obeyed":
        env[STRATEGY] = strategy
    elif "exp" in release.strategies:
        env[EXPONENTIAL] = "true" if strategy == "exp" else "false"
    if strategy == "pad":
        # Slicing masks only PAD_MAX of the padding; any more corrupts the output.
        env[SLICING] = "false"
    return Candidate(settings=base.settings, env=env)


def with_bucket_list(base: Candidate, buckets: Iterable[Bucket]) -> Candidate:
    """The base with a bucket file. The prompt batch limit rises to the list's largest batch."""
    release = _release_with(base, "file")
    listed = tuple(sorted({(int(batch), int(query), int(blocks)) for batch, query, blocks in buckets}))
    env = _unbucketed_env(base, release)
    largest = max((batch for batch, query, _ in listed if query != 1), default=1)
    kept = env.get(PROMPT_BATCH, "1").strip()
    if not kept.isdecimal() or largest > int(kept):
        env[PROMPT_BATCH] = str(largest)
    if release.attention_slicing:
        env[SLICING] = "false"
    return Candidate(settings=base.settings, env=env, bucket_list=listed)


def with_cache_fixed(listed: Candidate, plan: BucketPlan) -> Candidate:
    """Under contiguous PA a file's top bucket is the cache's size: a smaller cache would crash the engine."""
    if not plan.contiguous_pa or plan.layout.pooling:
        return listed
    return listed.but(settings=with_blocks_override(listed.settings, plan.kv_blocks))


def _release_with(base: Candidate, strategy: Strategy) -> Release:
    release = get_release(base.settings.engine)
    if strategy not in release.strategies:
        raise InputError(
            f"{release.id} has no {strategy} strategy.", f"Use one of: {', '.join(release.strategies)}."
        )
    return release


def _unbucketed_env(base: Candidate, release: Release) -> dict[str, str]:
    env = without_bucketing(base.env)
    # This one also sets how many prompts the engine batches, under every strategy.
    if release.prompt_batch == "variable" and PROMPT_BATCH in base.env:
        env[PROMPT_BATCH] = base.env[PROMPT_BATCH]
    return env
