"""What both schedulers do with sequences: take them in, preempt them, advance and finish them."""

from autotune.predict.replay.blocks import append_block, release
from autotune.predict.replay.jit import compiled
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
        seq.request = now.taken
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
    release(pool, queue.sequences[queue.order[queue.now.running]])


@compiled
def advance(queue: Queue, pool: Pool, first: int, end: int, steps: int) -> None:
    """Account for the tokens that the sequences first..end computed, and let the finished leave."""
    now, order = queue.now, queue.order
    finished = 0
    for index in range(first, end):
        seq = queue.sequences[order[index]]
        seq.computed += seq.scheduled * steps
        if seq.computed < seq.tokens:
            continue
        if seq.tokens == seq.prompt:
            queue.requests[seq.request].first_token_at = now.clock
        seq.tokens = seq.computed + 1
        if seq.tokens == seq.final_tokens:
            queue.requests[seq.request].finished_at = now.clock
            release(pool, seq)
            finished += 1
    if finished:
        _vacate(queue, first, finished)


@compiled
def _vacate(queue: Queue, first: int, finished: int) -> None:
    now, order = queue.now, queue.order
    kept = first
    for index in range(first, now.active):
        seq = queue.sequences[order[index]]
        if seq.tokens < seq.final_tokens:
            order[kept], order[index] = order[index], order[kept]
            kept += 1
    now.active -= finished
    now.running -= finished
    # Under a fixed concurrency, each answer frees a client to send the next request.
    for _ in range(min(finished, len(queue.requests) - now.sent)):
        queue.requests[now.sent].sent_at = now.clock
        now.sent += 1
