"""A dynamic programme that places buckets at a given price: rows outside, columns inside.

It is exact if every chosen row serves all shapes since the row before it, or leaves its longest to
the guards. The real lookup can also spill into the next row; local search adds that.
"""

import numpy as np

from autotune.core.traffic import Floats, Ints
from autotune.search.placement.first_fit import Choice, Grid, Mask


class NestedProgramme:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.first, self.last = np.triu_indices(len(grid.weight))  # every run of rows
        self.weight = self._over_runs(grid.weight)
        self.guarded = self._over_runs(Choice(grid, grid.forced).spent)

    def _over_runs(self, values: Floats) -> Floats:
        """For each column count and each run of rows, the sum over those cells."""
        sums = np.pad(values.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
        return np.ascontiguousarray((sums[self.last + 1] - sums[self.first]).T)

    def solve(self, seconds_per_price: float) -> Mask:
        grid, rows = self.grid, len(self.grid.weight)
        cost, top, previous = self._columns(seconds_per_price)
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
            column = top[run]
            while column > 0:
                chosen[row, column - 1] = True
                column = previous[column, run]
            row = start[row] - 1
        return chosen

    def _columns(self, seconds_per_price: float) -> tuple[Floats, Ints, Ints]:
        """For every run at once: its least cost, its top column (from 1) and each column's predecessor."""
        grid = self.grid
        price = np.where(grid.forced, 0.0, np.where(grid.allowed, seconds_per_price * grid.price, np.inf))
        seconds, price = grid.seconds[self.last].T, price[self.last].T
        best = np.zeros_like(self.weight)
        previous = np.zeros(best.shape, dtype=np.int64)
        runs = np.arange(best.shape[1])
        for column in range(1, len(best)):
            options = best[:column] - self.weight[:column] * seconds[column - 1]
            previous[column] = options.argmin(axis=0)
            served = self.weight[column] * seconds[column - 1]
            best[column] = options[previous[column], runs] + served + price[column - 1]
        total = best + self.guarded[-1] - self.guarded
        top = total.argmin(axis=0)
        return total[top, runs], top, previous
