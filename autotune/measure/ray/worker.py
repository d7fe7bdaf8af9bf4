"""What a Ray worker does: run one trial, and send its phases, logs and result back."""

import os
import queue
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

from autotune import __version__
from autotune.core.errors import AutotuneError, InputError
from autotune.core.trial_job import TrialJob, TrialRun
from autotune.measure.host.cards import MODULE_ID
from autotune.measure.host.pool import open_pool
from autotune.measure.process.commands import require_launchable
from autotune.measure.trial import RunningTrial, TrialSettings

_REPORT_SECONDS = 0.5  # the most of a log that is lost with its worker


@dataclass(frozen=True)
class Report:
    """What is new since the last report. The final one holds `run` or `error`."""

    host: str
    phase: str | None = None
    logs: tuple[tuple[str, int, bytes], ...] = ()  # file name, offset, data
    run: TrialRun | None = None
    error: AutotuneError | None = None


def run_on_worker(job: TrialJob, settings: TrialSettings, version: str) -> Iterator[Report]:
    """No folder is shared with the coordinator.

    Ray names this task's cards in HABANA_VISIBLE_MODULES. That only bounds the pool, whose lease then
    binds the engine and is checked as on any host.
    """
    host = socket.gethostname()
    yield Report(host)
    # The fork runs tensor parallelism on Ray. In this cluster it would wait for the cards that we hold.
    os.environ["RAY_ADDRESS"] = "local"
    os.environ.pop(MODULE_ID, None)  # from the shell that started the node; Ray chooses here
    phases: queue.SimpleQueue[str] = queue.SimpleQueue()
    stop = threading.Event()
    with tempfile.TemporaryDirectory(prefix="autotune-trial-") as name, ThreadPoolExecutor(1) as thread:
        here, tail = replace(job, folder=Path(name)), LogTail(Path(name))
        try:
            if version != __version__:
                fix = "Install the same version on every node."
                raise InputError(f"autotune is {__version__}, not {version}.", fix)
            require_launchable(job.candidate, settings.bench)
            pool = open_pool(job.candidate, settings.bench)
            trial = thread.submit(RunningTrial(here, settings, pool, phases.put, stop).run)
            done = False
            while not done:
                done = bool(wait([trial], _REPORT_SECONDS).done)
                latest = [phases.get() for _ in range(phases.qsize())][-1:]
                if (logs := tail.read()) or latest:
                    yield Report(host, latest[0] if latest else None, logs)
            yield Report(host, run=trial.result())
        except AutotuneError as error:
            kind = InputError if isinstance(error, InputError) else AutotuneError
            yield Report(host, error=kind(f"On {host}: {error.cause}", error.fix))
        finally:
            stop.set()


class LogTail:
    """What the logs in a folder have gained. A retry renames its log, and so starts that name afresh."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[tuple[str, int], int] = {}

    def read(self) -> tuple[tuple[str, int, bytes], ...]:
        gained = []
        for path in sorted(self._folder.glob("*.log")):
            try:
                with path.open("rb") as log:
                    key = (path.name, os.fstat(log.fileno()).st_ino)
                    offset = log.seek(self._sent.get(key, 0))
                    data = log.read()
            except FileNotFoundError:
                continue
            if data:
                self._sent[key] = offset + len(data)
                gained.append((path.name, offset, data))
        return tuple(gained)
