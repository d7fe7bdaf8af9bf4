"""The dummy steps of warm-up. They go through the normal lookup, so they can miss their own bucket."""

import numpy as np

from autotune.core.candidate import Phase
from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.lookup import Ints, columns


def dummy_steps(inputs: BucketInputs, phase: Phase, buckets: Ints) -> tuple[Ints, Ints | None]:
    """The shape sent for each bucket and, under contiguous PA, the blocks that its sequences hold."""
    if inputs.release.family != "C":
        return buckets, None
    if phase == "prompt":
        return _prompt_steps(inputs, buckets), None
    if not inputs.contiguous_pa:
        return buckets, None
    # Each dummy sequence has one full block, and its next token opens a second.
    steps, held = buckets.copy(), 2 * buckets[:, 0]
    steps[:, 2] = np.minimum(steps[:, 2], inputs.kv_blocks)
    if inputs.release.contiguous_at_least_sum:
        steps[:, 2] = np.maximum(steps[:, 2], held)
    return steps, held


def _prompt_steps(inputs: BucketInputs, buckets: Ints) -> Ints:
    steps = buckets.copy()
    batch, query, context = columns(steps)
    if inputs.release.prompt_overhang:
        np.minimum(context, np.maximum(0, (inputs.max_model_len - query) // inputs.block_size), out=context)
    too_many = batch > inputs.prompt_batch
    if too_many.any():
        batch[too_many] = 1
        for size in np.unique(buckets[~too_many, 0]):
            longest = buckets[buckets[:, 0] == size, 1].max()
            batch[too_many & (query <= longest)] = size
    if inputs.release.context_runs_alone:
        batch[context > 0] = 1
    return steps
