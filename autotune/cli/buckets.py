"""`autotune buckets`"""

from typing import Annotated

import typer

from autotune.cli.options import ENGINE, with_options
from autotune.cli.output import JsonFlag, print_json, print_notes
from autotune.inputs.options import Options


@with_options(ENGINE)
def buckets(
    options: Options,
    lookup: Annotated[
        list[str] | None,
        typer.Option(metavar="PHASE:SHAPE", help="Where a shape lands, such as prompt:1,300,0. Repeatable."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if the config is unsafe.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a config before it starts: its buckets, what each variable does, and what it misses."""
    from autotune.cli.views.buckets import print_preflight
    from autotune.engine.bucketing.queries import parse_query
    from autotune.inputs.resolve import resolve_engine
    from autotune.preflight.buckets import preflight

    queries = [parse_query(text) for text in lookup or []]
    setup = resolve_engine(options)
    document = preflight(setup, queries)
    print_notes(setup.notes)
    if as_json:
        print_json(document)
    else:
        print_preflight(document)
    if strict and not document["safe"]:
        raise typer.Exit(1)
