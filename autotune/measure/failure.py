"""Why an engine start gave no figures."""

import signal
from pathlib import Path

from autotune.core.errors import RunError
from autotune.core.result import Status
from autotune.logs.start import LoggedStart

_LONGEST_QUOTE = 400


class EngineFailure(RunError):
    """A fault of one engine start."""

    def __init__(self, status: Status, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.args = (status, cause, fix)
        self.status = status


class Stopped(RunError):
    """The runner was closed while the trial ran."""

    def __init__(self, cause: str = "The trial was stopped.", fix: str = "") -> None:
        super().__init__(cause, fix)


def logged_failure(start: LoggedStart) -> EngineFailure | None:
    """The cause that the log names, which beats any symptom: a rank that dies can hang the others."""
    if start.failure is None or start.failure == "other":
        return None
    return EngineFailure(start.failure, quote(start.failure_line or start.failure))


def exit_failure(code: int, start: LoggedStart, last_line: str) -> EngineFailure:
    said = quote(start.failure_line or last_line)
    cause = f"The engine {describe_exit(code)}" + (f": {said}" if said else ".")
    if "error: unrecognized arguments" in last_line or ": error: argument" in last_line:
        return EngineFailure("crash", cause, "Check --engine and the arguments after `--`.")
    killed = code in (-signal.SIGKILL, 128 + signal.SIGKILL)
    fix = "If nobody killed it, the host ran out of memory: see dmesg." if killed else ""
    return EngineFailure("crash", cause, fix)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def cpu_fallback() -> EngineFailure:
    return EngineFailure(
        "cpu_fallback",
        "The engine ran on the CPU, not on a Gaudi card, so the run was not scored.",
        "Check that vllm-gaudi and habana-torch-plugin are in the engine's environment (autotune doctor), "
        "or pass --device cpu to rehearse.",
    )


def cannot_write(path: Path, error: OSError) -> RunError:
    fix = "Free some space, then run again: finished trials are kept."
    return RunError(f"Cannot write {path}: {error.strerror}.", fix)


def quote(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
