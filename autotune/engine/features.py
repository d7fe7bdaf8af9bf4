"""Features that change buckets or steps in ways that this model of the engine does not follow."""

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.engine.flags import flags, switched_on
from autotune.engine.releases import get_release
from autotune.engine.variables import truthy

_BY_VARIABLE = {
    "VLLM_UNIFIED_ATTN": Message("unified_attention", "unified attention"),
    "VLLM_MERGED_PREFILL": Message("merged_prefill", "merged prefill"),
    "PT_HPU_SDPA_QKV_SLICE_MODE_FWD": Message("window_slicing", "sliding-window slicing"),
}
_PROFILING = ("VLLM_PROFILE_PROMPT", "VLLM_PROFILE_DECODE", "VLLM_PT_PROFILE")
_BY_PRESENCE = {
    "VLLM_PREFIX_CACHING": Message("prefix_caching_variable", "VLLM_PREFIX_CACHING"),
    **dict.fromkeys(_PROFILING, Message("profiling", "profiling")),
}
_ABOVE_ONE = {
    "--pipeline-parallel-size": Message("pipeline_parallel", "pipeline parallelism"),
    "--data-parallel-size": Message("data_parallel", "data parallelism"),
    "--num-scheduler-steps": Message("multi_step", "multi-step scheduling"),
}
_POOLING = ("pooling", "embed", "embedding", "classify", "score", "reward")


def unmodelled_features(candidate: Candidate, model: ModelShape | None = None) -> tuple[Message, ...]:
    kinds = [Message("model_kind", kind) for kind in (model.unmodelled if model else ())]
    return tuple(dict.fromkeys((*kinds, *_from_env(candidate), *_from_args(candidate))))


def _from_env(candidate: Candidate) -> list[Message]:
    env, v1 = candidate.env, get_release(candidate.settings.engine).v1
    found = [feature for name, feature in _BY_VARIABLE.items() if truthy(env.get(name))]
    found += [feature for name, feature in _BY_PRESENCE.items() if env.get(name)]
    if not truthy(env.get("VLLM_ENABLE_BUCKETING", "true")):
        found.append(Message("bucketing_off", "bucketing switched off"))
    if not v1 and truthy(env.get("VLLM_USE_V1")):
        found.append(Message("fork_v1", "the fork's V1 engine"))
    if env.get("VLLM_DP_SIZE", "1") != "1":
        found.append(_ABOVE_ONE["--data-parallel-size"])
    return found


def _from_args(candidate: Candidate) -> list[Message]:
    args, v1 = candidate.settings.extra_args, get_release(candidate.settings.engine).v1
    found = []
    for name, value, _ in flags(args):
        if name.startswith(("--speculative-", "--num-speculative-tokens", "--spec-")):
            found.append(Message("speculative", "speculative decoding"))
        elif name in _ABOVE_ONE and value != "1":
            found.append(_ABOVE_ONE[name])
        elif name in ("--runner", "--task", "--convert") and value in _POOLING:
            found.append(Message("pooling", "pooling"))
        elif name.startswith(("--limit-mm-per-prompt", "--mm-processor-kwargs")):
            found.append(Message("multimodal", "multimodal"))
    if switched_on(args, "--enable-lora"):
        found.append(Message("lora", "LoRA"))
    if switched_on(args, "--enable-chunked-prefill", v1) != v1:
        found.append(Message("chunked_prefill", f"chunked prefill {'switched off' if v1 else 'in the fork'}"))
    return found
