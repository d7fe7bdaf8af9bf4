"""A dynamic programme that places buckets at a given price: rows outside, columns inside.

It is exact if every chosen row serves all shapes since the row before it, or leaves its longest to
the guards. The real lookup can also spill into the next row; local search adds that.
"""

import numpy as np

from autotune.core.traffic import Floats, Ints
from autotune.search.placement.first_fit import Choice, Grid, Mask


class NestedProgramme:
    def __init__(self, grid: Grid, runs: tuple[Ints, Ints] | None = None) -> None:
        """`runs` are the first and last rows that one chosen row may serve; without them, any."""
        self.grid = grid
        self.first, self.last = runs or np.triu_indices(len(grid.weight))
        self.weight = self._over_runs(grid.weight)
        self.guarded = self._over_runs(Choice(grid, grid.forced).spent)

    def _over_runs(self, values: Floats) -> Floats:
        """For each column count and each run of rows, the sum over those cells."""
        sums = np.pad(values.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
        return np.ascontiguousarray((sums[self.last + 1] - sums[self.first]).T)

    def solve(self, seconds_per_price: float) -> Mask:
        grid, rows = self.grid, len(self.grid.weight)
        served, previous = self._served(seconds_per_price)
        total = served + self.guarded[-1] - self.guarded
        cost, top = total.min(axis=0), total.argmin(axis=0)
        by_run = np.full((rows, rows), np.inf)
        run_of = np.zeros((rows, rows), dtype=np.int64)
        by_run[self.first, self.last] = cost + (top > 0) * seconds_per_price * grid.row_price
        run_of[self.first, self.last] = np.arange(len(cost))
        best, start = np.zeros(rows + 1), np.zeros(rows, dtype=np.int64)
        for row in range(rows):
            options = best[:rows] + by_run[:, row]
            start[row] = options.argmin()
            best[row + 1] = options[start[row]]
        chosen, row = grid.forced.copy(), rows - 1
        while row >= 0:
            run = run_of[start[row], row]
            chosen[row, self._chain(previous, run, top[run])] = True
            row = start[row] - 1
        return chosen

    @staticmethod
    def _chain(previous: Ints, run: int, top: int) -> list[int]:
        """A run's chosen columns, from the last."""
        columns = []
        while top > 0:
            columns.append(top - 1)
            top = previous[top, run]
        return columns

    def _served(self, seconds_per_price: float, earliest: Ints | None = None) -> tuple[Floats, Ints]:
        """For each top column (from 1) and run: the least cost up to there, and the chosen column before."""
        grid = self.grid
        price = np.where(grid.forced, 0.0, np.where(grid.allowed, seconds_per_price * grid.price, np.inf))
        seconds, price = grid.seconds[self.last].T, price[self.last].T
        best, open_ended = np.zeros((2, *self.weight.shape))  # the second only where another may follow
        previous = np.zeros(best.shape, dtype=np.int64)
        runs = np.arange(best.shape[1])
        for column in range(1, len(best)):
            options = open_ended[:column] - self.weight[:column] * seconds[column - 1]
            if earliest is not None:
                np.putmask(options, np.arange(column)[:, None] < earliest[column - 1], np.inf)
            previous[column] = options.argmin(axis=0)
            served = self.weight[column] * seconds[column - 1]
            best[column] = options[previous[column], runs] + served + price[column - 1]
            ends = grid.final is not None and grid.final[self.last, column - 1]
            open_ended[column] = np.where(ends, np.inf, best[column])
        if grid.closed:
            best[1:-1] = np.inf
        return best, previous
