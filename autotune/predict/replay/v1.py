"""The plugin's scheduler (vLLM V1): decodes and prompt chunks share each step's token budget."""

from autotune.predict.replay.blocks import blocks_for, grow, has_room
from autotune.predict.replay.defrag import defragment
from autotune.predict.replay.forward import run_prompts
from autotune.predict.replay.jit import compiled, entry_point
from autotune.predict.replay.lookup import find_bucket
from autotune.predict.replay.prefix_cache import find_hits, publish
from autotune.predict.replay.sequences import (
    admit,
    advance,
    first_waiting,
    next_arrival,
    preempt_last,
)
from autotune.predict.replay.state import NEVER, PROMPT, Buckets, Device, Engine, Pool, PrefixIndex, Queue
from autotune.predict.replay.step import begin_step, can_step, decode, end_steps, record


@entry_point
def run(engine: Engine) -> None:
    queue, pool, prefixes, buckets, device, step_rows = engine
    config, now = queue.config, queue.now
    while can_step(engine):
        begin_step(queue)
        earlier = now.preemptions
        scheduled, budget = schedule_running(queue, pool, prefixes)
        preempted = now.preemptions - earlier
        if not preempted:
            scheduled += schedule_waiting(queue, pool, prefixes, budget)
        moved = defragment(queue, pool) if config.defrag_threshold != NEVER else 0
        chunks = prefill(queue, buckets, device, scheduled)
        steps = decode(queue, buckets, device, scheduled, chunks + preempted + moved == 0)
        # A moved block is read once and written once.
        end_steps(device, steps, 2 * moved * config.block_size * device.law.kv_token)
        if config.keep_steps:
            record(step_rows, queue, pool, 0, scheduled, steps, preempted)
        advance(queue, pool, 0, scheduled, steps)


@compiled
def schedule_running(queue: Queue, pool: Pool, prefixes: PrefixIndex) -> tuple[int, int]:
    """Returns how many sequences run, and what is left of the token budget."""
    config, now = queue.config, queue.now
    scheduled, budget = 0, config.max_num_batched_tokens
    while scheduled < now.running and budget > 0:
        seq = queue.sequences[queue.order[scheduled]]
        seq.scheduled = min(seq.tokens - seq.computed, budget)
        if not has_room(config, seq, seq.scheduled):
            if blocks_for(config, seq.computed + seq.scheduled) - seq.blocks > now.free_blocks:
                preempt_last(queue, pool)
                continue
            grow(pool, prefixes, seq, seq.scheduled)
        seq.decoding = seq.scheduled == 1 and seq.computed >= seq.prompt
        if not seq.decoding:
            publish(pool, prefixes, seq)
        budget -= seq.scheduled
        scheduled += 1
    return scheduled, budget


@compiled
def schedule_waiting(queue: Queue, pool: Pool, prefixes: PrefixIndex, budget: int) -> int:
    """Returns how many sequences were admitted."""
    config, now = queue.config, queue.now
    admitted = 0
    while budget > 0 and now.running < config.max_num_seqs and next_arrival(queue) <= now.clock:
        seq = first_waiting(queue)
        hits, free_hits = find_hits(pool, prefixes, seq)
        cached = hits * config.block_size
        seq.scheduled = min(seq.tokens - cached, budget)
        must_fit = seq.tokens if config.reserve_whole_prompt else cached + seq.scheduled
        if blocks_for(config, must_fit) - hits + free_hits > now.free_blocks:
            break
        seq.decoding = seq.scheduled == 1 and cached >= seq.prompt
        admit(pool, seq, hits)
        grow(pool, prefixes, seq, seq.scheduled)
        publish(pool, prefixes, seq)
        budget -= seq.scheduled
        admitted += 1
    return admitted


@compiled
def prefill(queue: Queue, buckets: Buckets, device: Device, scheduled: int) -> int:
    """Run the step's prompt chunks, in order and in as few batches as allowed. Returns their number."""
    chunks = count = query = context = 0
    for index in range(scheduled):
        seq = queue.sequences[queue.order[index]]
        if seq.decoding:
            continue
        its_context = blocks_for(queue.config, seq.computed)
        apart = queue.config.context_runs_alone and count > 0 and context + its_context > 0
        # The runner also tries the first chunk against the empty batch, which can add a fallback.
        if (apart or not _fits_one_batch(buckets, count + 1, max(query, seq.scheduled))) and count > 0:
            run_prompts(buckets, device, count, query, context)
            count = query = context = 0
        count, query, context = count + 1, max(query, seq.scheduled), max(context, its_context)
        chunks += 1
    if count > 0:
        run_prompts(buckets, device, count, query, context)
    return chunks


@compiled
def _fits_one_batch(buckets: Buckets, count: int, query: int) -> bool:
    config = buckets.config
    if count > config.max_prompt_batch:
        return False
    batch, padded_query, _ = find_bucket(buckets, PROMPT, count, query, 0)
    return bool(batch <= config.max_prompt_batch and batch * padded_query <= config.max_num_batched_tokens)
