"""Features that change buckets or steps in ways that this model of the engine does not follow."""

from autotune.core.candidate import Candidate, ModelShape
from autotune.engine.flags import flags, switched_on
from autotune.engine.releases import get_release
from autotune.engine.variables import truthy

_BY_VARIABLE = {
    "VLLM_UNIFIED_ATTN": "unified attention",
    "VLLM_MERGED_PREFILL": "merged prefill",
    "PT_HPU_SDPA_QKV_SLICE_MODE_FWD": "sliding-window slicing",
}
_BY_PRESENCE = {
    "VLLM_PREFIX_CACHING": "VLLM_PREFIX_CACHING",
    "VLLM_PROFILE_PROMPT": "profiling",
    "VLLM_PROFILE_DECODE": "profiling",
    "VLLM_PT_PROFILE": "profiling",
}
_ABOVE_ONE = {
    "--pipeline-parallel-size": "pipeline parallelism",
    "--data-parallel-size": "data parallelism",
    "--num-scheduler-steps": "multi-step scheduling",
}
_POOLING = ("pooling", "embed", "embedding", "classify", "score", "reward")


def unmodelled_features(candidate: Candidate, model: ModelShape | None = None) -> tuple[str, ...]:
    found = [*(model.unmodelled if model else ()), *_from_env(candidate), *_from_args(candidate)]
    return tuple(dict.fromkeys(found))


def _from_env(candidate: Candidate) -> list[str]:
    env, v1 = candidate.env, get_release(candidate.settings.engine).v1
    found = [feature for name, feature in _BY_VARIABLE.items() if truthy(env.get(name))]
    found += [feature for name, feature in _BY_PRESENCE.items() if env.get(name)]
    if not truthy(env.get("VLLM_ENABLE_BUCKETING", "true")):
        found.append("bucketing switched off")
    if not v1 and truthy(env.get("VLLM_USE_V1")):
        found.append("the fork's V1 engine")
    if env.get("VLLM_DP_SIZE", "1") != "1":
        found.append("data parallelism")
    return found


def _from_args(candidate: Candidate) -> list[str]:
    args, v1 = candidate.settings.extra_args, get_release(candidate.settings.engine).v1
    found = []
    for name, value, _ in flags(args):
        if name.startswith(("--speculative-", "--num-speculative-tokens", "--spec-")):
            found.append("speculative decoding")
        elif name in _ABOVE_ONE and value != "1":
            found.append(_ABOVE_ONE[name])
        elif name in ("--runner", "--task", "--convert") and value in _POOLING:
            found.append("pooling")
        elif name.startswith(("--limit-mm-per-prompt", "--mm-processor-kwargs")):
            found.append("multimodal")
    if switched_on(args, "--enable-lora"):
        found.append("LoRA")
    if switched_on(args, "--enable-chunked-prefill", v1) != v1:
        found.append("chunked prefill switched off" if v1 else "chunked prefill in the fork")
    return found
