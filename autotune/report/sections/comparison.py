"""Configs beside the baseline."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.core.messages import wording
from autotune.core.messages.figures import KV_BLOCKS, PADDING, WARM_RESTART, Figure, in_one_unit
from autotune.core.messages.wording import change, span
from autotune.core.outcome import Gain, WorstCase
from autotune.report.entries import Entries, Entry
from autotune.report.tables import Cell, Column, Row, Table, column_for, figure_cell, table

_DETAILS = (WARM_RESTART, KV_BLOCKS, PADDING)


def comparison_table(shown: Sequence[Entry], entries: Entries, rate: Figure | None) -> Table:
    others = [entry for entry in shown if entry is not entries.baseline]
    with_gain, with_worst = any(e.gain for e in others), any(e.worst_case for e in others)
    columns = [Column("Config", numeric=False), column_for(entries.speed)]
    columns += [Column(rate.label, rate.unit)] if rate else []
    columns += [Column("Gain", "within the targets" if entries.rate else "on your traffic")] * with_gain
    columns += [Column("Worst case", "on other traffic", minor=True)] * with_worst
    columns += map(column_for, entries.costs)
    rows = [
        Row(
            _cells(e, entries, rate, with_gain, with_worst),
            "chosen" * ("recommended" in e.names),
            entries.anchor(e),
        )
        for e in shown
    ]
    return table(columns, rows)


def mix_table(entries: Entries) -> Table | None:
    """The gain on each workload of a mix."""
    shown = [entry for entry in entries.compared if entry.workload_gains and entry is not entries.baseline]
    names = list(dict.fromkeys(name for entry in shown for name in entry.workload_gains))
    rows = [Row((Cell(name), *(gain_cell(e.workload_gains.get(name)) for e in shown))) for name in names]
    return (
        table([Column("Workload", numeric=False), *(Column(e.name) for e in shown)], rows) if rows else None
    )


def shared_impact(entries: Entries) -> str:
    """A flaw that every config has is said once, since it decides nothing."""
    impacts = {entry.impact for entry in entries.compared if entry.result.ok}
    return impacts.pop() if len(impacts) == 1 and len(entries.compared) > 1 else ""


def details_table(entries: Sequence[Entry]) -> Table | None:
    """The figures that the comparison has no room for."""
    working = [entry for entry in entries if entry.result.ok]
    values = {figure: [figure.of(entry.result) for entry in working] for figure in _DETAILS}
    known = [in_one_unit(f, found) for f, found in values.items() if any(v is not None for v in found)]
    if not known:
        return None
    rows = [Row((Cell(entry=entry), *(figure_cell(entry.result, f) for f in known))) for entry in working]
    return table([Column("Config", numeric=False), *map(column_for, known)], rows)


def _cells(
    entry: Entry, entries: Entries, rate: Figure | None, with_gain: bool, with_worst: bool
) -> tuple[Cell, ...]:
    result, baseline = entry.result, entries.baseline
    made_of = [] if result.buckets is None else [wording.plural(result.buckets, "bucket")]
    made_of += [wording.STRATEGIES[entry.strategy]] if entry.strategy else []
    made_of += [wording.plural(entry.starts, "start")] if entry.starts > 1 else []
    name = Cell(entry=entry, detail=", ".join(made_of), flawed=result.ok and not shared_impact(entries))
    if not result.ok:
        return name, Cell(wording.FAILURES[result.status], source=result.source, tone="bad")
    cells = [name, figure_cell(result, entries.speed)]
    if rate:
        reached = rate.of(result) is not None
        cells.append(figure_cell(result, rate) if reached else Cell("misses them", tone="bad words"))
    cells += [Cell("reference", tone="quiet") if entry is baseline else gain_cell(entry.gain)] * with_gain
    cells += [Cell() if entry is baseline else _worst_cell(entry.worst_case)] * with_worst
    return (*cells, *(_cost_cell(entry, baseline, figure) for figure in entries.costs))


def gain_cell(gain: Gain | None) -> Cell:
    if gain is None or gain.value is None:
        return Cell(wording.UNKNOWN, tone="quiet")
    interval = "" if gain.low is None or gain.high is None else span(change(gain.low), change(gain.high))
    if tone := {"gain": "good", "loss": "bad"}.get(gain.difference):
        return Cell(change(gain.value), interval, source=gain.source, tone=tone)
    if gain.undecided:
        detail = f"{change(gain.value)} ({interval or 'noise unknown'})"
    else:
        detail = f"{wording.percent(gain.resolution)} would have shown"
    return Cell(gain.words, detail, source=gain.source, tone="bad words" if gain.seems_slower else "quiet")


def _worst_cell(worst: WorstCase | None) -> Cell:
    if worst is None:
        return Cell(wording.UNKNOWN, tone="quiet")
    detail, tone = ("", "") if worst.within_bound else ("past --max-slowdown", "bad")
    return Cell(change(-worst.slowdown), detail, source=worst.source, key=worst.slowdown, tone=tone)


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
