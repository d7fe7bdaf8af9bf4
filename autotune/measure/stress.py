"""Requests that run the largest buckets with the KV cache full.

Warm-up compiles without executing, so a good start does not show that those buckets fit in memory.
"""

import numpy as np

from autotune.core.traffic import Prefixes, Workload
from autotune.engine.plan import BucketPlan

_OVERLAP_TOKENS = 16  # decode steps with every sequence running


def stress_waves(plan: BucketPlan) -> list[Workload]:
    """Each wave is sent all at once, after the one before has ended."""
    waves = [*_largest_prompts(plan), full_cache(plan)]
    if plan.prefix_caching and max(blocks for _, _, blocks in plan.decode) > plan.kv_blocks:
        waves.append(_shared_prefix(plan))
    return waves


def _longest_request(plan: BucketPlan) -> int:
    settings = plan.candidate.settings
    return max(2, min(settings.max_model_len, (plan.kv_blocks - 2) * settings.block_size))


def _largest_prompts(plan: BucketPlan) -> list[Workload]:
    """The longest prompt, whose chunks meet the longest contexts, then the bucket with the most tokens."""
    longest = _longest_request(plan) - 1
    batch, query, _ = max(plan.prompt, key=lambda bucket: (bucket[0] * bucket[1], bucket[0]))
    waves = [_wave(1, longest, 1)]
    if batch > 1:
        waves.append(_wave(min(batch, plan.candidate.settings.max_num_seqs), min(query, longest), 1))
    return waves


def full_cache(plan: BucketPlan) -> Workload:
    """As many sequences as may run, which together outgrow the cache if their lengths allow it."""
    settings = plan.candidate.settings
    count = max(1, min(settings.max_num_seqs, plan.kv_blocks - 1))
    share = min(_longest_request(plan), (plan.kv_blocks // count + 1) * settings.block_size)
    # The first sequence must still be decoding when the last one's prompt is done.
    prefill_steps = count * share // max(1, settings.max_num_batched_tokens - count) + 1
    output = min(prefill_steps + settings.block_size + _OVERLAP_TOKENS, share - 1)
    prompt = min(share - prefill_steps // 2 - settings.block_size, _longest_request(plan) - output)
    return _wave(count, max(1, prompt), output)


def _shared_prefix(plan: BucketPlan) -> Workload:
    """A shared block counts once per user, which is the only way to reach buckets above the cache size."""
    settings = plan.candidate.settings
    count, longest = settings.max_num_seqs, _longest_request(plan)
    output = min(count * settings.block_size // settings.max_num_batched_tokens + count // 4, longest // 4)
    output = min(output + _OVERLAP_TOKENS, longest - 1)
    top_blocks = max(blocks for _, _, blocks in plan.decode)
    prompt = max(1, min(longest, top_blocks // count * settings.block_size) - output)
    shared = Prefixes(np.arange(count + 1), np.zeros(count, np.int64), chunk_tokens=prompt)
    return _wave(count, prompt, output, shared)


def _wave(count: int, prompt: int, output: int, prefixes: Prefixes | None = None) -> Workload:
    return Workload("stress", np.full(count, prompt), np.full(count, output), prefixes=prefixes)
