"""The shapes of one workload at many loads, reduced so that a bucket list is scored in a millisecond."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.traffic import Floats, Ints, Load, PhaseShapes, Traffic, TrialLoad, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.windows import run_windows
from autotune.predict.cost.prices import BucketPrices
from autotune.search.placement.first_fit import Mask
from autotune.workload.select import sample, take

_MAIN_SHAPES, _LIGHT_SHAPES = 1000, 40  # kept for each load; more would slow every score
_FEWEST_TO_SPLIT = 900  # requests: under 300 held out would be mostly noise
_LOAD_RATIO = 1.25  # between light loads: finer than the doublings of a batch size range


@dataclass(frozen=True, eq=False)
class Usage:
    """Forwards per output token at each bucket (columns), for each load (rows)."""

    buckets: Ints
    forwards: Floats
    missed: int = 0  # distinct shapes that were not warmed
    output_tokens: int = 1  # of the whole workload, over which their stalls are spread

    def seconds(self, prices: BucketPrices, phase: Phase) -> Floats:
        if not len(self.buckets):
            return np.zeros(len(self.forwards))
        return self.forwards @ prices.forward_seconds(phase, self.buckets)

    def seconds_with_stalls(self, prices: BucketPrices, phase: Phase) -> Floats:
        seconds = self.seconds(prices, phase)
        seconds[0] += self.missed * prices.compile_seconds / self.output_tokens
        return seconds


class ShapeHistogram:
    """Load 0 is the study's own; the rest are light loads. The extremes of `whole` join without weight."""

    def __init__(self, traffics: Sequence[Traffic], whole: Traffic, prices: BucketPrices) -> None:
        self.loads, self._output_tokens = len(traffics), whole.output_tokens
        self._rows = {phase: _stacked(traffics, whole, phase) for phase in PHASES}
        self._unpadded = {phase: self._usage(phase, self._rows[phase][0]) for phase in PHASES}
        fixed = np.array([traffic.fixed_seconds / traffic.output_tokens for traffic in traffics])
        self._fixed_share: Floats = fixed / self._forward_seconds(prices)

    def usage(self, plan: BucketPlan, phase: Phase) -> Usage:
        shapes = self._rows[phase][0]
        if not len(shapes):
            return self._unpadded[phase]
        padded, warmed = plan.pad(phase, shapes[:, :3])
        if shapes.shape[1] > 3:
            padded = run_windows(plan, padded, shapes[:, 3])
            warmed = plan.holds_windows(padded)
        return self._usage(phase, padded, warmed)

    def unpadded_seconds(self, prices: BucketPrices) -> Floats:
        return (1 + self._fixed_share) * self._forward_seconds(prices)

    def fixed_seconds(self, prices: BucketPrices) -> Floats:
        """Seconds per output token that no bucket changes."""
        return self._fixed_share * self._forward_seconds(prices)

    def seconds(self, plan: BucketPlan, prices: BucketPrices) -> Floats:
        """Busy seconds per output token at each load, without compile stalls."""
        prompt, decode = (self.usage(plan, phase).seconds(prices, phase) for phase in PHASES)
        return self.fixed_seconds(prices) + prompt + decode

    def _forward_seconds(self, prices: BucketPrices) -> Floats:
        prompt, decode = (self._unpadded[phase].seconds(prices, phase) for phase in PHASES)
        return prompt + decode

    def _usage(self, phase: Phase, padded: Ints, warmed: Mask | None = None) -> Usage:
        _, load, forwards = self._rows[phase]
        # A decode's query is 1, so its second block list can take that place.
        keys = (padded[:, 0] << 48) | (padded[:, 3 if padded.shape[1] > 3 else 1] << 24) | padded[:, 2]
        _, first, column = np.unique(keys, return_index=True, return_inverse=True)
        table = np.bincount(load * len(first) + column, forwards, self.loads * len(first))
        missed = 0 if warmed is None else int((~warmed[first]).sum())
        by_load = table.reshape(self.loads, len(first)).astype(np.float64)
        return Usage(padded[first], by_load, missed, self._output_tokens)


def phase_shapes(traffic: Traffic, phase: Phase) -> PhaseShapes:
    return traffic.prompt if phase == "prompt" else traffic.decode


def thinned(shapes: PhaseShapes, most: int) -> PhaseShapes:
    """An evenly spaced sample by weight, which keeps every mean nearly as it was."""
    if len(shapes.counts) <= most:
        return shapes
    order = np.lexsort(shapes.shapes.T[::-1])
    running = np.cumsum(shapes.counts[order])
    drawn, times = np.unique(
        np.searchsorted(running, (np.arange(most) + 0.5) * running[-1] / most), return_counts=True
    )
    return PhaseShapes(shapes.shapes[order[drawn]], times * running[-1] / most)


def extremes(shapes: Ints) -> Ints:
    """The longest shapes for each batch size, and those with most context for their length in blocks."""
    if not len(shapes):
        return shapes
    picked = []
    batch, query, blocks, *windows = shapes.T
    orders = [(batch, query), (batch, blocks), (query // 128, blocks)]
    orders += [
        (batch, by) for each in windows for by in (blocks - each, np.where(each < blocks, -each, -np.inf))
    ]
    for group, by in orders:
        order = np.lexsort((by, group))
        picked.append(order[np.append(np.diff(group[order]) > 0, True)])
    return np.asarray(shapes[np.unique(np.concatenate(picked))])


def _stacked(traffics: Sequence[Traffic], whole: Traffic, phase: Phase) -> tuple[Ints, Ints, Floats]:
    def shapes_of(traffic: Traffic) -> PhaseShapes:
        return traffic.windows if phase == "decode" and traffic.windows else phase_shapes(traffic, phase)

    rare = extremes(shapes_of(whole).shapes)
    shapes, loads, forwards = [rare], [np.zeros(len(rare), dtype=np.int64)], [np.zeros(len(rare))]
    for load, traffic in enumerate(traffics):
        part = thinned(shapes_of(traffic), _LIGHT_SHAPES if load else _MAIN_SHAPES)
        shapes.append(part.shapes)
        loads.append(np.full(len(part.counts), load))
        forwards.append(part.counts / traffic.output_tokens)
    return np.concatenate(shapes), np.concatenate(loads), np.concatenate(forwards)


def split(workload: Workload) -> tuple[Workload, Workload]:
    """Two thirds to place buckets on, and a third to score them on. A short workload is both."""
    if len(workload) < _FEWEST_TO_SPLIT or workload.batch_size:
        return workload, workload
    # Every third of six stretches, so that both parts see early and late traffic.
    held_out = (np.arange(len(workload)) * 6 // len(workload)) % 3 == 2
    return take(workload, np.flatnonzero(~held_out)), take(workload, np.flatnonzero(held_out))


def light_concurrencies(workload: Workload, max_num_seqs: int) -> list[int]:
    most = min(max_num_seqs, len(workload))
    steps = int(np.ceil(np.log(most) / np.log(_LOAD_RATIO))) + 1
    return sorted({round(float(value)) for value in np.geomspace(1, most, steps)})


@lru_cache(maxsize=256)
def light_trial_load(workload: Workload, concurrency: int, seed: int) -> TrialLoad:
    """Enough requests to keep the batch filled for most of the run."""
    requests = concurrency if workload.batch_size else max(48, 5 * concurrency)  # 48: for a steady mean
    drawn = sample(workload, min(requests, len(workload)), seed)
    return TrialLoad(Load(kind="concurrency", value=concurrency), drawn)
