"""The trials as the report's sortable table."""

import re
from typing import Any

from autotune.report import wording
from autotune.report.tables import Cell, Column, Row, Table, column_for, table, value_cell
from autotune.report.trials import variable_columns

MOST_ROWS = 600  # keeps the file small; the Python API has every row
_SHOWN = (wording.THROUGHPUT, wording.WARMUP, wording.GRAPH_MEMORY, wording.BUCKETS)
_PURPOSES = {"explore": "exploring", "confirm": "repeat"}
_RANGE_VARIABLE = re.compile(r"VLLM_(\w+)_BUCKET_(MIN|STEP|MAX|LIMIT|PAD_MAX|PAD_PERCENT)")
_RANGE_ORDER = ("MIN", "STEP", "MAX", "LIMIT", "PAD_MAX", "PAD_PERCENT")
Record = dict[str, Any]


def trial_table(records: list[Record]) -> Table | None:
    if not records:
        return None
    started = "trial" in records[0]
    shown = records if started else sorted(records, key=_best_first)
    columns = [
        Column("Trial" if started else "Config", numeric=False),
        Column("Outcome", numeric=False, minor=True),
    ]
    columns += [*map(column_for, _SHOWN), Column("Strategy", numeric=False, minor=True)]
    return table(columns, [_row(record) for record in shown[:MOST_ROWS]])


def _best_first(record: Record) -> tuple[float, ...]:
    if record["purpose"] != "screened":
        return ()
    return not record["safe"], not record["on_front"], -record["output_tokens_per_second"]


def _row(record: Record) -> Row:
    figures = []
    for figure in _SHOWN:
        value = record.get(figure.field)
        figures.append(value_cell(value, figure.write(value), record.get(f"{figure.field}_source")))
    strategy = wording.STRATEGIES.get(record.get("strategy", ""), "")
    ranges = describe_ranges({name: record[name] for name in sorted(variable_columns(record))})
    settings = Cell(strategy, ranges, key=strategy or None, tone="ranges")
    return Row((_name(record), _outcome(record), *figures, settings))


def _name(record: Record) -> Cell:
    if "trial" not in record:
        name = record.get("name", "screened")
        return Cell(name, key=name, tone="" if "name" in record else "quiet")
    name = record.get("name", "")
    details = [] if re.fullmatch(r"trial \d+", name) else [name]
    details += [_PURPOSES.get(record["purpose"], ""), "shared its host" if record["shared_host"] else ""]
    return Cell(f"trial {record['trial']}", ", ".join(filter(None, details)), key=record["trial"])


def _outcome(record: Record) -> Cell:
    if record["status"] != "ok":
        text, tone = record["status"].replace("_", " "), "bad"
    elif not record.get("safe", True):
        text, tone = "unsafe", "bad"
    else:
        text, tone = ("on the front", "good") if record.get("on_front") else ("ok", "")
    return Cell(text, key=text, tone=tone)


def describe_ranges(variables: dict[str, Any]) -> str:
    """Range variables gathered by dimension: prompt query: min 128, step 64."""
    dimensions: dict[str, dict[str, Any]] = {}
    rest = []
    for name, value in variables.items():
        if match := _RANGE_VARIABLE.fullmatch(name):
            dimensions.setdefault(match[1], {})[match[2]] = value
        elif name not in ("VLLM_BUCKETING_STRATEGY", "VLLM_EXPONENTIAL_BUCKETING"):
            rest.append(f"{name}={value}")
    lines = [
        f"{dimension}: " + ", ".join(f"{part} {values[part]}" for part in _RANGE_ORDER if part in values)
        for dimension, values in sorted(dimensions.items(), key=lambda item: not item[0].startswith("PROMPT"))
    ]
    return "\n".join([line.lower().replace("_", " ") for line in lines] + rest)
