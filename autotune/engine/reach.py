"""Which shapes the scheduler can send, and which of those a config could warm and fit."""

import numpy as np

from autotune.core.candidate import Phase
from autotune.engine.inputs import LONG_CONTEXT, Inputs
from autotune.engine.lookup import Ints, Mask, columns, round_up, triples
from autotune.engine.plan import BucketPlan
from autotune.engine.spacing import ceil_div
from autotune.engine.variables import is_padding_aware

# Later plugin code caps decode buckets at this many caches, because larger ones ran out of memory.
CACHES_THAT_FIT = 3
# fork-1.17 warms every batch size with every length. Its default top bucket is 64 x 1024 tokens.
UNFILTERED_TOKENS_THAT_FIT = 65_536


def most_prompts(plan: BucketPlan) -> int:
    given = plan.inputs
    limited = plan.release.v1 or is_padding_aware(plan.candidate)
    return max(1, min(given.prompt_batch if limited else given.seqs, given.seqs, given.budget, given.cache))


def most_context(given: Inputs) -> int:
    """The most context blocks before a prompt chunk."""
    if given.release.v1:
        return ceil_div(max(given.length - 2, 0), given.block)
    return (given.length - 1) // given.block if given.release.family == "B" and given.prefix_caching else 0


def tokens_before(given: Inputs, context: Ints) -> Ints:
    """The fewest tokens in a context. A chunk may end anywhere; a cached prefix ends on a block."""
    tokens = context * given.block
    return np.maximum(tokens - given.block + 1, 0) if given.release.v1 else tokens


def longest_query(given: Inputs, context: Ints) -> Ints:
    # The plugin refuses a prompt that leaves no room for an output token.
    longest_prompt = given.length - given.release.v1
    return np.minimum(given.budget, longest_prompt - tokens_before(given, context))


def most_decode_blocks(plan: BucketPlan, bound: int | None = None) -> int:
    """The largest third number of a decode shape. Only shared prefixes take it past the cache."""
    given = plan.inputs
    if plan.release.decode_in_tokens:
        return given.length
    every = given.seqs * given.blocks_per_seq
    if not given.contiguous:
        return min(every, given.cache if bound is None else bound)
    compact = plan.release.allocation == "lowest" and not given.prefix_caching
    return min(given.cache, every + 1 if compact else given.cache, given.cache if bound is None else bound)


def reachable(plan: BucketPlan, phase: Phase, shapes: Ints, bound: int | None = None) -> Mask:
    given, (count, query, blocks) = plan.inputs, columns(shapes)
    if phase == "decode":
        fits: Mask = (count <= min(given.seqs, given.cache)) & (blocks <= most_decode_blocks(plan, bound))
        if plan.release.decode_in_tokens:
            return fits
        if given.contiguous:
            return fits & (blocks > count)  # block 0 is never handed out
        return fits & (blocks >= count) & (blocks <= count * given.blocks_per_seq)
    fits = (count <= most_prompts(plan)) & (blocks <= most_context(given))
    fits &= (query <= longest_query(given, blocks)) & (query + count - 1 <= given.budget)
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
    allowed: Mask = buckets[:, 0] * buckets[:, 1] <= plan.inputs.budget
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
    given = plan.inputs
    possible: Mask = shapes[:, 2] <= most_coverable_blocks(plan)
    if plan.release.family == "C" and given.contiguous and plan.release.contiguous_at_least_sum:
        possible &= 2 * shapes[:, 0] <= given.cache  # warm-up's dummy sequences hold two blocks each
    return possible


def loses_dummy_batch(given: Inputs, batch: Ints | int) -> Mask:
    """Whether warm-up runs a decode bucket at a fallback's batch size instead of its own.

    The dummy sequences hold two blocks each. Above the cache size that misses the list, unless the
    lookup cuts the count first, and the fallback comes back to the bucket only at the batch limit.
    """
    release, sizes = given.release, np.asarray(batch)
    applies = given.contiguous and release.fallback_batch_capped and release.fallback_blocks != "by_phase"
    lost: Mask = applies & (2 * sizes > given.cache) & (sizes != given.seqs)
    return lost


def most_coverable_blocks(plan: BucketPlan) -> int:
    given, release = plan.inputs, plan.release
    if release.decode_in_tokens:
        return max(1, CACHES_THAT_FIT * given.cache // given.seqs) * given.block
    if given.contiguous or release.family != "C":
        return given.cache
    if release.lin_blocks_capped and given.strategy != "file":
        # The maximum is cut to the cache size and then off the grid, so the last few blocks are lost.
        return given.cache // given.block * given.block or given.cache
    return CACHES_THAT_FIT * given.cache


def covers_last_chunks(given: Inputs) -> bool:
    """Whether a bucket can reach past the model length and still be warmed.

    Ranges fail where they also list the bucket that just fits, as warm-up lands on that one instead:
    at long context, which adds it, and when the longest query leaves room only for context 0.
    """
    by_ranges = given.length < LONG_CONTEXT and given.budget + given.block <= given.length
    return given.release.prompt_overhang and (given.strategy == "file" or by_ranges)


def _coverable_prompts(plan: BucketPlan, shapes: Ints) -> Mask:
    given, (count, query, context) = plan.inputs, columns(shapes)
    alone, padded = count == 1, _batch_bucket(plan, shapes)[0]
    batch = np.where(alone, 1, padded[:, 0])
    # In a file, a query of 1 marks a decode bucket.
    query = np.maximum(query, 2) if given.strategy == "file" else round_up(query, given.block)
    possible: Mask
    if plan.release.family == "A":
        possible = np.where(alone, query, batch * padded[:, 1]) <= given.budget
        if plan.release.decode_in_tokens:
            possible = alone | (possible & (batch * given.length <= UNFILTERED_TOKENS_THAT_FIT))
    elif plan.release.family == "B":
        possible = batch * (query + context * given.block) <= given.budget
        possible &= (context == 0) | given.prefix_caching
    else:
        tokens = query if covers_last_chunks(given) else query + context * given.block
        possible = (batch * query <= given.budget) & (tokens <= given.length)
    return possible
