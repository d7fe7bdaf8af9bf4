"""The range spaces of both phases, for one engine variant and strategy."""

from dataclasses import replace

import numpy as np

from autotune.core.candidate import PHASES, Phase, Strategy
from autotune.engine.coverage.cover import reachable_corners
from autotune.engine.faults.avoid import required_decode_batches
from autotune.search.ranges.space import RangeSpace, range_space, with_decode_batches
from autotune.search.screening.histogram import phase_shapes
from autotune.search.screening.variants import EngineVariant


def phase_spaces(variant: EngineVariant, strategy: Strategy, headroom: float) -> dict[Phase, RangeSpace]:
    """Empty where the strategy cannot be made safe."""
    bound, bounds = variant.block_bound(headroom), variant.spec.space.bounds
    spaces = {
        phase: range_space(variant.plan, strategy, phase, _tops(variant, phase, bound), bound, bounds)
        for phase in PHASES
    }
    if variant.baseline and (batches := required_decode_batches(variant.baseline)):
        if strategy == "pad":  # its batch sizes follow from the padding, and cannot be named
            return {}
        spaces["decode"] = with_decode_batches(spaces["decode"], batches)
    if variant.plan.layout.pooling:
        spaces["decode"] = replace(spaces["decode"], choices={}, dimensions=())
    return spaces


def _tops(variant: EngineVariant, phase: Phase, bound: int) -> tuple[int, int, int]:
    shapes = (
        reachable_corners(variant.plan, phase, bound),
        phase_shapes(variant.whole.traffic, phase).shapes,
    )
    batch, query, blocks = np.concatenate(shapes).max(axis=0, initial=1).tolist()
    return batch, query, blocks
