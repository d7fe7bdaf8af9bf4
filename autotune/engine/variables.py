"""The engine's environment variables, and the modes that they and its arguments switch on."""

import re
from collections.abc import Mapping
from typing import cast

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.engine.flags import flag_value, parse_count, switched_on
from autotune.engine.releases import Release, get_release

EXPONENTIAL = "VLLM_EXPONENTIAL_BUCKETING"
STRATEGY = "VLLM_BUCKETING_STRATEGY"
FROM_FILE = "VLLM_BUCKETING_FROM_FILE"
CONTIGUOUS_PA = "VLLM_CONTIGUOUS_PA"
SKIP_WARMUP = "VLLM_SKIP_WARMUP"
SLICING = "VLLM_HPU_FSDPA_SLICE_ENABLED"
QUERY_TILING = "VLLM_HPU_FSDPA_Q_TILE_ENABLE"
COMPACT_GDN = "VLLM_COMPACT_GDN"
GRAPH_RESERVE = "VLLM_GRAPH_RESERVED_MEM"
LAZY_MODE = "PT_HPU_LAZY_MODE"
PROMPT_BATCH = "VLLM_PROMPT_BS_BUCKET_MAX"
RANGE_VARIABLE = re.compile(r"VLLM_((?:PROMPT|DECODE)_[A-Z]+)_BUCKET_([A-Z_]+)")

_PREFIXES = ("VLLM_", "PT_HPU_", "PT_ENABLE_")
_OTHERS = (
    "QUANT_CONFIG",
    "EXPERIMENTAL_WEIGHT_SHARING",
    "RUNTIME_SCALE_PATCHING",
    "HPU_ALIGNED_SCALE",
    "HPU_MXFP4_NATIVE",
)
_PICK_BUCKETS = (EXPONENTIAL, STRATEGY, FROM_FILE, SKIP_WARMUP, SLICING, "VLLM_ENABLE_BUCKETING")
_STRATEGY_NAMES = {"checked": ("exponential_bucketing", "linear_bucketing"), "obeyed": ("exp", "lin", "pad")}


def truthy(text: str | None) -> bool:
    return (text or "").lower() in ("true", "t", "1", "yes", "y", "on")


def _switch(release: Release, text: str | None) -> bool:
    return truthy(text) if release.typed_variables else (text or "").lower() == "true"


def range_variable(dimension: str, field: str) -> str:
    return f"VLLM_{dimension}_BUCKET_{field}"


def is_engine_variable(name: str) -> bool:
    return name.startswith(_PREFIXES) or name in _OTHERS


def without_bucketing(env: Mapping[str, str]) -> dict[str, str]:
    """The env less all that picks buckets or skips warm-up."""
    return {
        name: value
        for name, value in env.items()
        if name not in _PICK_BUCKETS and not (name.startswith("VLLM_") and "_BUCKET_" in name)
    }


def read_integer(env: Mapping[str, str], name: str) -> int | None:
    if name not in env:
        return None
    try:
        return int(env[name])
    except ValueError:
        raise InputError(
            f"{name} is {env[name][:40]!r}, which is not an integer, so the engine would not start.",
            "Set it to a whole number, or unset it.",
        ) from None


def read_share(env: Mapping[str, str], name: str, default: float) -> float:
    try:
        share = float(env.get(name, default))
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{name} is {env[name][:40]!r}.", f"Set it to a share from 0 to 1, like {default}.")
    return share


def strategy_of(candidate: Candidate) -> Strategy:
    release, env = get_release(candidate.settings.engine), candidate.env
    accepted = _STRATEGY_NAMES.get(release.strategy_variable)
    if accepted and env.get(STRATEGY, accepted[0]) not in accepted:
        raise InputError(
            f"{STRATEGY}={env[STRATEGY]} stops {release.id} from starting.",
            "Set it to exp, lin or pad, in lower case."
            if release.strategy_variable == "obeyed"
            else f"Unset it. This release picks linear buckets with {EXPONENTIAL}=false.",
        )
    if release.reads_bucket_file and candidate.bucket_list is not None:
        return "file"
    if EXPONENTIAL in env and "exp" in release.strategies:
        return "exp" if _switch(release, env[EXPONENTIAL]) else "lin"
    if release.strategy_variable == "obeyed":
        return cast(Strategy, env.get(STRATEGY, "exp"))
    return release.strategies[0]


