"""Stopping the engines that a dead run left. Process ids are reused, so each engine is on record."""

import contextlib
import os
import socket
from pathlib import Path
from typing import Literal

import psutil

from autotune.core.record import Record
from autotune.measure.host.scratch import remove_scratch
from autotune.measure.process.group import is_alive, members, stop_group

RECORD_NAME = "process.json"
MARK_VARIABLE = "AUTOTUNE_ENGINE_MARK"
_CLOCK_SLACK_SECONDS = 0.005  # half a clock tick
_GRACE_SECONDS = 5.0  # short: nobody wants its result, and the user is waiting


class Machine(Record):
    host: str
    boot: str
    pid_namespace: str  # containers can share a host name and a boot, but not their process ids


class ProcessId(Record):
    pid: int
    started: float  # seconds after boot, which no change of the clock moves

    def is_running(self) -> bool:
        try:
            now = identify(self.pid)
            return abs(now.started - self.started) < _CLOCK_SLACK_SECONDS and is_alive(
                psutil.Process(self.pid)
            )
        except psutil.Error:
            return False


class EngineRecord(Record):
    version: Literal[1] = 1
    machine: Machine
    coordinator: ProcessId
    keeper: ProcessId  # the supervisor
    mark: str  # in the engine's env, to recognise it should the supervisor be gone
    scratch: str


def this_machine() -> Machine:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        namespace = str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        boot, namespace = str(round(psutil.boot_time())), ""
    return Machine(host=socket.gethostname(), boot=boot, pid_namespace=namespace)


def identify(pid: int) -> ProcessId:
    try:
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return ProcessId(pid=pid, started=int(after_name[19]) / os.sysconf("SC_CLK_TCK"))
    except (OSError, IndexError):
        return ProcessId(pid=pid, started=psutil.Process(pid).create_time() - psutil.boot_time())


def stop_leftovers(trials_folder: Path) -> list[str]:
    """Stop every recorded engine whose coordinator is dead, and say what was done or could not be."""
    notes = (_clean_up(path) for path in sorted(trials_folder.rglob(RECORD_NAME)))
    return [note for note in notes if note]


def _clean_up(path: Path) -> str | None:
    try:
        record = EngineRecord.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return f"Cannot read {path}, so its engine was not looked for. Check the cards with hl-smi."
    here, leader = this_machine(), record.keeper.pid
    rebooted = record.machine.host == here.host and record.machine.boot != here.boot
    if record.machine != here and not rebooted:
        return (
            f"An earlier run started an engine on {record.machine.host} (process group {leader}), which "
            "cannot be checked from here. It stops by itself when its run dies."
        )
    note = None
    if not rebooted:
        if record.coordinator.is_running():
            return None
        if _engine_is_running(record):
            if not stop_group(leader, _GRACE_SECONDS):
                return f"The engine of an earlier run (process group {leader}) does not die. Check its card."
            note = f"Stopped the engine that an earlier run left (process group {leader})."
    remove_scratch(Path(record.scratch))
    with contextlib.suppress(OSError):
        path.unlink()
    return note


def _engine_is_running(record: EngineRecord) -> bool:
    if record.keeper.is_running():
        return True
    for process in members(record.keeper.pid):
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK_VARIABLE) == record.mark:
                return True
    return False
