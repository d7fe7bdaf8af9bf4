"""A study's trials as rows, and as a pandas frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from autotune.core.candidate import Candidate, Strategy
from autotune.core.messages.wording import printable
from autotune.core.outcome import Screened, Trial
from autotune.core.result import Result
from autotune.report.entries import Entry, entries_of
from autotune.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 300  # of the page, which stays small; the Python API has every row
_FIGURES = {
    "buckets": "Int64",
    "output_tokens_per_second": "float64",
    "warmup_seconds": "float64",
    "graph_memory_gib": "float64",
    "startup_seconds": "float64",
    "padding_share": "float64",
    "kv_blocks": "Int64",
    "unwarmed_shapes": "Int64",
}
_COLUMNS = {
    "trial": "Int64",
    "name": "string",
    "purpose": "string",
    "source": "string",
    "status": "string",
    "strategy": "string",
    "safe": "boolean",
    "on_front": "boolean",
    **_FIGURES,
    **{f"{figure}_source": "string" for figure in _FIGURES},
    "candidate": "string",
    "error": "string",
    "seconds": "float64",
    "host": "string",
    "shared_host": "boolean",
    "log": "string",
}


@dataclass(frozen=True)
class TrialRow:
    """An engine start or, in a predicted study, a config."""

    purpose: str
    result: Result
    variables: Mapping[str, int | str]  # those that set buckets
    candidate: Candidate | None = None  # a screened point has none
    entry: Entry | None = None
    trial: Trial | None = None
    strategy: Strategy | None = None
    safe: bool | None = None
    on_front: bool | None = None
    screened: Screened | None = None
    anchor: str = ""  # its id in the page


def trials_frame(study: Study) -> pd.DataFrame:
    """One row per engine start or, in a predicted study, per picked, named and screened config.

    `source` says where a row's figures come from, and `<figure>_source` where each one does. What is
    not known is missing, never 0. The bucketing variables follow, one column each.
    """
    import pandas as pd  # slow to import, and the report does without it

    rows = [_frame_row(row) for row in trial_rows(study)]
    variables = sorted(variable_columns({name for row in rows for name in row}))
    return pd.DataFrame(rows, columns=[*_COLUMNS, *variables]).astype(_COLUMNS)


def trial_rows(study: Study) -> list[TrialRow]:
    entries = entries_of(study)
    known = (*entries.compared, *entries.tried)
    if study.spec.mode == "measure" or study.trials:
        by_id = {entry.candidate.id: entry for entry in reversed(known)}
        return [_row(study, trial, by_id.get(trial.candidate.id)) for trial in study.trials]
    screened = study.outcome.screened if study.outcome else ()
    return [*(_row(study, entry, entry) for entry in known), *map(_screened_row, screened)]


def listed_rows(rows: list[TrialRow]) -> list[TrialRow]:
    """Those that the page has room for: starts in their order, and screened configs from the best down."""

    def best_first(row: TrialRow) -> tuple[float, ...]:
        speed = row.result.output_tokens_per_second or 0
        return (not row.safe, not row.on_front, -speed) if row.screened else ()

    kept = sorted(rows, key=best_first)[:MOST_ROWS]
    return [replace(row, anchor=f"row-{index}") for index, row in enumerate(kept)]


def variable_columns(names: Iterable[Any]) -> list[str]:
    """The bucketing variables among a frame's columns."""
    return [name for name in names if name not in _COLUMNS]


def _row(study: Study, shown: Trial | Entry, entry: Entry | None) -> TrialRow:
    if isinstance(shown, Trial):
        purpose: str = shown.purpose
    else:
        purpose = (
            "baseline"
            if shown.name == "baseline"
            else "named"
            if shown.name in study.spec.configs
            else "pick"
        )
    return TrialRow(
        purpose,
        shown.result,
        {name: _as_number(value) for name, value in shown.candidate.env.items() if "BUCKET" in name},
        shown.candidate,
        entry,
        trial=shown if isinstance(shown, Trial) else None,
        strategy=entry.strategy if entry else None,
        safe=not entry.unsafe if entry and study.outcome else None,
    )


def _screened_row(point: Screened) -> TrialRow:
    result = Result(source="predicted", **point.model_dump(include=set(_FIGURES)))
    return TrialRow(
        "screened",
        result,
        point.params,
        strategy=point.strategy,
        safe=point.fits_memory,
        on_front=point.on_front,
        screened=point,
    )


def _frame_row(row: TrialRow) -> dict[str, Any]:
    result = row.result
    figures = result.model_dump(include=set(_FIGURES), exclude_none=True)
    cells = {
        **row.variables,
        **figures,
        **{f"{name}_source": result.source_of(name) for name in figures},
        **result.model_dump(include={"source", "status", "error"}),
        **{name: getattr(row, name) for name in ("purpose", "strategy", "safe", "on_front")},
        "name": row.entry and row.entry.label,
        "candidate": row.candidate and row.candidate.id,
    }
    if trial := row.trial:
        cells |= {"trial": trial.number, "seconds": trial.seconds or None, "host": trial.host or None}
        cells |= {"shared_host": trial.shared_host, "log": trial.log}
    return {name: printable(v) if isinstance(v, str) else v for name, v in cells.items() if v is not None}


def _as_number(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else text
