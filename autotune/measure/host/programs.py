"""Asking another program a question."""

import subprocess

_TIMEOUT_SECONDS = 30  # hl-smi hangs with its driver, and Python starts slowly from a network disk


def ask(*command: str) -> subprocess.CompletedProcess[str] | None:
    """None if it cannot be run, or does not answer."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
