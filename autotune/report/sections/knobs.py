"""Which settings matter, and which do not."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.outcome import Knob
from autotune.core.units import format_gib, format_seconds
from autotune.report.tables import Cell, Column, Row, Table, table
from autotune.report.wording import percent

_LABELS = ("Throughput", "Warm-up", "Graph memory")
# Below these, a shift is not worth an operator's attention.
_LEAST = (0.002, 2.0, 0.05)
_WRITERS = (percent, format_seconds, format_gib)


@dataclass(frozen=True)
class Knobs:
    table: Table | None  # those that shift something, the strongest first
    unmoved: tuple[str, ...]  # the figures that none of them shifts
    idle: dict[str, str]  # name: the values tried, or why it has no effect
    held: dict[str, str]  # name: why it was not varied, which says nothing of its effect


def knobs_of(knobs: Sequence[Knob]) -> Knobs | None:
    if not knobs:
        return None
    moved = [i for i, least in enumerate(_LEAST) if any(_shifts(knob)[i] >= least for knob in knobs)]
    active = [knob for knob in knobs if any(_shifts(knob)[i] >= _LEAST[i] for i in moved)]
    rest = [knob for knob in knobs if knob not in active]
    idle = {knob.name: _span(knob) for knob in rest if "shifts " in knob.summary.lower()}
    return Knobs(
        _table(active, moved) if active else None,
        tuple(label.lower() for i, label in enumerate(_LABELS) if i not in moved),
        idle,
        {knob.name: knob.summary for knob in rest if knob.name not in idle},
    )


def _table(knobs: list[Knob], moved: list[int]) -> Table:
    tops = {i: max(_shifts(knob)[i] for knob in knobs) for i in moved}
    knobs = sorted(knobs, key=lambda knob: -sum(_shifts(knob)[i] / top for i, top in tops.items()))
    rows = [
        Row((Cell(knob.name, _span(knob), tone="setting"), *(_cell(knob, i, top) for i, top in tops.items())))
        for knob in knobs
    ]
    return table([Column("Setting", numeric=False), *(Column(_LABELS[i]) for i in moved)], rows)


def _shifts(knob: Knob) -> tuple[float, float, float]:
    return abs(knob.throughput), abs(knob.warmup_seconds), abs(knob.graph_memory_gib)


def _span(knob: Knob) -> str:
    """The summary without the figures, which have their own columns."""
    return knob.summary.partition(", it shifts ")[0]


def _cell(knob: Knob, figure: int, top: float) -> Cell:
    shift = _shifts(knob)[figure]
    if shift < _LEAST[figure]:
        return Cell("no effect", source="predicted", tone="quiet")
    return Cell(_WRITERS[figure](shift), source="predicted", bar=shift / top)
