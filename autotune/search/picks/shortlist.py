"""From the table's many approximate rows to the few candidates that deserve an exact replay."""

from collections.abc import Callable

import numpy as np

from autotune.core.candidate import Candidate
from autotune.search.picks.rules import NEARLY, SAME_THROUGHPUT, SLOWEST, USABLE, Objectives, Slowdown
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.table import ScreenedTable

_TRIES = 8  # for each rule; each costs a full replay
_NEIGHBOURING_WARMUP = 0.02  # rows this near differ by a bucket or two
# After a miss the limit drops by its size, within these: a longer stride would pass good rows by.
_SHORTEST_STRIDE, _LONGEST_STRIDE = 0.002, 0.03
_OPTIMISM = 1.002  # a row that just misses on the table may pass on the whole workload

Admit = Callable[[Candidate], Objectives | None]


class Shortlist:
    """Walks towards each rule's answer. `admit` replays a candidate, and refuses one unfit to pick."""

    def __init__(self, table: ScreenedTable, admit: Admit, slowdown: Slowdown) -> None:
        self.table, self._admit, self._slowdown = table, admit, slowdown
        self._refused = np.zeros(len(table), dtype=bool)
        self._scale = 1.0  # exact throughput over the table's

    def explore(self, rows: Mask, baseline: Objectives | None) -> None:
        if not (best := self._best(rows, responsive=False)):
            return
        quick = rows & (self.table.warmup_seconds <= baseline.warmup_seconds) if baseline else rows
        if not self._cheapest(quick, NEARLY * best.throughput, responsive=True):
            relaxed = [(quick, True), (rows, True), (quick, False)] if baseline else [(rows, False)]
            for allowed, responsive in relaxed:
                if top := self._best(allowed, responsive=responsive):
                    self._cheapest(allowed, NEARLY * top.throughput, responsive=responsive)
                    break
        floor = NEARLY * baseline.throughput if baseline else USABLE * best.throughput
        floor = floor if floor <= best.throughput else NEARLY * best.throughput
        self._cheapest(rows, floor, responsive=False)

    def _try(self, row: int) -> Objectives | None:
        objectives = self._admit(self.table.candidate(row))
        if objectives is None:
            # Whatever is wrong with it is most likely wrong with its neighbours.
            same = self.table.origin == self.table.origin[row]
            near = (
                np.abs(self.table.warmup_seconds / self.table.warmup_seconds[row] - 1) < _NEIGHBOURING_WARMUP
            )
            self._refused |= same[:, 0] & (same[:, 1] | same[:, 2]) & near
        return objectives

    def _tighter(self, limit: float, row: int, objectives: Objectives) -> float | None:
        """A lower limit on the table's slowdown, if the exact one breaks the rule."""
        excess = self._slowdown(objectives.candidate) - SLOWEST
        tighter = float(self.table.slowdown[row]) - min(excess, _LONGEST_STRIDE) - _SHORTEST_STRIDE
        return min(limit, tighter) if excess > 0 else None

    def _best(self, rows: Mask, *, responsive: bool) -> Objectives | None:
        table, limit = self.table, SLOWEST if responsive else np.inf
        for _ in range(2 * _TRIES):
            left = rows & ~self._refused & (table.slowdown <= limit)
            if not left.any():
                return None
            row = table.knee(left, SAME_THROUGHPUT)
            if objectives := self._try(row):
                if not responsive or (tighter := self._tighter(limit, row, objectives)) is None:
                    self._scale = objectives.throughput / float(table.throughput[row])
                    return objectives
                limit = tighter
        return None

    def _cheapest(self, rows: Mask, floor: float, *, responsive: bool) -> Objectives | None:
        table, scale, limit = self.table, self._scale * _OPTIMISM, SLOWEST if responsive else np.inf
        for turn in range(_TRIES):
            left = rows & ~self._refused & (table.throughput * scale >= floor) & (table.slowdown <= limit)
            if not left.any():
                return None
            row = table.quickest(left)
            if not (objectives := self._try(row)):
                continue
            if not objectives.keeps(floor):
                margin = (
                    objectives.margin + 2e-4 * 2**turn
                )  # doubles, to 2.6% by the last try, so the walk ends
                scale = objectives.throughput / float(table.throughput[row]) * (1 - margin)
            elif responsive and (tighter := self._tighter(limit, row, objectives)) is not None:
                limit = tighter
            else:
                return objectives
        return None
