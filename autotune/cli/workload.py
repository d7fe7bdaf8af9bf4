"""`autotune workload`: what a trace holds."""

from typing import Annotated

import typer

from autotune.cli.options import RUNNING, parse_pairs, with_options
from autotune.cli.views.output import JsonFlag, print_json
from autotune.core.errors import InputError
from autotune.inputs.options import Options


@with_options(RUNNING)
def workload(
    options: Options,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME|FILE]...",
            show_default=False,
            help="Traces, /metrics scrapes, a folder, - for stdin, or chat, code, rag or long-context.",
        ),
    ] = None,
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

    files = [*(files or []), *options.engine_args]  # after `--` come more files
    if bool(files) == bool(options.stated().keys() & RUNNING):
        cause = "Files were given beside a running service." if files else "No workload was named."
        raise InputError(cause, "Give files or a profile, or else --server URL or --prometheus URL.")
    if files:
        traffic = load_workload(files, columns=parse_pairs(columns, "--column"), seed=seed)
    else:
        from autotune.server.fleet import ask_fleet

        traffic = ask_fleet(options.server, options.prometheus, options.selector, options.since).workload(
            seed
        )
    if max_model_len:
        traffic = within_length(traffic, max_model_len)
    if as_json:
        print_json(summarize(traffic))
    else:
        from autotune.cli.views.workload import print_workload

        print_workload(traffic)
