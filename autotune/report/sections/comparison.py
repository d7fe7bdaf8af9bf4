"""Configs beside the baseline."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.core import wording
from autotune.core.figures import (
    COSTS,
    KV_BLOCKS,
    PADDING,
    STARTUP,
    THROUGHPUT,
    UNWARMED,
    WARM_RESTART,
    Figure,
)
from autotune.core.outcome import Gain
from autotune.core.wording import change, span
from autotune.report.entries import Entry
from autotune.report.tables import Cell, Column, Row, Table, column_for, figure_cell, table

_LONGEST_ERROR = 300  # about three lines; the section on failures has it whole
_DETAILS = (STARTUP, WARM_RESTART, KV_BLOCKS, PADDING, UNWARMED)


def comparison_table(entries: Sequence[Entry], baseline: Entry | None) -> Table:
    with_gain = any(entry.gain for entry in entries if entry is not baseline)
    columns = [Column("Config", numeric=False), column_for(THROUGHPUT)]
    columns += [Column("Gain", "in throughput")] if with_gain else []
    columns += [column_for(figure) for figure in COSTS]
    return table(columns, [_row(entry, baseline, with_gain) for entry in entries])


def details_table(entries: Sequence[Entry]) -> Table | None:
    """The figures that the first screen has no room for."""
    working = [entry for entry in entries if entry.result.ok]
    known = [f for f in _DETAILS if any(f.of(entry.result) is not None for entry in working)]
    if not known:
        return None
    rows = [Row((Cell(entry=entry), *(figure_cell(entry.result, f) for f in known))) for entry in working]
    return table([Column("Config", numeric=False), *map(column_for, known)], rows)


def _row(entry: Entry, baseline: Entry | None, with_gain: bool) -> Row:
    made_of = [] if entry.result.buckets is None else [wording.plural(entry.result.buckets, "bucket")]
    made_of += [wording.STRATEGIES[entry.strategy]] if entry.strategy else []
    name = Cell(entry=entry, detail=", ".join(made_of), aside="unsafe" if entry.unsafe else "")
    if not entry.result.ok:
        cause, error = wording.FAILURES[entry.result.status], entry.result.error or ""
        detail = wording.shortened(error, _LONGEST_ERROR)
        return Row((name, Cell(cause, detail, source=entry.result.source, tone="bad")))
    cells = [name, figure_cell(entry.result, THROUGHPUT)]
    if with_gain:
        cells.append(Cell("reference", tone="quiet") if entry is baseline else gain_cell(entry.gain))
    cells += [_cost_cell(entry, baseline, figure) for figure in COSTS]
    chosen = "recommended" in entry.names and not entry.unsafe
    return Row(tuple(cells), "chosen" if chosen else "")


def gain_cell(gain: Gain | None) -> Cell:
    if gain is None or gain.value is None:
        return Cell(wording.UNKNOWN, tone="quiet")
    interval = "" if gain.low is None or gain.high is None else span(change(gain.low), change(gain.high))
    if tone := {"gain": "good", "loss": "bad"}.get(gain.difference):
        return Cell(change(gain.value), interval, source=gain.source, tone=tone)
    detail = interval or f"{change(gain.value)}, noise unknown"
    return Cell("no measurable difference", detail, source=gain.source, tone="quiet")


def _cost_cell(entry: Entry, baseline: Entry | None, figure: Figure) -> Cell:
    """The figure, with its change from the baseline's where the two come from the same source."""
    cell = figure_cell(entry.result, figure)
    if baseline is None or entry is baseline or not baseline.result.ok:
        return cell
    value, reference = figure.of(entry.result), figure.of(baseline.result)
    if value is None or not reference or cell.source != baseline.result.source_of(figure.field):
        return cell
    share = value / reference - 1
    return replace(cell, aside=change(share, 0)) if abs(share) >= 0.005 else cell  # less rounds to 0%
