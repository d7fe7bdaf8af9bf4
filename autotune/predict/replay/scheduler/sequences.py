"""What both schedulers do with sequences: take them in, preempt them, advance and finish them."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.scheduler.blocks import append_block, release
from autotune.predict.replay.scheduler.recurrent import drop_states
from autotune.predict.replay.state import NEVER, Pool, Queue, Row


@compiled
def next_arrival(queue: Queue) -> int:
    """When the waiting queue next has a request. In the past if it has one now."""
    now = queue.now
    if now.active > now.running:
        return 0
    return queue.requests[now.taken].sent_at if now.taken < now.sent else NEVER


@compiled
def first_waiting(queue: Queue) -> Row:
    now = queue.now
    seq = queue.sequences[queue.order[now.running]]
    if now.active == now.running:
        request = queue.requests[now.taken]
        seq.request, seq.has_row, seq.has_run = now.taken, False, False
        seq.prompt = seq.tokens = request.prompt
        seq.final_tokens = request.prompt + request.output
        now.taken += 1
        now.active += 1
    return seq


@compiled
def admit(pool: Pool, seq: Row, hits: int) -> None:
    """Start the first waiting sequence from the cached blocks that `find_hits` put in its table."""
    for index in range(hits):
        append_block(pool, seq, pool.tables[seq.slot, index])
    seq.computed = hits * pool.config.block_size
    pool.now.running += 1


@compiled
def preempt_last(queue: Queue, pool: Pool) -> None:
    """It keeps its generated tokens, and computes everything again when it comes back."""
    queue.now.running -= 1
    queue.now.preemptions += 1
    _free(pool, queue.sequences[queue.order[queue.now.running]])


@compiled
def _free(pool: Pool, seq: Row) -> None:
    if pool.config.state_groups:
        drop_states(pool, seq, seq.blocks)
    release(pool, seq)


@compiled
def advance(queue: Queue, pool: Pool, first: int, end: int, steps: int) -> None:
    """Account for the tokens that the sequences first..end computed, and let the finished leave."""
    config, now = queue.config, queue.now
    for index in range(first, end):
        seq = queue.sequences[queue.order[index]]
        seq.computed += seq.scheduled * steps
        seq.in_flight = seq.scheduled * config.async_scheduling
        # The runner pools a prompt at its first chunk.
        if seq.scheduled == 0 or (seq.computed < seq.tokens and not config.pooling):
            continue
        if seq.tokens == seq.prompt:
            queue.requests[seq.request].first_token_at = now.clock
        seq.tokens = max(seq.computed, seq.tokens) + 1
        if seq.tokens == seq.final_tokens:
            _finish(queue, seq)
    if now.leaving:
        _vacate(queue, pool)


@compiled
def _finish(queue: Queue, seq: Row) -> None:
    """Under async scheduling the next step is already scheduled, without this sequence's slot and blocks."""
    now = queue.now
    queue.requests[seq.request].finished_at = now.clock
    seq.leaves_in = 1 + queue.config.async_scheduling
    now.leaving += 1
    # Under a fixed concurrency, each answer frees a client to send the next request.
    if now.sent < len(queue.requests):
        queue.requests[now.sent].sent_at = now.clock
        now.sent += 1


@compiled
def _vacate(queue: Queue, pool: Pool) -> None:
    now, order = queue.now, queue.order
    kept, running = 0, now.running
    for index in range(now.active):
        seq = queue.sequences[order[index]]
        if seq.leaves_in == 1:
            seq.in_flight = 0
            _free(pool, seq)
            now.leaving -= 1
            now.running -= index < running
        else:
            order[kept], order[index] = order[index], order[kept]
            kept += 1
        seq.leaves_in = max(seq.leaves_in - 1, 0)
    now.active = kept
