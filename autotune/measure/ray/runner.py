"""Running a study's trials on a Ray cluster. Only this process writes to the study."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune import __version__
from autotune.core.errors import InputError, RunError
from autotune.core.secrets import redact
from autotune.core.spec import Spec
from autotune.core.trial_job import OnPhase, TrialJob, TrialRun
from autotune.core.units import format_seconds
from autotune.measure.failure import Stopped, cannot_write, quote
from autotune.measure.host.pool import cards_needed
from autotune.measure.process.launch import LOG_NAME
from autotune.measure.ray.cluster import HPU, card_groups_in, join_cluster
from autotune.measure.ray.worker import Report, run_on_worker
from autotune.measure.runner import ThreadedRunner
from autotune.measure.trial import TrialSettings

_POLL_SECONDS = 0.5  # how soon a stop is noticed
_MOST_LOSSES = 3  # a trial that loses this many workers is probably what kills them
_SHORTEST_WAIT_SECONDS = 60.0  # for a node to rejoin


class _WorkerLost(Exception):
    pass


class RayRunner(ThreadedRunner):
    def __init__(
        self, address: str, spec: Spec, settings: TrialSettings, on_phase: OnPhase, most: int | None
    ) -> None:
        self._ray = join_cluster(address)
        size = cards_needed(spec.baseline)
        groups = card_groups_in(self._ray.nodes(), size)
        if not groups:
            self._ray.shutdown()
            raise InputError(
                f"No node of the Ray cluster has {size} of the resource {HPU}.",
                f"""Start the nodes that have cards with: ray start --resources='{{"{HPU}": 8}}' ...""",
            )
        super().__init__(settings, on_phase, groups, most)
        # Reruns are decided here, not by Ray, so that the lost log is kept.
        self._task = self._ray.remote(num_cpus=0, max_retries=0)(run_on_worker)

    def close(self) -> None:
        super().close()
        self._ray.shutdown()

    def _run(self, job: TrialJob) -> TrialRun:
        """A lost worker says nothing about the candidate, so its start is not counted against the trial."""
        for loss in range(1, _MOST_LOSSES + 1):
            try:
                return self._run_once(job)
            except _WorkerLost:
                with suppress(OSError):
                    (job.folder / LOG_NAME).replace(job.folder / f"engine.lost-{loss}.log")
                self._on_phase(job.number, "its worker was lost; running it again")
        raise RunError(
            f"Trial {job.number} lost its Ray worker {_MOST_LOSSES} times.",
            "See `ray status` and the nodes' memory, then run again: finished trials are kept.",
        )

    def _run_once(self, job: TrialJob) -> TrialRun:
        visit = None
        with ExitStack() as stack:
            for report in self._reports(job):
                visit = visit or stack.enter_context(self._ledger.visit(report.host))
                _write_logs(job.folder, report)
                if report.phase:
                    self._on_phase(job.number, f"{report.phase} on {report.host}")
                if report.error:
                    raise report.error
                if report.run:
                    return replace(report.run, shared_host=visit.shared)
        raise _WorkerLost

    def _reports(self, job: TrialJob) -> Iterator[Report]:
        ray, size = self._ray, cards_needed(job.candidate)
        task = self._task.options(resources={HPU: size}, scheduling_strategy="SPREAD")
        stream = task.remote(job, self._settings, __version__)
        self._on_phase(job.number, "waiting for a Ray worker")
        try:
            while True:
                self._wait_for(stream, size)
                if (reference := next(stream, None)) is None:
                    return
                yield ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            cause = quote(redact(repr(error.cause), self._settings.secrets.values()))
            raise RunError(
                f"A Ray worker could not run the trial: {cause}",
                f"Install gaudi-autotune {__version__} in Ray's environment on every node.",
            ) from None
        except ray.exceptions.RayError as error:
            raise _WorkerLost from error

    def _wait_for(self, stream: Any, size: int) -> None:
        """Busy cards are waited for without limit, nodes that are gone only for a while."""
        patience = max(self._settings.bench.stall_timeout_seconds, _SHORTEST_WAIT_SECONDS)
        deadline = time.monotonic() + patience
        while not self._stop.is_set():
            if self._ray.wait([stream], timeout=_POLL_SECONDS)[0]:
                return
            if card_groups_in(self._ray.nodes(), size):
                deadline = time.monotonic() + patience
            elif time.monotonic() > deadline:
                self._ray.cancel(stream)
                raise RunError(
                    f"The Ray cluster has had no node with {size} {HPU} for {format_seconds(patience)}.",
                    "Bring one back, then run again: finished trials are kept.",
                )
        self._ray.cancel(stream)
        raise Stopped


def _write_logs(folder: Path, report: Report) -> None:
    for name, offset, data in report.logs:
        path = folder / Path(name).name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if offset else "wb") as log:
                log.write(data)
        except OSError as error:
            raise cannot_write(path, error) from error
