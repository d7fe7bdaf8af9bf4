"""KV blocks: the free queue and each sequence's block table."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.state import LOWEST_FIRST, NO_KEY, TO_BACK, Pool, PrefixIndex, Row, Rows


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
        block_id = _next_free(pool)
        block = pool.blocks[block_id]
        if block.key >= 0 and prefixes.block_of_key[block.key] == block_id:
            prefixes.block_of_key[block.key] = 0
        block.key = NO_KEY
        append_block(pool, seq, block_id)


@compiled
def append_block(pool: Pool, seq: Row, block_id: int) -> None:
    block = pool.blocks[block_id]
    if block.users == 0:
        pool.blocks[block.before].after = block.after
        pool.blocks[block.after].before = block.before
        pool.now.free_blocks -= 1
    block.users += 1
    pool.tables[seq.slot, seq.blocks] = block_id
    seq.blocks += 1
    seq.top_place = max(seq.top_place, block.place)


@compiled
def release(pool: Pool, seq: Row) -> None:
    """Free the table's blocks, the last first. Those that the prefix cache can reuse go last."""
    config, now = pool.config, pool.now
    cached = seq.computed // config.block_size if config.prefix_caching else 0
    front = 0
    for index in range(seq.blocks - 1, -1, -1):
        block_id = pool.tables[seq.slot, index]
        block = pool.blocks[block_id]
        block.users -= 1
        if block.users:
            continue
        if index < cached and block.key == NO_KEY:
            block.key = private_key(pool, seq, index)
        if index < cached or config.free_order == TO_BACK:
            _link_after(pool.blocks, pool.blocks[0].before, block_id)
        else:
            _link_after(pool.blocks, front, block_id)
            front = block_id
        now.free_blocks += 1
        now.lowest_free = min(now.lowest_free, block_id)
    seq.blocks = seq.computed = seq.top_place = 0


@compiled
def private_key(pool: Pool, seq: Row, index: int) -> int:
    """The key of a block that only its own request can hit, after a preemption."""
    key: int = NO_KEY - 1 - (seq.request * pool.tables.shape[1] + index)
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
