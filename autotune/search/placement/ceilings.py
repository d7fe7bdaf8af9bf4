"""Lists in which no shape, however rare, lands in a bucket that takes longer than its ceiling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from autotune.core.traffic import Floats, Ints
from autotune.search.placement.first_fit import Choice, Grid, Mask
from autotune.search.placement.nested import NestedProgramme

_PRICES = np.geomspace(1e-2, 2e-5, 7)  # of the unpadded time, for one bucket
_COUNT_RATIO = 1.04  # between the counts on offer
_BROKEN = 1e3  # unpadded times, for a cell over its ceiling: dearer than any list that serves it


@dataclass(frozen=True, eq=False)
class Ceilings:
    """Both arrays are laws x rows x columns. A cell is over its ceiling if it is under any law."""

    times: Floats  # of each bucket
    most: Floats  # for the shapes of each cell; infinite where there are none

    def raised_to(self, landing: Ints) -> "Ceilings":
        """So that the list with this landing keeps them."""
        return Ceilings(self.times, np.maximum(self.most, self.times_at(landing)))

    def times_at(self, landing: Ints) -> Floats:
        """A shape without a bucket is over any ceiling."""
        flat = self.times.reshape(len(self.times), -1)
        return np.pad(flat, ((0, 0), (0, 1)), constant_values=np.inf)[:, landing]

    def over(self, landing: Ints) -> Mask:
        return np.asarray((self.times_at(landing) > self.most).any(axis=0))


def bounded_choices(grid: Grid, ceilings: Ceilings, most: int) -> list[Choice]:
    """The best that is found for each count, from the fewest that keep the ceilings to about `most`."""
    programme, miss_seconds = _CeilingProgramme(grid, ceilings), grid.miss_seconds
    best: dict[int, Choice] = {}
    for share in _PRICES:
        found = Choice(grid, programme.solve(share * programme.unpadded / grid.price.mean()), miss_seconds)
        for choice in _ever_fewer(found, ceilings, max(best, default=0)):
            if choice.count not in best or choice.seconds < best[choice.count].seconds:
                best[choice.count] = choice
        if found.count > most:
            break
    counts = sorted(best)
    kept = {round(math.log(count, _COUNT_RATIO)): count for count in reversed(counts) if count <= most}
    return [best[count] for count in sorted({counts[0], *kept.values()})]


class _CeilingProgramme(NestedProgramme):
    """Takes the rows from the last to the first, so that each knows where its longest shapes spill."""

    def __init__(self, grid: Grid, ceilings: Ceilings) -> None:
        first, last = np.triu_indices(len(grid.weight))
        runs = range(len(grid.weight))
        most = np.concatenate([np.minimum.accumulate(ceilings.most[:, row:], axis=1) for row in runs], axis=1)
        guards_before = np.append(0, grid.forced.any(axis=1).cumsum())
        # A guard would catch the shapes of a run that passed its row, and a far row is too slow for any.
        useful = guards_before[last] == guards_before[first]
        useful &= (ceilings.times[:, last] <= most).all(axis=(0, 2))
        useful |= first == last
        super().__init__(grid, (first[useful], last[useful]))
        self.ceilings, self.most = ceilings, most[:, useful]  # laws x runs x columns
        self.unpadded = float((grid.weight * grid.seconds).sum()) or 1.0
        self.guards = Choice(grid, grid.forced).landing
        self.earliest = self._earliest()

    def _earliest(self) -> Ints:
        """For each column and run, the first column whose shapes its bucket may serve."""
        times, columns = self.ceilings.times[:, self.last], self.most.shape[2]
        earliest = np.zeros((columns, len(self.last)), dtype=np.int64)
        for column in range(columns):
            over = (times[:, :, column, None] > self.most[:, :, : column + 1]).any(axis=0)
            earliest[column] = (over * np.arange(1, column + 2)).max(axis=1)
        return earliest

    def solve(self, seconds_per_price: float) -> Mask:
        grid, (rows, columns) = self.grid, self.grid.weight.shape
        served, previous = self._served(seconds_per_price, self.earliest)
        served[1:] += seconds_per_price * grid.row_price
        seconds, weight = np.append(grid.seconds, 0.0), np.diff(self.weight, axis=0)
        least = np.append(np.full(rows, np.inf), 0.0)  # the cost of the rows from each one on
        run_from, top_from = np.zeros((2, rows), dtype=np.int64)
        landing, chosen = np.full((rows + 1, columns), grid.weight.size), grid.forced.copy()
        for row in reversed(range(rows)):
            runs, spill = np.flatnonzero(self.last == row), np.minimum(landing[row + 1], self.guards[row])
            over = (self.ceilings.times_at(spill)[:, None] > self.most[:, runs]).any(axis=0).T
            spilt = weight[:, runs] * seconds[spill, None] + over * _BROKEN * self.unpadded
            total = served[:, runs] + least[row + 1]
            total[:-1] += spilt[::-1].cumsum(axis=0)[::-1]
            better = total.min(axis=0) < least[self.first[runs]]
            starts = self.first[runs[better]]
            least[starts], top_from[starts] = total.min(axis=0)[better], total.argmin(axis=0)[better]
            run_from[starts] = runs[better]
            # Every run from this row has now been tried.
            end = self.last[run_from[row]]
            landing[row] = np.minimum(landing[end + 1], self.guards[end])
            for column in self._chain(previous, run_from[row], top_from[row]):
                landing[row, : column + 1] = end * columns + column
        row = 0
        while row < rows:
            chosen[self.last[run_from[row]], self._chain(previous, run_from[row], top_from[row])] = True
            row = self.last[run_from[row]] + 1
        return chosen


def _ever_fewer(choice: Choice, ceilings: Ceilings, fewest: int) -> Iterator[Choice]:
    """Drops the bucket that the traffic misses least, among those that no ceiling needs."""
    while True:
        yield choice
        losses = choice.losses().ravel()
        needed = choice.landing[ceilings.over(choice.next_landing) & ~ceilings.over(choice.landing)]
        losses[needed[needed < len(losses)]] = np.inf
        if choice.count <= fewest or np.isinf(losses.min()):
            return
        choice = choice.toggled(int(losses.argmin()))
