"""The cost of a set of buckets on a grid, under the engine's lookup, and of each single change to it.

The engine takes the first bucket, in ascending order, that fits: the grid's row-major order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autotune.core.traffic import Floats, Ints

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows are the outer dimension's values and columns the inner one's, both ascending."""

    weight: Floats  # how often a shape rounds up to this cell
    seconds: Floats  # of one forward at this bucket
    price: Floats  # what having this bucket costs, in the budget's unit
    allowed: Mask
    forced: Mask  # the guards
    row_price: float = 0.0  # paid once for each row in use
    closed: bool = False  # a row in use must have the last column, so nothing spills from it
    final: Mask | None = None  # a bucket in one of these cells must be the last of its row

    @property
    def miss_seconds(self) -> float:
        """So dear that covering a shape always pays."""
        lightest = self.weight[self.weight > 0].min(initial=1.0)
        return float(4 * self.seconds.max() * max(self.weight.sum(), lightest) / lightest)


class Choice:
    """A set of buckets, with the bucket that each cell lands in."""

    def __init__(self, grid: Grid, chosen: Mask, miss_seconds: float | None = None) -> None:
        self.grid, self.chosen = grid, chosen
        self.miss_seconds = grid.miss_seconds if miss_seconds is None else miss_seconds
        self._seconds = np.append(grid.seconds.ravel(), self.miss_seconds)
        own = np.where(chosen, np.arange(chosen.size).reshape(chosen.shape), chosen.size)
        self._in_row: Ints = np.minimum.accumulate(own[:, ::-1], axis=1)[:, ::-1]
        self.landing: Ints = np.minimum.accumulate(self._in_row[::-1], axis=0)[::-1]
        self.spent: Floats = grid.weight * self._seconds[self.landing]

    @property
    def seconds(self) -> float:
        return float(self.spent.sum())

    @property
    def count(self) -> int:
        return int(self.chosen.sum())

    @cached_property
    def addable(self) -> Mask:
        free: Mask = self.grid.allowed & ~self.chosen
        if self.grid.closed:
            free[:, :-1] &= self.chosen[:, -1:]
        return free

    @cached_property
    def droppable(self) -> Mask:
        own: Mask = self.chosen & ~self.grid.forced
        if self.grid.closed:
            own[:, -1] &= ~self.chosen[:, :-1].any(axis=1)
        return own

    def toggled(self, cell: int) -> "Choice":
        chosen = self.chosen.copy()
        chosen.flat[cell] = not chosen.flat[cell]
        return Choice(self.grid, chosen, self.miss_seconds)

    def caught(self, values: Floats) -> Floats:
        """For each bucket that could be added, the sum of `values` over the cells that would land in it."""
        (rows, columns), (after_landing, last_chosen) = self.chosen.shape, self._catchment
        leaving = np.bincount(after_landing, values.ravel(), (rows + 1) * columns)
        # A cell passes every row from its own to the one it lands in, and any of them can catch it.
        passing = np.cumsum(values - leaving[: rows * columns].reshape(rows, columns), axis=0)
        upto = np.zeros((rows, columns + 1))
        np.cumsum(passing, axis=1, out=upto[:, 1:])
        return np.asarray(upto[:, 1:] - upto.take(last_chosen))

    @cached_property
    def _catchment(self) -> tuple[Ints, Ints]:
        """Flat indexes: of the cell below each landing row, and past the row's last bucket so far."""
        rows, columns = self.chosen.shape
        after_landing = (np.minimum(self.landing // columns + 1, rows) * columns + np.arange(columns)).ravel()
        last_chosen = np.maximum.accumulate(self.chosen * np.arange(1, columns + 1), axis=1)
        return after_landing, last_chosen + (columns + 1) * np.arange(rows)[:, None]

    def savings(self) -> Floats:
        """Seconds saved by adding each bucket, which can be negative; -inf where none can be added."""
        saved = self.caught(self.spent) - self.caught(self.grid.weight) * self.grid.seconds
        return np.where(self.addable, saved, -np.inf)

    @cached_property
    def next_landing(self) -> Ints:
        """Where each cell would land without its bucket."""
        (rows, columns), size = self.chosen.shape, self.chosen.size
        next_in_row = np.append(np.hstack([self._in_row[:, 1:], np.full((rows, 1), size)]).ravel(), size)
        later_rows = np.vstack([self.landing, np.full((2, columns), size)])
        below = later_rows[self.landing // columns + 1, np.arange(columns)]
        return np.asarray(np.minimum(next_in_row[self.landing], below))

    def losses(self) -> Floats:
        """Seconds lost by dropping each bucket; inf where none can be dropped."""
        extra, size = self.grid.weight * self._seconds[self.next_landing] - self.spent, self.chosen.size
        lost = np.bincount(self.landing.ravel(), extra.ravel(), size + 1)[:size].reshape(self.chosen.shape)
        return np.where(self.droppable, lost, np.inf)
