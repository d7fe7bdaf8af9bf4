"""Builds the replayed engine's memory from a workload and a bucket plan."""

import numpy as np

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.core.traffic import Ints, Load, Workload, is_one_batch
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.replay import state
from autotune.predict.replay.config import config_of
from autotune.predict.replay.lookup import MAX_BATCH, MAX_BLOCKS, MAX_QUERY, pack
from autotune.predict.replay.state import Buckets, Device, Engine, Pool, PrefixIndex, Queue, Row, Rows
from autotune.workload.arrivals import arrival_times

JOURNAL_ROWS = 2**16  # a power of two, for the hash table
MAX_YEARS = 100  # the clock counts nanoseconds in 63 bits
_UNMEASURED = np.zeros((0, 0)), np.zeros((0, 0))


def start_engine(
    workload: Workload, plan: BucketPlan, law: SpeedLaw, load: Load, seed: int, keep_steps: bool
) -> Engine:
    slots = min(plan.candidate.settings.max_num_seqs, len(workload))
    config = config_of(workload, plan, slots, keep_steps, is_one_batch(workload, load))
    now = np.zeros(1, state.COUNTERS)[0]
    requests = _requests(workload, plan, load, seed)
    longest = int((requests["prompt"] + requests["output"]).max()) - 1  # the last token is never cached
    table_width = -(-longest // int(config["block_size"]))
    _check_size(plan, config, slots, table_width)
    _check_budget(plan, config, longest)
    in_flight = max(1, int(load.value or 1)) if load.kind == "concurrency" else len(requests)
    now["sent"] = min(in_flight, len(requests))
    now["free_blocks"], now["lowest_free"] = config["usable_blocks"], 1

    sequences = np.zeros(slots, state.SEQUENCE)
    sequences["slot"] = np.arange(slots)
    listed = _packed([plan.buckets(phase) for phase in PHASES])
    ready = warmed_shapes(plan)
    now["buckets"], now["ready_shapes"] = len(listed), len(ready)
    rows = max(JOURNAL_ROWS, 8 << int(config["rows_per_step"]).bit_length())
    states = np.zeros(
        (slots, table_width if config["caches_states"] else 1, config["state_groups"]), np.int32
    )
    forwards, steps = np.zeros(rows, state.FORWARD), np.empty(rows, state.STEP)
    numbers = SpeedLaw._make([*map(float, law[:-1]), None])
    return Engine(
        Queue(config, now, requests, sequences, np.arange(slots), np.zeros(slots, np.int64)),
        Pool(config, now, _blocks(plan, config), np.zeros((slots, table_width), np.int32), states),
        _prefix_index(workload, config),
        Buckets(config, now, listed, _padding_table(plan, slots, table_width)),
        Device(config, now, numbers, *(law.ratios or _UNMEASURED), ready, forwards, steps),
    )


def warmed_shapes(plan: BucketPlan) -> Ints:
    prompt, decode = (plan.compiled_shapes(phase).copy() for phase in PHASES)
    decode[:, 1] += decode[:, 3:].sum(axis=1)
    return _packed([prompt, decode[:, :3]])


def _requests(workload: Workload, plan: BucketPlan, load: Load, seed: int) -> Rows:
    if not len(workload):
        raise InputError(f"The workload {workload.name} has no requests.", "Check the file.")
    length, longest = plan.candidate.settings.max_model_len, int(workload.prompt_tokens.max())
    if longest - plan.layout.pooling >= length:
        raise InputError(
            f"A prompt of {longest:,} tokens leaves no room for output in the model length of {length:,}.",
            "Raise --max-model-len.",
        )
    times = arrival_times(workload, load, seed)
    if not times[-1] < MAX_YEARS * 365 * 86400:
        raise InputError(f"At {load} the workload lasts more than {MAX_YEARS} years.", "Use a higher rate.")
    requests = np.zeros(len(workload), state.REQUEST)
    requests["prompt"] = np.maximum(workload.prompt_tokens, 1)
    requests["output"] = (
        1 if plan.layout.pooling else np.clip(workload.output_tokens, 1, length - requests["prompt"])
    )
    requests["sent_at"] = np.rint(times * state.NANOSECONDS)
    return requests


def _check_size(plan: BucketPlan, config: Row, slots: int, table_width: int) -> None:
    # The fork keeps its watermark free, and one block for any decode.
    kept_free = 0 if plan.release.v1 else max(int(config["watermark"]), 1)
    held = table_width + config["state_groups"] * (1 + config["caches_states"])
    if held + kept_free > config["usable_blocks"]:
        raise InputError(
            f"The longest request needs {held:,} KV blocks, and the cache can give it "
            f"{max(config['usable_blocks'] - kept_free, 0):,}.",
            "Lower --max-model-len, or make room for the cache with more cards or FP8.",
        )
    # Half of each field is left for a fallback's rounding.
    blocks = max(slots * table_width, plan.kv_blocks) * plan.layout.kernel_blocks
    needed = 2 * np.array([slots, table_width * config["block_size"], blocks])
    most_blocks = MAX_QUERY - 1 if config["window_blocks"] else MAX_BLOCKS
    largest = np.vstack([needed, *(plan.buckets(phase) for phase in PHASES)]).max(axis=0)
    if (largest > (MAX_BATCH, MAX_QUERY, most_blocks)).any():
        raise InputError(
            f"The replay handles steps of up to {MAX_BATCH // 2:,} sequences, {MAX_QUERY // 2:,} tokens "
            f"a sequence and {most_blocks // 2:,} blocks, and this config can pass that.",
            "Lower --max-num-seqs, --max-model-len or the largest buckets.",
        )


def _check_budget(plan: BucketPlan, config: Row, longest: int) -> None:
    """vLLM refuses to start where a prompt could never be scheduled."""
    budget = min(config["max_num_batched_tokens"], config["longest_chunk"])
    if config["caches_states"] and budget < config["block_size"]:
        raise InputError(
            f"With prefix caching, this model's prompts run in blocks of {config['block_size']:,} tokens, "
            f"and a step may take only {budget:,}.",
            "Raise --max-num-batched-tokens, or pass --no-enable-prefix-caching.",
        )
    if plan.release.v1 and not config["chunked_prefill"] and config["max_num_batched_tokens"] < longest:
        raise InputError(
            f"Without chunked prefill, a request of {longest:,} tokens does not fit the token budget.",
            "Raise --max-num-batched-tokens to the model length.",
        )


def _packed(by_phase: list[Ints]) -> Ints:
    return np.sort(np.concatenate([pack(phase, *shapes.T) for phase, shapes in enumerate(by_phase)]))


def _blocks(plan: BucketPlan, config: Row) -> Rows:
    ids = np.arange(config["usable_blocks"] + 1)
    ahead = -1 if plan.release.allocation == "stack" else 1
    blocks = np.zeros(len(ids), state.BLOCK)
    blocks["before"], blocks["after"] = np.roll(ids, ahead), np.roll(ids, -ahead)
    blocks["place"] = blocks["tenant"] = ids
    blocks["key"], blocks["published"] = state.NO_KEY, -1
    return blocks


def _prefix_index(workload: Workload, config: Row) -> PrefixIndex:
    prefixes = workload.prefixes
    if prefixes is None or not config["chunk_tokens"]:
        return PrefixIndex(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int32))
    keys = (prefixes.ids.max(initial=0) + 1) * -(-prefixes.chunk_tokens // config["block_size"])
    keys *= 1 + config["state_groups"]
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
