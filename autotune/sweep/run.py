"""One run of a sweep on its study folder: start it or resume it, and store what it finds."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.capacity.plan import default_capacity
from autotune.core.errors import AutotuneError, InputError, RunError
from autotune.core.messages.message import Message
from autotune.core.outcome import DoctorReport, Outcome
from autotune.measure.host.pool import open_pool
from autotune.measure.process.cleanup import stop_leftovers
from autotune.study import store
from autotune.study.study import Study
from autotune.sweep.analysis import Screener, StudyAnalysis
from autotune.sweep.conclude import conclude
from autotune.sweep.feasibility import nothing_fits, refuse_the_impossible
from autotune.sweep.progress import Progress
from autotune.sweep.request import SweepRequest, require_same_study
from autotune.sweep.trial_loop import TrialLoop

_INTERIM_SECONDS = 60.0


@dataclass(frozen=True)
class SweepResult:
    """`error` ended the study early, or left it without a pick. What it had found is stored all the same."""

    study: Study
    error: AutotuneError | None = None


def run_sweep(request: SweepRequest, progress: Progress) -> SweepResult:
    with _own_folder(request.folder):
        if store.is_study(request.folder):
            require_same_study(request)  # again: another sweep may have made it meanwhile
            if _is_complete(study := store.load_study(request.folder), request):
                progress.note(f"The study {request.folder} has already finished.")
                return SweepResult(study)
            progress.note(f"Resuming the study {request.folder}.")
        elif request.spec.mode == "measure" and not request.ray:
            open_pool(request.spec.baseline, request.spec.launcher)  # without a card, fail at once
        scout = Screener(request.spec, request.predictor(), request.trial_loads, progress.working)
        error = (_measure if request.spec.mode == "measure" else _predict)(request, scout, progress)
        return SweepResult(store.load_study(request.folder), error)


def _is_complete(study: Study, request: SweepRequest) -> bool:
    if not (study.outcome and study.outcome.finished and study.outcome.picks and study.capacity):
        return False
    return request.spec.mode == "predict" or request.max_starts <= (
        store.read_header(study.path).max_starts or 0
    )


@contextlib.contextmanager
def _own_folder(folder: Path) -> Iterator[None]:
    """A sweep that ends before it has a study leaves nothing behind."""
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    if not made and folder.is_dir() and not store.is_study(folder):
        store.require_no_foreign_files(folder)
    with store.locked(folder):
        try:
            yield
        finally:
            if not store.is_study(folder):
                with contextlib.suppress(OSError):
                    (folder / store.LOCK).unlink()
                    for place in made:
                        place.rmdir()


def _predict(request: SweepRequest, scout: Screener, progress: Progress) -> AutotuneError | None:
    view = scout.view()
    refuse_the_impossible(view)
    if not view.picked.picks and not request.spec.unmodelled:
        raise nothing_fits(view)
    _open_study(request)
    _finish(request, view, progress)
    return None


def _measure(request: SweepRequest, scout: Screener, progress: Progress) -> AutotuneError | None:
    folder = request.folder
    for note in stop_leftovers(folder / "trials"):
        progress.note(note)
    store.set_aside_unfinished(folder)
    campaign = TrialLoop(
        request, scout, store.load_trials(folder), lambda trial: store.save_trial(folder, trial), progress
    )
    error: AutotuneError | None = None
    earlier = len(campaign.trials)
    if campaign.wants_a_start():
        try:
            _start_engines(request, campaign, progress)
        except BaseException as stop:
            if len(campaign.trials) == earlier:
                raise
            with contextlib.suppress(RunError):  # a full disk may be what stopped it
                _save(request, campaign.view, conclude(campaign.view, finished=False))
            if not isinstance(stop, RunError):
                raise
            return stop
    elif not campaign.trials:
        raise InputError(
            f"--time-limit allows no engine start: {campaign.ending}.", "Raise it, or leave it out."
        )
    notes = []
    if campaign.ending:
        notes.append(Message("time_limit", f"The time limit ended the study: {campaign.ending}."))
    view = campaign.view
    if campaign.used >= request.max_starts and not view.picked.picks:
        text = "Every engine start is used. A higher --trials continues the study."
        notes.append(Message("trials_used", text, trials=request.max_starts))
    _finish(request, view, progress, notes, cut_short=bool(campaign.ending))
    if not any(trial.result.ok for trial in campaign.trials):
        error = campaign.stopped_by(campaign.trials[-1], "No engine start worked")
    elif not view.picked.picks and not view.wanted.picks:
        found = nothing_fits(view)
        error = RunError(found.cause, found.fix)
    return error


def _start_engines(request: SweepRequest, campaign: TrialLoop, progress: Progress) -> None:
    from autotune.measure.runner import open_runner

    runner = open_runner(
        request.spec,
        request.trial_loads,
        secrets=request.secrets,
        on_phase=progress.phase,
        ray_address=request.ray,
        max_parallel=request.parallel,
    )
    with contextlib.closing(runner):
        checkup = _examine(request, progress)
        if not campaign.trials:
            refuse_the_impossible(campaign.view)
        _open_study(request, checkup)
        saved = time.monotonic()

        def save_now_and_then(view: StudyAnalysis) -> None:
            nonlocal saved
            if view.evidence.trials and time.monotonic() - saved > _INTERIM_SECONDS:
                _save(request, view, conclude(view, finished=False))
                saved = time.monotonic()

        with store.room_for_trials(request.folder):
            campaign.run(runner, save_now_and_then)


def _examine(request: SweepRequest, progress: Progress) -> DoctorReport:
    from autotune.measure.host.doctor import check_setup

    progress.working("checking the cards and the engine")
    checkup = check_setup(
        request.spec.baseline, request.spec.launcher, request.folder, remote=bool(request.ray)
    )
    for check in checkup.checks:
        # The engine of an interrupted run may still be giving its card back, and a trial waits for that.
        if check.status == "failed" and not (check.code == "free_cards" and store.is_study(request.folder)):
            raise RunError(f"The check of {check.name} failed: {check.detail}", check.fix)
        if check.fix and check.fix not in request.notes:
            progress.note(f"Check of {check.name}: {check.detail} {check.fix}")
    return checkup


def _open_study(request: SweepRequest, checkup: DoctorReport | None = None) -> None:
    folder = request.folder
    if store.is_study(folder):
        header = store.read_header(folder)
        if outcome := store.load_study(folder).outcome:
            store.save_outcome(folder, outcome.but(finished=False))
    else:
        if request.calibration:
            store.save_calibration(folder, request.calibration.model_dump_json(), store.STARTING_CALIBRATION)
        header = store.create_study(
            folder, request.spec, request.workload, request.trial_loads, request.command
        )
    store.save_header(folder, header.but(checkup=checkup or header.checkup, max_starts=request.max_starts))


def _save(request: SweepRequest, view: StudyAnalysis, outcome: Outcome) -> None:
    if (calibration := view.predictor.calibration) and calibration.fits:
        store.save_calibration(request.folder, calibration.model_dump_json())
    store.save_outcome(request.folder, outcome)


def _finish(
    request: SweepRequest,
    view: StudyAnalysis,
    progress: Progress,
    notes: Sequence[Message] = (),
    *,
    cut_short: bool = False,
) -> None:
    before = store.load_study(request.folder)
    progress.working("comparing the picks")
    _save(request, view, conclude(view, notes).but(finished=not cut_short))
    study = store.load_study(request.folder)
    # A plan that the user saved stays for as long as it describes these picks.
    if (study.capacity is None or study.outcome != before.outcome) and not request.spec.unmodelled:
        progress.working("planning capacity")
        store.save_capacity(request.folder, default_capacity(study, request.workload, view.predictor))
