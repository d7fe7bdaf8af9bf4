"""The replayed engine's memory. Python allocates all of it, and compiled code only fills it in.

Times are whole nanoseconds, so a run of equal steps can be taken at once with no rounding error.
"""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.core.traffic import Ints
from autotune.predict.cost.law import RatioGrid, SpeedLaw

Row: TypeAlias = Any  # one record of a structured array; compiled code reads its fields as attributes
Rows: TypeAlias = NDArray[Any]

NANOSECONDS = 1e9
NEVER = 2**62
PROMPT, DECODE = 0, 1
NO_KEY = -1
GROUP = 64  # places that the defragmenter can pass over at once

# Where a freed block joins the free queue, whose front is used next.
TO_BACK, TO_FRONT, LOWEST_FIRST = 0, 1, 2


@cache  # numba knows a record type by its identity, and keeps each one for good
def integers(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names], align=True)


REQUEST = integers("prompt", "output", "sent_at", "first_token_at", "finished_at")

SEQUENCE = integers(
    "request",
    "slot",  # its row of the block tables
    "prompt",
    "tokens",  # prompt and generated
    "final_tokens",
    "computed",
    "scheduled",  # tokens in this step
    "decoding",  # whether those tokens are a decode or a prompt chunk
    "blocks",
    "top_place",  # the highest place of its blocks in device memory
    "in_flight",  # under async scheduling, the tokens of the step that is still running
    "leaves_in",  # steps until a finished sequence gives up its slot and its blocks; 0 if unfinished
    "has_row",  # in the runner's batch
    "has_run",
    "last_step",  # counted from 1
    "last_state",  # a hybrid's: the block before the newest one with a state
    "shared_tokens",  # a hybrid's: a prefix that is cached without its state
)

BLOCK = integers(
    "users",
    "before",  # neighbours in the free queue, a ring through the reserved block 0
    "after",
    "key",  # what it holds, for the prefix cache
    "older",  # neighbours among the blocks with the same shared key, a ring
    "newer",
    "place",  # where the defragmenter has put it
    "tenant",  # the block that is in the place with this number
    "held_in_group",  # in row n: how many of the places n * GROUP to (n + 1) * GROUP - 1 are in use
    "published",  # the step that computed the state in it
)

# A step's forwards (packed into `query`) and prompt chunks come before the row of the step itself.
FORWARD_ROW, CHUNK_ROW = -1, 0  # their `repeats`
STEP = integers("repeats", "query", "context", "decodes", "decode_blocks", "max_block_id", "preempted")
FORWARD = integers("packed", "repeats")

COUNTERS = integers(
    "clock",
    "step_began",
    "seen_until",  # this step's scheduling knows of the requests sent by then
    "leaving",  # sequences that have finished and still have a slot
    "sent",  # requests whose time of sending is known
    "taken",  # requests that have had a slot
    "active",
    "running",
    "rows",
    "free_blocks",
    "lowest_free",  # no free block has a lower id
    "buckets",
    "ready_shapes",
    "counted_shapes",
    "step_rows",
    "steps",
    "preemptions",
    "peak_decode_blocks",
    "forward_time",
    "unpadded_time",
    "fixed_time",
)


class Pool(NamedTuple):
    """The KV cache."""

    config: Row
    now: Row
    blocks: Rows
    tables: NDArray[np.int32]
    states: NDArray[np.int32]  # [slot, block, group]; negated once the sequence has let it go


class PrefixIndex(NamedTuple):
    chunk_offsets: Ints
    chunk_ids: Ints
    block_of_key: NDArray[np.int32]  # the oldest that holds the key, or 0


class Queue(NamedTuple):
    """`order` lists slots: the running, then those that wait with a slot, then the empty ones.

    The last to run is the first to be preempted and the first to come back, so the order is
    always that of arrival, and preempting or admitting only moves the boundary.
    """

    config: Row
    now: Row
    requests: Rows
    sequences: Rows
    order: Ints
    rows: Ints  # slots in the order of the runner's batch; kept only where prompts are batched


class Buckets(NamedTuple):
    """Shapes are packed into one integer each, and sorted."""

    config: Row
    now: Row
    listed: Ints
    padded: Ints  # for releases that pad each dimension alone: [2 * phase + dimension, size]


class Device(NamedTuple):
    config: Row
    now: Row
    law: SpeedLaw  # without its ratios, so that it is all numbers
    prompt_ratios: RatioGrid
    decode_ratios: RatioGrid
    ready: Ints  # shapes that were warmed, or compiled since
    forwards: Rows  # a hash table that counts each unpadded shape; at most half full
    steps: Rows


class Engine(NamedTuple):
    queue: Queue
    pool: Pool
    prefixes: PrefixIndex
    buckets: Buckets
    device: Device
