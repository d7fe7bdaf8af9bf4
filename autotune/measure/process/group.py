"""The processes of one engine: those in the session that its supervisor leads, and no others."""

import contextlib
import os
import signal
import time

import psutil

_GRACE_SECONDS = 15.0  # an engine that exits by itself gives its card back cleanly
_KILL_SECONDS = 30.0  # a killed process may still be unmapping its weights


def members(leader: int) -> list[psutil.Process]:
    """By session, because a wrapper such as `timeout` opens a further process group inside it."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid and os.getsid(pid) == leader and is_alive(process := psutil.Process(pid)):
                found.append(process)
    return found


def is_alive(process: psutil.Process) -> bool:
    # A process whose first thread has ended shows as a zombie while its other threads still run.
    return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1


def stop_group(leader: int, grace_seconds: float = _GRACE_SECONDS) -> bool:
    """Ask, then kill. False if a process outlives that, as one stuck in the driver can."""
    _send(members(leader), signal.SIGTERM)
    deadline = time.monotonic() + grace_seconds
    while any(process.pid != leader for process in members(leader)) and time.monotonic() < deadline:
        time.sleep(0.02)
    deadline = time.monotonic() + _KILL_SECONDS
    while left := members(leader):
        if time.monotonic() > deadline:
            return False
        _send(left, signal.SIGKILL)
        time.sleep(0.005)
    return True


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)  # psutil refuses if the id has passed to another process
