"""`autotune workload`: what a trace holds."""

from typing import Annotated

import typer

from autotune.cli.options import parse_pairs
from autotune.cli.output import JsonFlag, print_json


def workload(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME|FILE...",
            help="Traces, /metrics scrapes, a folder, - for stdin, or chat, code, rag or long-context.",
        ),
    ],
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column", metavar="ROLE=NAME", help="Name the prompt, output or time column. Repeatable."
        ),
    ] = None,
    max_model_len: Annotated[
        int | None, typer.Option(min=1, help="Count longer requests as skipped.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For profiles and scrapes, whose requests are drawn.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Summarise a workload: its lengths, rate, prefix sharing and skipped requests."""
    from autotune.workload.load import load_workload
    from autotune.workload.select import within_length
    from autotune.workload.summary import summarize

    traffic = load_workload(files, columns=parse_pairs(columns, "--column"), seed=seed)
    if max_model_len:
        traffic = within_length(traffic, max_model_len)
    if as_json:
        print_json(summarize(traffic))
    else:
        from autotune.cli.views.workload import print_workload

        print_workload(traffic)
