"""Requests that run the largest buckets with the KV cache full.

Warm-up compiles without executing, so a good start does not show that those buckets fit in memory.
"""

import numpy as np

from autotune.core.traffic import Prefixes, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.layout import is_encoder

_FIRST_FILL = 0.96  # of the cache: the schedulers admit no request into its last blocks
_OVERLAP_TOKENS = 16  # decode steps with every sequence running


def stress_waves(plan: BucketPlan) -> list[Workload]:
    """Each wave is sent all at once, after the one before has ended."""
    if plan.layout.pooling:  # each request has a forward of its own, and leaves nothing in the cache
        return [_wave(1, longest_request(plan) - 1, 1)]
    waves = [*_largest_prompts(plan), full_cache(plan)]
    if plan.prefix_caching and max(blocks for _, _, blocks in plan.decode) > plan.inputs.cache_blocks:
        waves.append(_shared_prefix(plan))
    return waves


def longest_request(plan: BucketPlan) -> int:
    settings, layout = plan.candidate.settings, plan.layout
    if is_encoder(settings):
        return settings.max_model_len
    room = (plan.kv_blocks - 2 - layout.state_groups) * layout.scheduler_block_size
    return max(2, min(settings.max_model_len, room))


def _largest_prompts(plan: BucketPlan) -> list[Workload]:
    """The longest prompt, whose chunks meet the longest contexts, then the bucket with the most tokens."""
    longest = longest_request(plan) - 1
    batch, query, _ = max(plan.prompt, key=lambda bucket: (bucket[0] * bucket[1], bucket[0]))
    waves = [_wave(1, longest, 1)]
    if batch > 1:
        waves.append(_wave(min(batch, plan.candidate.settings.max_num_seqs), min(query, longest), 1))
    return waves


def full_cache(plan: BucketPlan) -> Workload:
    """As many sequences as may run. All fit when the last one starts; then they outgrow the cache."""
    settings, longest = plan.candidate.settings, longest_request(plan)
    layout, block = plan.layout, plan.layout.scheduler_block_size
    count = max(1, min(settings.max_num_seqs, (plan.kv_blocks - 1) // layout.blocks_held(1)))
    order, for_tokens = np.arange(count), plan.kv_blocks - count * layout.state_groups
    at_first = int(for_tokens * _FIRST_FILL)
    tokens = np.minimum((at_first + order) // count * block - block // 2, longest - _OVERLAP_TOKENS)
    # Under the plugin's scheduler a sequence decodes while the prompts after it are read.
    steps = tokens.sum() / max(1, settings.max_num_batched_tokens - count // 2) if plan.release.v1 else 0
    decoded = (steps * (1 - order / count)).astype(np.int64)
    prompts = np.maximum(1, tokens - decoded)
    growth = ((for_tokens - at_first) // count + 1) * block
    return Workload("stress", prompts, np.clip(decoded + growth, 1, longest - prompts))


def as_one_shape(wave: Workload, longest: int) -> Workload:
    """For the latency benchmark, whose requests are all equal."""
    prompt = int(wave.prompt_tokens.mean())
    return _wave(len(wave), prompt, min(int(wave.output_tokens.max()), longest - prompt))


def _shared_prefix(plan: BucketPlan) -> Workload:
    """A shared block counts once per user, which is the only way to reach buckets above the cache size."""
    settings = plan.candidate.settings
    count, longest = settings.max_num_seqs, longest_request(plan)
    output = min(count * settings.block_size // settings.max_num_batched_tokens + count // 4, longest // 4)
    output = min(output + _OVERLAP_TOKENS, longest - 1)
    top_blocks = max(blocks for _, _, blocks in plan.decode)
    prompt = max(1, min(longest, top_blocks // count * plan.layout.decode_block_size) - output)
    shared = Prefixes(np.arange(count + 1), np.zeros(count, np.int64), chunk_tokens=prompt)
    return _wave(count, prompt, output, shared)


def _wave(count: int, prompt: int, output: int, prefixes: Prefixes | None = None) -> Workload:
    return Workload("stress", np.full(count, prompt), np.full(count, output), prefixes=prefixes)
