"""Which settings matter, and which do not."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.figures import COSTS, OBJECTIVES
from autotune.core.outcome import Knob
from autotune.core.wording import percent
from autotune.report.tables import Cell, Column, Row, Table, table

_WRITERS = (percent, *(cost.write for cost in COSTS))  # throughput shifts by a share
_NOT_VARIED = ("held", "fixed_by_cover")


@dataclass(frozen=True)
class Knobs:
    table: Table | None  # those that shift something, the strongest first
    unmoved: tuple[str, ...]  # the figures that none of them shifts
    idle: dict[str, str]  # name: the values tried, or why it has no effect
    held: dict[str, str]  # name: why it was not varied, which says nothing of its effect


def knobs_of(knobs: Sequence[Knob]) -> Knobs | None:
    if not knobs:
        return None
    active = [knob for knob in knobs if any(knob.moves)]
    moved = [i for i in range(len(OBJECTIVES)) if any(knob.moves[i] for knob in active)]
    return Knobs(
        _table(active, moved) if active else None,
        tuple(figure.label.lower() for i, figure in enumerate(OBJECTIVES) if i not in moved),
        {knob.name: knob.span for knob in knobs if knob not in active and knob.code not in _NOT_VARIED},
        {knob.name: knob.summary for knob in knobs if knob.code in _NOT_VARIED},
    )


def _table(knobs: list[Knob], moved: list[int]) -> Table:
    tops = {i: max(knob.shifts[i] for knob in knobs) for i in moved}
    knobs = sorted(knobs, key=lambda knob: -sum(knob.shifts[i] / top for i, top in tops.items()))
    rows = [
        Row((Cell(knob.name, knob.span, tone="setting"), *(_cell(knob, i, top) for i, top in tops.items())))
        for knob in knobs
    ]
    return table([Column("Setting", numeric=False), *(Column(OBJECTIVES[i].label) for i in moved)], rows)


def _cell(knob: Knob, figure: int, top: float) -> Cell:
    shift = knob.shifts[figure]
    if not knob.moves[figure]:
        return Cell("no effect", source="predicted", tone="quiet")
    return Cell(_WRITERS[figure](shift), source="predicted", bar=shift / top)
