"""Prefix caching: full blocks stay findable by their content until they are reused."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.scheduler.blocks import blocks_for, private_key, share
from autotune.predict.replay.state import NO_KEY, Pool, PrefixIndex, Row


@compiled
def find_hits(pool: Pool, prefixes: PrefixIndex, seq: Row) -> tuple[int, int]:
    """Put a waiting sequence's cached blocks in its table. Returns how many, and how many are free."""
    hits = free = 0
    # The last token is always computed, since it yields the next one.
    while pool.config.prefix_caching and (hits + 1) * pool.config.block_size < seq.tokens:
        key = shared_key(pool.config, prefixes, seq, hits)
        if key == NO_KEY:
            key, block_id = private_key(pool, seq, hits), pool.tables[seq.slot, hits]
        else:
            block_id = prefixes.block_of_key[key]
        if pool.blocks[block_id].key != key:
            break
        pool.tables[seq.slot, hits] = block_id
        hits += 1
        free += pool.blocks[block_id].users == 0
    return hits, free


@compiled
def publish(pool: Pool, prefixes: PrefixIndex, seq: Row) -> None:
    """Let other requests hit the shared blocks that this step fills."""
    if not pool.config.chunk_tokens:
        return
    size = pool.config.block_size
    for index in range(seq.computed // size, (seq.computed + seq.scheduled) // size):
        key = shared_key(pool.config, prefixes, seq, index)
        if key == NO_KEY:
            break
        share(pool, prefixes, pool.tables[seq.slot, index], key)


@compiled
def shared_key(config: Row, prefixes: PrefixIndex, seq: Row, index: int) -> int:
    """A block is named by the chunk that it ends in, and by its number among that chunk's blocks.

    The keys of a hybrid's states follow that of their block.
    """
    end = (index + 1) * config.block_size
    if not config.chunk_tokens or end > seq.prompt:
        return NO_KEY
    chunk, offset = divmod(end - 1, config.chunk_tokens)
    position = prefixes.chunk_offsets[seq.request] + chunk
    if position >= prefixes.chunk_offsets[seq.request + 1]:
        return NO_KEY
    per_chunk = blocks_for(config, config.chunk_tokens)
    key: int = prefixes.chunk_ids[position] * per_chunk + offset // config.block_size
    return key * (1 + int(config.state_groups))
