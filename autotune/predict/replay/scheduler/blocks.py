"""KV blocks: the free queue and each sequence's block table."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.state import GROUP, LOWEST_FIRST, NO_KEY, TO_BACK, Pool, PrefixIndex, Row, Rows


@compiled
def blocks_for(config: Row, tokens: int) -> int:
    count: int = (tokens + config.block_size - 1) // config.block_size
    return count


@compiled
def has_room(config: Row, seq: Row, tokens: int) -> bool:
    """Whether the sequence's own blocks hold this many more tokens."""
    fits: bool = seq.computed + tokens <= seq.blocks * config.block_size
    return fits


@compiled
def grow(pool: Pool, prefixes: PrefixIndex, seq: Row, tokens: int) -> None:
    """Give the sequence blocks for this many more tokens. Enough must be free."""
    while not has_room(pool.config, seq, tokens):
        append_block(pool, seq, evict_next(pool, prefixes))


@compiled
def evict_next(pool: Pool, prefixes: PrefixIndex) -> int:
    """The next free block, which the prefix cache now forgets."""
    block_id = _next_free(pool)
    block = pool.blocks[block_id]
    if block.key >= 0:
        pool.blocks[block.older].newer, pool.blocks[block.newer].older = block.newer, block.older
        if prefixes.block_of_key[block.key] == block_id:
            prefixes.block_of_key[block.key] = 0 if block.newer == block_id else block.newer
    block.key = NO_KEY
    return block_id


@compiled
def share(pool: Pool, prefixes: PrefixIndex, block_id: int, key: int) -> None:
    """Let other requests find the block. If several hold the same, they find the oldest."""
    block, oldest = pool.blocks[block_id], prefixes.block_of_key[key]
    block.key = key
    if oldest:
        block.older, block.newer = pool.blocks[oldest].older, oldest
    else:
        block.older, block.newer = block_id, block_id
        prefixes.block_of_key[key] = block_id
    pool.blocks[block.older].newer = block_id
    pool.blocks[block.newer].older = block_id


@compiled
def hold(pool: Pool, block_id: int) -> None:
    block = pool.blocks[block_id]
    if block.users == 0:
        pool.blocks[block.before].after = block.after
        pool.blocks[block.after].before = block.before
        pool.now.free_blocks -= 1
        pool.blocks[block.place // GROUP].held_in_group += 1
    block.users += 1


@compiled
def let_go(pool: Pool, block_id: int, cached: bool, front: int) -> int:
    """A block that the prefix cache cannot reuse may join the queue after `front`. Returns the new front."""
    block, now = pool.blocks[block_id], pool.now
    block.users -= 1
    if block.users:
        return front
    now.free_blocks += 1
    pool.blocks[block.place // GROUP].held_in_group -= 1
    now.lowest_free = min(now.lowest_free, block_id)
    to_back = cached or pool.config.free_order == TO_BACK
    _link_after(pool.blocks, pool.blocks[0].before if to_back else front, block_id)
    return front if to_back else block_id


@compiled
def append_block(pool: Pool, seq: Row, block_id: int) -> None:
    hold(pool, block_id)
    pool.tables[seq.slot, seq.blocks] = block_id
    seq.blocks += 1
    seq.top_place = max(seq.top_place, pool.blocks[block_id].place)


@compiled
def release(pool: Pool, seq: Row) -> None:
    """Free the table's blocks, the last first. Those that the prefix cache can reuse go last."""
    config = pool.config
    # A token that is still being computed is not known, and so names no block.
    known = seq.computed - (seq.in_flight if seq.decoding else 0)
    cached = known // config.block_size if config.prefix_caching else 0
    front = 0
    for index in range(seq.blocks - 1, -1, -1):
        block_id = pool.tables[seq.slot, index]
        if index < cached and pool.blocks[block_id].key == NO_KEY:
            pool.blocks[block_id].key = private_key(pool, seq, index)
        front = let_go(pool, block_id, index < cached, front)
    seq.blocks = seq.computed = seq.top_place = seq.in_flight = 0


@compiled
def private_key(pool: Pool, seq: Row, index: int) -> int:
    """The key of a block that only its own request can hit, after a preemption. Its states' lie below."""
    key: int = NO_KEY - 1 - (seq.request * pool.tables.shape[1] + index) * (1 + pool.config.state_groups)
    return key


@compiled
def _next_free(pool: Pool) -> int:
    block_id: int = pool.blocks[0].after
    if pool.config.free_order == LOWEST_FIRST:
        block_id = pool.now.lowest_free
        while pool.blocks[block_id].users:
            block_id += 1
        pool.now.lowest_free = block_id + 1
    return block_id


@compiled
def _link_after(blocks: Rows, before: int, block_id: int) -> None:
    after = blocks[before].after
    blocks[block_id].before, blocks[block_id].after = before, after
    blocks[before].after = blocks[after].before = block_id
