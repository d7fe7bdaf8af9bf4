"""The settings and env that a start must have had: what the log states, and what its defaults give away."""

from typing import Any

from autotune.core.candidate import Candidate
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.ranges import PAD_FIELDS
from autotune.engine.releases import Release
from autotune.engine.settings import default_settings
from autotune.engine.variables import (
    CONTIGUOUS_PA,
    EXPONENTIAL,
    FROM_FILE,
    PROMPT_BATCH,
    STRATEGY,
    is_engine_variable,
    range_variable,
)
from autotune.logs.start import LoggedStart

_USUAL_BLOCK = 128  # the engine's default on Gaudi
_ANY_LENGTH = 4096  # stands in for a model length that the log does not give
_ARGUMENT_DEFAULTS = {"pipeline_parallel_size": 1, "data_parallel_size": 1, "max_num_prefill_seqs": None}


def _default(start: LoggedStart, dimension: str, field: str) -> int | None:
    """A range's default, which the engine derives from its settings. Under exp every range is one."""
    if start.strategy == "exp" and dimension in start.ranges:
        return start.ranges[dimension][PAD_FIELDS.index(field)]
    return start.defaults.get(range_variable(dimension, field))


def logged_settings(start: LoggedStart, release: Release | None) -> dict[str, Any]:
    """Fields of `EngineSettings`."""
    implied: dict[str, Any] = {
        "max_num_seqs": _default(start, "DECODE_BS", "MAX"),
        "block_size": _default(start, "PROMPT_QUERY", "STEP") or _default(start, "PROMPT_SEQ", "STEP"),
        "max_num_batched_tokens": _default(start, "PROMPT_QUERY", "MAX"),
    }
    if release and release.lin_defaults in ("model", "cache"):
        implied["max_model_len"] = _default(start, "PROMPT_SEQ", "MAX")
    if (
        release
        and family_of(release).contexts_need_caching
        and start.bucket_lists
        and start.bucket_lists.prompt
    ):
        implied["enable_prefix_caching"] = any(context for _, _, context in start.bucket_lists.prompt)
    return {name: value for name, value in implied.items() if value is not None} | start.stated


def logged_kv_blocks(start: LoggedStart, release: Release | None) -> int | None:
    if start.other_platform:
        return None
    # A hybrid's count of tokens allows for its state, and is no multiple of a block.
    if start.kv_blocks or not start.kv_tokens or start.on_cpu or "hybrid" in start.model_kinds:
        return start.kv_blocks
    return start.kv_tokens // (logged_settings(start, release).get("block_size") or _USUAL_BLOCK) or None


def logged_args(start: LoggedStart, release: Release | None) -> tuple[str, ...]:
    """Engine arguments beyond `EngineSettings` that change buckets."""
    known = dict(start.arguments)
    batch = _default(start, "PROMPT_BS", "MAX")
    if release and release.prompt_batch == "flag" and batch != _default(start, "DECODE_BS", "MAX"):
        known.setdefault("max_num_prefill_seqs", batch)
    args = [f"--{name.replace('_', '-')}" for name in ("enforce_eager", "enable_lora") if known.get(name)]
    for name, default in _ARGUMENT_DEFAULTS.items():
        if known.get(name) not in (None, default):
            args += [f"--{name.replace('_', '-')}", str(known[name])]
    return tuple(args)


def logged_env(start: LoggedStart, release: Release | None) -> dict[str, str]:
    """An env under which the release has the logged strategy and ranges."""
    env = {name: value for name, value in start.env.items() if is_engine_variable(name)}
    if start.strategy in ("lin", "pad"):
        env = _unexplained_ranges(start) | env
    if release is None:
        return env
    if start.strategy not in (None, release.strategies[0]) and not env.keys() & {STRATEGY, EXPONENTIAL}:
        if release.strategy_variable == "obeyed":
            env[STRATEGY] = str(start.strategy)
        else:
            env[EXPONENTIAL] = "true" if start.strategy == "exp" else "false"
    # This variable sets its own default, so the log never shows the two apart.
    if release.prompt_batch == "variable" and (batch := start.ranges.get("PROMPT_BS", (1, 1, 1))[2]) != 1:
        env.setdefault(PROMPT_BATCH, str(batch))
    if (contiguous := start.arguments.get("contiguous_pa")) or (
        contiguous is False and release.contiguous_pa != "off"
    ):
        env.setdefault(CONTIGUOUS_PA, str(contiguous).lower())
    return env


def _unexplained_ranges(start: LoggedStart) -> dict[str, str]:
    """Logged range values of which the log does not say whether they were set or are defaults."""
    values = {
        range_variable(dimension, field): value
        for dimension, numbers in start.ranges.items()
        for field, value in zip(PAD_FIELDS, numbers, strict=False)
    }
    return {
        name: str(value)
        for name, value in values.items()
        if name not in start.defaults and name.replace("QUERY", "SEQ") not in start.env
    }


def logged_candidate(start: LoggedStart, release: Release) -> Candidate:
    """Defaults fill what the log lacks. Raises `InputError` on a setting that no engine accepts."""
    stated = {"max_model_len": _ANY_LENGTH} | logged_settings(start, release)
    settings = default_settings(release.id, **stated, extra_args=logged_args(start, release))
    env, lists = logged_env(start, release), start.bucket_lists
    if release.reads_bucket_file and FROM_FILE in env and lists and lists.prompt and lists.decode:
        del env[FROM_FILE]
        return Candidate(settings=settings, env=env, bucket_list=lists.prompt + lists.decode)
    return Candidate(settings=settings, env=env)
