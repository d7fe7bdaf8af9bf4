"""The reachable shapes that warm-up misses.

A lookup gives one answer throughout each cell of the grid that the buckets' values span, so trying
each cell's smallest reachable shape tries them all.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from autotune.core.candidate import Phase
from autotune.engine.bucketing.lookup import Ints, Mask, fallback_value, query_base, triples
from autotune.engine.bucketing.plan import BucketPlan, distinct
from autotune.engine.coverage import reach


class Gaps(NamedTuple):
    """Reachable shapes that would compile under traffic: the smallest of each region."""

    shapes: Ints
    runs: Ints  # the shape that each one runs at
    avoidable: Mask  # the release could warm and fit a bucket for it


def uncovered(plan: BucketPlan, phase: Phase, decode_block_bound: int | None = None) -> Ints:
    """The gaps that another config of the same kind, file or ranges, would close. A safe plan has none."""
    found = gaps(plan, phase, decode_block_bound)
    return found.shapes[found.avoidable]


def gaps(plan: BucketPlan, phase: Phase, decode_block_bound: int | None = None) -> Gaps:
    if phase == "decode" and plan.layout.pooling:
        none = np.zeros((0, 3), dtype=np.int64)
        return Gaps(none, none, np.zeros(0, dtype=bool))
    shapes, held = (
        (_prompt_cells(plan), None) if phase == "prompt" else _decode_cells(plan, decode_block_bound)
    )
    runs, warmed = plan.pad(phase, shapes, held)
    missed = shapes[~warmed]
    avoidable = reach.coverable(plan, phase, missed) if len(missed) else np.zeros(0, dtype=bool)
    return Gaps(missed, runs[~warmed], avoidable)


def reachable_corners(plan: BucketPlan, phase: Phase, decode_block_bound: int | None = None) -> Ints:
    """The reachable shapes that no other exceeds in every dimension, whether coverable or not.

    Warmed buckets above them cover every shape, provided that all other listed buckets are warmed too.
    """
    inputs = plan.inputs
    if phase == "decode":
        blocks = reach.most_decode_blocks(plan, decode_block_bound)
        if inputs.layout.pooling:
            return np.zeros((0, 3), dtype=np.int64)
        count = min(
            inputs.most_seqs if inputs.layout.hybrid else inputs.max_num_seqs,
            inputs.kv_blocks if plan.release.decode_in_tokens else blocks - inputs.contiguous_pa,
        )
        return triples(count, 1, blocks)
    contexts = np.arange(reach.most_context(inputs) + 1)
    longest = reach.longest_query(inputs, contexts)
    corners = []
    for count, query in _longest_by_count(plan):
        rows = slice(1 if count > 1 and plan.release.context_runs_alone else None)
        queries = np.minimum(longest[rows], query)
        corners.append(triples(count, queries, contexts[rows])[np.diff(queries, append=0) < 0])
    return distinct(np.vstack([np.zeros((0, 3), dtype=np.int64), *corners]))


def _longest_by_count(plan: BucketPlan) -> list[tuple[int, int]]:
    """The batch sizes that reach a longer query than any larger one, each with that query."""
    inputs = plan.inputs
    longest = int(reach.longest_query(inputs, np.zeros(1, dtype=np.int64))[0])
    ends = np.append(_query_starts(plan)[1:] - 1, longest)
    shapes = _grid(np.arange(1, reach.most_prompts(plan) + 1), ends, np.zeros(1, dtype=np.int64))
    shapes[:, 1] = np.minimum(shapes[:, 1], inputs.max_num_batched_tokens - shapes[:, 0] + 1)
    by_count = dict(shapes[reach.reachable(plan, "prompt", shapes)][:, :2].tolist())
    kept: list[tuple[int, int]] = []
    for count, query in sorted(by_count.items(), reverse=True):
        if not kept or query > kept[-1][1] or (count == 1 and plan.release.context_runs_alone):
            kept.append((count, query))
    return kept


def _grid(counts: Ints, queries: Ints, blocks: Ints) -> Ints:
    grid = np.empty((len(counts), len(queries), len(blocks), 3), dtype=np.int64)
    grid[..., 0], grid[..., 1], grid[..., 2] = counts[:, None, None], queries[:, None], blocks
    return grid.reshape(-1, 3)


def _starts(plan: BucketPlan, phase: Phase, column: int, first: int, last: int, *more: int) -> Ints:
    """The values from `first` to `last` at which a lookup's answer can change in one dimension."""
    ends = [plan.buckets(phase)[:, column], np.array([first - 1, *more], dtype=np.int64)]
    ends.append(plan.family.padding_ends(plan, phase, column, last))
    starts: Ints = np.unique(np.concatenate(ends)) + 1
    return starts[(starts >= first) & (starts <= last)]


