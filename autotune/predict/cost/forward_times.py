"""The speed law on arrays of padded shapes, with or without its measured table."""

from typing import Any

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.traffic import Floats, Ints
from autotune.predict.cost.law import RatioGrid, SpeedLaw, decode_seconds, prompt_seconds
from autotune.predict.cost.served_model import ServedModel

# numpy runs the scalar functions on whole arrays.
_prompt_seconds: Any = prompt_seconds
_decode_seconds: Any = decode_seconds


def roofline_seconds(served: ServedModel, law: SpeedLaw, phase: Phase, buckets: Ints) -> Floats:
    batch = buckets[:, 0].astype(np.float64)
    seconds: Floats = (
        _prompt_seconds(law, batch, buckets[:, 1], buckets[:, 2] * served.block_size)
        if phase == "prompt"
        else _decode_seconds(law, batch, served.decode_tokens(buckets), served.local_tokens(buckets))
    )
    return seconds


def forward_seconds(served: ServedModel, law: SpeedLaw, phase: Phase, buckets: Ints) -> Floats:
    """What the replay charges. As on a real card, a larger shape can have been measured faster."""
    seconds, grid = roofline_seconds(served, law, phase, buckets), grid_of(law, phase)
    return seconds if grid is None else seconds * interpolate(grid, *coordinates(served, phase, buckets))


def grid_of(law: SpeedLaw, phase: Phase) -> RatioGrid | None:
    grid = law.ratios[PHASES.index(phase)] if law.ratios else None
    return grid if grid is not None and grid.size else None


def coordinates(served: ServedModel, phase: Phase, buckets: Ints) -> tuple[Floats, Floats]:
    """A table's axes: a prompt's tokens or a decode's batch, and the KV tokens of its context."""
    size, context = (
        (buckets[:, 0] * buckets[:, 1], buckets[:, 2] * served.block_size)
        if phase == "prompt"
        else (buckets[:, 0], served.decode_tokens(buckets))
    )
    return size.astype(np.float64), context.astype(np.float64)


def roofline_at(served: ServedModel, law: SpeedLaw, phase: Phase, size: Floats, context: Floats) -> Floats:
    """At coordinates: of one prompt, or of a decode with the longest second block list that it can need."""
    seconds: Floats = (
        _prompt_seconds(law, 1, size, context)
        if phase == "prompt"
        else _decode_seconds(law, size, context, _local_tokens(served, size, context))
    )
    return seconds


def rising_grid(served: ServedModel, law: SpeedLaw, phase: Phase, ratios: RatioGrid) -> Floats:
    """Seconds on the same nodes, less `untabled_seconds`, that never fall along either axis.

    Where the measured times do fall, it lies midway between the dearest below and the cheapest above.
    """
    size, context = np.meshgrid(ratios[1:, 0], ratios[0, 1:], indexing="ij")
    seconds = ratios[1:, 1:] * roofline_at(served, law, phase, size, context)
    if phase == "prompt":
        seconds -= law.attention * size**2 + law.sequence
    else:
        seconds -= law.local_kv_token * _local_tokens(served, size, context)
    # Nodes far past any bucket, where the rest dwarfs it, must not pull the cheapest above below zero.
    seconds = np.maximum(seconds, 0)
    below = np.maximum.accumulate(np.maximum.accumulate(seconds, axis=0), axis=1)
    kept = np.maximum(seconds, below / 2)[::-1, ::-1]
    above = np.minimum.accumulate(np.minimum.accumulate(kept, axis=0), axis=1)[::-1, ::-1]
    grid = ratios.copy()
    grid[1:, 1:] = (below + above) / 2
    return grid


def untabled_seconds(served: ServedModel, law: SpeedLaw, phase: Phase, buckets: Ints) -> Floats:
    """The terms that a shape's two coordinates do not settle."""
    if phase == "decode":
        return law.local_kv_token * served.local_tokens(buckets).astype(np.float64)
    return buckets[:, 0] * (law.attention * buckets[:, 1].astype(np.float64) ** 2 + law.sequence)


def interpolate(grid: Floats, size: Floats, context: Floats) -> Floats:
    """`measured_ratio` of the replay does the same for one shape."""
    (row, down), (column, right) = _cell(grid[1:, 0], size), _cell(grid[0, 1:], context)
    upper, lower = ((1 - right) * grid[at, column] + right * grid[at, column + 1] for at in (row, row + 1))
    values: Floats = (1 - down) * upper + down * lower
    return values


def _cell(nodes: Floats, values: Floats) -> tuple[Ints, Floats]:
    index = np.clip(np.searchsorted(nodes, values), 1, len(nodes) - 1)
    return index, np.clip((values - nodes[index - 1]) / (nodes[index] - nodes[index - 1]), 0, 1)


def _local_tokens(served: ServedModel, size: Floats, context: Floats) -> Floats:
    return np.minimum(context, size * served.layout.window_blocks * served.layout.decode_block_size)
