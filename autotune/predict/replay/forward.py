"""The model runner: pads a batch, prices its forward, and compiles a shape that is new."""

from autotune.core.traffic import Floats
from autotune.predict.cost.law import RatioGrid, decode_seconds, prompt_seconds
from autotune.predict.replay.jit import compiled
from autotune.predict.replay.lookup import add_sorted, fallback_size, find_bucket, pack
from autotune.predict.replay.state import DECODE, FORWARD_ROW, NANOSECONDS, PROMPT, Buckets, Device

_SCATTER = 0x2545F4914F6CDD1D  # an odd multiplier that spreads near shapes over the table


@compiled
def nanoseconds(seconds: float) -> int:
    return int(seconds * NANOSECONDS + 0.5)


@compiled
def run_prompts(buckets: Buckets, device: Device, count: int, query: int, context: int, ids: int) -> None:
    """One forward for `count` prompts, the longest with `query` tokens after `context` blocks.

    It is never shorter than `ids`: pooling passes the whole prompt, however little of it was scheduled.
    """
    batch, padded_query, padded_context = find_bucket(buckets, PROMPT, count, query, context)
    # A capped fallback can be too small, and then the step runs at its own size.
    batch, padded_context = max(batch, count), max(padded_context, context)
    padded_query = max(padded_query, query, ids, device.config.min_query)
    size = device.config.prompt_block_size
    _begin_forward(device, pack(PROMPT, batch, padded_query, padded_context))
    padded = _prompt_time(device, batch, padded_query, padded_context * size)
    unpadded = min(padded, _prompt_time(device, count, max(query, ids), context * size))
    _spend(device, pack(PROMPT, count, query, context), padded, unpadded, 1)


@compiled
def run_decodes(
    buckets: Buckets,
    device: Device,
    count: int,
    summed: int,
    extent: int,
    window: int,
    most_steps: int,
    until: int,
) -> int:
    """The decode forward, repeated for up to `most_steps` steps or until a step ends after `until`.

    `summed` is the blocks of all sequences, and `extent` what attention is given to read. `window` is
    the same for the second block list, or 0.
    Returns the number of steps.
    """
    config, now = device.config, device.now
    known = now.buckets
    batch = max(find_bucket(buckets, DECODE, count, 1, summed * config.batch_lookup_sees_blocks)[0], count)
    blocks = find_bucket(buckets, DECODE, batch, 1, extent)[2]
    if blocks < extent:  # above the largest bucket, nearly every new count compiles
        blocks = max(extent, min(fallback_size(extent, 32), config.overflow_rounding_cap))
    padded_window = max(find_bucket(buckets, DECODE, batch, 1, window)[2], window) if window else 0
    _begin_forward(device, pack(DECODE, batch, 1 + padded_window, blocks))
    by_tokens, size = config.decode_by_tokens, config.decode_block_size
    padded = _decode_time(device, batch, blocks * (batch if by_tokens else size), padded_window * size)
    unpadded = min(
        padded, _decode_time(device, count, extent * (count if by_tokens else size), window * size)
    )
    steps = most_steps if now.buckets == known else 1  # a new fallback may change the next lookup
    each = padded + nanoseconds(device.law.step)
    if now.clock + (steps - 1) * each >= until:
        steps = max(1, (until - now.clock + each - 1) // max(each, 1))
    if steps > 1:
        now.step_began = now.clock + (steps - 1) * each
    _spend(device, pack(DECODE, count, 1 + window, extent), padded, unpadded, steps)
    now.peak_decode_blocks = max(now.peak_decode_blocks, summed if by_tokens else max(summed, extent))
    return steps


@compiled
def _prompt_time(device: Device, batch: int, query: int, context_tokens: int) -> int:
    ratio = measured_ratio(device.prompt_ratios, batch * query, context_tokens)
    return nanoseconds(ratio * prompt_seconds(device.law, batch, query, context_tokens))


@compiled
def _decode_time(device: Device, batch: int, kv_tokens: int, local_kv_tokens: int) -> int:
    ratio = measured_ratio(device.decode_ratios, batch, kv_tokens)
    return nanoseconds(ratio * decode_seconds(device.law, batch, kv_tokens, local_kv_tokens))


@compiled
def _begin_forward(device: Device, shape: int) -> None:
    """Note the padded shape, and compile it if it is new."""
    now = device.now
    if device.config.keep_steps:
        row = device.steps[now.step_rows]
        row.repeats, row.query = FORWARD_ROW, shape
        now.step_rows += 1
    if add_sorted(device.ready, now.ready_shapes, shape):
        now.ready_shapes += 1
        now.clock += nanoseconds(device.law.compile)


@compiled
def _spend(device: Device, shape: int, padded: int, unpadded: int, repeats: int) -> None:
    now = device.now
    now.clock += padded * repeats
    now.forward_time += padded * repeats
    now.unpadded_time += unpadded * repeats
    table, mask = device.forwards, len(device.forwards) - 1
    index = (shape ^ shape >> 31) * _SCATTER >> 32 & mask
    while table[index].repeats and table[index].packed != shape:
        index = (index + 1) & mask
    now.counted_shapes += table[index].repeats == 0
    table[index].packed = shape
    table[index].repeats += repeats


@compiled
def measured_ratio(grid: RatioGrid, size: int, context: int) -> float:
    if not len(grid):
        return 1.0
    row, down = _cell(grid[:, 0], size)
    column, right = _cell(grid[0], context)
    upper: float = (1 - right) * grid[row, column] + right * grid[row, column + 1]
    lower: float = (1 - right) * grid[row + 1, column] + right * grid[row + 1, column + 1]
    return (1 - down) * upper + down * lower


@compiled
def _cell(nodes: Floats, value: int) -> tuple[int, float]:
    """The node below the value, and the share of the way to the next. `nodes[0]` is none."""
    low, high = 1, len(nodes) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if nodes[middle] < value:
            low = middle
        else:
            high = middle
    return low, min(1.0, max(0.0, (value - nodes[low]) / (nodes[high] - nodes[low])))
