"""Which bucket a shape lands in. Everything works on n x 3 arrays."""

import numpy as np
from numpy.typing import NDArray

from autotune.core.candidate import Phase
from autotune.core.errors import InputError
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.ranges import Ranges

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MAX_TABLE_CELLS = 8_000_000


def round_up(values: Ints, step: int | Ints) -> Ints:
    return -(-values // step) * step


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


def fallback_value(values: Ints, base: int) -> Ints:
    """Rounds up to a step that grows with the cube root."""
    steps = np.ceil(np.power(np.maximum(values, 1), 1 / 3)).astype(np.int64) * base
    return np.where(values <= 1, values, round_up(values, steps))


def fallback(inputs: BucketInputs, phase: Phase, shapes: Ints, top_decode_blocks: int) -> Ints:
    """The bucket that families B and C make up on a miss. Its caps can leave it below the shape."""
    batch = fallback_value(shapes[:, 0], 2)
    if inputs.release.fallback_batch_capped:
        batch = np.minimum(batch, inputs.max_num_seqs)
    most_blocks = {
        "cache": inputs.kv_blocks,
        "top_decode": top_decode_blocks,
        "by_phase": inputs.most_context if phase == "prompt" else top_decode_blocks,
    }[inputs.release.fallback_blocks]
    query = np.minimum(fallback_value(shapes[:, 1], 32), inputs.max_num_batched_tokens)
    return triples(batch, query, np.minimum(fallback_value(shapes[:, 2], 32), most_blocks))


def pad_each_dimension(
    inputs: BucketInputs, ranges: Ranges, table: BucketTable, phase: Phase, shapes: Ints
) -> Ints:
    """Family A pads by a dimension's minimum and step, and never consults its maximum."""

    def pad(column: int, dimension: str) -> Ints:
        if inputs.strategy == "exp":
            return _next_listed(shapes[:, column], table.axes[column])
        return _pad_linear(inputs.release.padding, shapes[:, column], *ranges[dimension][:2])

    if phase == "prompt":
        return triples(pad(0, "PROMPT_BS"), np.maximum(pad(1, "PROMPT_SEQ"), inputs.block_size), 0)
    in_tokens = inputs.release.decode_in_tokens
    blocks = round_up(shapes[:, 2], inputs.block_size) if in_tokens else pad(2, "DECODE_BLOCK")
    if inputs.release.decode_filter == "capped":
        blocks = np.minimum(blocks, inputs.kv_blocks)
    return triples(pad(0, "DECODE_BS"), 1, blocks)


def _next_listed(values: Ints, listed: Ints) -> Ints:
    index = np.minimum(listed.searchsorted(values), len(listed) - 1)
    return np.maximum(listed[index], values)


def _power_of_two(values: Ints) -> Ints:
    exponents = np.frexp(np.maximum(values, 1) - 1)[1].astype(np.int64)
    powers: Ints = np.left_shift(1, exponents)
    return powers


def _pad_linear(rule: str, values: Ints, low: int, step: int) -> Ints:
    on_grid = round_up(values, step)
    if rule == "power":
        return np.where(values < step, np.minimum(_power_of_two(values), step), on_grid)
    ramp = low * _power_of_two(-(-values // low) if rule == "doubling" else values)
    padded = np.minimum(on_grid, ramp)
    return np.maximum(padded, low) if rule == "scaled" else np.where(values <= low, low, padded)
