"""The buckets that a candidate gives, and where each step lands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Candidate, Phase, Strategy
from autotune.core.errors import InputError
from autotune.engine.bucketing.axes import axes_of
from autotune.engine.bucketing.effects import Effect, variable_effects
from autotune.engine.bucketing.families import CHUNKED, family_of
from autotune.engine.bucketing.families.base import BucketingFamily
from autotune.engine.bucketing.inputs import BucketInputs, Ranges, inputs_of
from autotune.engine.bucketing.limits import refuse_too_many
from autotune.engine.bucketing.lookup import BucketTable, Ints, Mask
from autotune.engine.bucketing.ranges import resolve_ranges
from autotune.engine.bucketing.windows import dummy_windows, run_windows
from autotune.engine.layout import ModelLayout
from autotune.engine.releases import Release
from autotune.engine.variables import FROM_FILE, skips_warmup


class Lookup(NamedTuple):
    bucket: Bucket
    warmed: bool  # the bucket is listed; `BucketPlan.pad` knows whether warm-up really ran it


def as_array(buckets: Sequence[Bucket]) -> Ints:
    return np.fromiter(chain.from_iterable(buckets), np.int64, 3 * len(buckets)).reshape(-1, 3)


def as_buckets(shapes: Ints) -> list[Bucket]:
    return [(batch, query, blocks) for batch, query, blocks in shapes.tolist()]


def distinct(shapes: Ints) -> Ints:
    """Sorted, without repeats. Several times quicker than `np.unique` over rows."""
    ordered = shapes[np.lexsort(shapes.T[::-1])]
    fresh = np.ones(len(ordered), dtype=bool)
    fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return ordered[fresh]


@dataclass(frozen=True, eq=False)
class BucketPlan:
    candidate: Candidate
    inputs: BucketInputs
    ranges: Ranges
    prompt: tuple[Bucket, ...]
    decode: tuple[Bucket, ...]

    @property
    def release(self) -> Release:
        return self.inputs.release

    @property
    def family(self) -> BucketingFamily:
        return family_of(self.release)

    @property
    def layout(self) -> ModelLayout:
        return self.inputs.layout

    @property
    def kv_blocks(self) -> int:
        return self.inputs.kv_blocks

    @property
    def strategy(self) -> Strategy:
        return self.inputs.strategy

    @property
    def contiguous_pa(self) -> bool:
        return self.inputs.contiguous_pa

    @property
    def prefix_caching(self) -> bool:
        return self.inputs.prefix_caching

    @property
    def max_prompt_batch(self) -> int:
        return self.inputs.prompts_per_forward

    @property
    def warms_buckets(self) -> bool:
        never = self.layout.pooling and self.release.v1 and not self.release.warms_pooling
        return not never and not skips_warmup(self.candidate)

    @property
    def window_list_by_highest_id(self) -> bool:
        """Whether contiguous PA also sizes a decode's second block list."""
        return self.contiguous_pa and (self.layout.chunked_attention or not self.release.window_list_by_id)

    @property
    def count(self) -> int:
        return len(self.prompt) + len(self.decode)

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        """What each of the candidate's variables did."""
        return variable_effects(self.candidate, self.inputs, self.ranges)

    @property
    def ignored(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects if effect.ignored)

    @cached_property
    def top_decode_blocks(self) -> int:
        return int(self.buckets("decode")[:, 2].max(initial=0))

    @cached_property
    def _arrays(self) -> dict[Phase, Ints]:
        return {"prompt": as_array(self.prompt), "decode": as_array(self.decode)}

    @cached_property
    def listed(self) -> dict[Phase, BucketTable]:
        return {phase: BucketTable(self._arrays[phase]) for phase in PHASES}

    @cached_property
    def _compiled(self) -> dict[Phase, BucketTable]:
        tables = {}
        for phase in PHASES:
            shapes = self.warmup_shapes(phase)[: None if self.warms_buckets else 0]
            as_listed = np.array_equal(shapes, self.buckets(phase))
            tables[phase] = self.listed[phase] if as_listed else BucketTable(distinct(shapes))
        return tables

    def buckets(self, phase: Phase) -> Ints:
        return self._arrays[phase]

    def warmup_shapes(self, phase: Phase) -> Ints:
        """For each listed bucket, the shape that its dummy step runs at."""
        return self.run_shapes(phase, *self.family.dummy_steps(self.inputs, phase, self.buckets(phase)))

    def warmed(self, phase: Phase) -> Ints:
        """The distinct shapes that warm-up really runs: none when it is skipped."""
        return self._compiled[phase].buckets

    def compiled_shapes(self, phase: Phase) -> Ints:
        """As `warmed`, but with the fourth number of a decode that has a second block list."""
        return self._warmed_windows if phase == "decode" and self.layout.window_blocks else self.warmed(phase)

    @cached_property
    def _warmed_windows(self) -> Ints:
        runs = run_windows(self, self.warmup_shapes("decode"), dummy_windows(self))
        return distinct(runs[: None if self.warms_buckets else 0])

    def holds_windows(self, runs: Ints) -> Mask:
        """Whether warm-up ran each of these padded decodes of four numbers."""
        warmed = BucketTable(distinct(self._warmed_windows[:, [0, 2, 3]]))
        return warmed.holds(runs[:, [0, 2, 3]])

    def lookup(self, phase: Phase, shape: Sequence[int]) -> Lookup:
        """What the engine's own lookup answers on a fresh list."""
        bucket = self.find(phase, np.array([shape], dtype=np.int64))[0]
        return Lookup(as_buckets(bucket)[0], bool(self.listed[phase].holds(bucket)[0]))

    def find(self, phase: Phase, shapes: Ints) -> tuple[Ints, Mask]:
        """One lookup of each shape: the answer, and whether it came from the list."""
        return self.family.find(self, phase, shapes)

    def pad(self, phase: Phase, shapes: Ints, held: Ints | None = None) -> tuple[Ints, Mask]:
        """The shape that each step really runs at, and whether warm-up ran it.

        Under contiguous PA a decode's blocks are its highest block id + 1, and `held` is the number
        of blocks in use, which picks the batch size. Without `held` the two are taken as equal.
        """
        run = self.run_shapes(phase, shapes, held)
        return run, self._compiled[phase].holds(run)

    def run_shapes(self, phase: Phase, shapes: Ints, held: Ints | None = None) -> Ints:
        return self.family.run_shapes(self, phase, shapes, held)

    def keeps_prompt(self, bucket: Bucket) -> bool:
        return self.family.keeps_prompt(self.inputs, bucket)


def plan_buckets(candidate: Candidate, kv_blocks: int) -> BucketPlan:
    """Raises `InputError` where the engine would not start, or above `limits.MAX_BUCKETS`."""
    if kv_blocks < 1:
        raise InputError("The KV cache has no blocks.", "Use more cards, FP8 or a smaller graph reserve.")
    inputs = inputs_of(candidate, kv_blocks)
    ranges = resolve_ranges(inputs)
    if inputs.strategy == "file":
        stated = candidate.bucket_list or ()
        refuse_too_many(len(stated))
        lists = CHUNKED.filtered(inputs, (b for b in stated if b[1] != 1), (b for b in stated if b[1] == 1))
    elif inputs.release.reads_bucket_file and candidate.env.get(FROM_FILE):
        raise InputError(
            f"{FROM_FILE} names {candidate.env[FROM_FILE]}, which has not been read.",
            "Point it at a copy of that file on this machine.",
        )
    else:
        lists = family_of(inputs.release).lists(inputs, ranges, axes_of(inputs, ranges))
    prompt, decode = (tuple(sorted(set(buckets))) for buckets in lists)
    return BucketPlan(candidate, inputs, ranges, prompt, decode)
