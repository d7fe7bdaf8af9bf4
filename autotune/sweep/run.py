"""One run of a sweep on its study folder: start it or resume it, and store what it finds."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from autotune.sweep.trials.loop import TrialLoop

_INTERIM_SECONDS = 60.0  # between saves of the picks so far; each takes replays from the search


@dataclass(frozen=True)
class SweepResult:
    """`error` ended the study early, or left it without a pick. What it had found is stored all the same."""

    study: Study
    error: AutotuneError | None = None


def run_sweep(request: SweepRequest, progress: Progress) -> SweepResult:
    with _own_folder(request.folder):
        earlier = None
        if store.is_study(request.folder):
            require_same_study(request)  # again: another sweep may have made it meanwhile
            if _is_complete(earlier := store.load_study(request.folder), request):
                progress.note(f"The study {request.folder} has already finished.")
                return SweepResult(earlier)
            progress.note(f"Resuming the study {request.folder}.")
        elif request.spec.mode == "measure" and not request.ray:
            open_pool(request.spec.baseline, request.spec.launcher)  # without a card, fail at once
        screener = Screener(
            request.spec,
            request.predictor(),
            request.trial_loads,
            progress.working,
            workload=request.workload,
        )
        run = _Run(request, progress, earlier)
        return run.measure(screener) if request.spec.mode == "measure" else run.predict(screener.analyze())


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


@dataclass(frozen=True)
class _Run:
    request: SweepRequest
    progress: Progress
    earlier: Study | None  # as it was before this run

    def predict(self, analysis: StudyAnalysis) -> SweepResult:
        refuse_the_impossible(analysis)
        if not analysis.picked.picks and not analysis.spec.unmodelled:
            raise nothing_fits(analysis)
        self._open_study()
        return SweepResult(self._finish(analysis))

    def measure(self, screener: Screener) -> SweepResult:
        folder, trials = self.request.folder, self.earlier.trials if self.earlier else ()
        for note in stop_leftovers(folder / "trials"):
            self.progress.note(note)
        store.set_aside_unfinished(folder)
        loop = TrialLoop(self.request, screener, trials, partial(store.save_trial, folder), self.progress)
        if loop.wants_a_start():
            try:
                self._start_engines(loop)
            except BaseException as stop:
                if len(loop.trials) == len(trials):
                    raise
                with contextlib.suppress(RunError):  # a full disk may be what stopped it
                    self._save(loop.analysis, conclude(loop.analysis, finished=False))
                if not isinstance(stop, RunError):
                    raise
                return SweepResult(store.load_study(folder), stop)
        elif not loop.trials:
            cause = f"--time-limit allows no engine start: {loop.ending}."
            raise InputError(cause, "Raise it, or leave it out.")
        analysis, notes = loop.analysis, []
        if loop.ending:
            notes.append(Message("time_limit", f"The time limit ended the study: {loop.ending}."))
        if loop.used >= self.request.max_starts and not analysis.picked.picks:
            text = "Every engine start is used. A higher --trials continues the study."
            notes.append(Message("trials_used", text, trials=self.request.max_starts))
        study = self._finish(analysis, notes, cut_short=bool(loop.ending))
        if not any(trial.result.ok for trial in loop.trials):
            return SweepResult(study, loop.stopped_by(loop.trials[-1], "No engine start worked"))
        if not analysis.picked.picks and not analysis.wanted.picks:
            found = nothing_fits(analysis)
            return SweepResult(study, RunError(found.cause, found.fix))
        return SweepResult(study)

    def _start_engines(self, loop: TrialLoop) -> None:
        from autotune.measure.runner import open_runner

        request = self.request
        runner = open_runner(
            request.spec,
            request.trial_loads,
            secrets=request.secrets,
            on_phase=self.progress.phase,
            ray_address=request.ray,
            max_parallel=request.parallel,
        )
        with contextlib.closing(runner):
            report = self._check_host()
            if not loop.trials:
                refuse_the_impossible(loop.analysis)
            self._open_study(report)
            saved = time.monotonic()

            def save_now_and_then(analysis: StudyAnalysis) -> None:
                nonlocal saved
                if analysis.history.trials and time.monotonic() - saved > _INTERIM_SECONDS:
                    self._save(analysis, conclude(analysis, finished=False))
                    saved = time.monotonic()

            with store.room_for_trials(request.folder):
                loop.run(runner, save_now_and_then)

    def _check_host(self) -> DoctorReport:
        from autotune.measure.host.doctor import check_setup

        request, spec = self.request, self.request.spec
        self.progress.working("checking the cards and the engine")
        report = check_setup(spec.baseline, spec.launcher, request.folder, remote=bool(request.ray))
        for check in report.checks:
            # The engine of an interrupted run may still be giving its card back, and a trial waits for that.
            if check.status == "failed" and not (check.code == "free_cards" and self.earlier):
                raise RunError(f"The check of {check.name} failed: {check.detail}", check.fix)
            if check.fix and check.fix not in request.notes:  # nothing is said twice
                self.progress.note(f"Check of {check.name}: {check.detail} {check.fix}")
        return report

    def _open_study(self, report: DoctorReport | None = None) -> None:
        request, folder = self.request, self.request.folder
        if self.earlier:
            header = store.read_header(folder)
            if self.earlier.outcome:
                store.save_outcome(folder, self.earlier.outcome.but(finished=False))
        else:
            if known := request.calibration:
                store.save_calibration(folder, known.model_dump_json(), store.STARTING_CALIBRATION)
            header = store.create_study(
                folder, request.spec, request.workload, request.trial_loads, request.command, request.secrets
            )
        store.save_header(folder, header.but(checkup=report or header.checkup, max_starts=request.max_starts))

    def _save(self, analysis: StudyAnalysis, outcome: Outcome) -> None:
        if (calibration := analysis.predictor.calibration) and calibration.fits:
            store.save_calibration(self.request.folder, calibration.model_dump_json())
        store.save_outcome(self.request.folder, outcome)

    def _finish(
        self, analysis: StudyAnalysis, notes: Sequence[Message] = (), cut_short: bool = False
    ) -> Study:
        self.progress.working("comparing the picks")
        self._save(analysis, conclude(analysis, notes).but(finished=not cut_short))
        study = store.load_study(self.request.folder)
        # A plan that the user saved stays for as long as it describes these picks.
        if study.spec.unmodelled or (
            study.capacity and self.earlier and study.outcome == self.earlier.outcome
        ):
            return study
        self.progress.working("planning capacity")
        rates = analysis.evaluator.rates if study.spec.has_targets else None
        capacity = default_capacity(study, self.request.workload, analysis.predictor, rates)
        store.save_capacity(study.path, capacity)
        return replace(study, capacity=capacity)
