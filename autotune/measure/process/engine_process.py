"""One supervised engine, in a process group of its own."""

import contextlib
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from autotune.core.errors import RunError
from autotune.core.files import write_atomically
from autotune.core.secrets import fill_secrets
from autotune.logs.start import LoggedStart
from autotune.measure.failure import EngineFailure, Stopped, cpu_fallback, exit_failure, logged_failure
from autotune.measure.host.cards import host_cards, list_cards
from autotune.measure.host.lease import wrong_cards
from autotune.measure.process.cleanup import MARK_VARIABLE, RECORD_NAME, EngineRecord, identify, this_machine
from autotune.measure.process.engine_log import EngineLog
from autotune.measure.process.group import stop_group
from autotune.measure.process.launch import Launch, engine_env
from autotune.measure.process.watchdog import Watchdog, WorkMeter

POLL_SECONDS = 0.05  # also how exactly a short start is timed
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_DYING_SECONDS = 10.0  # an engine can lose its card this long before it says why
_DRAIN_SECONDS = 5.0  # a process that left the group may keep the pipe open


class EngineProcess:
    def __init__(self, launch: Launch, command: Sequence[str]) -> None:
        command = fill_secrets(command, launch.secrets)
        self.launch = launch
        self.log = EngineLog(launch.folder / launch.log_name, launch.secret_values())
        self.answers = 0  # whoever talks to the engine counts its progress here
        self.activity: str | None = None  # shown in place of the log's phase
        self._phase = ""
        self._exit_code: int | None = None
        self._stopped = False
        self._lease_seen = not launch.cards
        self._strayed_at: float | None = None
        self._mark = uuid.uuid4().hex
        env = engine_env(launch) | {MARK_VARIABLE: self._mark}
        self._status_fd, status_out = os.pipe()
        os.set_blocking(self._status_fd, False)
        try:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUPERVISOR, str(status_out), launch.scratch, *command],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=(status_out,),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            os.close(self._status_fd)
            raise RunError(
                f"Cannot start a process: {error}.", "Check the host's limits and the env."
            ) from error
        finally:
            os.close(status_out)
        self.launched = time.monotonic()
        self._watchdog = Watchdog(launch.bench.stall_timeout_seconds, self.launched)
        self._meter = WorkMeter(self._supervisor.pid)
        self._reader = threading.Thread(target=self.log.follow, args=(self._supervisor.stdout,), daemon=True)
        self._reader.start()

    def begin(self) -> None:
        """Record the group, and only then let the engine start."""
        record = EngineRecord(
            machine=this_machine(),
            coordinator=identify(os.getpid()),
            keeper=identify(self._supervisor.pid),
            mark=self._mark,
            scratch=str(self.launch.scratch),
        )
        write_atomically(self.launch.folder / RECORD_NAME, record.model_dump_json())
        assert self._supervisor.stdin
        with contextlib.suppress(BrokenPipeError):  # shows as an exit
            self._supervisor.stdin.write(b"!")
        self.launched = time.monotonic()

    @property
    def exit_code(self) -> int | None:
        if self._exit_code is None and not self._stopped:
            with contextlib.suppress(BlockingIOError):
                status = os.read(self._status_fd, 16)
                self._exit_code = int(status) if status else self._supervisor.wait()
        return self._exit_code

    def watch(self) -> None:
        """Raise if the engine hangs, runs on the wrong device or must stop. Call it often."""
        if self.launch.stop.is_set():
            raise Stopped
        if self.log.disk_error:
            raise self.log.disk_error
        if (phase := self.activity or self.log.phase) != self._phase:
            self._phase = phase
            self.launch.on_phase(phase)
        if self._watchdog.is_due(now := time.monotonic()):
            start = self.log.start()
            if self.launch.on_gaudi and start.on_cpu:
                raise cpu_fallback()
            self._watch_lease(start, now)
            progress = self.log.progress_count + self.answers
            if reason := self._watchdog.judge(now, progress, self._meter.read()):
                fix = "If it only needs longer, raise --stall-timeout."
                raise self.explain(EngineFailure("hang", f"{reason} ({phase}).", fix))

    def require_running(self) -> None:
        self.watch()
        if self.exit_code is not None:
            raise self.died()

    def require_gaudi(self) -> None:
        """Once it is up: an engine without Gaudi support runs on the CPU, and need not say so."""
        start = self.log.start()
        if self.launch.on_gaudi and (start.on_cpu or not (_shows_gaudi(start) or self._holds_a_card())):
            raise cpu_fallback()

    def strayed(self) -> EngineFailure | None:
        """Whether it runs on other cards than its own. Ask while it is sure to hold them."""
        if self._lease_seen or not _shows_gaudi(self.log.start()):
            return None
        failure = wrong_cards(self.launch.cards, host_cards())
        self._lease_seen = failure is None
        return failure

    def _watch_lease(self, start: LoggedStart, now: float) -> None:
        """So that an engine on another job's card does not keep it for a whole warm-up."""
        if start.kv_blocks and not start.failure and not self.activity and (failure := self.strayed()):
            self._strayed_at = self._strayed_at or now
            if now - self._strayed_at >= _DYING_SECONDS and self.exit_code is None:
                raise failure

    def _holds_a_card(self) -> bool:
        leased = {card.id for card in self.launch.cards}
        return any(card.id in leased and not card.free for card in list_cards())

    def died(self) -> RunError:
        code = self.exit_code or 0
        self.stop()
        return self.explain(exit_failure(code, self.log.start(), self.log.last_line))

    def explain(self, symptom: EngineFailure) -> RunError:
        """The cause behind a symptom, where the log names one."""
        start = self.log.start()
        if "No space left on device" in f"{start.failure_line} {self.log.last_line}":
            return RunError(
                f"The engine ran out of disk space (see {self.log.path}).",
                f"Free some in {self.launch.scratch.parent}, /dev/shm and the study, then run again.",
            )
        fell_back = cpu_fallback() if self.launch.on_gaudi and start.on_cpu else None
        return self.log.disk_error or fell_back or logged_failure(start) or symptom

    def stop(self) -> None:
        """End the group, and read its output to the end."""
        if self._stopped:
            return
        gone = stop_group(self._supervisor.pid)
        self._stopped = True
        assert self._supervisor.stdin
        self._supervisor.stdin.close()
        os.close(self._status_fd)
        self._reader.join(_DRAIN_SECONDS)
        if gone:
            self._supervisor.wait()
            with contextlib.suppress(OSError):
                (self.launch.folder / RECORD_NAME).unlink()


def _shows_gaudi(start: LoggedStart) -> bool:
    """Lines that only the Gaudi back end prints."""
    figures = (start.warmup_seconds, start.prompt_buckets_generated, start.device_total_gib, start.free_gib)
    return start.warmup_skipped or bool(start.ranges) or any(figure is not None for figure in figures)


@contextlib.contextmanager
def running(launch: Launch, command: Sequence[str]) -> Iterator[EngineProcess]:
    engine = EngineProcess(launch, command)
    try:
        engine.begin()
        yield engine
    finally:
        engine.stop()
    if engine.log.disk_error:
        raise engine.log.disk_error
