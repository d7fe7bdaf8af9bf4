"""Which shapes the scheduler can send, and which of those a config could warm and fit."""

import numpy as np

from autotune.core.candidate import Phase
from autotune.engine.bucketing.inputs import LONG_CONTEXT, BucketInputs
from autotune.engine.bucketing.lookup import Ints, Mask, columns, round_up, triples
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.spacing import ceil_div
from autotune.engine.variables import is_padding_aware

# Later plugin code caps decode buckets at this many caches, because larger ones ran out of memory.
CACHES_THAT_FIT = 3
# fork-1.17 warms every batch size with every length. Its default top bucket is 64 x 1024 tokens.
UNFILTERED_TOKENS_THAT_FIT = 65_536


def most_prompts(plan: BucketPlan) -> int:
    inputs = plan.inputs
    limited = plan.release.v1 or is_padding_aware(plan.candidate)
    return max(
        1,
        min(
            inputs.prompt_batch if limited else inputs.max_num_seqs,
            inputs.max_num_seqs,
            inputs.max_num_batched_tokens,
            inputs.kv_blocks,
        ),
    )


def most_context(inputs: BucketInputs) -> int:
    """The most context blocks before a prompt chunk."""
    if inputs.release.v1:
        return ceil_div(max(inputs.max_model_len - 2, 0), inputs.block_size)
    return (
        (inputs.max_model_len - 1) // inputs.block_size
        if inputs.release.family == "B" and inputs.prefix_caching
        else 0
    )


def tokens_before(inputs: BucketInputs, context: Ints) -> Ints:
    """The fewest tokens in a context. A chunk may end anywhere; a cached prefix ends on a block."""
    tokens = context * inputs.block_size
    return np.maximum(tokens - inputs.block_size + 1, 0) if inputs.release.v1 else tokens


def longest_query(inputs: BucketInputs, context: Ints) -> Ints:
    # The plugin refuses a prompt that leaves no room for an output token.
    longest_prompt = inputs.max_model_len - inputs.release.v1
    return np.minimum(inputs.max_num_batched_tokens, longest_prompt - tokens_before(inputs, context))


def most_decode_blocks(plan: BucketPlan, bound: int | None = None) -> int:
    """The largest third number of a decode shape. Only shared prefixes take it past the cache."""
    inputs = plan.inputs
    if plan.release.decode_in_tokens:
        return inputs.max_model_len
    every = inputs.max_num_seqs * inputs.blocks_per_seq
    if not inputs.contiguous_pa:
        return min(every, inputs.kv_blocks if bound is None else bound)
    compact = plan.release.allocation == "lowest" and not inputs.prefix_caching
    return min(
        inputs.kv_blocks,
        every + 1 if compact else inputs.kv_blocks,
        inputs.kv_blocks if bound is None else bound,
    )


def reachable(plan: BucketPlan, phase: Phase, shapes: Ints, bound: int | None = None) -> Mask:
    inputs, (count, query, blocks) = plan.inputs, columns(shapes)
    if phase == "decode":
        fits: Mask = (count <= min(inputs.max_num_seqs, inputs.kv_blocks)) & (
            blocks <= most_decode_blocks(plan, bound)
        )
        if plan.release.decode_in_tokens:
            return fits
        if inputs.contiguous_pa:
            return fits & (blocks > count)  # block 0 is never handed out
        return fits & (blocks >= count) & (blocks <= count * inputs.blocks_per_seq)
    fits = (count <= most_prompts(plan)) & (blocks <= most_context(inputs))
    fits &= (query <= longest_query(inputs, blocks)) & (query + count - 1 <= inputs.max_num_batched_tokens)
    if (batches := fits & (count > 1)).any():
        fits[batches] = _batched(plan, shapes[batches])
    return fits


def _batch_bucket(plan: BucketPlan, shapes: Ints) -> tuple[Ints, Mask]:
    """The scheduler sizes a batch without its contexts."""
    return plan.find("prompt", triples(shapes[:, 0], shapes[:, 1], 0))


