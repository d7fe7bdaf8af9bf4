"""Which settings matter, which way, and what to set them to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autotune.core.messages.figures import COSTS, OBJECTIVES, in_one_unit
from autotune.core.messages.wording import percent
from autotune.core.outcome import Knob, KnobValue
from autotune.report.tables import Cell, Column, Row, Table, table

_NOT_VARIED = ("held", "fixed_by_cover")
_DIRECTIONS = {"up": "rises", "down": "falls", "mixed": "rises and falls"}


@dataclass(frozen=True)
class Knobs:
    table: Table | None  # those that shift something, the strongest first
    unmoved: tuple[str, ...]  # the figures that none of them shifts
    idle: dict[str, str]  # name: the values tried, or why it has no effect
    held: dict[str, str]  # name: why it was not varied, which says nothing of its effect


def knobs_of(knobs: Sequence[Knob]) -> Knobs | None:
    if not (knobs := [knob for knob in knobs if knob.is_setting]):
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
    writers = [percent, *(in_one_unit(cost, [tops.get(i)]).write for i, cost in enumerate(COSTS, start=1))]
    valued = any(knob.best_value is not None for knob in knobs)  # an older study has no values
    rows = []
    for knob in sorted(knobs, key=lambda knob: -sum(knob.shifts[i] / top for i, top in tops.items())):
        values = [_value(knob.baseline_value, "not used"), _value(knob.best_value, "unknown")] * valued
        shifts = (_shift(knob, i, top, writers[i]) for i, top in tops.items())
        rows.append(Row((Cell(knob.name, knob.span, tone="setting"), *values, *shifts)))
    columns = [
        Column("Setting", numeric=False),
        *[Column("Today", minor=True), Column("Best", minor=True)] * valued,
    ]
    return table(columns + [Column(OBJECTIVES[i].label) for i in moved], rows)


def _value(value: KnobValue, missing: str) -> Cell:
    text = missing if value is None else ("off", "on")[value] if isinstance(value, bool) else str(value)
    return Cell(text, key=text, tone="quiet" * (value is None))


def _shift(knob: Knob, figure: int, top: float, write: Callable[[float | None], str]) -> Cell:
    if not knob.moves[figure]:
        return Cell("no effect", source="predicted", tone="quiet")
    direction = _DIRECTIONS.get(knob.directions[figure] if knob.directions else "", "varies")
    shift = knob.shifts[figure]
    return Cell(f"{direction} by {write(shift)}", source="predicted", bar=shift / top, tone="shift")
