"""From the dimensions' values, or a file, to the two lists: each family's products and filters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from autotune.core.candidate import Bucket
from autotune.core.errors import InputError
from autotune.engine.axes import Axes
from autotune.engine.inputs import Inputs
from autotune.engine.limits import refuse_too_many
from autotune.engine.ranges import Ranges
from autotune.engine.spacing import doublings, round_up
from autotune.engine.variables import range_variable, read_integer

Buckets = tuple[Bucket, ...]


def lists_from_ranges(given: Inputs, ranges: Ranges, axes: Axes) -> tuple[Buckets, Buckets]:
    for dimension, values in axes.items():
        # Family A starts without decode buckets.
        if not values and (given.release.family != "A" or _filters_prompts(given, dimension)):
            low, step, high = ranges[dimension][:3]
            raise InputError(
                f"{range_variable(dimension, '*')} gives no value: no multiple of the step {step} lies "
                f"between {low} and {high}, so the engine would not start.",
                "Make the maximum a multiple of the step.",
            )
    if given.release.family == "C":
        decode = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
        return _filtered(given, _chunk_candidates(given, axes), decode)
    return _sorted(_whole_prompts(given, ranges, axes)), _sorted(_decodes(given, ranges, axes))


def lists_from_file(given: Inputs, buckets: Sequence[Bucket]) -> tuple[Buckets, Buckets]:
    refuse_too_many(len(buckets))
    return _filtered(given, (b for b in buckets if b[1] != 1), (b for b in buckets if b[1] == 1))


def _filters_prompts(given: Inputs, dimension: str) -> bool:
    return dimension.startswith("PROMPT") and not given.release.decode_in_tokens


def _sorted(buckets: Iterable[Bucket]) -> Buckets:
    return tuple(sorted(set(buckets)))


def keeps_prompt(given: Inputs, bucket: Bucket) -> bool:
    """Whether a prompt bucket passes the release's filters."""
    batch, query, context = bucket
    if given.release.decode_in_tokens:
        return True
    if given.release.family != "C":
        too_long = given.strategy == "exp" and query > given.length
        return batch * (query + context * given.block) <= given.budget and not too_long
    if batch * query > given.budget:
        return False
    if given.release.prompt_overhang:
        return query <= given.length and context <= given.most_context
    return query + context * given.block <= given.length


def _whole_prompts(given: Inputs, ranges: Ranges, axes: Axes) -> list[Bucket]:
    batches = axes["PROMPT_BS"]
    contexts = {query: _contexts(given, query, ranges["PROMPT_SEQ"][2]) for query in axes["PROMPT_SEQ"]}
    refuse_too_many(len(batches) * sum(map(len, contexts.values())), " for prompts, before filters")
    every = [
        (batch, query, context) for batch in batches for query in contexts for context in contexts[query]
    ]
    # When nothing fits the token budget, the engine logs an error and ignores the budget.
    return [bucket for bucket in every if keeps_prompt(given, bucket)] or every


def _contexts(given: Inputs, query: int, longest: int) -> Sequence[int]:
    if given.release.family == "A" or not given.prefix_caching:
        return (0,)
    room = (longest - query) // given.block
    if given.strategy == "lin":
        return range(room + 2)
    if room < 0:
        raise InputError(
            f"With prefix caching, {given.release.id} does not start when a query bucket ({query}) is "
            f"longer than --max-model-len ({given.length}).",
            f"Make --max-model-len a multiple of {given.block}, or pass --no-enable-prefix-caching.",
        )
    steps = doublings(room) + 1 if room else 0
    return (0, *(math.ceil(room ** ((1 / steps) * i)) for i in range(1, steps + 1)))


def _decodes(given: Inputs, ranges: Ranges, axes: Axes) -> Iterable[Bucket]:
    release, cache = given.release, given.cache
    if release.decode_in_tokens:
        return product(axes["DECODE_BS"], (1,), axes["DECODE_SEQ"])
    every = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
    if given.strategy == "exp":
        return every
    if release.decode_filter == "near_cache":
        most = round_up(cache, ranges["DECODE_BLOCK"][1])
        return (bucket for bucket in every if bucket[0] <= bucket[2] <= most)
    keep_all = release.family == "A"
    return ((batch, 1, min(blocks, cache)) for batch, _, blocks in every if keep_all or batch <= blocks)


def _chunk_candidates(given: Inputs, axes: Axes) -> Iterator[Bucket]:
    batches, queries, contexts = axes["PROMPT_BS"], axes["PROMPT_QUERY"], axes["PROMPT_CTX"]
    if not given.has_edge:
        yield from product(batches, queries, contexts)
        return
    yield from product(batches, queries, contexts[:-1])
    obeys_max = given.release.edge_obeys_context_max
    ceiling = read_integer(given.env, range_variable("PROMPT_CTX", "MAX")) if obeys_max else None
    context = contexts[-1]
    for query in queries:
        room = (given.length - query) // given.block
        if room >= 0 and (ceiling is None or room < ceiling):
            context = room
        yield from ((batch, query, context) for batch in batches)


def _filtered(given: Inputs, prompts: Iterable[Bucket], decodes: Iterable[Bucket]) -> tuple[Buckets, Buckets]:
    prompt = _sorted(bucket for bucket in prompts if keeps_prompt(given, bucket))
    if not given.contiguous:
        per_seq = given.blocks_per_seq
        decodes = (
            (batch, 1, min(blocks, batch * per_seq)) for batch, _, blocks in decodes if batch <= blocks
        )
    decode = _sorted(decodes)
    if not prompt:
        raise InputError(
            "No prompt bucket is left after the engine's filters, so it would not start.",
            f"Include one whose batch size times query is at most {given.budget} (--max-num-batched-tokens) "
            f"and whose tokens fit {given.length} (--max-model-len).",
        )
    if not decode:
        raise InputError(
            "No decode bucket is left after the engine's filters, so it would not start.",
            "Include one, written (batch size, 1, blocks), with at least as many blocks as its batch size.",
        )
    return prompt, decode
