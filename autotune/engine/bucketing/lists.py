"""From the dimensions' values, or a file, to the two lists: each family's products and filters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from autotune.core.candidate import Bucket
from autotune.core.errors import InputError
from autotune.engine.bucketing.axes import Axes
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.limits import refuse_too_many
from autotune.engine.bucketing.ranges import Ranges
from autotune.engine.bucketing.spacing import doublings, round_up
from autotune.engine.variables import range_variable, read_integer

Buckets = tuple[Bucket, ...]


def lists_from_ranges(inputs: BucketInputs, ranges: Ranges, axes: Axes) -> tuple[Buckets, Buckets]:
    for dimension, values in axes.items():
        # Family A starts without decode buckets.
        if not values and (inputs.release.family != "A" or _filters_prompts(inputs, dimension)):
            low, step, high = ranges[dimension][:3]
            raise InputError(
                f"{range_variable(dimension, '*')} gives no value: no multiple of the step {step} lies "
                f"between {low} and {high}, so the engine would not start.",
                "Make the maximum a multiple of the step.",
            )
    if inputs.release.family == "C":
        decode = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
        return _filtered(inputs, _chunk_candidates(inputs, axes), decode)
    return _sorted(_whole_prompts(inputs, ranges, axes)), _sorted(_decodes(inputs, ranges, axes))


def lists_from_file(inputs: BucketInputs, buckets: Sequence[Bucket]) -> tuple[Buckets, Buckets]:
    refuse_too_many(len(buckets))
    return _filtered(inputs, (b for b in buckets if b[1] != 1), (b for b in buckets if b[1] == 1))


def _filters_prompts(inputs: BucketInputs, dimension: str) -> bool:
    return dimension.startswith("PROMPT") and not inputs.release.decode_in_tokens


def _sorted(buckets: Iterable[Bucket]) -> Buckets:
    return tuple(sorted(set(buckets)))


def keeps_prompt(inputs: BucketInputs, bucket: Bucket) -> bool:
    """Whether a prompt bucket passes the release's filters."""
    batch, query, context = bucket
    if inputs.release.decode_in_tokens:
        return True
    if inputs.release.family != "C":
        too_long = inputs.strategy == "exp" and query > inputs.max_model_len
        return batch * (query + context * inputs.block_size) <= inputs.max_num_batched_tokens and not too_long
    if batch * query > inputs.max_num_batched_tokens:
        return False
    if inputs.release.prompt_overhang:
        return query <= inputs.max_model_len and context <= inputs.most_context
    return query + context * inputs.block_size <= inputs.max_model_len


def _whole_prompts(inputs: BucketInputs, ranges: Ranges, axes: Axes) -> list[Bucket]:
    batches = axes["PROMPT_BS"]
    contexts = {query: _contexts(inputs, query, ranges["PROMPT_SEQ"][2]) for query in axes["PROMPT_SEQ"]}
    refuse_too_many(len(batches) * sum(map(len, contexts.values())), " for prompts, before filters")
    every = [
        (batch, query, context) for batch in batches for query in contexts for context in contexts[query]
    ]
    # When nothing fits the token budget, the engine logs an error and ignores the budget.
    return [bucket for bucket in every if keeps_prompt(inputs, bucket)] or every


def _contexts(inputs: BucketInputs, query: int, longest: int) -> Sequence[int]:
    if inputs.release.family == "A" or not inputs.prefix_caching:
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
    steps = doublings(room) + 1 if room else 0
    return (0, *(math.ceil(room ** ((1 / steps) * i)) for i in range(1, steps + 1)))


def _decodes(inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Iterable[Bucket]:
    release, cache = inputs.release, inputs.kv_blocks
    if release.decode_in_tokens:
        return product(axes["DECODE_BS"], (1,), axes["DECODE_SEQ"])
    every = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
    if inputs.strategy == "exp":
        return every
    if release.decode_filter == "near_cache":
        most = round_up(cache, ranges["DECODE_BLOCK"][1])
        return (bucket for bucket in every if bucket[0] <= bucket[2] <= most)
    keep_all = release.family == "A"
    return ((batch, 1, min(blocks, cache)) for batch, _, blocks in every if keep_all or batch <= blocks)


def _chunk_candidates(inputs: BucketInputs, axes: Axes) -> Iterator[Bucket]:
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


def _filtered(
    inputs: BucketInputs, prompts: Iterable[Bucket], decodes: Iterable[Bucket]
) -> tuple[Buckets, Buckets]:
    prompt = _sorted(bucket for bucket in prompts if keeps_prompt(inputs, bucket))
    if not inputs.contiguous_pa:
        per_seq = inputs.blocks_per_seq
        decodes = (
            (batch, 1, min(blocks, batch * per_seq)) for batch, _, blocks in decodes if batch <= blocks
        )
    decode = _sorted(decodes)
    if not prompt:
        raise InputError(
            "No prompt bucket is left after the engine's filters, so it would not start.",
            f"Include one whose batch size times query is at most "
            f"{inputs.max_num_batched_tokens} (--max-num-batched-tokens) "
            f"and whose tokens fit {inputs.max_model_len} (--max-model-len).",
        )
    if not decode:
        raise InputError(
            "No decode bucket is left after the engine's filters, so it would not start.",
            "Include one, written (batch size, 1, blocks), with at least as many blocks as its batch size.",
        )
    return prompt, decode
