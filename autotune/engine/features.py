"""Features that change buckets or steps in ways that this model of the engine does not follow."""

from autotune.core.candidate import Candidate
from autotune.core.messages.message import Message
from autotune.core.model.shape import ModelShape
from autotune.engine.flags import flags, switched_on
from autotune.engine.layout import chunks_prefill, is_pooling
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


def unmodelled_features(candidate: Candidate, model: ModelShape | None = None) -> tuple[Message, ...]:
    kinds = [Message("model_kind", kind) for kind in (model.unmodelled if model else ())]
    found = (*kinds, *_in_the_fork(candidate), *_from_env(candidate), *_from_args(candidate))
    return tuple(dict.fromkeys(found))


def _in_the_fork(candidate: Candidate) -> list[Message]:
    """The model families are followed as the plugin runs them."""
    settings, model = candidate.settings, candidate.settings.model_shape
    if get_release(settings.engine).v1:
        return []
    families = {
        Message("model_kind", "hybrid model"): model and model.recurrent,
        Message("multimodal", "multimodal"): model and model.tower,
        Message("pooling", "pooling"): is_pooling(settings),
    }
    return [feature for feature, present in families.items() if present]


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
    if switched_on(args, "--enable-lora"):
        found.append(Message("lora", "LoRA"))
    if not v1 and chunks_prefill(candidate.settings):
        found.append(Message("chunked_prefill", "chunked prefill in the fork"))
    return found
