"""A release's scheduling rules, as the numbers that compiled code reads."""

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Workload
from autotune.engine.bucketing.lookup import query_base
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.flags import flag_value, parse_count
from autotune.engine.layout import chunks_prefill, is_encoder, schedules_async
from autotune.engine.variables import is_padding_aware, uses_defragmenter
from autotune.predict.replay.state import LOWEST_FIRST, NEVER, TO_BACK, TO_FRONT, Row, integers

WATERMARK = 0.01  # the share of the cache that the fork keeps free when it admits a prompt
DEFRAG_THRESHOLD = 32  # the plugin's default for VLLM_DEFRAG_THRESHOLD
_FREE_ORDER = {"stack": TO_FRONT, "lowest": LOWEST_FIRST, "queue_back": TO_BACK, "queue_front": TO_FRONT}


def config_of(workload: Workload, plan: BucketPlan, slots: int, keep_steps: bool, one_batch: bool) -> Row:
    values = _scheduling(plan) | _caching(workload, plan) | _lookup(plan) | _model_family(plan, slots)
    # The latency benchmark adds its prompts one by one, and the engine's own process starts on the first.
    values["first_runs_alone"] = one_batch and plan.release.v1
    values["keep_steps"] = keep_steps
    values["rows_per_step"] = 2 * slots + 8  # more than one step can add to any list
    return np.array([tuple(values.values())], integers(*values))[0]


def _scheduling(plan: BucketPlan) -> dict[str, int]:
    settings, release = plan.candidate.settings, plan.release
    active = _limit(plan, "--max-num-active-seqs")
    return {
        "max_num_seqs": min(settings.max_num_seqs, active if release.limits_active_seqs else NEVER),
        "longest_chunk": _limit(plan, "--long-prefill-token-threshold"),
        "chunked_prefill": chunks_prefill(settings),
        "async_scheduling": schedules_async(settings),
        "max_num_batched_tokens": settings.max_num_batched_tokens,
        "max_prompt_batch": plan.max_prompt_batch,
        "watermark": int(WATERMARK * plan.kv_blocks),
        "reserve_whole_prompt": release.reserves_whole_prompt,
        "padding_aware": is_padding_aware(plan.candidate),
        "context_runs_alone": release.context_runs_alone,
    }


def _limit(plan: BucketPlan, flag: str) -> int:
    """Absent or 0, there is none."""
    text = flag_value(plan.candidate.settings.extra_args, flag)
    return (parse_count(text, flag) if text else 0) or NEVER


def _model_family(plan: BucketPlan, slots: int) -> dict[str, int]:
    settings, layout = plan.candidate.settings, plan.layout
    encoder = is_encoder(settings)  # it has no cache: a block that holds any input stands in for each slot
    return {
        "block_size": settings.max_model_len if encoder else layout.scheduler_block_size,
        "usable_blocks": slots + 1 if encoder else plan.kv_blocks - 1,
        "prompt_block_size": layout.prompt_block_size,
        "decode_block_size": layout.decode_block_size,
        "state_groups": layout.state_groups,
        "caches_states": layout.hybrid and plan.prefix_caching,
        # The plugin's async scheduler cuts Mamba2's prompts at its chunks, and vLLM's own at blocks.
        "chunk_alignment": layout.chunk_size if layout.rounds_queries and schedules_async(settings) else 0,
        "window_blocks": layout.window_blocks,
        "chunked_attention": layout.chunked_attention,
        "window_by_highest_id": plan.window_list_by_highest_id,
        "pooling": layout.pooling,
    }


def _free_order(plan: BucketPlan) -> int:
    release = plan.release
    if plan.prefix_caching and not release.v1:
        return TO_FRONT  # the fork uses blocks that hold nothing before it evicts any
    patched = release.frees_to_back_without_caching and plan.candidate.settings.device != "cpu"
    return TO_BACK if patched and not plan.prefix_caching else _FREE_ORDER[release.allocation]


def _caching(workload: Workload, plan: BucketPlan) -> dict[str, int]:
    prefixes = workload.prefixes if plan.prefix_caching else None
    return {
        "free_order": _free_order(plan),
        "prefix_caching": plan.prefix_caching,
        "chunk_tokens": prefixes.chunk_tokens if prefixes else 0,
        "contiguous_pa": plan.contiguous_pa,
        "at_least_summed_blocks": plan.release.contiguous_at_least_sum,
        "defrag_threshold": defrag_threshold(plan),
    }


def defrag_threshold(plan: BucketPlan) -> int:
    if not (plan.contiguous_pa and uses_defragmenter(plan.candidate)):
        return NEVER
    text = plan.candidate.env.get("VLLM_DEFRAG_THRESHOLD", DEFRAG_THRESHOLD)
    try:
        return max(0, min(int(text), NEVER))
    except ValueError as error:
        raise InputError(f"VLLM_DEFRAG_THRESHOLD is {text!r}.", "Give a whole number.") from error


def _lookup(plan: BucketPlan) -> dict[str, int]:
    settings, release, top = plan.candidate.settings, plan.release, plan.top_decode_blocks
    context_cap, blocks_cap = {
        "cache": (plan.kv_blocks, plan.kv_blocks),
        "top_decode": (top, top),
        "by_phase": (plan.inputs.most_context, top),
    }[release.fallback_blocks]
    overflow_cap = plan.kv_blocks if plan.contiguous_pa else NEVER
    return {
        "pads_by_table": plan.family.pads_each_dimension,
        "decode_by_tokens": release.decode_in_tokens,
        "batch_lookup_sees_blocks": release.batch_lookup_sees_blocks or plan.prefix_caching,
        "min_query": settings.block_size if release.query_fills_block else 0,
        "decode_lookup_cap": top if release.fallback_blocks == "by_phase" else NEVER,
        "fallback_batch_cap": settings.max_num_seqs if release.fallback_batch_capped else NEVER,
        "fallback_query_base": query_base(plan.inputs),
        "fallback_context_cap": context_cap,
        "fallback_blocks_cap": blocks_cap,
        "overflow_rounding_cap": overflow_cap if release.decode_overflow == "rounded" else 0,
    }
