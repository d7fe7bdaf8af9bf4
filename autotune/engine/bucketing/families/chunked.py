"""Buckets are triples, looked up in the list. A prompt's chunk and its context have a range each.

Only this family reads a bucket file.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.errors import InputError
from autotune.engine.bucketing.families.base import BucketingFamily, Lists
from autotune.engine.bucketing.inputs import LONG_CONTEXT, Axes, BucketInputs, Range, Ranges
from autotune.engine.bucketing.limits import CACHES_THAT_FIT, refuse_empty
from autotune.engine.bucketing.lookup import Ints, Mask, columns
from autotune.engine.bucketing.spacing import (
    ceil_div,
    dividing,
    doublings,
    exp_range,
    exponential,
    linear,
    round_up,
)
from autotune.engine.releases import Release
from autotune.engine.variables import range_variable, read_integer

_PAD_PERCENT = 25  # the engine's default for every dimension
_DUMMY_BLOCKS = 2  # a dummy sequence has one full block, and its next token opens a second


class Chunked(BucketingFamily):
    has_context_range = True
    enforces_token_budget = True
    lists_blocks_above_cache = True
    least_minimum = 0

    def dimensions(self, release: Release) -> tuple[str, ...]:
        return "PROMPT_BS", "PROMPT_QUERY", "PROMPT_CTX", "DECODE_BS", "DECODE_BLOCK"

    def default_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        if inputs.strategy == "pad":
            return _pad_defaults(inputs)
        blocks = inputs.kv_blocks if inputs.contiguous_pa else inputs.full_batch_blocks
        return (
            (1, 1, inputs.prompt_batch),
            (inputs.block_size, inputs.block_size, inputs.max_num_batched_tokens),
            (0, 1, _longest_context(inputs) // inputs.block_size),
            (1, 32, inputs.max_num_seqs),
            (1, inputs.layout.decode_block_size, blocks),
        )

    def repaired(self, inputs: BucketInputs, ranges: Ranges) -> Ranges:
        low, step, high, *padding = ranges["DECODE_BLOCK"]
        capped = inputs.release.lin_blocks_capped
        top = min(high, inputs.kv_blocks) if capped or inputs.contiguous_pa else high
        ceiling = inputs.kv_blocks if inputs.strategy == "pad" else top
        if low > ceiling and (top < high or not capped):
            low = max(1, ceiling - step)
        return ranges | {"DECODE_BLOCK": (low, step, top, *padding)}

    def exp_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        block_size, budget = inputs.block_size, inputs.max_num_batched_tokens
        from_one = read_integer(inputs.env, range_variable("PROMPT_QUERY", "MIN")) == 1
        query_min = 1 if from_one and 1 in inputs.release.exp_seeds else block_size
        context = max(1, (inputs.max_model_len - (budget if inputs.has_edge else query_min)) // block_size)
        return (
            exp_range(1, 2, inputs.valid_prompt_batch()),
            (query_min, block_size, budget, max(1, doublings(budget))),
            (0, 1, context, max(2, doublings(context) + 1)),
            exp_range(1, 2, inputs.max_num_seqs),
            (1, inputs.max_num_seqs, *_exp_blocks(inputs)),
        )

    def exp_values(self, inputs: BucketInputs, dimension: str, values: Range) -> list[int]:
        seeds, clamp = inputs.release.exp_seeds, inputs.release.exp_clamps
        return exponential(*values, pin=inputs.contiguous_pa, seeds=seeds, clamp=clamp)

    def lists(self, inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Lists:
        axes = inputs.with_whole_cache(axes)
        refuse_empty(ranges, axes)
        if inputs.layout.rounds_queries:
            axes = axes | {
                "PROMPT_QUERY": [round_up(q, inputs.layout.chunk_size) for q in axes["PROMPT_QUERY"]]
            }
        decodes = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
        return self.filtered(inputs, _prompts(inputs, axes), decodes)

    def filtered(self, inputs: BucketInputs, prompts: Iterable[Bucket], decodes: Iterable[Bucket]) -> Lists:
        """What the engine keeps, whether of its ranges or of a file."""
        prompt, decode = [bucket for bucket in prompts if self.keeps_prompt(inputs, bucket)], list(decodes)
        if not inputs.contiguous_pa:
            per_seq = inputs.blocks_per_seq
            decode = [
                (batch, 1, min(blocks, batch * per_seq)) for batch, _, blocks in decode if batch <= blocks
            ]
        if not prompt:
            raise InputError(
                "No prompt bucket is left after the engine's filters, so it would not start.",
                f"Include one whose batch size times query is at most {inputs.max_num_batched_tokens} "
                f"(--max-num-batched-tokens) and whose tokens fit {inputs.max_model_len} (--max-model-len).",
            )
        if inputs.layout.pooling:
            return prompt, []
        if not decode:
            raise InputError(
                "No decode bucket is left after the engine's filters, so it would not start.",
                "Include one, written (batch size, 1, blocks), with at least as many blocks as its "
                "batch size.",
            )
        return prompt, decode

    def keeps_prompt(self, inputs: BucketInputs, bucket: Bucket) -> bool:
        batch, query, context = bucket
        if batch * query > inputs.max_num_batched_tokens:
            return False
        if inputs.release.prompt_overhang:
            return query <= inputs.max_model_len and context <= inputs.most_context
        return query + context * inputs.block_size <= inputs.max_model_len

    def dummy_steps(self, inputs: BucketInputs, phase: Phase, buckets: Ints) -> tuple[Ints, Ints | None]:
        if phase == "prompt":
            return _dummy_prompts(inputs, buckets), None
        if not inputs.contiguous_pa:
            return buckets, None
        steps, held = buckets.copy(), _DUMMY_BLOCKS * buckets[:, 0]
        steps[:, 2] = np.minimum(steps[:, 2], inputs.kv_blocks)
        if (split := inputs.layout.kernel_blocks) > 1:  # the dummy's block id is the scheduler's
            steps[:, 2] = (steps[:, 2] - 1) * split + _DUMMY_BLOCKS
        if inputs.release.contiguous_at_least_sum:
            steps[:, 2] = np.maximum(steps[:, 2], held)
        return steps, held

    def least_dummy_blocks(self, inputs: BucketInputs) -> int:
        return _DUMMY_BLOCKS if inputs.contiguous_pa and inputs.release.contiguous_at_least_sum else 0

    def fits_prompts(self, inputs: BucketInputs, smallest: Ints, batched: Ints) -> Mask:
        batch, query, context = columns(smallest)
        query = round_up(query, inputs.layout.query_alignment)
        tokens = query if _covers_last_chunks(inputs) else query + context * inputs.block_size
        fits: Mask = (batch * query <= inputs.max_num_batched_tokens) & (tokens <= inputs.max_model_len)
        return fits

    def safe_queries(self, inputs: BucketInputs, low: int, step: int) -> Range:
        top = inputs.query_within_budget(inputs.max_model_len)
        # Without overhang, each block of context leaves room for one block less of query.
        step = step if inputs.whole_prompts or _covers_last_chunks(replace(inputs, strategy="lin")) else 1
        return dividing(low, step, top, inputs.layout.query_unit)

    def safe_decode_batches(self, inputs: BucketInputs, low: int, step: int, most: int) -> Range:
        if least := self.least_dummy_blocks(inputs):
            most = max(1, min(most, inputs.kv_blocks // least))
        if inputs.layout.hybrid:  # warm-up has no room for a batch above --max-num-seqs
            step = next(size for size in range(min(step, most), most + 1) if most % size == 0)
        fine, limit = super().safe_decode_batches(inputs, low, step, most), inputs.max_num_seqs
        for choice in (fine, self.range_up_to(inputs, low, limit, limit)):
            if not loses_dummy_batch(inputs, np.array(linear(choice[0], choice[1], choice[2]))).any():
                return choice
        return limit, limit, limit

    def safe_decode_blocks(self, inputs: BucketInputs, low: int, step: int, most: int, batch: int) -> Range:
        least = self.least_dummy_blocks(inputs) * batch
        low, step = max(low, least), max(step, least)
        most = max(most, batch, min(low, step, inputs.kv_blocks))
        if not inputs.contiguous_pa:
            ceiling = (
                inputs.kv_blocks
                if inputs.release.lin_blocks_capped
                else CACHES_THAT_FIT * inputs.cache_blocks
            )
            parts = range(ceil_div(most, step), 0, -1)
            step = next((ceil_div(most, n) for n in parts if n * ceil_div(most, n) <= ceiling), most)
        return self.range_up_to(inputs, low, step, most)


def _longest_context(inputs: BucketInputs) -> int:
    """In tokens: what the shortest query leaves of the model length."""
    stated = read_integer(inputs.env, inputs.source_of("PROMPT_QUERY", "MIN"))
    return inputs.max_model_len - (inputs.block_size if stated is None else stated)


def _pad_defaults(inputs: BucketInputs) -> list[Range]:
    block_size, budget = inputs.block_size, inputs.max_num_batched_tokens
    kernel = inputs.layout.decode_block_size
    full_batch = max(ceil_div(inputs.max_model_len * inputs.max_num_seqs, kernel), kernel)
    blocks = inputs.kv_blocks if inputs.contiguous_pa else full_batch
    ranges = (
        (1, 1, inputs.prompt_batch, ceil_div(inputs.prompt_batch, 4)),
        (block_size, block_size, budget, ceil_div(budget, 4)),
        (0, 2, ceil_div(_longest_context(inputs), block_size), ceil_div(budget, block_size)),
        (1, 2, inputs.max_num_seqs, ceil_div(inputs.max_num_seqs, 4)),
        (kernel, kernel, blocks, ceil_div(blocks, 4)),
    )
    return [(*values, _PAD_PERCENT) for values in ranges]


def _exp_blocks(inputs: BucketInputs) -> tuple[int, int]:
    """The largest decode block count, and how many values lead up to it."""
    rule, kv_blocks, max_num_seqs = inputs.release.exp_blocks, inputs.kv_blocks, inputs.max_num_seqs
    whole = inputs.max_model_len // inputs.layout.decode_block_size * max_num_seqs
    every = inputs.blocks_per_seq * max_num_seqs
    if inputs.contiguous_pa:
        high = min(kv_blocks, every) if rule in ("all", "all_denser") else kv_blocks
    else:
        high = {
            "cache": min(whole, kv_blocks),
            "quarter": min(whole, kv_blocks * max_num_seqs // 4),
            "triple": 3 * kv_blocks,
            "third_or_triple": max(min(every, kv_blocks * max_num_seqs // 3), 3 * kv_blocks),
        }.get(rule, every)
        sliding = inputs.layout.window_blocks and not inputs.layout.chunked_attention
        if inputs.release.exp_blocks_capped and not (inputs.layout.hybrid or sliding):
            high = min(high, 3 * kv_blocks)
    if rule in ("cache", "quarter"):
        return high, doublings(kv_blocks) + 1
    denser = rule == "all_denser" and not inputs.contiguous_pa and high > 3 * kv_blocks
    return high, doublings(high) + 1 + (doublings(high / (3 * kv_blocks)) + 1 if denser else 0)


def _prompts(inputs: BucketInputs, axes: Axes) -> Iterator[Bucket]:
    batches, queries, contexts = axes["PROMPT_BS"], axes["PROMPT_QUERY"], axes["PROMPT_CTX"]
    if not inputs.has_edge:
        yield from product(batches, queries, contexts)
        return
    yield from product(batches, queries, contexts[:-1])
    obeys_max = inputs.release.edge_obeys_context_max
    ceiling = read_integer(inputs.env, range_variable("PROMPT_CTX", "MAX")) if obeys_max else None
    context = contexts[-1]
    for query in queries:
        room = (inputs.max_model_len - query) // inputs.block_size
        if room >= 0 and (ceiling is None or room < ceiling):
            context = room
        yield from ((batch, query, context) for batch in batches)


def _dummy_prompts(inputs: BucketInputs, buckets: Ints) -> Ints:
    steps = buckets.copy()
    batch, query, context = columns(steps)
    if inputs.release.prompt_overhang:
        np.minimum(context, np.maximum(0, (inputs.max_model_len - query) // inputs.block_size), out=context)
    if inputs.layout.pooling:
        context[:] = 0
    too_many = batch > inputs.prompts_per_forward
    if too_many.any():
        batch[too_many] = 1
        for size in np.unique(buckets[~too_many, 0]):
            longest = buckets[buckets[:, 0] == size, 1].max()
            batch[too_many & (query <= longest)] = size
    if inputs.release.context_runs_alone:
        batch[context > 0] = 1
    return steps


def loses_dummy_batch(inputs: BucketInputs, batch: Ints | int) -> Mask:
    """Whether warm-up runs a decode bucket at a fallback's batch size instead of its own.

    The dummy sequences hold two blocks each. Above the cache size that misses the list, unless the
    lookup cuts the count first, and the fallback comes back to the bucket only at the batch limit.
    """
    release, sizes = inputs.release, np.asarray(batch)
    applies = inputs.contiguous_pa and release.fallback_batch_capped and release.fallback_blocks != "by_phase"
    lost: Mask = applies & (_DUMMY_BLOCKS * sizes > inputs.kv_blocks) & (sizes != inputs.max_num_seqs)
    return lost


def _covers_last_chunks(inputs: BucketInputs) -> bool:
    """Whether a bucket can reach past the model length and still be warmed.

    Ranges fail where they also list the bucket that just fits, as warm-up lands on that one instead:
    at long context, which adds it, and when the longest query leaves room only for context 0.
    """
    by_ranges = (
        inputs.max_model_len < LONG_CONTEXT
        and inputs.max_num_batched_tokens + inputs.block_size <= inputs.max_model_len
    )
    return inputs.release.prompt_overhang and (inputs.strategy == "file" or by_ranges)
