"""Which settings matter, and which do not."""

from collections.abc import Sequence

from autotune.core.outcome import Knob
from autotune.core.units import format_gib, format_seconds
from autotune.report.tables import Cell, Column, Row, Table, table
from autotune.report.wording import percent

# Below these, a shift is not worth an operator's attention.
_LEAST = (0.002, 1.0, 0.05)
_WRITERS = (percent, format_seconds, format_gib)


def knob_table(knobs: Sequence[Knob]) -> Table | None:
    """The knobs that shift something, the strongest first."""
    active = [knob for knob in knobs if _matters(knob)]
    if not active:
        return None
    tops = [max(*column, least) for *column, least in zip(*map(_shifts, active), _LEAST, strict=True)]
    active.sort(key=lambda knob: -sum(shift / top for shift, top in zip(_shifts(knob), tops, strict=True)))
    columns = [Column("Setting", numeric=False), *map(Column, ("Throughput", "Warm-up", "Graph memory"))]
    return table(columns, [_row(knob, tops) for knob in active])


def idle_knobs(knobs: Sequence[Knob]) -> list[Knob]:
    return [knob for knob in knobs if not _matters(knob)]


def _shifts(knob: Knob) -> tuple[float, float, float]:
    return abs(knob.throughput), abs(knob.warmup_seconds), abs(knob.graph_memory_gib)


def _matters(knob: Knob) -> bool:
    return any(shift >= least for shift, least in zip(_shifts(knob), _LEAST, strict=True))


def _row(knob: Knob, tops: list[float]) -> Row:
    cells = [
        Cell(write(shift), source="predicted", bar=shift / top)
        if shift >= least
        else Cell("no effect", source="predicted", tone="quiet")
        for shift, top, least, write in zip(_shifts(knob), tops, _LEAST, _WRITERS, strict=True)
    ]
    return Row((Cell(knob.name, knob.summary, tone="setting"), *cells))
