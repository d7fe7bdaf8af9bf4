"""The second block list of a decode, for layers with a sliding window or chunked attention.

The engine pads it by a lookup of its own in the decode list, so a decode compiles once for each
(batch size, blocks, window blocks). It logs no miss for the last of these.
"""

from typing import TYPE_CHECKING

import numpy as np

from autotune.engine.bucketing.lookup import Ints, columns, find_listed, triples
from autotune.engine.layout import ModelLayout

if TYPE_CHECKING:
    from autotune.engine.bucketing.plan import BucketPlan


def window_blocks(layout: ModelLayout, blocks: Ints) -> Ints:
    """What sequences of so many blocks each add to the list."""
    size = layout.window_blocks
    return (blocks - 1) % size + 1 if layout.chunked_attention else np.minimum(blocks, size)


def run_windows(plan: "BucketPlan", runs: Ints, windows: Ints) -> Ints:
    """Padded decode shapes, each with the padded length of its second list as a fourth number."""
    padded = find_listed(plan, "decode", triples(runs[:, 0], 1, windows))[0][:, 2]
    return np.column_stack([runs, np.maximum(padded, windows)])


def dummy_windows(plan: "BucketPlan") -> Ints:
    """The second list of each decode bucket's dummy step, which spreads its blocks evenly over the batch."""
    layout, (batch, _, blocks) = plan.layout, columns(plan.buckets("decode"))
    if plan.window_list_by_highest_id:
        return np.minimum(blocks, plan.kv_blocks)
    if plan.contiguous_pa:
        return batch * layout.window_blocks
    each, longer = np.divmod(blocks, batch)
    total: Ints = (batch - longer) * window_blocks(layout, each) + longer * window_blocks(layout, each + 1)
    return total
