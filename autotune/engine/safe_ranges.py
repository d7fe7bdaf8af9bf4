"""Linear ranges that close every gap which ranges can close."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from autotune.engine import reach
from autotune.engine.inputs import Inputs
from autotune.engine.plan import BucketPlan
from autotune.engine.ranges import LIN_FIELDS, Range, dimensions
from autotune.engine.spacing import ceil_div, doublings, linear, round_up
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

    given, names = plan.inputs, dimensions(plan.release)
    block = given.block
    blocks = min(reach.most_decode_blocks(plan, decode_block_bound), reach.most_coverable_blocks(plan))
    batch = _decode_batches(given, *wish("DECODE_BS", 1, 32))
    ranges = [
        _prompt_batches(plan, *wish("PROMPT_BS", 1, 32), wishes.get(range_variable("PROMPT_BS", "MAX"))),
        _queries(given, *wish(names[1], block, 4 * block)),
        *([_contexts(given, wish("PROMPT_CTX", 0, given.blocks_per_seq // 4)[1])] if len(names) == 5 else []),
        batch,
        _decode_blocks(
            given, *wish(names[-1], block, round_up(ceil_div(blocks, 8), block)), blocks, batch[2]
        ),
    ]
    return {
        range_variable(name, field): value
        for name, values in zip(names, ranges, strict=True)
        for field, value in zip(LIN_FIELDS, values, strict=True)
    }


def _up_to(given: Inputs, low: int, step: int, high: int) -> Range:
    """A range that ends at or above `high`, and in family A warms every value that a step is padded to."""
    step = min(step, 2 ** doublings(high) if given.release.family == "A" else high)
    low = 1 if given.release.padding == "power" else max(1, min(low, step))
    if given.release.family == "A":
        step = low * 2 ** ((step // low).bit_length() - 1) if _warms_ramp(given, low, step) else step
        low = low if _warms_ramp(given, low, step) else step
    return low, step, round_up(high, step)


def _warms_ramp(given: Inputs, low: int, step: int) -> bool:
    """Up to fork-1.20 the ramp is scaled by the minimum, and its dummy steps overshoot their buckets."""
    rule = given.release.padding
    return low == 1 or rule == "doubling" or (rule == "scaled_from_min" and low * low >= step)


def _decode_batches(given: Inputs, low: int, step: int) -> Range:
    most = min(given.seqs, given.cache)
    if given.contiguous and given.release.contiguous_at_least_sum and given.release.family == "C":
        most = max(1, min(most, given.cache // 2))
    if given.release.family == "A":
        return _up_to(given, low, step, most)
    step = ceil_div(most, ceil_div(most, step))
    fine = _up_to(given, low, step if round_up(most, step) <= max(most, given.cache // 2) else most, most)
    for choice in (fine, _up_to(given, low, given.seqs, given.seqs)):
        if not reach.loses_dummy_batch(given, np.array(linear(choice[0], choice[1], choice[2]))).any():
            return choice
    return given.seqs, given.seqs, given.seqs


def _prompt_batches(plan: BucketPlan, low: int, step: int, high: int | None) -> Range:
    given = plan.inputs
    if given.release.v1:
        # The maximum is also the batch limit. Every size is listed, or a fallback's would be batched.
        return 1, 1, max(1, high or given.prompt_batch) if given.release.family == "C" else 1
    most = min(reach.most_prompts(plan), max(1, given.budget // given.block))
    if given.release.batch_needs_bucket:
        most = min(most, high or most)
    if given.release.decode_in_tokens:
        most = min(most, max(1, reach.UNFILTERED_TOKENS_THAT_FIT // given.length))
        return _up_to(given, 1, min(step, 2 ** doublings(most)), 2 ** doublings(most))
    return _up_to(given, 1, step, most)


def _queries(given: Inputs, low: int, step: int) -> Range:
    block, release = given.block, given.release
    top = given.length // block * block if release.family == "C" else round_up(given.length, block)
    if not release.decode_in_tokens:
        top = max(block, min(top, given.budget // block * block))
    has_contexts = release.family == "C" or (release.family == "B" and given.prefix_caching)
    if has_contexts and not reach.covers_last_chunks(replace(given, strategy="lin")):
        # Each block of context leaves room for one block less of query.
        return block, block, top
    sizes = range(max(block, min(step, top) // block * block), 0, -block)
    step = next(size for size in sizes if top % size == 0)
    low = block if release.padding == "power" else min(round_up(max(low, 1), block), step)
    doubles = step == low * 2 ** doublings(step / low)
    if (
        release.family == "A"
        and release.padding != "power"
        and not (doubles and _warms_ramp(given, low, step))
    ):
        low = step
    return low, step, top


def _contexts(given: Inputs, step: int) -> Range:
    most = max(1, given.most_context)
    if given.has_edge:
        return 0, step, round_up(given.length // given.block, step)
    # With overhang, any other context near the model length would be warmed in place of the largest.
    return 0, most if given.release.prompt_overhang else 1, most


def _decode_blocks(given: Inputs, low: int, step: int, blocks: int, batch: int) -> Range:
    release = given.release
    if release.decode_in_tokens:
        return given.block, given.block, round_up(blocks, given.block)
    if release.decode_filter == "near_cache":
        low, step = max(low, batch), max(step, batch)
    elif release.family == "C" and given.contiguous and release.contiguous_at_least_sum:
        low, step = max(low, 2 * batch), max(step, 2 * batch)
    blocks = max(blocks, batch, min(low, step, given.cache))
    if release.family == "C" and not given.contiguous:
        ceiling = given.cache * (1 if release.lin_blocks_capped else reach.CACHES_THAT_FIT)
        parts = range(ceil_div(blocks, step), 0, -1)
        step = next((ceil_div(blocks, n) for n in parts if n * ceil_div(blocks, n) <= ceiling), blocks)
    return _up_to(given, low, step, blocks)
