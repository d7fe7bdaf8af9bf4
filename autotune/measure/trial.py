"""One trial: take cards, start the engine, and turn what happens into a result. The sweep retries."""

import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from autotune.core.messages.finding import finding
from autotune.core.result import Result
from autotune.core.spec import BenchmarkSettings
from autotune.core.traffic import TrialLoad
from autotune.core.trial_job import TrialJob, TrialRun
from autotune.measure.benchmarks import latency as latency_trial
from autotune.measure.benchmarks import serve as serve_trial
from autotune.measure.failure import EngineFailure
from autotune.measure.host.pool import CardPool, cards_needed
from autotune.measure.host.scratch import scratch_folder
from autotune.measure.process.launch import Launch
from autotune.measure.results import failed_result


@dataclass(frozen=True)
class TrialSettings:
    """What every trial of a study does."""

    bench: BenchmarkSettings
    trial_loads: tuple[TrialLoad, ...]
    vocab: int
    seed: int = 0
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass
class RunningTrial:
    job: TrialJob
    settings: TrialSettings
    pool: CardPool
    on_phase: Callable[[str], None]
    stop: threading.Event
    starts: int = 0
    cards: tuple[int, ...] = ()

    def run(self) -> TrialRun:
        began = time.monotonic()
        try:
            result = self._measure()
        except EngineFailure as failure:
            result = failed_result(self.job.candidate, failure)
        seconds = time.monotonic() - began
        return TrialRun(result, seconds, socket.gethostname(), self.cards, attempts=max(1, self.starts))

    @property
    def _may_start(self) -> bool:
        return self.starts < self.job.max_attempts

    def _measure(self) -> Result:
        job, settings = self.job, self.settings
        bench, secrets = settings.bench, settings.secrets
        self.on_phase("waiting for a free card")
        size = cards_needed(job.candidate)
        with self.pool.lease(size, self.stop) as cards, scratch_folder() as scratch:
            self.cards = tuple(card.id for card in cards)
            self.starts += 1
            launch = Launch(
                job.candidate, bench, job.folder, scratch, cards, secrets, self.on_phase, self.stop
            )
            if bench.benchmark == "serve":
                result = serve_trial.measure(launch, job, settings.trial_loads, settings.vocab, settings.seed)
            else:
                result = latency_trial.measure(launch, job, settings.trial_loads[0])
                if job.stress and self._may_start:  # the benchmark runs one shape per start
                    kv_blocks = result.kv_blocks or job.expected_kv_blocks
                    latency_trial.stress(self._again(launch, "stress"), kv_blocks)
                    result = result.but(stressed=True)
            return self._with_warm_restart(launch, result) if bench.warm_restart else result

    def _again(self, launch: Launch, name: str) -> Launch:
        """A further start on the same cards, with the recipe cache that the first one filled."""
        self.pool.wait_for_release(launch.cards, self.stop)
        self.starts += 1
        return replace(
            launch, log_name=f"{name}.log", on_phase=lambda phase: self.on_phase(f"{name}: {phase}")
        )

    def _with_warm_restart(self, launch: Launch, result: Result) -> Result:
        """The cold start's figures stand whatever becomes of the restart."""
        problem = "no engine start was left for it."
        if self._may_start:
            benchmark = serve_trial if launch.bench.benchmark == "serve" else latency_trial
            try:
                return result.but(
                    warm_restart_seconds=benchmark.time_start(self._again(launch, "warm-restart"))
                )
            except EngineFailure as failure:
                problem = f"it ended as {failure.status}. {failure.cause}"
        missing = finding("no_warm_restart", f"The warm restart was not measured: {problem}")
        return result.but(findings=(*result.findings, missing))
