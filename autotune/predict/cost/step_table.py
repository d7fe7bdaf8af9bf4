"""Measured step times as a table over the roofline: exact where they were measured, and fading away from it.

A shape has two coordinates: its size (a prompt's tokens, a decode's batch) and its context (KV tokens). The
part of the roofline that follows each has an unknown relative error, which a Gaussian process interpolates.
Its kernel is exponential, so it follows stairs where a smooth one would ring.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autotune.core.candidate import Phase
from autotune.core.step_times import TimedShape
from autotune.core.traffic import Floats, Ints
from autotune.predict.cost.forward_times import coordinates, roofline_at, roofline_seconds
from autotune.predict.cost.law import RatioGrid, SpeedLaw
from autotune.predict.cost.served_model import ServedModel

# Standard deviations of relative errors, all guesses; benchmarks/probe_accuracy.py shows how they do.
_LEVEL = 0.35  # of a whole part of the roofline, such as all that context costs
_BATCHED_PROMPTS = 0.15  # no probe can make the scheduler put prompts in one forward
_LEAST_NOISE = 0.002
_OCTAVES = 2.0  # the distance over which an error is forgotten
_RATIO_LIMIT = 8.0
_NODES_PER_OCTAVE, _MOST_OCTAVES = 2, 26


class _Roughness(NamedTuple):
    size: float
    context: float
    joint: float
    by_octave: float  # the share that is level between powers of two, where kernels tend to change


# The measurements choose among these, by their likelihood.
_ROUGHNESSES = [
    _Roughness(*each)
    for each in itertools.product((0.03, 0.1, 0.25), (0.05, 0.25), (0.005, 0.03, 0.12), (0.0, 0.5, 0.95))
]


class _Places(NamedTuple):
    size: Floats
    context: Floats
    seconds: Floats  # by the roofline
    context_share: Floats  # of those


@dataclass(frozen=True, eq=False)
class PhaseTable:
    served: ServedModel
    law: SpeedLaw  # the roofline that was fitted to these times
    phase: Phase
    timed: Sequence[TimedShape]

    @cached_property
    def grid(self) -> RatioGrid:
        """Measured over roofline time, on nodes that include every measured shape."""
        if not self.timed:
            return np.zeros((0, 0))
        sizes, contexts = _nodes(self._measured.size, 1), _nodes(self._measured.context, 0)
        weights = np.linalg.solve(self._of_measured(self._roughness), self._errors)
        rows = (self._places(np.full_like(contexts, size), contexts) for size in sizes)
        ratios = 1 + np.array([_covariance(row, self._measured, self._roughness) @ weights for row in rows])
        lowest, highest = 1 + self._errors.min(), 1 + self._errors.max()
        grid = np.zeros((len(sizes) + 1, len(contexts) + 1))
        grid[1:, 0], grid[0, 1:] = sizes, contexts
        grid[1:, 1:] = np.clip(ratios, lowest / 2, highest * 2)
        return grid

    def variance(self, shapes: Ints, counts: Floats) -> float:
        """Of the seconds that so many forwards at these padded shapes take in all."""
        places = self._places(*coordinates(self.served, self.phase, shapes))
        seconds = counts * roofline_seconds(self.served, self.law, self.phase, shapes)
        variance = seconds @ _covariance(places, places, self._roughness) @ seconds
        if self.timed:
            across = seconds @ _covariance(places, self._measured, self._roughness)
            variance -= across @ np.linalg.solve(self._of_measured(self._roughness), across)
        batched = seconds[shapes[:, 0] > 1].sum() if self.phase == "prompt" else 0.0
        return max(0.0, float(variance)) + float(_BATCHED_PROMPTS * batched) ** 2

    @cached_property
    def _shapes(self) -> Ints:
        return np.array([each.shape for each in self.timed], np.int64)

    @cached_property
    def _measured(self) -> _Places:
        return self._places(*coordinates(self.served, self.phase, self._shapes))

    @cached_property
    def _errors(self) -> Floats:
        forwards = np.array([each.seconds for each in self.timed]) - self.law.step
        ratios = forwards / roofline_seconds(self.served, self.law, self.phase, self._shapes)
        errors: Floats = np.clip(ratios, 1 / _RATIO_LIMIT, _RATIO_LIMIT) - 1
        return errors

    @cached_property
    def _roughness(self) -> _Roughness:
        def surprise(roughness: _Roughness) -> float:
            covariance = self._of_measured(roughness)
            return float(self._errors @ np.linalg.solve(covariance, self._errors)) + float(
                np.linalg.slogdet(covariance)[1]
            )

        # A few points cannot show that the times are smooth.
        return min(_ROUGHNESSES, key=surprise) if len(self.timed) > 5 else _Roughness(0.25, 0.25, 0.03, 0.0)

    def _of_measured(self, roughness: _Roughness) -> Floats:
        noise = np.maximum([each.noise for each in self.timed], _LEAST_NOISE) * (1 + self._errors)
        covariance: Floats = _covariance(self._measured, self._measured, roughness) + np.diag(noise**2)
        return covariance

    def _places(self, size: Floats, context: Floats) -> _Places:
        seconds = roofline_at(self.served, self.law, self.phase, size, context)
        bare = roofline_at(self.served, self.law, self.phase, size, 0 * context)
        return _Places(size, context, seconds, 1 - bare / seconds)


def _covariance(a: _Places, b: _Places, roughness: _Roughness) -> Floats:
    size, context = (
        _likeness(*pair, roughness.by_octave) for pair in ((a.size, b.size), (a.context, b.context))
    )
    covariance: Floats = (
        np.outer(1 - a.context_share, 1 - b.context_share) * (_LEVEL**2 + roughness.size**2 * size)
        + np.outer(a.context_share, b.context_share) * (_LEVEL**2 + roughness.context**2 * context)
        + roughness.joint**2 * size * context
    )
    return covariance


def _likeness(a: Floats, b: Floats, by_octave: float) -> Floats:
    first, second = np.log2(np.maximum(a, 1))[:, None], np.log2(np.maximum(b, 1))
    near = np.exp(-np.abs(first - second) / _OCTAVES)
    likeness: Floats = (1 - by_octave) * near + by_octave * (np.ceil(first) == np.ceil(second))
    return likeness


def _nodes(measured: Floats, least: int) -> Floats:
    even = np.rint(np.exp2(np.arange(_MOST_OCTAVES * _NODES_PER_OCTAVE + 1) / _NODES_PER_OCTAVE))
    return np.unique(np.concatenate([[least], measured, even, np.exp2(np.arange(_MOST_OCTAVES)) + 1]))
