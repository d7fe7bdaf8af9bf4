"""The parts of a step that follow scheduling, and are the same for both schedulers."""

from autotune.predict.replay.forward import nanoseconds, run_decodes
from autotune.predict.replay.jit import compiled
from autotune.predict.replay.sequences import next_arrival
from autotune.predict.replay.state import NEVER, Buckets, Device, Engine, Pool, Queue, Rows


@compiled
def can_step(engine: Engine) -> bool:
    """False when all requests are done, or a list is nearly full and Python must make room."""
    now = engine.queue.now
    room = min(
        len(engine.buckets.listed) - now.buckets,
        len(engine.device.ready) - now.ready_shapes,
        len(engine.device.forwards) // 2 - now.counted_shapes,
        len(engine.steps) - now.step_rows,
    )
    unfinished = now.active > 0 or now.taken < len(engine.queue.requests)
    return bool(unfinished and room >= engine.queue.config.rows_per_step)


@compiled
def decode(queue: Queue, buckets: Buckets, device: Device, end: int, settled: bool) -> int:
    """Run the decodes among the first `end` sequences. Returns the number of steps taken.

    When the batch is `settled`, its step repeats unchanged until a sequence needs a block or
    ends, or a request arrives. Those steps are taken at once, which is most of the replay's speed.
    """
    config = queue.config
    count = summed = longest = top_place = 0
    steps = NEVER if settled else 1
    for index in range(end):
        seq = queue.sequences[queue.order[index]]
        if seq.decoding:
            count += 1
            summed += seq.blocks
            longest = max(longest, seq.blocks)
            top_place = max(top_place, seq.top_place)
            steps = min(steps, min(seq.blocks * config.block_size, seq.final_tokens - 1) - seq.computed)
    if count == 0:
        return 1
    extent = summed
    if config.decode_by_tokens:
        extent = longest * config.block_size
    elif config.contiguous_pa:
        extent = max(top_place + 1, summed * config.at_least_summed_blocks)
    # A request that already waits was refused, and will be until the batch changes.
    arrival = next_arrival(queue)
    until = arrival if arrival > queue.now.step_began else NEVER
    return run_decodes(buckets, device, count, summed, extent, steps, until)


@compiled
def begin_step(queue: Queue) -> None:
    now = queue.now
    if now.running == 0:
        now.clock = max(now.clock, next_arrival(queue))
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
        else:
            row = rows[now.step_rows]
            row.repeats, row.query, row.context = 0, seq.scheduled, seq.computed
            now.step_rows += 1
    row = rows[now.step_rows]
    row.repeats, row.decodes, row.decode_blocks = steps, decodes, summed
    row.max_block_id, row.preempted = max_block_id, preempted
    now.step_rows += 1
