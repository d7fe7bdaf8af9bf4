"""The plugin's scheduler (vLLM V1): decodes and prompt chunks share each step's token budget."""

from autotune.predict.replay.defrag import defragment
from autotune.predict.replay.forward import run_prompts
from autotune.predict.replay.jit import compiled, entry_point
from autotune.predict.replay.lookup import find_bucket
from autotune.predict.replay.rows import arrange_rows
from autotune.predict.replay.scheduler.blocks import blocks_for, grow, has_room
from autotune.predict.replay.scheduler.prefix_cache import find_hits, publish
from autotune.predict.replay.scheduler.recurrent import (
    aligned_chunk,
    drop_old_states,
    drop_states,
    hits_with_state,
    publish_states,
    resume_state,
    take_state,
)
from autotune.predict.replay.scheduler.sequences import (
    admit,
    advance,
    first_waiting,
    next_arrival,
    preempt_last,
)
from autotune.predict.replay.state import (
    NEVER,
    PROMPT,
    Buckets,
    Device,
    Engine,
    Pool,
    PrefixIndex,
    Queue,
    Row,
)
from autotune.predict.replay.step import begin_step, can_step, decode, end_steps, record


@entry_point
def run(engine: Engine) -> None:
    queue, pool, prefixes, buckets, device = engine
    config, now = queue.config, queue.now
    while can_step(engine):
        begin_step(queue)
        earlier, steps = now.preemptions, 1
        scheduled, budget = schedule_running(queue, pool, prefixes)
        preempted = now.preemptions - earlier
        if not preempted:
            scheduled, budget = schedule_waiting(queue, pool, prefixes, scheduled, budget)
        if budget < config.max_num_batched_tokens:  # else only finished sequences are left, and nothing runs
            moved = defragment(queue, pool) if config.defrag_threshold != NEVER else 0
            chunks = prefill(queue, buckets, device, scheduled)
            settled = chunks + preempted + moved + now.leaving == 0
            steps = decode(queue, pool, buckets, device, scheduled, settled)
            # A moved block is read once and written once.
            token_seconds = device.law.kv_token + device.law.local_kv_token
            end_steps(device, steps, 2 * moved * config.block_size * token_seconds)
            if config.keep_steps:
                record(device.steps, queue, pool, 0, scheduled, steps, preempted)
        advance(queue, pool, 0, scheduled, steps)


@compiled
def schedule_running(queue: Queue, pool: Pool, prefixes: PrefixIndex) -> tuple[int, int]:
    """Returns how many sequences had their turn, and what is left of the token budget."""
    config, now = queue.config, queue.now
    scheduled, budget = 0, config.max_num_batched_tokens
    while scheduled < now.running and budget > 0:
        seq = queue.sequences[queue.order[scheduled]]
        seq.scheduled = 0 if seq.leaves_in else min(seq.tokens - seq.computed, budget, config.longest_chunk)
        if config.caches_states and seq.scheduled:
            _align(pool, seq)
        if not has_room(config, seq, seq.scheduled):
            states = config.state_groups * config.caches_states
            if blocks_for(config, seq.computed + seq.scheduled) - seq.blocks + states > now.free_blocks:
                preempt_last(queue, pool)
                continue
            _allocate(pool, prefixes, seq, states)
        seq.decoding = seq.scheduled == 1 and seq.computed >= seq.prompt
        if not seq.decoding:
            _publish(pool, prefixes, seq)
        budget -= seq.scheduled
        scheduled += 1
    return scheduled, budget


@compiled
def _align(pool: Pool, seq: Row) -> None:
    config, now = pool.config, pool.now
    seq.scheduled = aligned_chunk(config, seq, seq.computed, seq.scheduled)
    if seq.scheduled:
        drop_old_states(pool, seq)
    needed = blocks_for(config, seq.computed + seq.scheduled) - seq.blocks
    # vLLM would preempt a lone sequence for the states that it passed over, perhaps without end.
    if now.running == 1 and needed and needed + config.state_groups > now.free_blocks:
        drop_states(pool, seq, seq.blocks - 1)


@compiled
def _allocate(pool: Pool, prefixes: PrefixIndex, seq: Row, states: int) -> None:
    if states:
        take_state(pool, prefixes, seq)
    grow(pool, prefixes, seq, seq.scheduled)


@compiled
def _publish(pool: Pool, prefixes: PrefixIndex, seq: Row) -> None:
    publish(pool, prefixes, seq)
    if pool.config.caches_states:
        publish_states(pool, prefixes, seq)


@compiled
def schedule_waiting(
    queue: Queue, pool: Pool, prefixes: PrefixIndex, scheduled: int, budget: int
) -> tuple[int, int]:
    """Goes on from `schedule_running`, and returns the same."""
    config, now = queue.config, queue.now
    most = 1 if config.first_runs_alone and now.steps == 0 else config.max_num_seqs
    while budget > 0 and now.running < most and next_arrival(queue) <= now.seen_until:
        seq = first_waiting(queue)
        hits, free_hits = find_hits(pool, prefixes, seq)
        if config.caches_states:
            hits, free_hits = hits_with_state(pool, prefixes, seq, hits)
        cached = hits * config.block_size
        wanted = min(seq.tokens - cached, config.longest_chunk)
        seq.scheduled = min(wanted, budget) if config.chunked_prefill or wanted <= budget else 0
        if config.caches_states:
            seq.scheduled = aligned_chunk(config, seq, cached, seq.scheduled)
        must_fit = seq.tokens if config.reserve_whole_prompt else cached + seq.scheduled
        needed = blocks_for(config, must_fit) - hits + free_hits + config.state_groups
        if seq.scheduled == 0 or needed > now.free_blocks:
            break
        seq.decoding = seq.scheduled == 1 and cached >= seq.prompt
        admit(pool, seq, hits)
        resume_state(pool, seq, hits)
        _allocate(pool, prefixes, seq, config.state_groups)
        _publish(pool, prefixes, seq)
        budget -= seq.scheduled
        scheduled += 1
    return scheduled, budget


@compiled
def prefill(queue: Queue, buckets: Buckets, device: Device, scheduled: int) -> int:
    """Run the step's prompt chunks, in order and in as few batches as allowed. Returns their number."""
    config = queue.config
    chunks = count = query = context = ids = 0
    order = queue.order
    if config.max_prompt_batch > 1:
        arrange_rows(queue, scheduled)
        order, scheduled = queue.rows, queue.now.rows
    for index in range(scheduled):
        seq = queue.sequences[order[index]]
        if seq.decoding or seq.scheduled == 0:
            continue
        its_context = 0 if config.pooling else -(-seq.computed // config.prompt_block_size)
        apart = config.context_runs_alone and count > 0 and context + its_context > 0
        # The runner also tries the first chunk against the empty batch, which can add a fallback.
        if (apart or not _fits_one_batch(buckets, count + 1, max(query, seq.scheduled))) and count > 0:
            run_prompts(buckets, device, count, query, context, ids)
            count = query = context = 0
        count, query, context = count + 1, max(query, seq.scheduled), max(context, its_context)
        ids = seq.prompt * config.pooling
        chunks += 1
    if count > 0:
        run_prompts(buckets, device, count, query, context, ids)
    return chunks


@compiled
def _fits_one_batch(buckets: Buckets, count: int, query: int) -> bool:
    config = buckets.config
    if count > config.max_prompt_batch:
        return False
    batch, padded_query, _ = find_bucket(buckets, PROMPT, count, query, 0)
    return bool(batch <= config.max_prompt_batch and batch * padded_query <= config.max_num_batched_tokens)
