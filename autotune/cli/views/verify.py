"""What `autotune verify` prints."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.text import Text

from autotune.cli.views.output import console
from autotune.core.messages.wording import tally
from autotune.study.store import load_study
from autotune.verify.run import VerifyResult

_WHERE = {"measured": "measured on Gaudi", "cpu": "on the CPU, which says nothing of Gaudi"}
_MARKS = {
    "passed": Text("ok  ", "green"),
    "warned": Text("warn", "yellow"),
    "failed": Text("FAIL", "bold red"),
    "skipped": Text("skip", "yellow"),
}


@contextmanager
def phase_line() -> Iterator[Callable[[str], None]]:
    """One changing line on a terminal. Elsewhere, a line whenever more than a count changes."""
    err = console(stderr=True)
    if err.is_terminal:
        with err.status("") as status:
            yield lambda phase: status.update(Text(phase))
        return
    last = ""

    def show(phase: str) -> None:
        nonlocal last
        if (kind := re.sub(r"\d+", "", phase)) != last:
            last = kind
            err.print(phase)

    yield show


def refresh_report(study: Path) -> Path | None:
    """Redraw the study's report, if it has one."""
    if not (study / "report.html").exists():
        return None
    from autotune.report.html import write_report

    return write_report(load_study(study))


def print_verdict(verdict: VerifyResult, pick: str, report: Path | None) -> None:
    out, verification = console(), verdict.verification
    width = max(len(check.name) for check in verification.checks)
    fixes = dict.fromkeys(check.fix for check in verification.checks if check.fix)
    for check in verification.checks:
        out.print(_MARKS[check.status], f"{check.name:{width}}  {check.detail}")
    for fix in fixes:
        out.print(f"Fix: {fix}")
    if not verdict.stored:
        out.print(f"\n{pick} could not be verified here, so no verdict was stored.", style="bold red")
    elif verification.passed:
        whole = all(check.status == "passed" for check in verification.checks)
        summary = "passed" if whole else tally(verification.checks)
        out.print(f"\n{pick} {summary} ({_WHERE[verification.source]}).", style="bold green")
    else:
        out.print(f"\n{pick} FAILED ({_WHERE[verification.source]}).", style="bold red")
    out.print(f"Logs: {verdict.logs}")
    if report:
        out.print(f"Report: {report}")
