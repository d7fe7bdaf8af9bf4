"""`autotune explain`"""

from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json


def explain(
    log: Annotated[
        str, typer.Argument(metavar="LOG", help="A log, plain or packed. - reads standard input.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show where a start's time and memory went, and what went wrong."""
    from autotune.logs.explain import explain_starts
    from autotune.logs.reader import read_log

    starts = read_log(log)
    explanation = explain_starts(starts)
    if as_json:
        print_json({"starts": explanation.starts, "findings": explanation.findings})
    else:
        from autotune.cli.views.explain import print_explanation

        print_explanation(starts, explanation)
