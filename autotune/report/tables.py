"""Tables as data. A figure's source stands in its column's head, or beside it where the column is mixed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.core.messages.figures import Figure
from autotune.core.messages.wording import UNKNOWN, span
from autotune.core.result import Result, Source
from autotune.report.entries import Entry


@dataclass(frozen=True)
class Cell:
    text: str = ""
    detail: str = ""  # a second, quieter line
    aside: str = ""  # beside the text
    source: Source | None = None
    key: float | str | None = None  # what it sorts by; None sorts last
    tone: str = ""  # a CSS class: good, bad or quiet
    bar: float | None = None  # 0 to 1
    entry: Entry | None = None  # shown by its marker and names
    slot: str = ""  # the script rewrites its text under this name, and its detail under this name and `-more`
    flawed: bool = False  # also say what is wrong with `entry`


@dataclass(frozen=True)
class Column:
    label: str
    unit: str = ""
    numeric: bool = True
    source: Source | None = None
    minor: bool = False  # on a phone it gives up its column, and goes on a line of its own


@dataclass(frozen=True)
class Row:
    cells: tuple[Cell, ...]  # where there are too few, the last spans the rest
    tone: str = ""
    anchor: str = ""  # its id, for the charts' points to lead to


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]


def table(columns: Sequence[Column], rows: Sequence[Row]) -> Table:
    """Moves a source that a whole column shares into its head."""
    heads = []
    for index, column in enumerate(columns):
        found = {row.cells[index].source for row in rows if len(row.cells) == len(columns)} - {None}
        heads.append(replace(column, source=found.pop()) if len(found) == 1 else column)
    return Table(tuple(heads), tuple(rows))


def column_for(figure: Figure) -> Column:
    return Column(figure.label, figure.unit)


def value_cell(value: float | None, text: str, source: Source | None) -> Cell:
    return Cell(UNKNOWN, tone="quiet") if value is None else Cell(text, source=source, key=value)


def figure_cell(result: Result, figure: Figure) -> Cell:
    value = figure.of(result)
    cell = value_cell(value, figure.write(value), result.source_of(figure.field))
    interval = result.intervals.get(figure.field)
    if value is None or interval is None:
        return cell
    low, high = figure.write(interval.low), figure.write(interval.high)
    # On a phone the range wraps between its ends, and never inside one.
    return cell if low == high else replace(cell, detail=span(low, high, "\N{NO-BREAK SPACE}"))
