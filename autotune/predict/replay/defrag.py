"""The plugin's defragmenter: it moves the highest blocks into holes, unseen by the scheduler."""

from autotune.predict.replay.jit import compiled
from autotune.predict.replay.state import GROUP, Pool, Queue

MAX_MOVES = 512  # in one step, as in the plugin's defragmenter


@compiled
def defragment(queue: Queue, pool: Pool) -> int:
    """Returns the number of blocks moved."""
    blocks = pool.blocks
    high = 0
    for index in range(queue.now.running):
        high = max(high, queue.sequences[queue.order[index]].top_place)
    if high - pool.config.defrag_threshold <= pool.config.usable_blocks - pool.now.free_blocks:
        return 0
    low, moves = 1, 0
    while low < high and moves < MAX_MOVES:
        hole, mover = blocks[low].tenant, blocks[high].tenant
        if blocks[low // GROUP].held_in_group == GROUP:
            low += GROUP - low % GROUP
        elif blocks[high // GROUP].held_in_group == 0:
            high -= high % GROUP + 1
        elif blocks[hole].users:
            low += 1
        elif not blocks[mover].users:
            high -= 1
        else:
            blocks[low].tenant, blocks[high].tenant = mover, hole
            blocks[mover].place, blocks[hole].place = low, high
            blocks[low // GROUP].held_in_group += 1
            blocks[high // GROUP].held_in_group -= 1
            moves += 1
    for index in range(queue.now.running):
        seq = queue.sequences[queue.order[index]]
        if seq.top_place >= high:
            seq.top_place = 0
            for entry in range(seq.blocks):
                seq.top_place = max(seq.top_place, blocks[pool.tables[seq.slot, entry]].place)
    return moves
