"""The fork's scheduler (vLLM V0): a step is whole prompts if any can start, and otherwise decodes."""

from autotune.predict.replay.forward import run_prompts
from autotune.predict.replay.jit import compiled, entry_point
from autotune.predict.replay.lookup import MISS, find_bucket, first_cover, unpack
from autotune.predict.replay.scheduler.blocks import blocks_for, grow, has_room
from autotune.predict.replay.scheduler.prefix_cache import find_hits, publish
from autotune.predict.replay.scheduler.sequences import (
    admit,
    advance,
    first_waiting,
    next_arrival,
    preempt_last,
)
from autotune.predict.replay.state import PROMPT, Buckets, Device, Engine, Pool, PrefixIndex, Queue
from autotune.predict.replay.step import begin_step, can_step, decode, end_steps, record


@entry_point
def run(engine: Engine) -> None:
    queue, pool, prefixes, buckets, device = engine
    now = queue.now
    while can_step(engine):
        begin_step(queue)
        first, earlier, steps = now.running, now.preemptions, 1
        schedule_prompts(queue, pool, prefixes, buckets)
        if now.running > first:
            prefill(queue, pool, prefixes, buckets, device, first)
        else:
            first = 0
            schedule_decodes(queue, pool, prefixes)
            settled = now.preemptions == earlier and now.free_blocks > 0
            steps = decode(queue, pool, buckets, device, now.running, settled)
        end_steps(device, steps, 0.0)
        if queue.config.keep_steps:
            record(device.steps, queue, pool, first, now.running, steps, now.preemptions - earlier)
        advance(queue, pool, first, now.running, steps)


@compiled
def schedule_prompts(queue: Queue, pool: Pool, prefixes: PrefixIndex, buckets: Buckets) -> None:
    config, now = queue.config, queue.now
    count = longest = tokens = 0
    while now.running < config.max_num_seqs and next_arrival(queue) <= now.clock:
        seq = first_waiting(queue)
        if now.free_blocks - blocks_for(config, seq.tokens) < config.watermark:
            break
        hits, _ = find_hits(pool, prefixes, seq)
        seq.scheduled, seq.decoding = seq.tokens - hits * config.block_size, False
        count, longest, tokens = count + 1, max(longest, seq.tokens), tokens + seq.scheduled
        fits = tokens <= config.max_num_batched_tokens and _fits_when_padded(buckets, count, longest)
        if count > 1 and not fits:
            break
        admit(pool, seq, hits)
        grow(pool, prefixes, seq, seq.scheduled)


@compiled
def _fits_when_padded(buckets: Buckets, count: int, longest: int) -> bool:
    config = buckets.config
    if not config.padding_aware:
        return True
    if count > config.max_prompt_batch:
        return False
    if config.pads_by_table or count == 1:
        batch, query, _ = find_bucket(buckets, PROMPT, count, longest, 0)
    else:
        bucket = first_cover(buckets, PROMPT, count, longest, 0)
        if bucket == MISS:
            return False
        batch, query, _ = unpack(bucket)
    return bool(batch * query <= config.max_num_batched_tokens)


@compiled
def prefill(
    queue: Queue, pool: Pool, prefixes: PrefixIndex, buckets: Buckets, device: Device, first: int
) -> None:
    query = context = 0
    for index in range(first, queue.now.running):
        seq = queue.sequences[queue.order[index]]
        query, context = max(query, seq.scheduled), max(context, blocks_for(queue.config, seq.computed))
        publish(pool, prefixes, seq)  # only now: prompts of one batch do not hit each other
    if queue.config.pads_by_table:
        context = 0  # these releases' shapes have no such dimension
    run_prompts(buckets, device, queue.now.running - first, query, context, 0)


@compiled
def schedule_decodes(queue: Queue, pool: Pool, prefixes: PrefixIndex) -> None:
    scheduled = 0
    while scheduled < queue.now.running:
        # This block manager wants a free block for every decode, needed or not.
        if queue.now.free_blocks == 0:
            preempt_last(queue, pool)
            continue
        seq = queue.sequences[queue.order[scheduled]]
        seq.scheduled, seq.decoding = 1, True
        if not has_room(queue.config, seq, 1):
            grow(pool, prefixes, seq, 1)
        scheduled += 1
