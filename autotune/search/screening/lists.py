"""One phase's placed lists for an engine variant, each with the guards that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.coverage.guards import batch_guards, complete_bucket_list, guard_buckets
from autotune.engine.coverage.windows import above_window_floor, unwarmed_window_buckets, window_floor
from autotune.engine.faults.avoid import required_decode_batches
from autotune.search.harm.forwards import time_ratio
from autotune.search.placement.place import LIGHT_SHARES, Placement
from autotune.search.screening.variants import EngineVariant
from autotune.workload.stream import FEWEST_REQUESTS

Buckets = tuple[Bucket, ...]
_PLACED_BOUNDS = (0.195, 0.295, 0.445, 0.595)  # just within the picks' looser bounds, for a small budget
_SHARES_OF_BOUND = (1.0, 0.7, 0.45, 0.2)  # each step adds about a quarter more buckets


@dataclass(frozen=True, eq=False)
class PhaseLists:
    variant: EngineVariant
    phase: Phase
    block_bound: int

    @cached_property
    def guards(self) -> Buckets:
        return self._guards(self.block_bound)

    def placed(self) -> list[Buckets]:
        if not self.guards:  # a pooling model has no decodes
            return [()]
        lists = list(self._placed(floored=False))
        if self.phase == "decode" and self.variant.windows_differ:
            lists = [
                *map(self._with_traffic_windows, lists),
                *map(self._with_few_raised, lists if self.variant.probes else ()),
                *self._placed(floored=True),
            ]
        return list(dict.fromkeys(lists))

    def _placed(self, *, floored: bool) -> Iterator[Buckets]:
        variant, spec, shares = self.variant, self.variant.spec, LIGHT_SHARES[self.phase]
        trace = spec.workload
        fewest = min((part.requests for part in trace.parts), default=trace.requests)
        drift = 0 if trace.batch_size else 2 if trace.coarse or fewest < FEWEST_REQUESTS else 1
        placement = Placement(
            variant.predictor, variant.plan, self.phase, variant.training, drift, floored, trace.coarse
        )
        bounded = variant.baseline if variant.probes else None
        within = list(self._bounded(placement, bounded)) if bounded else []
        yield from within
        may_lack_room = not within or np.isfinite(spec.budgets.limits).any() or self._too_large(within)
        if bounded and may_lack_room and not floored:
            for aim in (each for each in map(time_ratio, _PLACED_BOUNDS) if each > variant.aim):
                yield from self._within(placement, bounded, aim)
        for share in shares if may_lack_room else shares[:1]:
            for by_memory in {False, spec.budgets.max_graph_memory_gib is not None}:
                for buckets in placement.lists(self.guards, share, by_memory=by_memory):
                    yield self._completed(buckets, self.block_bound, floored=floored)

    def _bounded(self, placement: Placement, baseline: BucketPlan) -> Iterator[Buckets]:
        """A second block list is padded by a lookup in the list itself, which the placement cannot price.

        So where the shortest list turns out too slow, lists with more room are placed too.
        """
        variant = self.variant
        unpriced = self.phase == "decode" and variant.plan.layout.window_blocks and not placement.floored
        for share in _SHARES_OF_BOUND if unpriced else _SHARES_OF_BOUND[:1]:
            lists = self._within(placement, baseline, 1 + share * (variant.aim - 1))
            yield from lists
            if not unpriced or self._keeps_bound(min(lists, key=len)):
                return

    def _within(self, placement: Placement, baseline: BucketPlan, ratio: float) -> list[Buckets]:
        wide = self._shared_block_bound
        placed = placement.bounded(self._guards(wide), baseline, ratio)
        return [self._completed(each, wide, floored=placement.floored) for each in placed]

    def _too_large(self, lists: Sequence[Buckets]) -> bool:
        """Whether even the shortest would not fit in memory, as in lazy mode with many decode buckets."""
        if self.phase == "prompt":
            return False
        return not self.variant.predictor.startup(self._plan_with(min(lists, key=len))).fits

    def _keeps_bound(self, decodes: Buckets) -> bool:
        variant, plan = self.variant, self._plan_with(decodes)
        probes = variant.probes_for(plan, "decode")
        return probes is None or bool((probes.ratios(variant.predictor, plan) <= variant.aim).all())

    def _plan_with(self, decodes: Buckets) -> BucketPlan:
        variant = self.variant
        return variant.predictor.plan(with_bucket_list(variant.base, (*self._prompt_guards, *decodes)))

    @cached_property
    def _prompt_guards(self) -> list[Bucket]:
        return [each for each in guard_buckets(self.variant.plan) if each[1] > 1]

    def _guards(self, bound: int) -> Buckets:
        guards, plan, baseline = self._completed((), bound), self.variant.plan, self.variant.baseline
        if self.phase == "prompt":
            return self._completed([*guards, *batch_guards(plan)], bound)
        if not baseline or not guards:
            return guards
        batches = [each for each in required_decode_batches(baseline) if each <= plan.inputs.max_num_seqs]
        return self._completed([*guards, *((batch, 1, guards[-1][2]) for batch in batches)], bound)

    def _completed(self, buckets: Sequence[Bucket], bound: int, *, floored: bool = False) -> Buckets:
        plan = self.variant.plan
        whole = complete_bucket_list(plan, buckets, bound, window_floor=floored)
        own = [bucket for bucket in whole if (bucket[1] == 1) == (self.phase == "decode")]
        if self.phase == "prompt" and plan.release.prompt_overhang:
            # A bounded list ends the longest query's contexts earlier, and covers the rest with shorter ones.
            guard = max(bucket for bucket in own if bucket[0] == 1)
            own[own.index(guard)] = max((each for each in buckets if each[:2] == guard[:2]), default=guard)
        return tuple(own)

    @cached_property
    def _shared_block_bound(self) -> int:
        """Shared prefixes take decodes past the cache: warm as far as the baseline does, if that fits."""
        variant = self.variant
        top = variant.baseline.top_decode_blocks if variant.baseline else 0
        if not variant.plan.prefix_caching or top <= self.block_bound:
            return self.block_bound
        widest = variant.predictor.plan(with_bucket_list(variant.base, guard_buckets(variant.plan, top)))
        affordable = variant.spec.budgets.max_graph_memory_gib is None
        return top if affordable and variant.predictor.startup(widest).fits else self.block_bound

    def _with_traffic_windows(self, buckets: Buckets) -> Buckets:
        """Only batch sizes at which the traffic would compile get the floor, which pads short requests."""
        variant, floored = self.variant, set[int]()
        while True:
            plan = self._plan_with(buckets)
            batches = {each[0] for each in unwarmed_window_buckets(plan, variant.window_steps)} - floored
            if not batches:
                return buckets
            floored |= batches
            raised = above_window_floor(plan, [each for each in buckets if each[0] in batches])
            buckets = tuple(sorted([*raised, *(each for each in buckets if each[0] not in batches)]))

    def _with_few_raised(self, buckets: Buckets) -> Buckets:
        """Only the buckets that the traffic's unwarmed second lists land on: short requests keep theirs."""
        while True:
            plan = self._plan_with(buckets)
            landed = set(unwarmed_window_buckets(plan, self.variant.window_steps))
            raised = {(batch, 1, max(blocks, window_floor(plan, batch))) for batch, _, blocks in landed}
            if (fewer := tuple(sorted({*buckets} - landed | raised))) == buckets:
                return buckets
            buckets = fewer
