"""The measured part of a sweep: start engines until more starts would change nothing."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial

from autotune.core.errors import RunError
from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.core.step_times import Prober
from autotune.core.trial_job import TrialJob, TrialRun, TrialRunner
from autotune.core.units import format_seconds
from autotune.probe.in_trial import probe_trial
from autotune.search.rate.trials import confirming_load
from autotune.search.trials.history import HOST_FAULTS
from autotune.search.trials.proposals import TrialProposal
from autotune.study.store import trial_folder
from autotune.sweep.analysis import Screener, StudyAnalysis
from autotune.sweep.progress import Progress
from autotune.sweep.request import SweepRequest
from autotune.sweep.trials.durations import expected_seconds
from autotune.sweep.trials.order import next_proposals

_SAME_FAULTS = 3  # in a row: a config, its retry and one other
_SAME_FAULTS_ONCE_IT_WORKED = 6  # then the configs are the likelier cause, and the search learns from them
_WAKE_SECONDS = 0.5  # so that a signal is handled on every platform


@dataclass(frozen=True)
class _Running:
    proposal: TrialProposal
    job: TrialJob
    predicted: Result


class TrialLoop:
    """`keep` stores a finished trial. `trials` and `analysis` are current also after an error."""

    def __init__(
        self,
        request: SweepRequest,
        screener: Screener,
        trials: Sequence[Trial],
        keep: Callable[[Trial], None],
        progress: Progress,
    ) -> None:
        self.request, self.screener, self.trials = request, screener, list(trials)
        self._ignored = _failures_before_restart(trials, resumable=self.used < request.max_starts)
        self.analysis = screener.analyze(self.trials[self._ignored :])
        self.ending = ""  # why it stopped while starts were still wanted
        self._keep, self._progress = keep, progress
        self._earlier = len(trials)
        self._running: dict[Future[TrialRun], _Running] = {}
        self._deadline = time.monotonic() + (request.time_limit_seconds or math.inf)

    @property
    def used(self) -> int:
        return sum(trial.attempts for trial in self.trials)

    def wants_a_start(self) -> bool:
        return self._next(slots=1) is not None

    def run(self, runner: TrialRunner, while_waiting: Callable[[StudyAnalysis], object] = str) -> None:
        try:
            while True:
                while len(self._running) < runner.slots and (chosen := self._next(runner.slots)):
                    self._running[runner.submit(chosen.job)] = chosen
                    self._show(chosen, runner.slots)
                if not self._running:
                    return
                while_waiting(self.analysis)
                while not wait(self._running, _WAKE_SECONDS, FIRST_COMPLETED).done:
                    pass
                self._collect()
                self._stop_if_hopeless()
        finally:
            runner.close()
            self._collect(failures_too=False)

    def _next(self, slots: int) -> _Running | None:
        analysis, most, running = self.analysis, self.request.max_starts, list(self._running.values())
        left = most - self.used - sum(each.job.max_attempts for each in running)
        self.ending = ""
        if left <= 0:
            return None
        if math.isfinite(self._deadline) and any(trial.result.ok for trial in self.trials):
            typical = max(trial.seconds for trial in self.trials[-3:])  # recent ones: picks start sooner
            affordable = max(1, slots * int((self._deadline - time.monotonic()) / max(typical, 1e-3)))
            most, left = most - max(0, left - affordable), min(left, affordable)
        evaluator, launcher = analysis.evaluator, self.request.spec.launcher
        for proposal in next_proposals(analysis, [each.proposal for each in running], left, most, slots):
            predicted = evaluator.on_trial_loads(proposal.candidate)
            needed = 1 + (proposal.stress and launcher.benchmark == "latency")
            seconds = needed * expected_seconds(evaluator, predicted, hopeful=True)
            if time.monotonic() + seconds > self._deadline:
                self.ending = f"the next start needs about {format_seconds(seconds)} (predicted)"
                if proposal.purpose == "baseline":
                    return None
            elif needed <= left:
                self.ending = ""
                attempts = min(left, needed + launcher.warm_restart)
                return _Running(proposal, self._job(proposal, predicted, attempts), predicted)
        return None

    def _job(self, proposal: TrialProposal, predicted: Result, attempts: int) -> TrialJob:
        taken = [trial.number for trial in self.trials] + [each.job.number for each in self._running.values()]
        number = 0 if proposal.purpose == "baseline" and 0 not in taken else max(taken, default=0) + 1
        folder = trial_folder(self.request.folder, number)
        evaluator = self.analysis.evaluator
        rate_load = (
            confirming_load(evaluator.rates, proposal.candidate) if evaluator.spec.has_targets else None
        )
        return TrialJob(
            number,
            proposal.candidate,
            folder,
            predicted.kv_blocks or 0,
            proposal.stress,
            attempts,
            self._probe(),
            rate_load,
        )

    def _probe(self) -> Prober | None:
        """For the first start that works. A CPU's times would teach nothing."""
        spec, known = self.request.spec, self.analysis.predictor.calibration
        done = any(trial.result.ok for trial in self.trials) or (known and known.step_times)
        if done or spec.source != "measured" or any(each.job.probe for each in self._running.values()):
            return None
        return partial(probe_trial, spec.model)

    def _show(self, chosen: _Running, slots: int) -> None:
        most = self.request.max_starts
        waves = math.ceil((most - self.used) / slots)
        seconds = waves * expected_seconds(self.analysis.evaluator, chosen.predicted)
        self._progress.starts(self.used, most, min(seconds, self._deadline - time.monotonic()))

    def _collect(self, *, failures_too: bool = True) -> None:
        """Every finished trial is stored before any error is raised."""
        done = [future for future in self._running if future.done() and not future.cancelled()]
        for future in sorted(done, key=lambda future: future.exception() is not None):
            if future.exception() is None or failures_too:
                self._record(self._running[future], future.result())
                del self._running[future]

    def _record(self, chosen: _Running, run: TrialRun) -> None:
        log = chosen.job.folder / "engine.log"
        trial = Trial(
            number=chosen.job.number,
            purpose=chosen.proposal.purpose,
            candidate=chosen.proposal.candidate,
            result=run.result,
            predicted=chosen.predicted.but(bucket_lists=None, findings=()),
            seconds=run.seconds,
            log=log.relative_to(self.request.folder).as_posix() if log.exists() else None,
            host=run.host,
            cards=run.cards,
            shared_host=run.shared_host,
            attempts=run.attempts,
        )
        self._keep(trial)
        self.trials = [*(each for each in self.trials if each.number != trial.number), trial]
        self.analysis = self.screener.analyze(self.trials[self._ignored :])
        self._progress.finished(trial)

    def _stop_if_hopeless(self) -> None:
        recent = self.trials[self._earlier :]
        for trial in recent:
            if trial.result.status == "not_applied":
                raise self.stopped_by(trial, "The study stops, since its configs do not reach the engine")
        last = recent[-1].result
        host = last.status in HOST_FAULTS or not any(trial.result.ok for trial in self.trials)
        times = _SAME_FAULTS if host else _SAME_FAULTS_ONCE_IT_WORKED
        if not last.ok and [trial.result.status for trial in recent[-times:]] == [last.status] * times:
            raise self.stopped_by(
                recent[-1], f"The study stops after {times} starts in a row that failed alike"
            )

    def stopped_by(self, trial: Trial, why: str) -> RunError:
        log = f"Its log is {self.request.folder / trial.log}. " if trial.log else ""
        more = " with a higher --trials" if self.used >= self.request.max_starts else ""
        return RunError(
            f"{why} ({trial.result.status}). {trial.result.error or ''}".strip(),
            f"{log}Once that is mended, the same command{more} resumes the study.",
        )


def _failures_before_restart(trials: Sequence[Trial], *, resumable: bool) -> int:
    """How many first trials say nothing of their configs: nothing worked, and the user began again."""
    failed = len(list(itertools.takewhile(lambda trial: not trial.result.ok, trials)))
    again = [index for index, trial in enumerate(trials[: failed + 1]) if trial.purpose == "baseline"]
    again += [failed] if resumable and failed == len(trials) else []
    return max((index for index in again if index >= 2), default=0)
