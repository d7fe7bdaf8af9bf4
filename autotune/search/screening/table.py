"""Every pairing of a family's halves, as columns of approximate figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.spec import Budgets
from autotune.core.traffic import Floats, Ints
from autotune.predict.predictor import Predictor
from autotune.search.placement.first_fit import Mask
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.phases import ScoredPhase


@dataclass(frozen=True, eq=False)
class ScreenedTable:
    families: Sequence[PhaseFronts]
    origin: Ints  # family, prompt option, decode option
    throughput: Floats  # over the baseline's, on the held-out part, without compile stalls
    slowdown: Floats  # time per token over the baseline's, at the worst load
    warmup_seconds: Floats
    graph_memory_gib: Floats
    buckets: Floats
    misfits: Floats  # halves whose warm-up is predicted not to fit

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def fits(self) -> Mask:
        return np.asarray(self.misfits == 0)

    def family(self, row: int) -> PhaseFronts:
        return self.families[int(self.origin[row, 0])]

    def candidate(self, row: int) -> Candidate:
        return self.family(row).candidate(*self.origin[row, 1:].tolist())

    def of(self, families: Sequence[PhaseFronts]) -> Mask:
        return np.isin(self.origin[:, 0], [self.families.index(family) for family in families])

    def within(self, budgets: Budgets, slack: float = 1.0) -> Mask:
        return np.asarray(
            (self.warmup_seconds <= slack * _limit(budgets.max_warmup_seconds))
            & (self.graph_memory_gib <= slack * _limit(budgets.max_graph_memory_gib))
            & (self.buckets <= _limit(budgets.max_buckets))
        )


def _limit(budget: float | None) -> float:
    return np.inf if budget is None else budget


def tabulate(
    families: Sequence[PhaseFronts], predictor: Predictor, baseline_seconds: Floats
) -> ScreenedTable:
    """Priced by `predictor`, which may have learnt since the families were searched."""
    parts = [_pairings(index, family, predictor, baseline_seconds) for index, family in enumerate(families)]
    rows = np.concatenate([np.zeros((0, 9)), *parts])
    return ScreenedTable(families, rows[:, :3].astype(np.int64), *np.ascontiguousarray(rows[:, 3:].T))


def _pairings(index: int, family: PhaseFronts, predictor: Predictor, baseline_seconds: Floats) -> Floats:
    def current(options: Sequence[ScoredPhase]) -> list[ScoredPhase]:
        return [
            option if predictor is family.setting.predictor else option.repriced(predictor)
            for option in options
        ]

    prompts, decodes, (reference,) = (
        current(family.prompt),
        current(family.decode),
        current([family.reference]),
    )
    first, second = np.indices((len(prompts), len(decodes))).reshape(2, -1)

    def added(figure: str) -> Floats:
        prompt, decode = (
            np.array([getattr(option, figure) for option in half], dtype=np.float64)
            for half in (prompts, decodes)
        )
        return np.asarray(prompt[first] + decode[second], dtype=np.float64)

    fixed = family.setting.held_out.fixed_seconds(predictor.prices(family.setting.base))
    relative = (fixed + added("seconds")) / baseline_seconds
    return np.column_stack(
        [
            np.full(len(first), index),
            first,
            second,
            1 / relative[:, 0],
            relative.max(axis=1),
            added("warmup_seconds") - reference.warmup_seconds,
            added("graph_memory_gib") - reference.graph_memory_gib,
            added("count"),
            2 - added("fits"),
        ]
    )
