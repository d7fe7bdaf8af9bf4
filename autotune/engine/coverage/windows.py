"""Decode shapes whose second block list no dummy step has, and the lists that leave none.

Warm-up sees one window size for each bucket. So a batch size is wholly warmed when its smallest bucket
holds a full window for every sequence: each second list then lands on that one.
"""

from collections.abc import Iterable

import numpy as np

from autotune.core.candidate import Bucket
from autotune.engine.bucketing.lookup import Ints, Mask
from autotune.engine.bucketing.plan import BucketPlan, as_buckets, distinct
from autotune.engine.bucketing.windows import run_windows
from autotune.engine.coverage import reach

_NEAR = 1.25  # a smallest bucket this close to the floor is not worth another below it


def window_floor(plan: BucketPlan, batch: int) -> int:
    """The fewest blocks that a decode bucket of this batch size may have if every pair is to be warmed."""
    inputs = plan.inputs
    full = batch * min(plan.layout.window_blocks, inputs.blocks_per_seq)
    return min(full, reach.most_decode_blocks(plan, reach.most_coverable_blocks(plan)))


def floors_windows(plan: BucketPlan, wanted: bool | None = None) -> bool:
    """Whether to keep buckets above the floor. A chunk's is so high that it is kept only when asked for."""
    layout = plan.layout
    can_differ = 0 < layout.window_blocks < plan.inputs.blocks_per_seq and not plan.window_list_by_highest_id
    return can_differ and (not layout.chunked_attention if wanted is None else wanted)


def above_window_floor(plan: BucketPlan, decodes: Iterable[Bucket]) -> list[Bucket]:
    """The buckets raised to the floor, and one near it, without which window layers pad to the full size."""
    raised = {(batch, 1, max(blocks, window_floor(plan, batch))) for batch, _, blocks in decodes}
    smallest = {batch: blocks for batch, _, blocks in sorted(raised, reverse=True)}
    floors = {batch: window_floor(plan, batch) for batch in smallest}
    return sorted(raised | {(b, 1, floor) for b, floor in floors.items() if smallest[b] > _NEAR * floor})


def window_gaps(plan: BucketPlan, decode_block_bound: int | None = None) -> Ints:
    """Reachable (batch size, 1, blocks, window blocks) that compile although their bucket was warmed."""
    found = [np.zeros((0, 4), dtype=np.int64)]
    if plan.layout.window_blocks:
        warmed = plan.warmed("decode")
        for batch in np.unique(warmed[:, 0]).tolist():
            found.append(_reached(plan, batch, warmed, decode_block_bound))
    runs = distinct(np.vstack(found))
    return runs[~plan.holds_windows(runs)]


def _reached(plan: BucketPlan, batch: int, warmed: Ints, bound: int | None) -> Ints:
    """For each pair of this batch size's buckets, whether some number of sequences lands on both."""
    tops = warmed[warmed[:, 0] == batch, 2]
    lows = np.append(1, tops[:-1] + 1)
    full, window = np.tril_indices(len(tops))
    hit = np.zeros(len(full), dtype=bool)
    for count in range(1, min(batch, plan.inputs.most_seqs) + 1):
        # With fewer blocks than this, so few sequences land on a smaller batch size.
        taken = warmed[(warmed[:, 0] >= count) & (warmed[:, 0] < batch), 2].max(initial=0)
        most = min(count * plan.inputs.blocks_per_seq, reach.most_decode_blocks(plan, bound))
        if plan.contiguous_pa:  # the highest id says nothing of the blocks held
            taken, most = (most, 0) if taken >= most else (0, reach.most_decode_blocks(plan, bound))
        blocks = np.maximum(lows[full], max(count, taken + 1)), np.minimum(tops[full], most)
        hit |= _can_meet(plan, count, blocks, (np.maximum(lows[window], count), tops[window]))
    shapes = np.column_stack([np.full(len(full), batch), np.ones_like(full), tops[full]])
    return run_windows(plan, shapes[hit], tops[window][hit])


def _can_meet(plan: BucketPlan, count: int, blocks: tuple[Ints, Ints], window: tuple[Ints, Ints]) -> Mask:
    """Whether `count` sequences can have their blocks and their window blocks in these closed ranges."""
    size, longest = plan.layout.window_blocks, plan.inputs.blocks_per_seq
    (fewest, most), (least, widest) = blocks, window
    if not plan.window_list_by_highest_id:
        widest = np.minimum(widest, count * min(size, longest))
    widest = np.minimum(widest, most)
    possible: Mask = (fewest <= most) & (least <= widest)
    if plan.contiguous_pa:
        return possible
    if plan.layout.chunked_attention:
        # The two lists differ by whole chunks.
        chunks = np.maximum(0, -((widest - fewest) // size))
        return possible & (chunks * size <= most - least) & (chunks <= count * ((longest - 1) // size))
    # Only a sequence that fills its window can have blocks beyond it.
    filled = np.minimum(count, (widest - count) // (size - 1)) if size > 1 else count
    return possible & (widest + filled * max(0, longest - size) >= fewest)


def unwarmed_window_buckets(plan: BucketPlan, steps: Ints) -> list[Bucket]:
    """Where the second list lands, for those of a replay's decodes (n x 4, unpadded) that would compile."""
    runs = run_windows(plan, plan.run_shapes("decode", steps[:, :3]), steps[:, 3])
    return as_buckets(distinct(runs[~plan.holds_windows(runs)][:, [0, 1, 3]]))
