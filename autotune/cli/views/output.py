"""Printing for people and for scripts. Users' text is never read as markup."""

from __future__ import annotations

import errno
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.core.errors import AutotuneError
from autotune.core.messages.text import one_line
from autotune.core.secrets import redact

if TYPE_CHECKING:
    from rich.console import Console

    from autotune.core.messages.finding import Finding

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object; progress goes to stderr.")]
_STYLES = {"error": "bold red", "warning": "yellow", "note": "cyan"}
_PIPED_WIDTH = 140
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE, errno.EBADF)


def prepare_streams(*, exact: bool) -> None:
    """What a terminal cannot show is escaped. `exact` output, once redirected, is a file and stays UTF-8."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the shell
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            as_file = exact and name == "stdout" and not stream.isatty()
            stream.reconfigure(encoding="utf-8" if as_file else None, errors="backslashreplace")


@contextmanager
def output_checked() -> Iterator[None]:
    """Output that cannot be written ends in one message and status 1."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _UNWRITABLE:
            raise
        if error.errno != errno.EPIPE:  # `head` has all that it wants
            with suppress(OSError):
                what = error.filename or "the output"
                print_notes([f"Error: Cannot write {what}: {error.strerror}. Free some space and retry."])
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # and Python would try again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(1)


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = _PIPED_WIDTH if piped else None
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)


def print_json(document: Any) -> None:
    """Records may stand anywhere in the document."""
    print(json.dumps(document, default=lambda record: record.model_dump(mode="json"), allow_nan=False))


def print_note(note: str) -> None:
    print(one_line(redact(note)), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print_note(note)


def print_findings(findings: Iterable[Finding], *, traced: bool = False) -> None:
    from autotune.core.messages.impacts import with_impact

    out = console()
    for finding in findings:
        out.print(f"{finding.severity} ", style=_STYLES[finding.severity], end="")
        out.print(f"[{finding.code}] {one_line(with_impact(finding, traced=traced))}")
        for line in finding.evidence:
            out.print(f"    > {one_line(line)}", style="dim")
        if finding.fix:
            out.print(f"    Fix: {one_line(finding.fix)}")


def print_error(error: AutotuneError, *, as_json: bool) -> None:
    print_notes([f"Error: {error}"])
    if as_json:
        print_json({"error": redact(error.cause), "fix": redact(error.fix)})
