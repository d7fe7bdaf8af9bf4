"""From the table's many approximate rows to the few candidates that deserve an exact replay."""

from collections.abc import Callable, Sequence

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.traffic import Floats
from autotune.search.picks.rules import (
    NEARLY,
    SAME_THROUGHPUT,
    SPARE_WARMUP,
    USABLE,
    Objectives,
    SlowdownLimit,
)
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

    def __init__(self, table: ScreenedTable, admit: Admit, limits: Sequence[SlowdownLimit]) -> None:
        self.table, self._admit, self._limits = table, admit, limits
        self._refused = np.zeros(len(table), dtype=bool)
        self._scale = 1.0  # exact throughput over the table's

    def explore(
        self, rows: Mask, baseline: Objectives | None, predicted_baseline: Objectives | None = None
    ) -> None:
        if not (best := self._best(rows, None)):
            return
        floor = NEARLY * baseline.throughput if baseline else USABLE * best.throughput
        floor = floor if floor <= best.throughput else NEARLY * best.throughput
        quick = rows & (self.table.warmup_seconds <= baseline.warmup_seconds) if baseline else rows
        usual = baseline or predicted_baseline
        few = quick & (self.table.buckets <= usual.buckets) if usual else quick
        for limit in (each.beside(best.throughput) for each in self._limits):
            found = self._near_best(few, limit, best.throughput) if limit.is_bound else None
            if not (found and found.keeps(min(floor, NEARLY * usual.throughput) if usual else floor)):
                found = self._near_best(quick, limit, best.throughput)
            if found or (baseline and self._past_warmup(rows, floor, limit)):
                break
        else:
            self._near_best(quick if quick.any() else rows, None)
        self._cheapest(rows, floor, None)

    def _near_best(self, rows: Mask, limit: SlowdownLimit | None, top: float = 0.0) -> Objectives | None:
        if best := self._best(rows, limit):
            self._cheapest(
                rows, limit.floor(best.throughput, top) if limit else NEARLY * best.throughput, limit
            )
        return best if best and (limit is None or limit.kept_by(best)) else None

    def _past_warmup(self, rows: Mask, floor: float, limit: SlowdownLimit) -> bool:
        if not (least := self._cheapest(rows, max(floor, limit.least_throughput), limit)):
            return self._near_best(rows, limit) is not None
        self._near_best(rows & (self.table.warmup_seconds <= SPARE_WARMUP * least.warmup_seconds), limit)
        return True

    def _try(self, row: int) -> Objectives | None:
        objectives = self._admit(self.table.candidate(row))
        if objectives is None:
            # Whatever is wrong with it is most likely wrong with its neighbours.
            same = self.table.origin == self.table.origin[row]
            warmup = self.table.warmup_seconds
            near = np.abs(warmup - warmup[row]) <= _NEIGHBOURING_WARMUP * warmup[row]
            self._refused |= same[:, 0] & (same[:, 1] | same[:, 2]) & near
        return objectives

    def _estimates(self, limit: SlowdownLimit | None) -> tuple[Floats, float]:
        return (getattr(self.table, limit.column), limit.most) if limit else (self.table.slowdown, np.inf)

    def _tighter(self, limit: SlowdownLimit | None, most: float, row: int, tried: Objectives) -> float | None:
        """A lower limit on the table's estimate, if the exact ratio breaks the rule."""
        if limit is None or (excess := limit.ratio(tried.candidate) - limit.most) <= 0:
            return None
        estimate = float(self._estimates(limit)[0][row])
        return min(most, estimate - min(excess, _LONGEST_STRIDE) - _SHORTEST_STRIDE)

    def _best(self, rows: Mask, limit: SlowdownLimit | None) -> Objectives | None:
        table, (ratios, most) = self.table, self._estimates(limit)
        for _ in range(2 * _TRIES):
            left = rows & ~self._refused & (ratios <= most)
            if not left.any():
                return None
            row = table.knee(left, SAME_THROUGHPUT)
            if objectives := self._try(row):
                if (tighter := self._tighter(limit, most, row, objectives)) is None:
                    self._scale = objectives.throughput / float(table.throughput[row])
                    return objectives
                most = tighter
        return None

    def _cheapest(self, rows: Mask, floor: float, limit: SlowdownLimit | None) -> Objectives | None:
        table, scale, (ratios, most) = self.table, self._scale * _OPTIMISM, self._estimates(limit)
        for turn in range(_TRIES):
            left = rows & ~self._refused & (table.throughput * scale >= floor) & (ratios <= most)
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
            elif (tighter := self._tighter(limit, most, row, objectives)) is not None:
                most = tighter
            else:
                return objectives
        return None
