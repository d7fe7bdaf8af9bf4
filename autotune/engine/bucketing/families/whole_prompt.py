"""Buckets are triples, looked up in the list. Query and context together must fit the token budget."""

import math
from collections.abc import Sequence
from itertools import product

from autotune.core.errors import InputError
from autotune.engine.bucketing import spacing
from autotune.engine.bucketing.families.base import BucketingFamily, Lists
from autotune.engine.bucketing.inputs import Axes, BucketInputs, Range, Ranges
from autotune.engine.bucketing.limits import refuse_empty, refuse_too_many
from autotune.engine.bucketing.lookup import Ints, Mask, columns
from autotune.engine.variables import range_variable


class WholePrompt(BucketingFamily):
    contexts_need_caching = True

    def default_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        return (
            (1, 32, inputs.prompt_batch),
            (inputs.block_size, inputs.block_size, inputs.max_model_len),
            (1, 32, inputs.max_num_seqs),
            (inputs.block_size, inputs.block_size, inputs.kv_blocks),
        )

    def exp_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        return (
            spacing.exp_range(1, 2, inputs.valid_prompt_batch()),
            spacing.exp_range(inputs.block_size, inputs.block_size, inputs.max_model_len),
            spacing.exp_range(1, 2, inputs.max_num_seqs),
            spacing.exp_range(inputs.block_size, inputs.block_size, inputs.kv_blocks),
        )

    def exp_values(self, inputs: BucketInputs, dimension: str, values: Range) -> list[int]:
        low, step, high, limit = values
        if (
            dimension == "PROMPT_SEQ"
            and inputs.max_model_len >= inputs.release.split_queries_from
            and limit >= 4
        ):
            return spacing.half_exponential(low, step, high, limit)
        return spacing.exponential_filled(low, step, high, limit, pin=inputs.contiguous_pa)

    def lists(self, inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Lists:
        if inputs.strategy == "lin" and range_variable("DECODE_BLOCK", "MAX") not in inputs.env:
            axes = inputs.with_whole_cache(axes)
        refuse_empty(ranges, axes)
        batches, queries = axes["PROMPT_BS"], axes["PROMPT_SEQ"]
        contexts = {query: _contexts(inputs, query, ranges["PROMPT_SEQ"][2]) for query in queries}
        refuse_too_many(len(batches) * sum(map(len, contexts.values())), " for prompts, before filters")
        prompts = [
            (batch, query, each) for batch in batches for query in contexts for each in contexts[query]
        ]
        decodes = list(product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"]))
        if inputs.strategy == "lin":
            decodes = [(batch, 1, min(held, inputs.kv_blocks)) for batch, _, held in decodes if batch <= held]
        return self._within_budget(inputs, prompts), decodes

    def fits_prompts(self, inputs: BucketInputs, smallest: Ints, batched: Ints) -> Mask:
        batch, query, context = columns(smallest)
        fits: Mask = batch * (query + context * inputs.block_size) <= inputs.max_num_batched_tokens
        fits &= (context == 0) | inputs.prefix_caching
        return fits

    def safe_queries(self, inputs: BucketInputs, low: int, step: int) -> Range:
        top = inputs.query_within_budget(spacing.round_up(inputs.max_model_len, inputs.block_size))
        # Each block of context leaves room for one block less of query.
        return spacing.dividing(low, 1 if inputs.prefix_caching else step, top, inputs.block_size)


def _contexts(inputs: BucketInputs, query: int, longest: int) -> Sequence[int]:
    if not inputs.prefix_caching:
        return (0,)
    room = (longest - query) // inputs.block_size
    if inputs.strategy == "lin":
        return range(room + 2)
    if room < 0:
        raise InputError(
            f"With prefix caching, {inputs.release.id} does not start when a query bucket ({query}) is "
            f"longer than --max-model-len ({inputs.max_model_len}).",
            f"Make --max-model-len a multiple of {inputs.block_size}, or pass --no-enable-prefix-caching.",
        )
    steps = spacing.doublings(room) + 1 if room else 0
    return (0, *(math.ceil(room ** ((1 / steps) * i)) for i in range(1, steps + 1)))
