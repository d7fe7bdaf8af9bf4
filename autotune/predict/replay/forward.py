"""The model runner: pads a batch, prices its forward, and compiles a shape that is new."""

from autotune.predict.cost.law import decode_seconds, prompt_seconds
from autotune.predict.replay.jit import compiled
from autotune.predict.replay.lookup import add_sorted, fallback_size, find_bucket, pack
from autotune.predict.replay.state import DECODE, NANOSECONDS, PROMPT, Buckets, Device

_SCATTER = 0x2545F4914F6CDD1D  # an odd multiplier that spreads near shapes over the table


@compiled
def nanoseconds(seconds: float) -> int:
    return int(seconds * NANOSECONDS + 0.5)


@compiled
def run_prompts(buckets: Buckets, device: Device, count: int, query: int, context: int) -> None:
    """One forward for `count` prompts, the longest with `query` tokens after `context` blocks."""
    batch, padded_query, padded_context = find_bucket(buckets, PROMPT, count, query, context)
    # A capped fallback can be too small, and then the step runs at its own size.
    batch, padded_context = max(batch, count), max(padded_context, context)
    padded_query = max(padded_query, query, device.config.min_query)
    size = device.config.block_size
    _compile_if_new(device, pack(PROMPT, batch, padded_query, padded_context))
    padded = nanoseconds(prompt_seconds(device.law, batch, padded_query, padded_context * size))
    unpadded = nanoseconds(prompt_seconds(device.law, count, query, context * size))
    _spend(device, pack(PROMPT, count, query, context), padded, unpadded, 1)


@compiled
def run_decodes(
    buckets: Buckets, device: Device, count: int, summed: int, extent: int, most_steps: int, until: int
) -> int:
    """The decode forward, repeated for up to `most_steps` steps or until a step ends after `until`.

    `summed` is the blocks of all sequences, and `extent` what attention is given to read.
    Returns the number of steps.
    """
    config, now = device.config, device.now
    known = now.buckets
    batch = max(find_bucket(buckets, DECODE, count, 1, summed * config.batch_lookup_sees_blocks)[0], count)
    blocks = find_bucket(buckets, DECODE, batch, 1, extent)[2]
    if blocks < extent:  # above the largest bucket, nearly every new count compiles
        blocks = max(extent, min(fallback_size(extent, 32), config.overflow_rounding_cap))
    _compile_if_new(device, pack(DECODE, batch, 1, blocks))
    by_tokens, size = config.decode_by_tokens, config.block_size
    padded = nanoseconds(decode_seconds(device.law, batch, blocks * (batch if by_tokens else size)))
    unpadded = nanoseconds(decode_seconds(device.law, count, extent * (count if by_tokens else size)))
    steps = most_steps if now.buckets == known else 1  # a new fallback may change the next lookup
    each = padded + nanoseconds(device.law.step)
    if now.clock + (steps - 1) * each >= until:
        steps = max(1, (until - now.clock + each - 1) // max(each, 1))
    _spend(device, pack(DECODE, count, 1, extent), padded, unpadded, steps)
    now.peak_decode_blocks = max(now.peak_decode_blocks, summed if by_tokens else max(summed, extent))
    return steps


@compiled
def _compile_if_new(device: Device, shape: int) -> None:
    now = device.now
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