@lru_cache(maxsize=8)
def _fallback_ends(last: int, base: int) -> tuple[int, ...]:
    return tuple((np.flatnonzero(np.diff(fallback_value(np.arange(last + 1), base)))).tolist())


def _query_starts(plan: BucketPlan) -> Ints:
    inputs = plan.inputs
    last = min(inputs.max_num_batched_tokens, inputs.max_model_len)
    # Whether the plugin batches prompts that have no bucket depends on their fallback.
    more = (
        _fallback_ends(last, query_base(inputs)) if plan.release.v1 and reach.most_prompts(plan) > 1 else ()
    )
    return _starts(plan, "prompt", 1, 1, last, *more)


def _prompt_cells(plan: BucketPlan) -> Ints:
    inputs, most = plan.inputs, reach.most_prompts(plan)
    queries, contexts = _query_starts(plan), _starts(plan, "prompt", 2, 0, reach.most_context(inputs), 0)
    shapes = _grid(np.ones(1, dtype=np.int64), queries, contexts)
    if most > 1:
        counts = np.arange(2, most + 1) if plan.release.v1 else _starts(plan, "prompt", 0, 2, most)
        batches = _grid(counts, queries, contexts[:1])
        batches = batches[reach.reachable(plan, "prompt", batches)]
        contexts = contexts[:1] if plan.release.context_runs_alone else contexts
        batches = np.repeat(batches, len(contexts), axis=0)
        batches[:, 2] = np.resize(contexts, len(batches))
        shapes = np.vstack([shapes, batches])
    return shapes[reach.reachable(plan, "prompt", shapes)]


def _decode_cells(plan: BucketPlan, bound: int | None) -> tuple[Ints, Ints | None]:
    inputs = plan.inputs
    blocks = _starts(plan, "decode", 2, 1, reach.most_decode_blocks(plan, bound))
    shapes = _grid(_starts(plan, "decode", 0, 1, inputs.max_num_seqs), np.ones(1, dtype=np.int64), blocks)
    if not plan.release.decode_in_tokens:
        shapes[:, 2] = np.maximum(shapes[:, 2], shapes[:, 0])
        shapes[:, 0] = np.maximum(shapes[:, 0], -(-shapes[:, 2] // inputs.blocks_per_seq))
    held = None
    if inputs.contiguous_pa:
        shapes, held = _with_highest_ids(plan, shapes, blocks)
    kept = reach.reachable(plan, "decode", shapes, bound)
    return shapes[kept], None if held is None else held[kept]


def _with_highest_ids(plan: BucketPlan, holding: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """The blocks held pick the batch size; the highest block id can then be anywhere above them."""
    holding = holding[holding[:, 0] <= plan.inputs.max_num_seqs]
    holding = holding[np.lexsort((holding[:, 0], holding[:, 2]))]
    batch = plan.run_shapes("decode", holding, holding[:, 2])[:, 0]
    fewest = np.repeat(holding[np.unique(batch, return_index=True)[1]], len(starts), axis=0)
    highest = np.maximum(np.resize(starts, len(fewest)), fewest[:, 2] + 1)
    return triples(fewest[:, 0], 1, highest), fewest[:, 2]


def worst_prompt_padding(plan: BucketPlan, from_tokens: int) -> tuple[int, int]:
    """The most query and context padding, in tokens, of a lone chunk that has a context.

    Only buckets of at least `from_tokens` count. A miss counts with its fallback bucket.
    """
    inputs, shapes = plan.inputs, _prompt_cells(plan)
    runs = plan.run_shapes("prompt", shapes)
    counted = (
        (runs[:, 0] == 1) & (runs[:, 2] > 0) & (runs[:, 1] + runs[:, 2] * inputs.block_size >= from_tokens)
    )
    query = runs[:, 1] - shapes[:, 1]
    context = runs[:, 2] * inputs.block_size - reach.tokens_before(inputs, shapes[:, 2])
    return int(query[counted].max(initial=0)), int(context[counted].max(initial=0))
