"""Which bucket a shape lands in. Everything works on n x 3 arrays."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from autotune.core.candidate import Phase
from autotune.core.errors import InputError
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.spacing import round_up

if TYPE_CHECKING:
    from autotune.engine.bucketing.plan import BucketPlan

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MAX_TABLE_CELLS = 8_000_000  # 32 MB for one table
# The engine's base steps for a made-up bucket: of the batch size, and of tokens and blocks.
_BATCH_BASE, _BASE = 2, 32


def columns(shapes: Ints) -> tuple[Ints, Ints, Ints]:
    """Views, so that writing to one changes the shapes."""
    return shapes[:, 0], shapes[:, 1], shapes[:, 2]


def triples(batch: Ints | int, query: Ints | int, blocks: Ints | int) -> Ints:
    shapes = np.empty((np.broadcast(batch, query, blocks).size, 3), dtype=np.int64)
    shapes[:, 0], shapes[:, 1], shapes[:, 2] = batch, query, blocks
    return shapes


class BucketTable:
    """Finds the first bucket, in ascending order, that is at least as large in every dimension."""

    def __init__(self, buckets: Ints) -> None:
        self.buckets = buckets
        self.axes = [np.unique(column) for column in buckets.T]
        sizes = [len(axis) + 1 for axis in self.axes]
        cells = (sizes[0] - 1) * (sizes[1] - 1) * (sizes[2] - 1)
        if cells > MAX_TABLE_CELLS:
            raise InputError(
                f"The buckets' values form {cells:,} combinations; the limit is {MAX_TABLE_CELLS:,}.",
                "Use fewer buckets, or let them share batch sizes and lengths.",
            )
        first = np.full(sizes, len(buckets), dtype=np.int32)
        first[self._cells(buckets)] = np.arange(len(buckets))
        backwards = first[::-1, ::-1, ::-1]
        for axis in range(3):
            np.minimum.accumulate(backwards, axis=axis, out=backwards)
        self._first = first
        self._rows = np.vstack([buckets, np.full((1, 3), -1)])

    def _cells(self, shapes: Ints) -> tuple[NDArray[np.intp], ...]:
        return tuple(axis.searchsorted(column) for axis, column in zip(self.axes, shapes.T, strict=True))

    def find(self, shapes: Ints) -> tuple[Ints, Mask]:
        """Each shape's bucket, and whether it has one."""
        index = self._first[self._cells(shapes)]
        return self._rows.take(index, axis=0), index < len(self.buckets)

    def holds(self, shapes: Ints) -> Mask:
        buckets, found = self.find(shapes)
        same = buckets == shapes
        held: Mask = found & same[:, 0] & same[:, 1] & same[:, 2]
        return held


def fallback_value(values: Ints, base: int = _BASE) -> Ints:
    """Rounds up to a step that grows with the cube root."""
    steps = np.ceil(np.power(np.maximum(values, 1), 1 / 3)).astype(np.int64) * base
    return np.where(values <= 1, values, round_up(values, steps))


def query_base(inputs: BucketInputs) -> int:
    return max(_BASE, inputs.layout.chunk_size)


def fallback(inputs: BucketInputs, phase: Phase, shapes: Ints, top_decode_blocks: int) -> Ints:
    """The bucket that the engine makes up on a miss. Its caps can leave it below the shape."""
    batch = fallback_value(shapes[:, 0], _BATCH_BASE)
    if inputs.release.fallback_batch_capped:
        batch = np.minimum(batch, inputs.max_num_seqs)
    most_blocks = {
        "cache": inputs.kv_blocks,
        "top_decode": top_decode_blocks,
        "by_phase": inputs.most_context if phase == "prompt" else top_decode_blocks,
    }[inputs.release.fallback_blocks]
    query = np.minimum(fallback_value(shapes[:, 1], query_base(inputs)), inputs.max_num_batched_tokens)
    return triples(batch, query, np.minimum(fallback_value(shapes[:, 2]), most_blocks))


def find_listed(plan: "BucketPlan", phase: Phase, shapes: Ints) -> tuple[Ints, Mask]:
    if phase == "decode" and plan.release.fallback_blocks == "by_phase":
        shapes = shapes.copy()
        np.minimum(shapes[:, 2], plan.top_decode_blocks, out=shapes[:, 2])
    buckets, found = plan.listed[phase].find(shapes)
    if not found.all():
        buckets[~found] = fallback(plan.inputs, phase, shapes[~found], plan.top_decode_blocks)
    return buckets, found


def run_prompts(plan: "BucketPlan", shapes: Ints) -> Ints:
    run: Ints = np.maximum(find_listed(plan, "prompt", shapes)[0], shapes)
    if plan.release.query_fills_block:
        np.maximum(run[:, 1], plan.inputs.block_size, out=run[:, 1])
    return run


def run_decodes(plan: "BucketPlan", shapes: Ints, held: Ints | None) -> Ints:
    """Two lookups: the first fixes the batch size, and the second only the blocks."""
    run = shapes.copy()
    if not plan.release.batch_lookup_sees_blocks and not plan.prefix_caching:
        run[:, 2] = 0
    elif held is not None:
        run[:, 2] = held
    run[:, 0] = np.maximum(find_listed(plan, "decode", run)[0][:, 0], shapes[:, 0])
    needed = run[:, 2] = shapes[:, 2]
    blocks = find_listed(plan, "decode", run)[0][:, 2]
    # No bucket can cut a step short: above the largest one, it runs at its own size.
    if plan.release.decode_overflow == "rounded" and (over := needed > blocks).any():
        rounded = fallback_value(needed[over])
        blocks[over] = np.minimum(rounded, plan.kv_blocks) if plan.contiguous_pa else rounded
    run[:, 2] = np.maximum(blocks, needed)
    return run
