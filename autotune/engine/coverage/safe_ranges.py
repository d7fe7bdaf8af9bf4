"""Linear ranges that close every gap which ranges can close."""

from collections.abc import Mapping

from autotune.engine.bucketing.inputs import BucketInputs, Range
from autotune.engine.bucketing.limits import UNFILTERED_TOKENS_THAT_FIT
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.ranges import LIN_FIELDS, dimensions
from autotune.engine.bucketing.spacing import ceil_div, doublings, round_up
from autotune.engine.coverage import reach
from autotune.engine.coverage.windows import floors_windows, window_floor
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

    inputs, family, names = plan.inputs, plan.family, dimensions(plan.release)
    blocks = min(reach.most_decode_blocks(plan, decode_block_bound), reach.most_coverable_blocks(plan))
    # Without a proposal: the engine's own batch step, and steps coarse enough for a list of tens of buckets.
    batch = family.safe_decode_batches(inputs, *wish("DECODE_BS", 1, 32), inputs.most_seqs)
    blocks, kernel = max(blocks, 1), inputs.layout.decode_block_size
    low, step = wish(names[-1], kernel, round_up(ceil_div(blocks, 8), kernel))
    floor = min(blocks, window_floor(plan, batch[2])) if floors_windows(plan) else 0
    if floor:  # one range serves every batch size, so it starts at the floor of the largest
        low, step = max(low, floor), max(step, floor)
        step = ceil_div(blocks, min(ceil_div(blocks, step), blocks // floor))
    ranges = [
        _prompt_batches(plan, wish("PROMPT_BS", 1, 32)[1], wishes.get(range_variable("PROMPT_BS", "MAX"))),
        family.safe_queries(inputs, *wish(names[1], inputs.layout.query_unit, 4 * inputs.layout.query_unit)),
        batch,
        family.safe_decode_blocks(inputs, low, step, blocks, batch[2]),
    ]
    if family.has_context_range:
        ranges.insert(2, _contexts(inputs, wish("PROMPT_CTX", 0, inputs.blocks_per_seq // 4)[1]))
    return {
        range_variable(name, field): value
        for name, values in zip(names, ranges, strict=True)
        for field, value in zip(LIN_FIELDS, values, strict=True)
    }


def _prompt_batches(plan: BucketPlan, step: int, high: int | None) -> Range:
    inputs = plan.inputs
    if inputs.release.v1:
        # The maximum is also the batch limit. Every size is listed, or a fallback's would be batched.
        batches = inputs.release.prompt_batch == "variable" and not inputs.layout.pooling
        # Warm-up has no room for a batch above --max-num-seqs.
        return 1, 1, max(1, min(high or inputs.prompts_per_forward, inputs.max_num_seqs)) if batches else 1
    most = min(reach.most_prompts(plan), max(1, inputs.max_num_batched_tokens // inputs.block_size))
    if inputs.release.batch_needs_bucket:
        most = min(most, high or most)
    if inputs.release.decode_in_tokens:
        most = min(most, max(1, UNFILTERED_TOKENS_THAT_FIT // inputs.max_model_len))
        return plan.family.range_up_to(inputs, 1, min(step, 2 ** doublings(most)), 2 ** doublings(most))
    return plan.family.range_up_to(inputs, 1, step, most)


def _contexts(inputs: BucketInputs, step: int) -> Range:
    if inputs.layout.pooling and not inputs.has_edge:
        return 0, 1, 0
    if inputs.whole_prompts:
        return 0, 1, int(inputs.has_edge)  # the edge takes the place of the last context, which must not be 0
    most = max(1, inputs.most_context)
    if inputs.has_edge:
        return 0, step, round_up(inputs.max_model_len // inputs.block_size, step)
    # With overhang, any other context near the model length would be warmed in place of the largest.
    return 0, most if inputs.release.prompt_overhang else 1, most
