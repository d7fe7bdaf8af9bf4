"""The leader of an engine's process group: `supervisor.py STATUS_FD SCRATCH COMMAND...`.

It starts the engine only when a byte arrives on stdin, which the coordinator sends once the group is
on record. It reports the engine's exit status on STATUS_FD. When stdin closes, the coordinator is
dead, however that came about, and the supervisor stops the group so that the card is not left held.

It runs with `python -I -S`, so it can import only the standard library.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading

_GRACE_SECONDS = 5  # short: the next run may be waiting for the card
_CANNOT_RUN = 127  # as a shell reports it


def _run(command: list[str], status_fd: int) -> None:
    try:
        code = subprocess.call(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", flush=True)
        code = _CANNOT_RUN
    with contextlib.suppress(OSError):
        os.write(status_fd, b"%d" % code)


def supervise(status_fd: int, scratch: str, command: list[str]) -> None:
    # A handler, because the engine would inherit SIG_IGN.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if os.read(0, 1):
        engine = threading.Thread(target=_run, args=(command, status_fd), daemon=True)
        engine.start()
        os.read(0, 1)
        os.killpg(0, signal.SIGTERM)
        engine.join(_GRACE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
