"""The Python API. docs/api.md describes it; nothing else in the package is public."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.core.errors import AutotuneError, InputError
from autotune.core.messages.figures import OBJECTIVES
from autotune.core.result import Result
from autotune.inputs.options import SEARCHED, SWEEP_ONLY, Options
from autotune.inputs.study_file import options_from
from autotune.study.study import Study

if TYPE_CHECKING:
    import optuna
    import pandas as pd

__all__ = ["AutotuneError", "Result", "Study", "load_study", "predict", "sweep", "to_optuna", "trials_frame"]


def load_study(path: str | Path) -> Study:
    """A stored study. Files that are derived from its trials are rebuilt if they are damaged."""
    from autotune.sweep.rebuild import open_study

    return open_study(path)


def predict(**options: Any) -> Result:
    """One config's predicted figures. The keywords are the flags of `autotune predict`."""
    from autotune.inputs.resolve import resolve
    from autotune.preflight.prediction import predict_setup

    stated = _options(options, "predict()")
    if stated.stated().keys() & SWEEP_ONLY or any(len(getattr(stated, name)) > 1 for name in SEARCHED):
        raise InputError("predict() was given an option, or a list, that only a sweep takes.", "Use sweep().")
    return predict_setup(resolve(stated))


def sweep(study_file: str | Path | None = None, **options: Any) -> Study:
    """Run or resume a study, and write its report. The keywords are the keys of a study file."""
    from autotune.report.html import write_report
    from autotune.sweep.progress import Progress
    from autotune.sweep.request import make_request
    from autotune.sweep.run import run_sweep

    request = make_request(os.fspath(study_file) if study_file else None, _options(options, "sweep()"))
    swept = run_sweep(request, Progress())
    write_report(swept.study)
    if swept.error:
        raise swept.error
    return swept.study


def trials_frame(study: Study) -> pd.DataFrame:
    """A row for each engine start or, in a predicted study, for each stored config. Each names its source."""
    from autotune.report import trials

    return trials.trials_frame(study)


def to_optuna(study: Study) -> optuna.Study:
    """The rows of `trials_frame`, in memory. A row that lacks one of the three objectives has failed."""
    import optuna
    import pandas as pd
    from optuna.trial import TrialState, create_trial

    from autotune.report.trials import variable_columns

    frame = trials_frame(study)
    ranges = frame[variable_columns(frame)].select_dtypes("number")
    spans = {
        str(name): optuna.distributions.IntDistribution(int(column.min()), int(column.max()))
        for name, column in ranges.items()
    }
    rebuilt = optuna.create_study(directions=["maximize", "minimize", "minimize"], study_name=study.path.name)
    for record in frame.astype(object).to_dict("records"):
        row = {str(name): value for name, value in record.items() if pd.notna(value)}
        values = [row.pop(figure.field) for figure in OBJECTIVES if figure.field in row]
        params = {name: int(row.pop(name)) for name in spans if name in row}
        complete = len(values) == len(OBJECTIVES)
        trial = create_trial(
            state=TrialState.COMPLETE if complete else TrialState.FAIL,
            values=values if complete else None,
            params=params,
            distributions={name: spans[name] for name in params},
            user_attrs=row,
        )
        rebuilt.add_trial(trial)
    return rebuilt


def _options(keywords: dict[str, Any], caller: str) -> Options:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return options_from({name: plain(value) for name, value in keywords.items() if value is not None}, caller)
