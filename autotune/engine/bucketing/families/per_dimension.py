"""The early fork: buckets are pairs, and each dimension of a step is padded on its own."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.errors import InputError
from autotune.engine.bucketing.families.base import BucketingFamily, Lists
from autotune.engine.bucketing.inputs import Axes, BucketInputs, Range, Ranges
from autotune.engine.bucketing.limits import UNFILTERED_TOKENS_THAT_FIT, refuse_empty
from autotune.engine.bucketing.lookup import Ints, Mask, columns, triples
from autotune.engine.bucketing.spacing import dividing, doublings, exp_range, exponential_filled, round_up
from autotune.engine.variables import range_variable, read_integer

if TYPE_CHECKING:
    from autotune.engine.bucketing.plan import BucketPlan

_MAX_EXP_LIMIT = 2000  # finding a free place for each value takes quadratic time


class PerDimension(BucketingFamily):
    pads_each_dimension = True
    obeys_exp_limit = True
    has_contexts = False

    def default_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        max_num_seqs, block_size, rule = inputs.max_num_seqs, inputs.block_size, inputs.release.lin_defaults
        # The early defaults ignore the model length: prompts of 1,024 tokens, and sequences of 2,048.
        queries = block_size, block_size, inputs.max_model_len if rule == "model" else 1024
        blocks = inputs.full_batch_blocks if rule == "model" else 2048 * max_num_seqs // block_size
        step, prompts = min(max_num_seqs, 32), min(max_num_seqs, 64)
        if rule == "tokens":
            return (1, 32, prompts), queries, (1, 128, max_num_seqs), (block_size, block_size, 2048)
        if rule == "aligned":
            return (1, step, prompts), queries, (step, step, max_num_seqs), (128, 128, max(128, blocks))
        blocks = max(block_size, blocks)
        return (1, 32, inputs.prompt_batch), queries, (1, 32, max_num_seqs), (block_size, block_size, blocks)

    def exp_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        defaults = (
            exp_range(1, 1, inputs.valid_prompt_batch()),
            exp_range(inputs.block_size, inputs.block_size, inputs.max_model_len),
            exp_range(1, 1, inputs.max_num_seqs),
            (inputs.block_size, inputs.block_size, inputs.kv_blocks, doublings(inputs.full_batch_blocks) + 1),
        )
        ranges = []
        for dimension, default in zip(self.dimensions(inputs.release), defaults, strict=True):
            name = range_variable(dimension, "LIMIT")
            limit = read_integer(inputs.env, name)
            if limit is not None and limit < 1:
                raise InputError(f"{name} is {limit}, so the engine would not start.", "Set it to 1 or more.")
            ranges.append((*default[:3], limit or default[3]))
        return ranges

    def exp_values(self, inputs: BucketInputs, dimension: str, values: Range) -> list[int]:
        low, step, high, limit = values
        if limit > _MAX_EXP_LIMIT:
            name = range_variable(dimension, "LIMIT")
            raise InputError(
                f"{name} asks for {limit:,} values; the limit is {_MAX_EXP_LIMIT:,}.", "Lower it."
            )
        return exponential_filled(low, step, high, limit)

    def lists(self, inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Lists:
        prompts = list(product(axes["PROMPT_BS"], axes["PROMPT_SEQ"], (0,)))
        if inputs.release.decode_in_tokens:
            return prompts, product(axes["DECODE_BS"], (1,), axes["DECODE_SEQ"])
        # Only the budget's filter fails on an empty list: the engine starts without decode buckets.
        refuse_empty(ranges, {name: axes[name] for name in ("PROMPT_BS", "PROMPT_SEQ")})
        return self._within_budget(inputs, prompts), _decodes(inputs, ranges, axes)

    def keeps_prompt(self, inputs: BucketInputs, bucket: Bucket) -> bool:
        return inputs.release.decode_in_tokens or super().keeps_prompt(inputs, bucket)

    def find(self, plan: "BucketPlan", phase: Phase, shapes: Ints) -> tuple[Ints, Mask]:
        padded = _padded(plan, phase, shapes)
        return padded, plan.listed[phase].holds(padded)

    def run_shapes(self, plan: "BucketPlan", phase: Phase, shapes: Ints, held: Ints | None) -> Ints:
        run = _padded(plan, phase, shapes)
        if phase == "decode":
            np.maximum(run[:, 2], shapes[:, 2], out=run[:, 2])
        return run

    def padding_ends(self, plan: "BucketPlan", phase: Phase, column: int, last: int) -> Ints:
        """Padding goes on past the list: along a ramp of doublings, then by steps."""
        dimension = [name for name in plan.ranges if name.startswith(phase.upper())][min(column, 1)]
        low, step = plan.ranges[dimension][:2]
        block_size, powers = plan.inputs.block_size, 2 ** np.arange(last.bit_length(), dtype=np.int64)
        step = block_size if dimension == "DECODE_SEQ" else step
        ends = powers, low * powers, np.arange(step, last, step), plan.warmed(phase)[:, column]
        return np.concatenate([*ends, [block_size, plan.kv_blocks]])

    def fits_prompts(self, inputs: BucketInputs, smallest: Ints, batched: Ints) -> Mask:
        (batch, query, _), alone = columns(smallest), batched == 0
        fits: Mask = np.where(alone, query, batch * batched) <= inputs.max_num_batched_tokens
        if inputs.release.decode_in_tokens:
            fits = alone | (fits & (batch * inputs.max_model_len <= UNFILTERED_TOKENS_THAT_FIT))
        return fits

    def range_up_to(self, inputs: BucketInputs, low: int, step: int, high: int) -> Range:
        step = min(step, 2 ** doublings(high))
        low = 1 if inputs.release.padding == "power" else max(1, min(low, step))
        if _warms_ramp(inputs, low, step):
            step = low * 2 ** ((step // low).bit_length() - 1)
        return low if _warms_ramp(inputs, low, step) else step, step, round_up(high, step)

    def safe_queries(self, inputs: BucketInputs, low: int, step: int) -> Range:
        top = round_up(inputs.max_model_len, inputs.block_size)
        top = top if inputs.release.decode_in_tokens else inputs.query_within_budget(top)
        low, step, top = dividing(low, step, top, inputs.block_size)
        if inputs.release.padding == "power":
            return inputs.block_size, step, top
        doubles = step == low * 2 ** doublings(step / low)
        return low if doubles and _warms_ramp(inputs, low, step) else step, step, top

    def safe_decode_batches(self, inputs: BucketInputs, low: int, step: int, most: int) -> Range:
        return self.range_up_to(inputs, low, step, most)

    def safe_decode_blocks(self, inputs: BucketInputs, low: int, step: int, most: int, batch: int) -> Range:
        if inputs.release.decode_in_tokens:
            return inputs.block_size, inputs.block_size, round_up(most, inputs.block_size)
        if inputs.release.decode_filter == "near_cache":
            low, step = max(low, batch), max(step, batch)
        return super().safe_decode_blocks(inputs, low, step, most, batch)


def _decodes(inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Iterable[Bucket]:
    every = product(axes["DECODE_BS"], (1,), axes["DECODE_BLOCK"])
    if inputs.strategy == "exp":
        return every
    if inputs.release.decode_filter == "near_cache":
        most = round_up(inputs.kv_blocks, ranges["DECODE_BLOCK"][1])
        return (bucket for bucket in every if bucket[0] <= bucket[2] <= most)
    return ((batch, 1, min(blocks, inputs.kv_blocks)) for batch, _, blocks in every)


def _padded(plan: "BucketPlan", phase: Phase, shapes: Ints) -> Ints:
    """By each dimension's minimum and step. Its maximum is never consulted."""
    inputs, release = plan.inputs, plan.release

    def pad(column: int, dimension: str) -> Ints:
        values, listed = shapes[:, column], plan.listed[phase].axes[column]
        if inputs.strategy == "lin":
            return _pad_linear(release.padding, values, *plan.ranges[dimension][:2])
        next_listed: Ints = listed[np.minimum(listed.searchsorted(values), len(listed) - 1)]
        return np.maximum(next_listed, values)

    if phase == "prompt":
        return triples(pad(0, "PROMPT_BS"), np.maximum(pad(1, "PROMPT_SEQ"), inputs.block_size), 0)
    blocks = round_up(shapes[:, 2], inputs.block_size) if release.decode_in_tokens else pad(2, "DECODE_BLOCK")
    if release.decode_filter == "capped":
        blocks = np.minimum(blocks, inputs.kv_blocks)
    return triples(pad(0, "DECODE_BS"), 1, blocks)


def _power_of_two(values: Ints) -> Ints:
    exponents = np.frexp(np.maximum(values, 1) - 1)[1].astype(np.int64)
    powers: Ints = np.left_shift(1, exponents)
    return powers


def _pad_linear(rule: str, values: Ints, low: int, step: int) -> Ints:
    on_grid = round_up(values, step)
    if rule == "power":
        return np.where(values < step, np.minimum(_power_of_two(values), step), on_grid)
    ramp = low * _power_of_two(-(-values // low) if rule == "doubling" else values)
    padded = np.minimum(on_grid, ramp)
    return np.maximum(padded, low) if rule == "scaled" else np.where(values <= low, low, padded)


def _warms_ramp(inputs: BucketInputs, low: int, step: int) -> bool:
    """Where the ramp is scaled by the minimum, its dummy steps overshoot their buckets."""
    rule = inputs.release.padding
    return low == 1 or rule == "doubling" or (rule == "scaled_from_min" and low * low >= step)
