"""What `autotune doctor` prints."""

from autotune.cli.output import console
from autotune.core.messages.check import Check
from autotune.core.outcome import DoctorReport

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def print_checkup(checkup: DoctorReport) -> None:
    out = console()
    width = max(len(check.name) for check in checkup.checks)
    for check in checkup.checks:
        verdict = _verdict(check)
        out.print(f"{verdict:8}", style=_STYLES[verdict], end="")
        out.print(f"{check.name:{width}}  {check.detail}")
        if check.fix:
            out.print(f"{'':{8 + width}}  {check.fix}")
    if checkup.passed:
        out.print(
            f"\nReady to measure {checkup.engine or 'this engine'} on {checkup.device or 'these cards'}."
        )
    else:
        out.print("\nNot ready to measure. Predictions need none of this: autotune sweep --mode predict")


def _verdict(check: Check) -> str:
    """A check that passes and still has advice is a warning."""
    if not check.passed:
        return "failed"
    return "warning" if check.fix else "ok"
