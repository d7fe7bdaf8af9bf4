"""Builds the replayed engine's memory from a workload and a bucket plan."""

import numpy as np

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.core.traffic import Ints, Load, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.replay import state
from autotune.predict.replay.config import config_of
from autotune.predict.replay.lookup import MAX_BATCH, MAX_BLOCKS, MAX_QUERY, pack
from autotune.predict.replay.state import Buckets, Device, Engine, Pool, PrefixIndex, Queue, Row, Rows
from autotune.workload.arrivals import arrival_times

JOURNAL_ROWS = 2**16  # a power of two, for the hash table
MAX_YEARS = 100  # the clock counts nanoseconds in 63 bits


def start_engine(
    workload: Workload, plan: BucketPlan, law: SpeedLaw, load: Load, seed: int, keep_steps: bool
) -> Engine:
    slots = min(plan.candidate.settings.max_num_seqs, len(workload))
    config, now = config_of(workload, plan, slots, keep_steps), np.zeros(1, state.COUNTERS)[0]
    requests = _requests(workload, plan, load, seed)
    longest = int((requests["prompt"] + requests["output"]).max()) - 1  # the last token is never cached
    table_width = -(-longest // int(config["block_size"]))
    _check_size(plan, config, slots, table_width)
    in_flight = max(1, int(load.value or 1)) if load.kind == "concurrency" else len(requests)
    now["sent"] = min(in_flight, len(requests))
    now["free_blocks"], now["lowest_free"] = config["usable_blocks"], 1

    sequences = np.zeros(slots, state.SEQUENCE)
    sequences["slot"] = np.arange(slots)
    listed = _packed([plan.buckets(phase) for phase in PHASES])
    ready = _packed([plan.warmed(phase) for phase in PHASES])
    now["buckets"], now["ready_shapes"] = len(listed), len(ready)
    rows = max(JOURNAL_ROWS, 8 << int(config["rows_per_step"]).bit_length())
    return Engine(
        Queue(config, now, requests, sequences, np.arange(slots)),
        Pool(config, now, _blocks(plan), np.zeros((slots, table_width), np.int32)),
        _prefix_index(workload, config),
        Buckets(config, now, listed, _padding_table(plan, slots, table_width)),
        Device(config, now, SpeedLaw(*map(float, law)), ready, np.zeros(rows, state.FORWARD)),
        np.empty(rows, state.STEP),
    )


def _requests(workload: Workload, plan: BucketPlan, load: Load, seed: int) -> Rows:
    if not len(workload):
        raise InputError(f"The workload {workload.name} has no requests.", "Check the file.")
    length, longest = plan.candidate.settings.max_model_len, int(workload.prompt_tokens.max())
    if longest >= length:
        raise InputError(
            f"A prompt of {longest:,} tokens leaves no room for output in the model length of {length:,}.",
            "Raise --max-model-len.",
        )
    times = arrival_times(workload, load, seed)
    if not times[-1] < MAX_YEARS * 365 * 86400:
        raise InputError(f"At {load} the workload lasts more than {MAX_YEARS} years.", "Use a higher rate.")
    requests = np.zeros(len(workload), state.REQUEST)
    requests["prompt"] = np.maximum(workload.prompt_tokens, 1)
    requests["output"] = np.clip(workload.output_tokens, 1, length - requests["prompt"])
    requests["sent_at"] = np.rint(times * state.NANOSECONDS)
    return requests


def _check_size(plan: BucketPlan, config: Row, slots: int, table_width: int) -> None:
    # The fork keeps its watermark free, and one block for any decode.
    kept_free = 0 if plan.release.v1 else max(int(config["watermark"]), 1)
    if table_width + kept_free > config["usable_blocks"]:
        raise InputError(
            f"The longest request needs {table_width:,} KV blocks, and the cache can give it "
            f"{max(config['usable_blocks'] - kept_free, 0):,}.",
            "Lower --max-model-len, or make room for the cache with more cards or FP8.",
        )
    # Half of each field is left for a fallback's rounding.
    needed = 2 * np.array(
        [slots, table_width * config["block_size"], max(slots * table_width, plan.kv_blocks)]
    )
    largest = np.vstack([needed, *(plan.buckets(phase) for phase in PHASES)]).max(axis=0)
    if (largest > (MAX_BATCH, MAX_QUERY, MAX_BLOCKS)).any():
        raise InputError(
            f"The replay handles steps of up to {MAX_BATCH // 2:,} sequences, {MAX_QUERY // 2:,} tokens "
            f"a sequence and {MAX_BLOCKS // 2:,} blocks, and this config can pass that.",
            "Lower --max-num-seqs, --max-model-len or the largest buckets.",
        )


def _packed(by_phase: list[Ints]) -> Ints:
    return np.sort(np.concatenate([pack(phase, *shapes.T) for phase, shapes in enumerate(by_phase)]))


def _blocks(plan: BucketPlan) -> Rows:
    ids = np.arange(plan.kv_blocks)
    ahead = -1 if plan.release.allocation == "stack" else 1
    blocks = np.zeros(plan.kv_blocks, state.BLOCK)
    blocks["before"], blocks["after"] = np.roll(ids, ahead), np.roll(ids, -ahead)
    blocks["place"] = blocks["tenant"] = ids
    blocks["key"] = state.NO_KEY
    return blocks


def _prefix_index(workload: Workload, config: Row) -> PrefixIndex:
    prefixes = workload.prefixes
    if prefixes is None or not config["chunk_tokens"]:
        return PrefixIndex(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int32))
    keys = (prefixes.ids.max(initial=0) + 1) * -(-prefixes.chunk_tokens // config["block_size"])
    # Copies, because a read-only or strided array would make numba compile the scheduler again.
    return PrefixIndex(
        np.array(prefixes.offsets, np.int64), np.array(prefixes.ids, np.int64), np.zeros(keys, np.int32)
    )


def _padding_table(plan: BucketPlan, slots: int, table_width: int) -> Ints:
    if not plan.family.pads_each_dimension:
        return np.zeros((4, 0), np.int64)
    tokens = table_width * plan.candidate.settings.block_size
    sizes = np.maximum(np.arange(max(slots, tokens, plan.kv_blocks) + 1), 1)
    shapes = np.column_stack([sizes] * 3)
    prompt, decode = (plan.find(phase, shapes)[0] for phase in PHASES)
    return np.array([prompt[:, 0], prompt[:, 1], decode[:, 0], decode[:, 2]], np.int64)
