"""Every pairing of a prompt point and a decode point, as columns of approximate figures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.spec import Budgets
from autotune.core.traffic import Floats, Ints
from autotune.predict.predictor import Predictor
from autotune.search.harm.forwards import time_ratio
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.phases import ScoredPhase


@dataclass(frozen=True, eq=False)
class ScreenedTable:
    all_fronts: Sequence[PhaseFronts]
    origin: Ints  # indexes: into `all_fronts`, its prompt front and its decode front
    throughput: Floats  # over the baseline's, on the held-out part, without compile stalls
    slowdown: Floats  # time per token over the baseline's, at the worst load
    worst_ratio: Floats  # the same on any traffic, as far as a few shapes show
    warmup_seconds: Floats
    graph_memory_gib: Floats
    buckets: Floats
    misfits: Floats  # phases whose warm-up is predicted not to fit

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def fits(self) -> Mask:
        return np.asarray(self.misfits == 0)

    def fronts_of(self, row: int) -> PhaseFronts:
        return self.all_fronts[int(self.origin[row, 0])]

    def candidate(self, row: int) -> Candidate:
        return self.fronts_of(row).candidate(*self.origin[row, 1:].tolist())

    def where(self, test: Callable[[PhaseFronts], object]) -> Mask:
        return np.array([bool(test(each)) for each in self.all_fronts], dtype=bool)[self.origin[:, 0]]

    def parts(self) -> Iterator[Mask]:
        """Rows whose estimates err alike, so that one's exact figures say where to look among the rest."""
        files = self.where(lambda fronts: fronts.strategy == "file")
        owners = [each.variant if each.joint else None for each in self.all_fronts]
        for owner in dict.fromkeys(owners):
            own = np.array([each is owner for each in owners])[self.origin[:, 0]]
            yield from (own & files, own & ~files)

    def quickest(self, rows: Mask) -> int:
        return int(np.where(rows, self.warmup_seconds, np.inf).argmin())

    def knee(self, rows: Mask, share: float) -> int:
        """The row with the least warm-up that keeps `share` of the best throughput among `rows`."""
        return self.quickest(rows & (self.throughput >= share * self.throughput[rows].max()))

    def within(self, budgets: Budgets, slack: float = 1.0) -> Mask:
        seconds, gib, buckets = budgets.limits
        affordable = (self.warmup_seconds <= slack * seconds) & (self.graph_memory_gib <= slack * gib)
        return np.asarray(affordable & (self.buckets <= buckets))


def tabulate(
    all_fronts: Sequence[PhaseFronts], predictor: Predictor, baseline_seconds: Floats
) -> ScreenedTable:
    """Priced by `predictor`, which may have learnt since the fronts were searched."""
    parts = [_pairings(index, fronts, predictor, baseline_seconds) for index, fronts in enumerate(all_fronts)]
    rows = np.concatenate([np.zeros((0, 10)), *parts])
    return ScreenedTable(all_fronts, rows[:, :3].astype(np.int64), *np.ascontiguousarray(rows[:, 3:].T))


def _pairings(index: int, fronts: PhaseFronts, predictor: Predictor, baseline_seconds: Floats) -> Floats:
    def current(point: ScoredPhase) -> ScoredPhase:
        return point if predictor is fronts.variant.predictor else point.repriced(predictor)

    prompts, decodes = (list(map(current, points)) for points in (fronts.prompt, fronts.decode))
    reference = current(fronts.reference)
    first, second = np.indices((len(prompts), len(decodes))).reshape(2, -1)

    def added(figure: str) -> Floats:
        prompt, decode = (
            np.array([getattr(point, figure) for point in points], dtype=np.float64)
            for points in (prompts, decodes)
        )
        return np.asarray(prompt[first] + decode[second], dtype=np.float64)

    fixed = fronts.variant.held_out.fixed_seconds(predictor.prices(fronts.variant.base))
    relative = (fixed + added("seconds")) / baseline_seconds
    variant, harms = fronts.variant, [np.array([point.harm for point in each]) for each in (prompts, decodes)]
    # On the scale of the bound itself, which the lists may have been made to keep with room to spare.
    worst = time_ratio(variant.spec.max_slowdown) + np.maximum(harms[0][first], harms[1][second])
    return np.column_stack(
        [
            np.full(len(first), index),
            first,
            second,
            1 / relative[:, 0],
            relative.max(axis=1),
            np.maximum(worst, variant.settings_ratio),
            added("warmup_seconds") - reference.warmup_seconds,
            added("graph_memory_gib") - reference.graph_memory_gib,
            added("count"),
            2 - added("fits"),
        ]
    )
