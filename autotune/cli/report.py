"""`autotune report`"""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json, print_note


def report(
    study: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder. It may still be running.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: report.html in DIR.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draw a study as one HTML file that opens offline."""
    from autotune.sweep.rebuild import open_study

    loaded = open_study(study, print_note)

    from autotune.core.messages.text import one_line
    from autotune.report.html import write_report  # slow to import, so a wrong path is refused first

    path = write_report(loaded, output.expanduser() if output else None)
    if as_json:
        print_json({"report": str(path)})
    else:
        print(f"Report: {one_line(str(path))}")
