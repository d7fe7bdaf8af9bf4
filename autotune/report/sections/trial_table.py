"""The trials as the report's sortable table."""

import re
from collections.abc import Mapping

from autotune.core.messages import wording
from autotune.core.messages.figures import BUCKETS, Figure
from autotune.report.entries import Entries
from autotune.report.tables import Cell, Column, Row, Table, column_for, table, value_cell
from autotune.report.trials import TrialRow

_PURPOSES = {"explore": "exploring", "confirm": "repeat"}
_RANGE_VARIABLE = re.compile(r"VLLM_(\w+)_BUCKET_(MIN|STEP|MAX|LIMIT|PAD_MAX|PAD_PERCENT)")
_RANGE_ORDER = ("MIN", "STEP", "MAX", "LIMIT", "PAD_MAX", "PAD_PERCENT")


def trial_table(rows: list[TrialRow], entries: Entries) -> Table | None:
    if not rows:
        return None
    started = rows[0].trial is not None
    figures = (entries.speed, *entries.costs, BUCKETS)
    columns = [
        Column("Trial" if started else "Config", numeric=False),
        Column("Outcome", numeric=False, minor=True),
    ]
    columns += [*map(column_for, figures), Column("Strategy", numeric=False, minor=True)]
    return table(columns, [_row(row, entries, figures) for row in rows])


def _row(row: TrialRow, entries: Entries, shown: tuple[Figure, ...]) -> Row:
    result = row.result
    figures = [value_cell(f.of(result), f.write(f.of(result)), result.source_of(f.field)) for f in shown]
    strategy = wording.STRATEGIES.get(row.strategy or "", "")
    settings = Cell(strategy, _describe_ranges(row.variables), key=strategy or None, tone="ranges")
    return Row((_name(row, entries), _outcome(row), *figures, settings), anchor=row.anchor)


def _name(row: TrialRow, entries: Entries) -> Cell:
    entry, trial = row.entry, row.trial
    if trial is None:
        name = entry.label if entry else "screened"
        return Cell(name, key=name, tone="" if entry else "quiet")
    details = [f"one start of {entry.name}"] if entry and entry in entries.compared else []
    details += [_PURPOSES.get(trial.purpose, ""), "shared its host" if trial.shared_host else ""]
    return Cell(f"trial {trial.number}", ", ".join(filter(None, details)), key=trial.number)


def _outcome(row: TrialRow) -> Cell:
    if not row.result.ok:
        text, tone = wording.FAILURES[row.result.status], "bad"
    elif row.entry and row.entry.impact:
        text, tone = row.entry.impact, "quiet"
    elif row.safe is False:
        text, tone = "would not fit", "bad"
    else:
        text, tone = ("on the front", "good") if row.on_front else ("ok", "")
    return Cell(text, key=text, tone=tone)


def _describe_ranges(variables: Mapping[str, int | str]) -> str:
    """Range variables gathered by dimension: prompt query: min 128, step 64."""
    dimensions: dict[str, dict[str, int | str]] = {}
    rest = []
    for name, value in sorted(variables.items()):
        if match := _RANGE_VARIABLE.fullmatch(name):
            dimensions.setdefault(match[1], {})[match[2]] = value
        elif name not in ("VLLM_BUCKETING_STRATEGY", "VLLM_EXPONENTIAL_BUCKETING"):
            rest.append(f"{name}={value}")
    lines = [
        f"{dimension}: " + ", ".join(f"{part} {values[part]}" for part in _RANGE_ORDER if part in values)
        for dimension, values in sorted(dimensions.items(), key=lambda item: not item[0].startswith("PROMPT"))
    ]
    return "\n".join([line.lower().replace("_", " ") for line in lines] + rest)
