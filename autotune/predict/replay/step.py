"""The parts of a step that follow scheduling, and are the same for both schedulers."""

from autotune.predict.replay.forward import nanoseconds, run_decodes
from autotune.predict.replay.jit import compiled
from autotune.predict.replay.scheduler.sequences import next_arrival
from autotune.predict.replay.state import CHUNK_ROW, NEVER, Buckets, Device, Engine, Pool, Queue, Row, Rows

_STEPS_WITH_TWO_STATES = 3  # in a new block, before a hybrid lets go of the last one's state


@compiled
def can_step(engine: Engine) -> bool:
    """False when all requests are done, or a list is nearly full and Python must make room."""
    now = engine.queue.now
    room = min(
        len(engine.buckets.listed) - now.buckets,
        len(engine.device.ready) - now.ready_shapes,
        len(engine.device.forwards) // 2 - now.counted_shapes,
        len(engine.device.steps) - now.step_rows,
    )
    unfinished = now.active > 0 or now.taken < len(engine.queue.requests)
    return bool(unfinished and room >= engine.queue.config.rows_per_step)


@compiled
def decode(queue: Queue, pool: Pool, buckets: Buckets, device: Device, end: int, settled: bool) -> int:
    """Run the decodes among the first `end` sequences. Returns the number of steps taken.

    When the batch is `settled`, its step repeats unchanged until a sequence needs a block or
    ends, or a request arrives. Those steps are taken at once, which is most of the replay's speed.
    """
    config = queue.config
    count = summed = longest = top_id = window = 0
    steps, size = NEVER if settled else 1, config.decode_block_size
    for index in range(end):
        seq = queue.sequences[queue.order[index]]
        if seq.decoding:
            blocks, its_top = seq.blocks, seq.top_place
            if size != config.block_size:
                blocks, its_top = _in_kernel_blocks(pool, seq)
            count += 1
            summed += blocks
            longest = max(longest, blocks)
            top_id = max(top_id, its_top)
            steps = min(steps, min(blocks * size, seq.final_tokens - 1) - seq.computed)
            if config.window_blocks:
                window = _widened(pool, seq, window)
            if config.caches_states and seq.computed % config.block_size < _STEPS_WITH_TWO_STATES:
                steps = 1
    if count == 0:
        return 1
    extent = summed
    if config.decode_by_tokens:
        extent = longest * size
    elif config.contiguous_pa:
        extent = max(top_id + 1, summed * config.at_least_summed_blocks)
    # A request that already waits was refused, and will be until the batch changes.
    arrival = next_arrival(queue)
    until = arrival if arrival > queue.now.seen_until else NEVER
    return run_decodes(buckets, device, count, summed, extent, window, steps, until)


@compiled
def _in_kernel_blocks(pool: Pool, seq: Row) -> tuple[int, int]:
    """A hybrid's blocks are split for the kernel. Returns how many of those it reads, and the highest id."""
    size = pool.config.decode_block_size
    blocks, parts = seq.computed // size + 1, pool.config.block_size // size
    last_is_top = pool.blocks[pool.tables[seq.slot, seq.blocks - 1]].place == seq.top_place
    return blocks, seq.top_place * parts + ((blocks - 1) % parts if last_is_top else parts - 1)


@compiled
def _widened(pool: Pool, seq: Row, window: int) -> int:
    """The extent of the second block list, with this sequence's window or chunk in it."""
    config = pool.config
    size = config.window_blocks
    blocks: int = (seq.blocks - 1) % size + 1 if config.chunked_attention else min(seq.blocks, size)
    if not config.window_by_highest_id:
        return window + blocks
    for entry in range(seq.blocks - blocks, seq.blocks):
        window = max(window, pool.blocks[pool.tables[seq.slot, entry]].place + 1)
    return window


@compiled
def begin_step(queue: Queue) -> None:
    """Under async scheduling, a step was scheduled when the one before it began."""
    now = queue.now
    if now.running == 0:
        now.clock = max(now.clock, next_arrival(queue))
    now.seen_until = now.step_began if queue.config.async_scheduling and now.running else now.clock
    now.step_began = now.clock


@compiled
def end_steps(device: Device, steps: int, other_seconds: float) -> None:
    fixed = steps * nanoseconds(device.law.step) + nanoseconds(other_seconds)
    device.now.clock += fixed
    device.now.fixed_time += fixed
    device.now.steps += steps


@compiled
def record(rows: Rows, queue: Queue, pool: Pool, first: int, end: int, steps: int, preempted: int) -> None:
    """Note the step as the scheduler sees it: block ids are its own, not the defragmenter's."""
    now = queue.now
    decodes = summed = max_block_id = 0
    for index in range(first, end):
        seq = queue.sequences[queue.order[index]]
        if seq.decoding:
            decodes += 1
            summed += seq.blocks
            for entry in range(seq.blocks):
                max_block_id = max(max_block_id, pool.tables[seq.slot, entry])
        elif seq.scheduled:
            row = rows[now.step_rows]
            row.repeats, row.query, row.context = CHUNK_ROW, seq.scheduled, seq.computed
            now.step_rows += 1
    row = rows[now.step_rows]
    row.repeats, row.decodes, row.decode_blocks = steps, decodes, summed
    row.max_block_id, row.preempted = max_block_id, preempted
    now.step_rows += 1
