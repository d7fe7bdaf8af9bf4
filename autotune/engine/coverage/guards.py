"""File buckets that close every gap which the release can close."""

from collections.abc import Iterable

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.engine.bucketing.families.chunked import loses_dummy_batch
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.limits import CACHES_THAT_FIT
from autotune.engine.bucketing.lookup import Ints, Mask, columns, fallback, triples
from autotune.engine.bucketing.plan import BucketPlan, as_array, as_buckets
from autotune.engine.bucketing.spacing import round_up
from autotune.engine.coverage import reach
from autotune.engine.coverage.windows import above_window_floor, floors_windows


def can_warm(plan: BucketPlan, phase: Phase, buckets: Ints) -> Mask:
    """Whether each file bucket, on its own, would pass the filters and be formed as listed by warm-up."""
    inputs, (batch, query, blocks) = plan.inputs, columns(buckets)
    possible: Mask = batch >= 1
    if phase == "prompt":
        possible &= np.array([plan.keeps_prompt(bucket) for bucket in as_buckets(buckets)], dtype=bool)
        possible &= (query > 1) & (batch <= max(1, min(inputs.prompts_per_forward, inputs.max_num_seqs)))
        possible &= query % inputs.layout.query_alignment == 0
        if inputs.layout.pooling:
            possible &= blocks == 0
        if plan.release.context_runs_alone:
            possible &= (batch == 1) | (blocks == 0)
        return possible
    if inputs.layout.pooling:
        return np.zeros(len(buckets), dtype=bool)
    if inputs.layout.hybrid:
        possible &= batch <= inputs.max_num_seqs
    if not inputs.contiguous_pa:
        return possible & (blocks >= batch) & (blocks <= batch * inputs.blocks_per_seq)
    possible &= ~loses_dummy_batch(inputs, batch) & (blocks <= inputs.kv_blocks)
    return possible & (blocks >= np.maximum(1, plan.family.least_dummy_blocks(inputs) * batch))


def guard_buckets(plan: BucketPlan, decode_block_bound: int | None = None) -> list[Bucket]:
    """The fewest file buckets that, alone, cover all that can be covered. The plan's own lists play no part.

    Other buckets can spoil them or need more, so join the two with `complete_bucket_list`.
    """
    return complete_bucket_list(plan, (), decode_block_bound)


def batch_guards(plan: BucketPlan) -> list[Bucket]:
    """Cover needs none of these, but without them the engine would stop batching prompts."""
    most = reach.most_prompts(plan)
    sizes = {most, *(2**power for power in range(1, most.bit_length()))} - {1}
    return _aligned_guards(plan.inputs, sorted(sizes))


def complete_bucket_list(
    plan: BucketPlan,
    buckets: Iterable[Bucket],
    decode_block_bound: int | None = None,
    *,
    window_floor: bool | None = None,
) -> list[Bucket]:
    """The buckets with the guards that they need, less those that warm-up would miss or land on instead.

    `window_floor` is as in `windows.floors_windows`.
    """
    listed = as_array(list(buckets))
    prompt, decode = listed[listed[:, 1] != 1], listed[listed[:, 1] == 1]
    prompt[:, 1] = round_up(prompt[:, 1], plan.layout.query_alignment)
    if not plan.contiguous_pa:
        fullest = np.minimum(
            decode[:, 0] * plan.inputs.blocks_per_seq, CACHES_THAT_FIT * plan.inputs.cache_blocks
        )
        decode[:, 2] = np.minimum(decode[:, 2], fullest)
    prompts = as_buckets(prompt[can_warm(plan, "prompt", prompt)])
    decodes = as_buckets(decode[can_warm(plan, "decode", decode)])
    prompts = _one_overhang_each(plan.inputs, prompts + _prompt_guards(plan, prompts))
    if not plan.layout.pooling:
        decodes += _decode_guards(plan, decodes, decode_block_bound)
    if floors_windows(plan, window_floor):
        decodes = above_window_floor(plan, decodes)
    return sorted({*prompts, *decodes})


def _prompt_guards(plan: BucketPlan, listed: list[Bucket]) -> list[Bucket]:
    inputs = plan.inputs
    # Prompts without a bucket are still batched, at their fallback's batch size.
    counts = np.arange(1, reach.most_prompts(plan) + 1)
    batches = set(fallback(inputs, "prompt", triples(counts, 1, 0), 0)[:, 0].tolist())
    if not inputs.release.context_runs_alone:
        batches |= {bucket[0] for bucket in listed}
    allowed = [batch for batch in sorted(batches) if batch <= max(1, inputs.prompts_per_forward)]
    return _aligned_guards(inputs, allowed)


def _aligned_guards(inputs: BucketInputs, batches: Iterable[int]) -> list[Bucket]:
    guards = [guard for batch in batches for guard in _guards_of_batch(inputs, batch)]
    aligned = [
        (batch, query - query % inputs.layout.query_alignment, blocks) for batch, query, blocks in guards
    ]
    return [guard for guard in aligned if guard[1] > 1]


def _guards_of_batch(inputs: BucketInputs, batch: int) -> list[Bucket]:
    query = min(inputs.max_num_batched_tokens // batch, inputs.max_model_len)
    context = reach.most_context(inputs)
    if batch > 1 and inputs.release.context_runs_alone:
        return [(batch, query, 0)]
    if inputs.release.prompt_overhang:
        return [(batch, query, context)]
    # Query and context must fit the model length, so each further block of context needs a shorter query.
    contexts = range(min((inputs.max_model_len - query) // inputs.block_size, context), context + 1)
    return [
        (batch, min(query, inputs.max_model_len - blocks * inputs.block_size), blocks) for blocks in contexts
    ]


def _one_overhang_each(inputs: BucketInputs, prompts: list[Bucket]) -> list[Bucket]:
    """Of a query's contexts at or past the model length, warm-up reaches only the smallest listed."""
    kept: dict[Bucket, Bucket] = {}
    for batch, query, context in sorted(prompts):
        room = (inputs.max_model_len - query) // inputs.block_size
        kept[batch, query, min(context, room)] = batch, query, context
    return list(kept.values())


def _decode_guards(plan: BucketPlan, listed: list[Bucket], bound: int | None) -> list[Bucket]:
    inputs = plan.inputs
    blocks = min(reach.most_decode_blocks(plan, bound), CACHES_THAT_FIT * inputs.cache_blocks)
    batch = max(1, min(inputs.most_seqs, blocks - inputs.contiguous_pa))
    if not inputs.contiguous_pa:
        covered = any(size >= batch and held >= blocks for size, _, held in listed)
        return [] if covered else [(batch, 1, min(blocks, batch * inputs.blocks_per_seq))]
    if least := plan.family.least_dummy_blocks(inputs):
        batch = max(1, min(batch, inputs.kv_blocks // least))
    elif loses_dummy_batch(inputs, batch):
        batch = inputs.max_num_seqs
    # The batch size is fixed before the highest block id is looked up, so each one needs the top.
    batches = {batch, *(bucket[0] for bucket in listed)}
    blocks = min(max(blocks, 2 * max(batches)), inputs.kv_blocks)
    return [(size, 1, blocks) for size in batches]
