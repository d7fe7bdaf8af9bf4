"""`autotune buckets`"""

from typing import Annotated

import typer

from autotune.cli.options import ENGINE, RUNNING, with_options
from autotune.cli.views.output import JsonFlag, print_json, print_notes
from autotune.core.errors import InputError
from autotune.inputs.options import Options


@with_options({name: kind for name, kind in ENGINE.items() if name != "env_file"}, RUNNING)
def buckets(
    options: Options,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="The same as --env-file.", show_default=False),
    ] = None,
    env_file: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A deployment file, or - for stdin. Repeat it to check each."),
    ] = None,
    lookup: Annotated[
        list[str] | None,
        typer.Option(metavar="PHASE:SHAPE", help="Where a shape lands, such as prompt:1,300,0. Repeatable."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if the config is unsafe.")] = False,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Let --strict pass this finding. Repeatable.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="FILE", help="Let --strict pass the errors that this file has too.")
    ] = None,
    all_servers: Annotated[
        bool, typer.Option("--all-servers", help="Check each server of a file, and skip a file with none.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a config before it starts: its buckets, what each variable does, and what it misses."""
    from autotune.cli.views.buckets import print_files, print_preflight
    from autotune.engine.bucketing.queries import parse_query
    from autotune.preflight.gate import Gate, allowed_kinds

    gate = Gate(options, [parse_query(text) for text in lookup or []], allowed_kinds(allow or []), against)
    named = [*(env_file or []), *(files or [])]
    if all_servers and (options.select or not named):
        raise InputError(
            "--all-servers checks every server of the files given.", "Give files, and no --select."
        )
    if all_servers or len(named) > 1:
        document = gate.check_each(named, all_servers=all_servers)
        (print_json if as_json else print_files)(document)
        if any("error" in report for report in document["files"]):
            raise typer.Exit(InputError.exit_code)
    else:
        document, notes = gate.check(named[0] if named else None)
        print_notes(notes)
        (print_json if as_json else print_preflight)(document)
    if strict and not document["passed"]:
        raise typer.Exit(1)
