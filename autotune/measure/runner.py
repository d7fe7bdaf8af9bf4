"""Running a study's trials on this host's free cards."""

import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad
from autotune.core.trial_job import OnPhase, TrialJob, TrialRun, TrialRunner
from autotune.measure.host.pool import cards_needed, open_pool
from autotune.measure.process.commands import require_launchable
from autotune.measure.trial import RunningTrial, TrialSettings


def open_runner(
    spec: Spec,
    trial_loads: Sequence[TrialLoad],
    *,
    secrets: Mapping[str, str],
    on_phase: OnPhase,
    ray_address: str | None = None,
    max_parallel: int | None = None,
) -> TrialRunner:
    """A future fails only for what ends the study, such as a full disk. An engine's fault is a status."""
    settings = TrialSettings(spec.launcher, tuple(trial_loads), spec.model.vocab, spec.seed, dict(secrets))
    if ray_address is None:
        return LocalRunner(spec, settings, on_phase, max_parallel)
    from autotune.measure.ray.runner import RayRunner

    return RayRunner(ray_address, spec, settings, on_phase, max_parallel)


class ThreadedRunner(ABC):
    """A thread for each trial that can run at once."""

    def __init__(self, settings: TrialSettings, on_phase: OnPhase, groups: int, most: int | None) -> None:
        self.slots = min(groups, most or groups)
        self._settings = settings
        self._on_phase = on_phase
        self._stop = threading.Event()
        self._ledger = HostLedger()
        self._threads = ThreadPoolExecutor(self.slots, thread_name_prefix="trial")

    def submit(self, job: TrialJob) -> Future[TrialRun]:
        return self._threads.submit(self._run, job)

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)

    @abstractmethod
    def _run(self, job: TrialJob) -> TrialRun: ...


class LocalRunner(ThreadedRunner):
    def __init__(self, spec: Spec, settings: TrialSettings, on_phase: OnPhase, most: int | None) -> None:
        self._pool = open_pool(spec.baseline, spec.launcher)
        require_launchable(spec.baseline, spec.launcher)
        groups = self._pool.slots(cards_needed(spec.baseline))
        super().__init__(settings, on_phase, groups, most)

    def _run(self, job: TrialJob) -> TrialRun:
        trial = RunningTrial(job, self._settings, self._pool, partial(self._on_phase, job.number), self._stop)
        with self._ledger.visit(socket.gethostname()) as visit:
            run = trial.run()
        return replace(run, shared_host=visit.shared)


@dataclass(eq=False)
class Visit:
    host: str
    shared: bool = False


class HostLedger:
    """Which trials ran beside another on one host, where compiling competes for the CPUs."""

    def __init__(self) -> None:
        self._present: list[Visit] = []
        self._lock = threading.Lock()

    @contextmanager
    def visit(self, host: str) -> Iterator[Visit]:
        visit = Visit(host)
        with self._lock:
            for other in self._present:
                if other.host == host:
                    other.shared = visit.shared = True
            self._present.append(visit)
        try:
            yield visit
        finally:
            with self._lock:
                self._present.remove(visit)
