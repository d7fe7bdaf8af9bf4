"""From a step's shape to the shape that runs.

Unlike `BucketPlan.pad`, this lookup has a memory, as the engine's does: a miss adds a fallback
bucket to the list, and later shapes can land on it.
"""

import math
from typing import TypeVar

from autotune.core.traffic import Ints
from autotune.predict.replay.jit import compiled
from autotune.predict.replay.state import DECODE, PROMPT, Buckets

N = TypeVar("N", int, Ints)

# Packed shapes sort as (phase, batch, query, blocks) does.
# Outside the bucket list, a decode's query is 1 plus the blocks of its second list, if it has one.
MAX_BATCH, MAX_QUERY, MAX_BLOCKS = 2**15 - 1, 2**22 - 1, 2**25 - 1  # with the phase, they fill 63 bits
_QUERY_SHIFT, _BATCH_SHIFT, PHASE_SHIFT = 25, 47, 62
MISS = -1


@compiled
def pack(phase: int, batch: N, query: N, blocks: N) -> N:
    return phase << PHASE_SHIFT | batch << _BATCH_SHIFT | query << _QUERY_SHIFT | blocks


@compiled
def unpack(shape: N) -> tuple[N, N, N]:
    return shape >> _BATCH_SHIFT & MAX_BATCH, shape >> _QUERY_SHIFT & MAX_QUERY, shape & MAX_BLOCKS


@compiled
def bisect(shapes: Ints, low: int, high: int, shape: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if shapes[middle] < shape:
            low = middle + 1
        else:
            high = middle
    return low


@compiled
def add_sorted(shapes: Ints, count: int, shape: int) -> bool:
    """Insert the shape among the first `count`, unless it is there. Returns whether it was new."""
    index = bisect(shapes, 0, count, shape)
    if index < count and shapes[index] == shape:
        return False
    while count > index:
        shapes[count] = shapes[count - 1]
        count -= 1
    shapes[index] = shape
    return True


@compiled
def first_cover(buckets: Buckets, phase: int, batch: int, query: int, blocks: int) -> int:
    """The first listed bucket that is at least as large in every dimension, or MISS."""
    index, least = 0, pack(phase, batch, query, blocks)
    while True:
        index = bisect(buckets.listed, index, buckets.now.buckets, least)
        if index == buckets.now.buckets or buckets.listed[index] >> PHASE_SHIFT != phase:
            return MISS
        bucket: int = buckets.listed[index]
        its_batch, its_query, its_blocks = unpack(bucket)
        if its_query >= query and its_blocks >= blocks:
            return bucket
        least = pack(phase, its_batch, max(its_query, query), blocks)


@compiled
def find_bucket(buckets: Buckets, phase: int, batch: int, query: int, blocks: int) -> tuple[int, int, int]:
    config = buckets.config
    if config.pads_by_table:
        if phase == PROMPT:
            return buckets.padded[0, batch], buckets.padded[1, query], 0
        return buckets.padded[2, batch], 1, buckets.padded[3, min(blocks, buckets.padded.shape[1] - 1)]
    if phase == DECODE:
        blocks = min(blocks, config.decode_lookup_cap)
    bucket = first_cover(buckets, phase, batch, query, blocks)
    if bucket == MISS:
        blocks_cap = config.fallback_context_cap if phase == PROMPT else config.fallback_blocks_cap
        bucket = pack(
            phase,
            min(fallback_size(batch, 2), config.fallback_batch_cap),
            min(fallback_size(query, config.fallback_query_base), config.max_num_batched_tokens),
            min(fallback_size(blocks, 32), blocks_cap),
        )
        buckets.now.buckets += add_sorted(buckets.listed, buckets.now.buckets, bucket)
    return unpack(bucket)


@compiled
def fallback_size(size: int, base_step: int) -> int:
    if size <= 1:
        return size
    step = base_step * math.ceil(math.pow(size, 1 / 3))
    return (size + step - 1) // step * step
