"""A bound that needs no traffic: no mix of forwards is slowed more than the worst single one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.traffic import Floats, Ints
from autotune.engine.bucketing.lookup import columns, triples
from autotune.engine.bucketing.plan import BucketPlan, distinct
from autotune.engine.bucketing.windows import run_windows, window_blocks
from autotune.engine.coverage import reach
from autotune.predict.predictor import Predictor

# No published figure tests what padded context costs, and the model reads it at the card's full bandwidth.
_CONTEXT_DOUBT = 2.0
_MOST_VALUES = 160  # of one list on one axis: more than a placed list has
_FALLBACK_VALUES = 24  # spread by ratio, for shapes that a list lacks
_MOST_SCREENED = 600  # shapes: more would slow every score


def time_ratio(slowdown: float) -> float:
    """The time that losing this share of the speed takes."""
    return 1 / (1 - slowdown) if slowdown < 1 else np.inf


def forward_times(predictor: Predictor, plan: BucketPlan, phase: Phase, buckets: Ints) -> Floats:
    """Seconds at each bucket (columns): as the model expects, and with context as dear as it may be."""
    prices = predictor.prices(plan.candidate)
    expected = prices.forward_seconds(phase, buckets)
    cautious = expected.copy()
    if not predictor.is_calibrated(plan.candidate, "speed"):
        cautious += (_CONTEXT_DOUBT - 1) * (
            expected - prices.forward_seconds(phase, buckets * (np.arange(buckets.shape[1]) < 2))
        )
    if phase == "decode":  # a step holds one decode at most, but any number of prompts
        return np.stack([expected, cautious]) + prices.law.step
    # With any context the kernel takes a mask, and no longer skips the masked half.
    masked = prices.law.attention * buckets[:, 0] * buckets[:, 1] ** 2 * (buckets[:, 2] > 0)
    return np.stack([expected, cautious + masked])


def spread(values: Ints, most: int) -> Ints:
    """The distinct values or, of too many, some at even ratios."""
    values = np.unique(values)
    if len(values) <= most:
        return values
    wanted = np.geomspace(max(values[0], 1), values[-1], most - 1)
    return np.union1d(values[:1], values[np.searchsorted(values, wanted).clip(max=len(values) - 1)])


@dataclass(frozen=True, eq=False)
class Probes:
    """Shapes that both servers can meet, with the baseline's bucket and time for each."""

    phase: Phase
    shapes: Ints
    baseline_buckets: Ints
    baseline_times: Floats

    def ratios(self, predictor: Predictor, plan: BucketPlan) -> Floats:
        """The plan's times over the baseline's, in the rows of `forward_times`."""
        run = _with_windows(plan, self.phase, self.shapes, plan.run_shapes(self.phase, self.shapes))
        return forward_times(predictor, plan, self.phase, run) / self.baseline_times


def every_corner(
    predictor: Predictor, baseline: BucketPlan, plan: BucketPlan, phase: Phase, buckets: Ints
) -> Probes:
    """One shape for each way to land in the baseline and in `buckets`, under the plan's settings."""
    axes = []
    for column, top in enumerate(_tops(plan, phase)):
        lists = (spread(each[:, column], _MOST_VALUES) for each in (baseline.buckets(phase), buckets))
        between = np.geomspace(1, max(top, 1), _FALLBACK_VALUES).astype(np.int64)
        axes.append(np.concatenate([[0, top], between, *(values + 1 for values in lists)]))
    return _probes(predictor, baseline, plan, phase, _grid(baseline, plan, phase, axes))


def baseline_corners(predictor: Predictor, baseline: BucketPlan, plan: BucketPlan, phase: Phase) -> Probes:
    """The fullest shape of each baseline bucket: the worst for any list whose times rise with the shape."""
    run = every_corner(predictor, baseline, plan, phase, baseline.buckets(phase)[:0]).baseline_buckets
    shapes = _grid(baseline, plan, phase, (spread(column, _MOST_VALUES) for column in run.T))[::-1]
    fullest = np.unique(baseline.run_shapes(phase, shapes), axis=0, return_index=True)[1]
    return _probes(predictor, baseline, plan, phase, shapes[fullest[:: len(fullest) // _MOST_SCREENED + 1]])


def _tops(plan: BucketPlan, phase: Phase) -> tuple[int, int, int]:
    inputs = plan.inputs
    if phase == "decode":
        return inputs.max_num_seqs, 1, max(1, reach.most_decode_blocks(plan, _shared_blocks(plan)))
    query = min(inputs.max_num_batched_tokens, inputs.max_model_len)
    return reach.most_prompts(plan), query, reach.most_context(inputs)


def _shared_blocks(plan: BucketPlan) -> int | None:
    """A shared block counts once for each request, so the cache is no limit."""
    return plan.inputs.max_num_seqs * plan.inputs.blocks_per_seq if plan.prefix_caching else None


def _grid(baseline: BucketPlan, plan: BucketPlan, phase: Phase, axes: Iterable[Ints]) -> Ints:
    """The combinations that both servers can meet, ascending."""
    tops = np.minimum(_tops(plan, phase), _tops(baseline, phase))
    lows = 1, min(2, tops[1]), int(phase == "decode")
    clipped = [np.unique(axis.clip(low, top)) for axis, low, top in zip(axes, lows, tops, strict=True)]
    batch, query, blocks = (each.ravel() for each in np.meshgrid(*clipped, indexing="ij"))
    # A corner that cannot occur moves to the nearest shape that can.
    if phase == "prompt":
        query = np.minimum(query, reach.longest_query(plan.inputs, blocks)).clip(min=1)
    elif not plan.release.decode_in_tokens:
        blocks = np.maximum(blocks, batch + plan.contiguous_pa)
        batch = np.maximum(batch, 1 if plan.contiguous_pa else -(-blocks // plan.inputs.blocks_per_seq))
    shapes = distinct(triples(batch, query, blocks))
    for each in (plan, baseline):
        shapes = shapes[reach.reachable(each, phase, shapes, _shared_blocks(each))]
    return shapes


def _probes(
    predictor: Predictor, baseline: BucketPlan, plan: BucketPlan, phase: Phase, shapes: Ints
) -> Probes:
    run = baseline.run_shapes(phase, shapes)
    times = forward_times(predictor, baseline, phase, _with_windows(baseline, phase, shapes, run))
    if phase == "prompt":  # a query that all but fills the model length has one bucket, and that has context
        times[1, shapes[:, 1] > plan.inputs.max_model_len - plan.inputs.block_size] = np.inf
    return Probes(phase, shapes, run, times)


def _with_windows(plan: BucketPlan, phase: Phase, shapes: Ints, run: Ints) -> Ints:
    """With the second block list that requests of one length have."""
    if phase == "prompt" or not plan.layout.window_blocks:
        return run
    count, _, blocks = columns(shapes)
    return run_windows(plan, run, np.minimum(count * window_blocks(plan.layout, -(-blocks // count)), blocks))
