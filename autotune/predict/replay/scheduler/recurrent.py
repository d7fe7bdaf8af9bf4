"""A hybrid's recurrent state: one block from the same pool for each group of layers.

Without prefix caching a sequence keeps one state. With it, it takes a new one with each step that enters
a further block, and a later request can start only where such a state is still cached.
"""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.scheduler.blocks import blocks_for, evict_next, hold, let_go, private_key, share
from autotune.predict.replay.scheduler.prefix_cache import shared_key
from autotune.predict.replay.state import NO_KEY, Pool, PrefixIndex, Row


@compiled
def aligned_chunk(config: Row, seq: Row, start: int, tokens: int) -> int:
    """The prompt chunk, cut so that it ends where a state can be cached. It may be empty."""
    prompt_end, size = max(seq.prompt, seq.tokens - 1), config.block_size
    if start >= prompt_end:
        return tokens
    if config.chunk_alignment:
        return tokens if start + tokens >= prompt_end else tokens - tokens % config.chunk_alignment
    last_full, end = seq.tokens - seq.tokens % size, start + tokens
    if end < last_full:
        end -= end % size
    next_block = (start // size + 1) * size if start % size else 0
    shared = start + (seq.shared_tokens - start) // size * size if seq.shared_tokens < end else 0
    for stop in (next_block if next_block <= last_full else 0, last_full, shared):
        if start < stop < end:
            end = stop
    return max(end - start, 0)


@compiled
def take_state(pool: Pool, prefixes: PrefixIndex, seq: Row) -> None:
    """For the step's tokens, before the sequence's own blocks grow."""
    config = pool.config
    index = blocks_for(config, seq.computed + seq.scheduled) - 1 if config.caches_states else 0
    seq.last_state = seq.blocks - 1
    for group in range(config.state_groups):
        block_id = evict_next(pool, prefixes)
        hold(pool, block_id)
        pool.states[seq.slot, index, group] = block_id


@compiled
def drop_old_states(pool: Pool, seq: Row) -> None:
    """As vLLM does it: under async scheduling some are passed over, and stay until the request ends."""
    needed = (seq.computed - seq.in_flight - 1) // pool.config.block_size
    for group in range(pool.config.state_groups):
        index = needed - 1
        while index >= 0 and pool.states[seq.slot, index, group] > 0:
            _drop_state(pool, seq, index, group)
            index -= 1
        if 0 <= seq.last_state < needed:
            _drop_state(pool, seq, seq.last_state, group)


@compiled
def drop_states(pool: Pool, seq: Row, below: int) -> None:
    for group in range(pool.config.state_groups):
        for index in range(min(below, pool.states.shape[1]) - 1, -1, -1):
            _drop_state(pool, seq, index, group)


@compiled
def _drop_state(pool: Pool, seq: Row, index: int, group: int) -> None:
    block_id = pool.states[seq.slot, index, group]
    if block_id > 0:
        pool.states[seq.slot, index, group] = -block_id
        full = pool.config.caches_states and (index + 1) * pool.config.block_size <= seq.computed
        if full and pool.blocks[block_id].key == NO_KEY:
            pool.blocks[block_id].key = private_key(pool, seq, index) - 1 - group
        let_go(pool, block_id, full, 0)


@compiled
def publish_states(pool: Pool, prefixes: PrefixIndex, seq: Row) -> None:
    size = pool.config.block_size
    for index in range(seq.computed // size, (seq.computed + seq.scheduled) // size):
        key = shared_key(pool.config, prefixes, seq, index)
        if key != NO_KEY and pool.states[seq.slot, index, 0] > 0:
            for group in range(pool.config.state_groups):
                block_id = pool.states[seq.slot, index, group]
                pool.blocks[block_id].published = pool.now.steps
                share(pool, prefixes, block_id, key + 1 + group)


@compiled
def hits_with_state(pool: Pool, prefixes: PrefixIndex, seq: Row, hits: int) -> tuple[int, int]:
    """How many of the attention hits can be used, and the free blocks that those and their state take.

    A state that this very step computes cannot be read yet, and then no cache is large enough.
    """
    config, usable, free = pool.config, hits, 0
    while usable and not _find_state(pool, prefixes, seq, usable - 1):
        usable -= 1
    seq.shared_tokens = hits * config.block_size if usable < hits else 0
    for index in range(usable):
        free += pool.blocks[pool.tables[seq.slot, index]].users == 0
    for group in range(config.state_groups if usable else 0):
        block = pool.blocks[-pool.states[seq.slot, usable - 1, group]]
        free += config.usable_blocks if block.published == pool.now.steps else block.users == 0
    return usable, free


@compiled
def _find_state(pool: Pool, prefixes: PrefixIndex, seq: Row, index: int) -> bool:
    key = shared_key(pool.config, prefixes, seq, index)
    for group in range(pool.config.state_groups):
        wanted = private_key(pool, seq, index) - 1 - group
        if key != NO_KEY:
            wanted = key + 1 + group
            pool.states[seq.slot, index, group] = -prefixes.block_of_key[wanted]
        if pool.blocks[-pool.states[seq.slot, index, group]].key != wanted:
            return False
    return True


@compiled
def resume_state(pool: Pool, seq: Row, hits: int) -> None:
    for group in range(pool.config.state_groups if hits else 0):
        block_id = -pool.states[seq.slot, hits - 1, group]
        pool.states[seq.slot, hits - 1, group] = block_id
        hold(pool, block_id)