def uses_contiguous_pa(candidate: Candidate) -> bool:
    release, caching = get_release(candidate.settings.engine), candidate.settings.enable_prefix_caching
    rule = release.contiguous_pa
    if rule == "absent":
        return False
    if CONTIGUOUS_PA not in candidate.env:
        return rule == "on" or (rule != "off" and not caching)
    wanted = _switch(release, candidate.env[CONTIGUOUS_PA])
    if wanted and caching and rule == "on_strictly_without_caching":
        raise InputError(
            f"{release.id} does not start with both {CONTIGUOUS_PA}=true and prefix caching.",
            f"Unset {CONTIGUOUS_PA}, or pass --no-enable-prefix-caching.",
        )
    return wanted


def uses_prefix_caching(candidate: Candidate) -> bool:
    """Where contiguous PA is off by default, asking for it turns prefix caching off."""
    overruled = get_release(candidate.settings.engine).contiguous_pa == "off" and uses_contiguous_pa(
        candidate
    )
    return candidate.settings.enable_prefix_caching and not overruled


def uses_defragmenter(candidate: Candidate) -> bool:
    rule = get_release(candidate.settings.engine).defragmenter
    if rule != "absent" and "VLLM_DEFRAG" in candidate.env:
        return truthy(candidate.env["VLLM_DEFRAG"])
    return rule == "with_contiguous_pa" and uses_contiguous_pa(candidate)


def tiles_queries(candidate: Candidate) -> bool:
    return get_release(candidate.settings.engine).query_tiling and truthy(candidate.env.get(QUERY_TILING))


def is_padding_aware(candidate: Candidate) -> bool:
    rule, args = get_release(candidate.settings.engine).padding_aware, candidate.settings.extra_args
    return rule != "absent" and switched_on(args, "--use-padding-aware-scheduling", rule == "default")


def max_prompt_batch(candidate: Candidate) -> int:
    """The most prompts in one forward."""
    settings = candidate.settings
    rule = get_release(settings.engine).prompt_batch
    if rule == "variable":
        stated = read_integer(candidate.env, PROMPT_BATCH)
        return 1 if stated is None else stated
    if rule == "flag" and (text := flag_value(settings.extra_args, "--max-num-prefill-seqs")):
        return parse_count(text, "--max-num-prefill-seqs")
    return 1 if rule == "one" else settings.max_num_seqs


def enforces_eager(candidate: Candidate) -> bool:
    return switched_on(candidate.settings.extra_args, "--enforce-eager")


def with_warmup(candidate: Candidate) -> Candidate:
    """As it runs once every shape has compiled."""
    return candidate.but(env={name: value for name, value in candidate.env.items() if name != SKIP_WARMUP})


def skips_warmup(candidate: Candidate) -> bool:
    """Whether no bucket is warmed. On the CPU, vLLM needs --enforce-eager just to start."""
    release = get_release(candidate.settings.engine)
    skipped = _switch(release, candidate.env.get(SKIP_WARMUP))
    on_card = candidate.settings.device != "cpu"
    return skipped or (on_card and release.eager_skips_warmup and enforces_eager(candidate))


def is_lazy(candidate: Candidate) -> bool:
    stated = candidate.env.get(LAZY_MODE, "").strip()
    return stated != "0" if stated else get_release(candidate.settings.engine).lazy_default


def is_fp8(candidate: Candidate) -> bool:
    """By the arguments and env alone: an FP8 checkpoint shows in the model's config."""
    quantization = (candidate.settings.quantization or "").lower()
    return bool(candidate.env.get("QUANT_CONFIG")) or quantization == "inc" or "fp8" in quantization


def graph_reserve_share(candidate: Candidate) -> float:
    if enforces_eager(candidate):
        return 0.0
    return read_share(candidate.env, GRAPH_RESERVE, get_release(candidate.settings.engine).graph_reserve)
