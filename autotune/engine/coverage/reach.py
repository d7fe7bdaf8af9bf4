"""Which shapes the scheduler can send, and which of those a config could warm and fit."""

import numpy as np

from autotune.core.candidate import Phase
from autotune.engine.bucketing.families import family_of
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.limits import CACHES_THAT_FIT
from autotune.engine.bucketing.lookup import Ints, Mask, columns, triples
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.spacing import ceil_div, round_up
from autotune.engine.variables import is_padding_aware


def most_prompts(plan: BucketPlan) -> int:
    inputs = plan.inputs
    limited = plan.release.v1 or is_padding_aware(plan.candidate)
    most = min(inputs.max_num_seqs, inputs.max_num_batched_tokens, inputs.kv_blocks)
    return max(1, min(most, inputs.prompts_per_forward) if limited else most)


def most_context(inputs: BucketInputs) -> int:
    """The most context blocks before a prompt chunk."""
    if inputs.layout.pooling or inputs.whole_prompts:
        return 0
    if inputs.release.v1:
        return ceil_div(max(inputs.max_model_len - 2, 0), inputs.block_size)
    cached = inputs.prefix_caching and family_of(inputs.release).has_contexts
    return (inputs.max_model_len - 1) // inputs.block_size if cached else 0


def tokens_before(inputs: BucketInputs, context: Ints) -> Ints:
    """The fewest tokens in a context. A chunk may end anywhere; a cached prefix ends on a block."""
    tokens = context * inputs.block_size
    return np.maximum(tokens - inputs.block_size + 1, 0) if inputs.release.v1 else tokens


def longest_query(inputs: BucketInputs, context: Ints) -> Ints:
    # The plugin refuses a prompt that leaves no room for an output token.
    longest_prompt = inputs.max_model_len - (inputs.release.v1 and not inputs.layout.pooling)
    return np.minimum(inputs.max_num_batched_tokens, longest_prompt - tokens_before(inputs, context))


def most_decode_blocks(plan: BucketPlan, bound: int | None = None) -> int:
    """The largest third number of a decode shape. Only shared prefixes take it past the cache."""
    inputs = plan.inputs
    if inputs.layout.pooling:
        return 0
    if plan.release.decode_in_tokens:
        return inputs.max_model_len
    every = inputs.max_num_seqs * inputs.blocks_per_seq
    bound = inputs.cache_blocks if bound is None else bound
    if not inputs.contiguous_pa:
        return min(every, bound)
    compact = plan.release.allocation == "lowest" and not inputs.prefix_caching
    return min(inputs.cache_blocks, bound, every + 1 if compact else bound)


def reachable(plan: BucketPlan, phase: Phase, shapes: Ints, bound: int | None = None) -> Mask:
    inputs, (count, query, blocks) = plan.inputs, columns(shapes)
    if phase == "decode":
        fits: Mask = (count <= inputs.most_seqs) & (blocks <= most_decode_blocks(plan, bound))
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
    inputs, (count, query, blocks) = plan.inputs, columns(shapes)
    if inputs.layout.pooling and inputs.release.v1 and not inputs.release.warms_pooling:
        return np.zeros(len(shapes), dtype=bool)
    if phase == "decode":
        warms: Mask = plan.family.least_dummy_blocks(inputs) * count <= inputs.kv_blocks
        return warms & (blocks <= most_coverable_blocks(plan))
    alone, padded = count == 1, _batch_bucket(plan, shapes)[0]
    # In a file, a query of 1 marks a decode bucket.
    query = np.maximum(query, 2) if inputs.strategy == "file" else round_up(query, inputs.layout.query_unit)
    smallest = triples(np.where(alone, 1, padded[:, 0]), query, blocks)
    return plan.family.fits_prompts(inputs, smallest, np.where(alone, 0, padded[:, 1]))


def most_coverable_blocks(plan: BucketPlan) -> int:
    inputs, release = plan.inputs, plan.release
    if release.decode_in_tokens:
        return max(1, CACHES_THAT_FIT * inputs.kv_blocks // inputs.max_num_seqs) * inputs.block_size
    if inputs.contiguous_pa or not plan.family.lists_blocks_above_cache:
        return inputs.kv_blocks
    if release.lin_blocks_capped and inputs.strategy != "file":
        # The maximum is cut to the cache size and then off the grid, so the last few blocks are lost.
        return inputs.kv_blocks // inputs.block_size * inputs.block_size or inputs.kv_blocks
    return CACHES_THAT_FIT * inputs.cache_blocks
