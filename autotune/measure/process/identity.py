"""The record by which a later run recognises an engine, although process ids are reused."""

import os
import socket
from pathlib import Path
from typing import Literal

import psutil

from autotune.core.record import Record
from autotune.measure.process.group import is_alive

RECORD_NAME = "process.json"
MARK_VARIABLE = "AUTOTUNE_ENGINE_MARK"
_CLOCK_SLACK_SECONDS = 0.005  # half a clock tick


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
