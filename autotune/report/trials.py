"""A study's trials as rows, and as a pandas frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from autotune.core.candidate import Candidate
from autotune.core.outcome import Screened, Trial
from autotune.core.result import Result
from autotune.report.entries import Entry, entries_of
from autotune.report.wording import printable
from autotune.study.study import Study

if TYPE_CHECKING:
    import pandas as pd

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


def trials_frame(study: Study) -> pd.DataFrame:
    """One row per engine start or, in a predicted study, per picked, named and screened config.

    `source` says where a row's figures come from, and `<figure>_source` where each one does. What is
    not known is missing, never 0. The bucketing variables follow, one column each.
    """
    import pandas as pd  # slow to import, and the report does without it

    rows = trial_rows(study)
    variables = sorted(variable_columns({name for row in rows for name in row}))
    return pd.DataFrame(rows, columns=[*_COLUMNS, *variables]).astype(_COLUMNS)


def trial_rows(study: Study) -> list[dict[str, Any]]:
    """The rows of `trials_frame`, each without what is not known."""
    entries = entries_of(study)
    known = (*entries.compared, *entries.tried)
    if study.spec.mode == "measure" or study.trials:
        judged = {entry.candidate.id: entry for entry in reversed(known)}
        rows = [_trial_row(trial, judged.get(trial.candidate.id), study) for trial in study.trials]
    else:
        rows = [_entry_row(entry, study) for entry in known]
        rows += map(_screened_row, study.outcome.screened if study.outcome else ())
    return [
        {name: printable(v) if isinstance(v, str) else v for name, v in row.items() if v is not None}
        for row in rows
    ]


def variable_columns(names: Iterable[Any]) -> list[str]:
    """The bucketing variables of a frame or of one row."""
    return [name for name in names if name not in _COLUMNS]


def _trial_row(trial: Trial, entry: Entry | None, study: Study) -> dict[str, Any]:
    row = _result_row(trial.candidate, trial.result) | {
        "trial": trial.number,
        "purpose": trial.purpose,
        "seconds": trial.seconds or None,
        "host": trial.host or None,
        "shared_host": trial.shared_host,
        "log": trial.log,
    }
    if entry:
        safe = not entry.unsafe if study.outcome else None
        row |= {"name": entry.label, "strategy": entry.strategy, "safe": safe}
    return row


def _entry_row(entry: Entry, study: Study) -> dict[str, Any]:
    purpose = (
        "baseline" if entry.name == "baseline" else "named" if entry.name in study.spec.configs else "pick"
    )
    described = {
        "name": entry.label,
        "purpose": purpose,
        "strategy": entry.strategy,
        "safe": not entry.unsafe,
    }
    return _result_row(entry.candidate, entry.result) | described


def _result_row(candidate: Candidate, result: Result) -> dict[str, Any]:
    figures = {name: value for name in _FIGURES if (value := getattr(result, name)) is not None}
    return {
        **{name: _as_number(value) for name, value in candidate.env.items() if "BUCKET" in name},
        **figures,
        **{f"{name}_source": result.source_of(name) for name in figures},
        "source": result.source,
        "status": result.status,
        "candidate": candidate.id,
        "error": result.error,
    }


def _screened_row(point: Screened) -> dict[str, Any]:
    figures = {name: getattr(point, name) for name in _FIGURES if hasattr(point, name)}
    return {
        **point.params,
        **figures,
        **{f"{name}_source": "predicted" for name in figures},
        "purpose": "screened",
        "source": "predicted",
        "status": "ok",
        "strategy": point.strategy,
        "safe": point.safe,
        "on_front": point.on_front,
    }


def _as_number(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else text