def _batched(plan: BucketPlan, shapes: Ints) -> Mask:
    """Whether the scheduler lets these prompts share a forward."""
    release = plan.release
    if not release.v1 and not is_padding_aware(plan.candidate):
        return np.ones(len(shapes), dtype=bool)
    buckets, listed = _batch_bucket(plan, shapes)
    allowed: Mask = buckets[:, 0] * buckets[:, 1] <= plan.inputs.max_num_batched_tokens
    if release.v1:
        allowed &= buckets[:, 0] <= plan.max_prompt_batch
    if release.context_runs_alone:
        allowed &= shapes[:, 2] == 0
    return allowed & listed if release.batch_needs_bucket else allowed


def coverable(plan: BucketPlan, phase: Phase, shapes: Ints) -> Mask:
    """Whether this release could warm and fit a bucket for each shape: by file if the plan has one,
    otherwise by ranges with lengths in whole blocks.
    """
    if phase == "prompt":
        return _coverable_prompts(plan, shapes)
    inputs = plan.inputs
    possible: Mask = shapes[:, 2] <= most_coverable_blocks(plan)
    if plan.release.family == "C" and inputs.contiguous_pa and plan.release.contiguous_at_least_sum:
        possible &= 2 * shapes[:, 0] <= inputs.kv_blocks  # warm-up's dummy sequences hold two blocks each
    return possible


def loses_dummy_batch(inputs: BucketInputs, batch: Ints | int) -> Mask:
    """Whether warm-up runs a decode bucket at a fallback's batch size instead of its own.

    The dummy sequences hold two blocks each. Above the cache size that misses the list, unless the
    lookup cuts the count first, and the fallback comes back to the bucket only at the batch limit.
    """
    release, sizes = inputs.release, np.asarray(batch)
    applies = inputs.contiguous_pa and release.fallback_batch_capped and release.fallback_blocks != "by_phase"
    lost: Mask = applies & (2 * sizes > inputs.kv_blocks) & (sizes != inputs.max_num_seqs)
    return lost


def most_coverable_blocks(plan: BucketPlan) -> int:
    inputs, release = plan.inputs, plan.release
    if release.decode_in_tokens:
        return max(1, CACHES_THAT_FIT * inputs.kv_blocks // inputs.max_num_seqs) * inputs.block_size
    if inputs.contiguous_pa or release.family != "C":
        return inputs.kv_blocks
    if release.lin_blocks_capped and inputs.strategy != "file":
        # The maximum is cut to the cache size and then off the grid, so the last few blocks are lost.
        return inputs.kv_blocks // inputs.block_size * inputs.block_size or inputs.kv_blocks
    return CACHES_THAT_FIT * inputs.kv_blocks


def covers_last_chunks(inputs: BucketInputs) -> bool:
    """Whether a bucket can reach past the model length and still be warmed.

    Ranges fail where they also list the bucket that just fits, as warm-up lands on that one instead:
    at long context, which adds it, and when the longest query leaves room only for context 0.
    """
    by_ranges = (
        inputs.max_model_len < LONG_CONTEXT
        and inputs.max_num_batched_tokens + inputs.block_size <= inputs.max_model_len
    )
    return inputs.release.prompt_overhang and (inputs.strategy == "file" or by_ranges)


def _coverable_prompts(plan: BucketPlan, shapes: Ints) -> Mask:
    inputs, (count, query, context) = plan.inputs, columns(shapes)
    alone, padded = count == 1, _batch_bucket(plan, shapes)[0]
    batch = np.where(alone, 1, padded[:, 0])
    # In a file, a query of 1 marks a decode bucket.
    query = np.maximum(query, 2) if inputs.strategy == "file" else round_up(query, inputs.block_size)
    possible: Mask
    if plan.release.family == "A":
        possible = np.where(alone, query, batch * padded[:, 1]) <= inputs.max_num_batched_tokens
        if plan.release.decode_in_tokens:
            possible = alone | (possible & (batch * inputs.max_model_len <= UNFILTERED_TOKENS_THAT_FIT))
    elif plan.release.family == "B":
        possible = batch * (query + context * inputs.block_size) <= inputs.max_num_batched_tokens
        possible &= (context == 0) | inputs.prefix_caching
    else:
        tokens = query if covers_last_chunks(inputs) else query + context * inputs.block_size
        possible = (batch * query <= inputs.max_num_batched_tokens) & (tokens <= inputs.max_model_len)
    return possible
