"""Opening a study, and making again what was derived from its spec and trials and is damaged."""

from collections.abc import Callable
from pathlib import Path

from autotune.core.messages.message import Message
from autotune.study import store
from autotune.study.study import Study


def open_study(path: str | Path, note: Callable[[str], object] = str) -> Study:
    study = store.load_study(path)
    if not study.damaged:
        return study
    with store.locked(study.path):
        if store.OUTCOME in study.damaged:
            _rebuild_outcome(study.path)
        if store.CAPACITY in study.damaged:
            _rebuild_capacity(store.load_study(study.path))
    for name in study.damaged:
        lost = " A plan that was saved with `plan --save` must be saved again." * (name == store.CAPACITY)
        note(Message("rebuilt", f"{study.path / name} was damaged, and has been rebuilt.{lost}", file=name))
    return store.load_study(study.path)


def _rebuild_outcome(folder: Path) -> None:
    """No engine is started: a measured study is concluded from the trials that it has."""
    from autotune.inputs.options import Options
    from autotune.sweep.analysis import Screener
    from autotune.sweep.conclude import conclude
    from autotune.sweep.progress import Progress
    from autotune.sweep.request import make_request
    from autotune.sweep.trials.loop import TrialLoop

    request, progress = make_request(None, Options(study=str(folder))), Progress()
    screener = Screener(
        request.spec, request.predictor(), request.trial_loads, progress.working, workload=request.workload
    )
    if request.spec.mode == "predict":
        outcome = conclude(screener.analyze())
    else:
        loop = TrialLoop(request, screener, store.load_trials(folder), lambda trial: None, progress)
        finished = not loop.wants_a_start()
        outcome = conclude(loop.analysis).but(finished=finished)
    store.save_outcome(folder, outcome)


def _rebuild_capacity(study: Study) -> None:
    from autotune.capacity.plan import default_capacity

    if study.outcome and not study.spec.unmodelled:
        store.save_capacity(study.path, default_capacity(study))
    else:
        (study.path / store.CAPACITY).unlink()
