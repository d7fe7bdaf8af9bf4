"""What `autotune doctor` prints."""

from autotune.cli.views.output import console
from autotune.core.outcome import DoctorReport

_MARKS = {
    "passed": ("ok", "green"),
    "warned": ("warning", "yellow"),
    "failed": ("failed", "bold red"),
    "skipped": ("skipped", "yellow"),
}


def print_doctor_report(report: DoctorReport) -> None:
    out = console()
    width = max(len(check.name) for check in report.checks)
    for check in report.checks:
        word, style = _MARKS[check.status]
        out.print(f"{word:8}", style=style, end="")
        out.print(f"{check.name:{width}}  {check.detail}")
        if check.fix:
            out.print(f"{'':{8 + width}}  {check.fix}")
    if report.passed:
        out.print(f"\nReady to measure {report.engine or 'this engine'} on {report.device or 'these cards'}.")
    else:
        out.print("\nNot ready to measure. Predictions need none of this: autotune sweep --mode predict")
