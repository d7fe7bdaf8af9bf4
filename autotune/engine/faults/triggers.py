"""The parts of triggers that the buckets or the cache size decide."""

import numpy as np

from autotune.core.messages.wording import plural
from autotune.engine.bucketing.lookup import Ints, Mask
from autotune.engine.bucketing.plan import BucketPlan, as_buckets
from autotune.engine.wording import some

MASK_LIMIT = 2**30  # elements of two bytes: the attention kernel's offset into its mask is a signed 32-bit
_LAZY_MASK_LIMIT = 2**29


def mask_elements(shapes: Ints, block_size: int) -> Ints:
    batch, query, context = shapes.astype(np.float64).T  # a file's values could overflow an int64
    elements: Ints = np.minimum(batch * query * (context * block_size + query), 2.0**62).astype(np.int64)
    return elements


def overflowing_masks(plan: BucketPlan) -> str | None:
    return _named(plan, mask_elements(plan.buckets("prompt"), plan.inputs.block_size) >= MASK_LIMIT)


def large_lazy_masks(plan: BucketPlan) -> str | None:
    shapes = plan.buckets("prompt")
    return _named(plan, mask_elements(shapes, plan.inputs.block_size) // shapes[:, 0] > _LAZY_MASK_LIMIT)


def _named(plan: BucketPlan, chosen: Mask) -> str | None:
    buckets = as_buckets(plan.buckets("prompt")[chosen])
    return (
        f"{plural(len(buckets), 'prompt bucket')}: {some(plan.release, 'prompt', buckets)}"
        if buckets
        else None
    )


def can_preempt(plan: BucketPlan) -> str | None:
    """Empty rather than None: that the cache can fill needs no line of its own."""
    each = plan.layout.blocks_held(plan.inputs.max_model_len)
    return "" if plan.inputs.max_num_seqs * each >= plan.kv_blocks else None


def unpadded_batches(plan: BucketPlan) -> set[int]:
    """The batch sizes that a decode can run at without padding."""
    return {batch for batch, _, _ in plan.decode if batch <= plan.inputs.max_num_seqs}


def padded_batches(plan: BucketPlan) -> str | None:
    most = plan.inputs.max_num_seqs
    padded = most - len(unpadded_batches(plan))
    return f"{padded:,} of the {most:,} decode batch sizes have no bucket of their own" if padded else None
