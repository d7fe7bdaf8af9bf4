"""What every bucketing family answers. A method with a body holds the rule that two of the three share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.engine.bucketing import lookup
from autotune.engine.bucketing.inputs import Axes, BucketInputs, Range, Ranges
from autotune.engine.bucketing.lookup import Ints, Mask
from autotune.engine.bucketing.spacing import ceil_div, round_up
from autotune.engine.releases import Release

if TYPE_CHECKING:
    from autotune.engine.bucketing.plan import BucketPlan

Lists = tuple[Iterable[Bucket], Iterable[Bucket]]  # prompt and decode, in any order and with repeats


class BucketingFamily(ABC):
    pads_each_dimension = False  # by its own minimum and step, instead of looking the shape up in the list
    obeys_exp_limit = False  # VLLM_*_BUCKET_LIMIT sets how many values exp gives
    has_contexts = True  # prompt buckets can have context blocks
    has_context_range = False  # PROMPT_QUERY and PROMPT_CTX, instead of PROMPT_SEQ alone
    contexts_need_caching = False  # they are listed only with prefix caching
    enforces_token_budget = False  # no prompt bucket above it is ever listed
    lists_blocks_above_cache = False  # lin does not cut a decode bucket to the cache size
    least_minimum = 1  # from a lower one, a range never ends

    # From variables to lists

    def dimensions(self, release: Release) -> tuple[str, ...]:
        decode = "DECODE_SEQ" if release.decode_in_tokens else "DECODE_BLOCK"
        return "PROMPT_BS", "PROMPT_SEQ", "DECODE_BS", decode

    @abstractmethod
    def default_ranges(self, inputs: BucketInputs) -> Sequence[Range]:
        """Of lin or pad, in the order of `dimensions`."""

    def repaired(self, inputs: BucketInputs, ranges: Ranges) -> Ranges:
        return ranges

    @abstractmethod
    def exp_ranges(self, inputs: BucketInputs) -> Sequence[Range]: ...

    @abstractmethod
    def exp_values(self, inputs: BucketInputs, dimension: str, values: Range) -> list[int]: ...

    @abstractmethod
    def lists(self, inputs: BucketInputs, ranges: Ranges, axes: Axes) -> Lists: ...

    def keeps_prompt(self, inputs: BucketInputs, bucket: Bucket) -> bool:
        """Whether a prompt bucket passes the filters."""
        batch, query, context = bucket
        too_long = inputs.strategy == "exp" and query > inputs.max_model_len
        return batch * (query + context * inputs.block_size) <= inputs.max_num_batched_tokens and not too_long

    def _within_budget(self, inputs: BucketInputs, prompts: list[Bucket]) -> list[Bucket]:
        """When nothing fits the token budget, the engine logs an error and ignores the budget."""
        return [bucket for bucket in prompts if self.keeps_prompt(inputs, bucket)] or prompts

    # Where steps land

    def find(self, plan: "BucketPlan", phase: Phase, shapes: Ints) -> tuple[Ints, Mask]:
        return lookup.find_listed(plan, phase, shapes)

    def run_shapes(self, plan: "BucketPlan", phase: Phase, shapes: Ints, held: Ints | None) -> Ints:
        return (
            lookup.run_prompts(plan, shapes) if phase == "prompt" else lookup.run_decodes(plan, shapes, held)
        )

    def padding_ends(self, plan: "BucketPlan", phase: Phase, column: int, last: int) -> Ints:
        """The values of a column, beside the listed ones, after which a lookup's answer can change."""
        return np.zeros(0, dtype=np.int64)

    def dummy_steps(self, inputs: BucketInputs, phase: Phase, buckets: Ints) -> tuple[Ints, Ints | None]:
        """The shape that warm-up sends for each bucket and, under contiguous PA, the blocks that it holds.

        These go through the normal lookup, so they can miss their own bucket.
        """
        return buckets, None

    def least_dummy_blocks(self, inputs: BucketInputs) -> int:
        """For each of its sequences, the blocks that a decode bucket needs if warm-up is to land on it."""
        return 0

    # What can be covered, and the lin ranges that do it

    @abstractmethod
    def fits_prompts(self, inputs: BucketInputs, smallest: Ints, batched: Ints) -> Mask:
        """Whether the smallest bucket for each step could be warmed and fit.

        `batched` is the padded query by which the scheduler sized the step, or 0 for a lone prompt.
        """

    def range_up_to(self, inputs: BucketInputs, low: int, step: int, high: int) -> Range:
        """A range that ends at or above `high`, and warms every value that a step is padded to."""
        step = min(step, high)
        return max(1, min(low, step)), step, round_up(high, step)

    @abstractmethod
    def safe_queries(self, inputs: BucketInputs, low: int, step: int) -> Range: ...

    def safe_decode_batches(self, inputs: BucketInputs, low: int, step: int, most: int) -> Range:
        step = ceil_div(most, ceil_div(most, step))
        overshoots = round_up(most, step) > max(most, inputs.kv_blocks // 2)
        return self.range_up_to(inputs, low, most if overshoots else step, most)

    def safe_decode_blocks(self, inputs: BucketInputs, low: int, step: int, most: int, batch: int) -> Range:
        return self.range_up_to(inputs, low, step, max(most, batch, min(low, step, inputs.kv_blocks)))
