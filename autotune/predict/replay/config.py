"""A release's scheduling rules, as the numbers that compiled code reads."""

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import is_padding_aware, uses_defragmenter
from autotune.predict.replay.state import LOWEST_FIRST, NEVER, TO_BACK, TO_FRONT, Row, integers

WATERMARK = 0.01  # the share of the cache that the fork keeps free when it admits a prompt
DEFRAG_THRESHOLD = 32  # the plugin's default for VLLM_DEFRAG_THRESHOLD
_FREE_ORDER = {"stack": TO_FRONT, "lowest": LOWEST_FIRST, "queue_back": TO_BACK, "queue_front": TO_FRONT}


def config_of(workload: Workload, plan: BucketPlan, slots: int, keep_steps: bool) -> Row:
    values = _scheduling(plan) | _caching(workload, plan) | _lookup(plan)
    values["keep_steps"] = keep_steps
    values["rows_per_step"] = 2 * slots + 4  # more than one step can add to any list
    return np.array([tuple(values.values())], integers(*values))[0]


def _scheduling(plan: BucketPlan) -> dict[str, int]:
    settings, release = plan.candidate.settings, plan.release
    return {
        "max_num_seqs": settings.max_num_seqs,
        "max_num_batched_tokens": settings.max_num_batched_tokens,
        "max_prompt_batch": plan.max_prompt_batch,
        "watermark": int(WATERMARK * plan.kv_blocks),
        "reserve_whole_prompt": release.reserves_whole_prompt,
        "padding_aware": is_padding_aware(plan.candidate),
        "context_runs_alone": release.context_runs_alone,
    }


def _caching(workload: Workload, plan: BucketPlan) -> dict[str, int]:
    prefixes = workload.prefixes if plan.prefix_caching else None
    # With prefix caching, the fork uses blocks that hold nothing before it evicts any.
    evicts_last = plan.prefix_caching and not plan.release.v1
    return {
        "block_size": plan.candidate.settings.block_size,
        "usable_blocks": plan.kv_blocks - 1,
        "free_order": TO_FRONT if evicts_last else _FREE_ORDER[plan.release.allocation],
        "prefix_caching": plan.prefix_caching,
        "chunk_tokens": prefixes.chunk_tokens if prefixes else 0,
        "contiguous_pa": plan.contiguous_pa,
        "at_least_summed_blocks": plan.release.contiguous_at_least_sum,
        "defrag_threshold": _defrag_threshold(plan),
    }


def _defrag_threshold(plan: BucketPlan) -> int:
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
        "fallback_context_cap": context_cap,
        "fallback_blocks_cap": blocks_cap,
        "overflow_rounding_cap": overflow_cap if release.decode_overflow == "rounded" else 0,
    }
