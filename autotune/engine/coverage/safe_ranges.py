"""Linear ranges that close every gap which ranges can close."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autotune.engine.bucketing.inputs import BucketInputs
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import LIN_FIELDS, Range, dimensions
from autotune.engine.bucketing.spacing import ceil_div, doublings, linear, round_up
from autotune.engine.coverage import reach
from autotune.engine.variables import range_variable


def covering_ranges(
    plan: BucketPlan, proposed: Mapping[str, int] | None = None, decode_block_bound: int | None = None
) -> dict[str, int]:
    """Variables for the lin strategy that cover all that ranges can, on the plan's settings.

    Maxima are always computed. The proposed minima and steps are kept where the cover allows.
    """
    wishes = proposed or {}

    def wish(dimension: str, low: int, step: int) -> tuple[int, int]:
        names = (range_variable(dimension, "MIN"), range_variable(dimension, "STEP"))
        return wishes.get(names[0], low), max(1, wishes.get(names[1], step))

    inputs, names = plan.inputs, dimensions(plan.release)
    block = inputs.block_size
    blocks = min(reach.most_decode_blocks(plan, decode_block_bound), reach.most_coverable_blocks(plan))
    batch = _decode_batches(inputs, *wish("DECODE_BS", 1, 32))
    ranges = [
        _prompt_batches(plan, *wish("PROMPT_BS", 1, 32), wishes.get(range_variable("PROMPT_BS", "MAX"))),
        _queries(inputs, *wish(names[1], block, 4 * block)),
        *(
            [_contexts(inputs, wish("PROMPT_CTX", 0, inputs.blocks_per_seq // 4)[1])]
            if len(names) == 5
            else []
        ),
        batch,
        _decode_blocks(
            inputs, *wish(names[-1], block, round_up(ceil_div(blocks, 8), block)), blocks, batch[2]
        ),
    ]
    return {
        range_variable(name, field): value
        for name, values in zip(names, ranges, strict=True)
        for field, value in zip(LIN_FIELDS, values, strict=True)
    }


def _up_to(inputs: BucketInputs, low: int, step: int, high: int) -> Range:
    """A range that ends at or above `high`, and in family A warms every value that a step is padded to."""
    step = min(step, 2 ** doublings(high) if inputs.release.family == "A" else high)
    low = 1 if inputs.release.padding == "power" else max(1, min(low, step))
    if inputs.release.family == "A":
        step = low * 2 ** ((step // low).bit_length() - 1) if _warms_ramp(inputs, low, step) else step
        low = low if _warms_ramp(inputs, low, step) else step
    return low, step, round_up(high, step)


def _warms_ramp(inputs: BucketInputs, low: int, step: int) -> bool:
    """Up to fork-1.20 the ramp is scaled by the minimum, and its dummy steps overshoot their buckets."""
    rule = inputs.release.padding
    return low == 1 or rule == "doubling" or (rule == "scaled_from_min" and low * low >= step)


def _decode_batches(inputs: BucketInputs, low: int, step: int) -> Range:
    most = min(inputs.max_num_seqs, inputs.kv_blocks)
    if inputs.contiguous_pa and inputs.release.contiguous_at_least_sum and inputs.release.family == "C":
        most = max(1, min(most, inputs.kv_blocks // 2))
    if inputs.release.family == "A":
        return _up_to(inputs, low, step, most)
    step = ceil_div(most, ceil_div(most, step))
    fine = _up_to(
        inputs, low, step if round_up(most, step) <= max(most, inputs.kv_blocks // 2) else most, most
    )
    for choice in (fine, _up_to(inputs, low, inputs.max_num_seqs, inputs.max_num_seqs)):
        if not reach.loses_dummy_batch(inputs, np.array(linear(choice[0], choice[1], choice[2]))).any():
            return choice
    return inputs.max_num_seqs, inputs.max_num_seqs, inputs.max_num_seqs


def _prompt_batches(plan: BucketPlan, low: int, step: int, high: int | None) -> Range:
    inputs = plan.inputs
    if inputs.release.v1:
        # The maximum is also the batch limit. Every size is listed, or a fallback's would be batched.
        return 1, 1, max(1, high or inputs.prompt_batch) if inputs.release.family == "C" else 1
    most = min(reach.most_prompts(plan), max(1, inputs.max_num_batched_tokens // inputs.block_size))
    if inputs.release.batch_needs_bucket:
        most = min(most, high or most)
    if inputs.release.decode_in_tokens:
        most = min(most, max(1, reach.UNFILTERED_TOKENS_THAT_FIT // inputs.max_model_len))
        return _up_to(inputs, 1, min(step, 2 ** doublings(most)), 2 ** doublings(most))
    return _up_to(inputs, 1, step, most)


def _queries(inputs: BucketInputs, low: int, step: int) -> Range:
    block, release = inputs.block_size, inputs.release
    top = (
        inputs.max_model_len // block * block
        if release.family == "C"
        else round_up(inputs.max_model_len, block)
    )
    if not release.decode_in_tokens:
        top = max(block, min(top, inputs.max_num_batched_tokens // block * block))
    has_contexts = release.family == "C" or (release.family == "B" and inputs.prefix_caching)
    if has_contexts and not reach.covers_last_chunks(replace(inputs, strategy="lin")):
        # Each block of context leaves room for one block less of query.
        return block, block, top
    sizes = range(max(block, min(step, top) // block * block), 0, -block)
    step = next(size for size in sizes if top % size == 0)
    low = block if release.padding == "power" else min(round_up(max(low, 1), block), step)
    doubles = step == low * 2 ** doublings(step / low)
    if (
        release.family == "A"
        and release.padding != "power"
        and not (doubles and _warms_ramp(inputs, low, step))
    ):
        low = step
    return low, step, top


def _contexts(inputs: BucketInputs, step: int) -> Range:
    most = max(1, inputs.most_context)
    if inputs.has_edge:
        return 0, step, round_up(inputs.max_model_len // inputs.block_size, step)
    # With overhang, any other context near the model length would be warmed in place of the largest.
    return 0, most if inputs.release.prompt_overhang else 1, most


def _decode_blocks(inputs: BucketInputs, low: int, step: int, blocks: int, batch: int) -> Range:
    release = inputs.release
    if release.decode_in_tokens:
        return inputs.block_size, inputs.block_size, round_up(blocks, inputs.block_size)
    if release.decode_filter == "near_cache":
        low, step = max(low, batch), max(step, batch)
    elif release.family == "C" and inputs.contiguous_pa and release.contiguous_at_least_sum:
        low, step = max(low, 2 * batch), max(step, 2 * batch)
    blocks = max(blocks, batch, min(low, step, inputs.kv_blocks))
    if release.family == "C" and not inputs.contiguous_pa:
        ceiling = inputs.kv_blocks * (1 if release.lin_blocks_capped else reach.CACHES_THAT_FIT)
        parts = range(ceil_div(blocks, step), 0, -1)
        step = next((ceil_div(blocks, n) for n in parts if n * ceil_div(blocks, n) <= ceiling), blocks)
    return _up_to(inputs, low, step, blocks)
