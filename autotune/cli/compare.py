"""`autotune compare`"""

from typing import Annotated

import typer

from autotune.cli.options import ENGINE, WORKLOAD, with_options
from autotune.cli.views.output import JsonFlag, print_json, print_notes
from autotune.core.errors import InputError
from autotune.inputs.options import Options


@with_options({name: kind for name, kind in ENGINE.items() if name not in ("env_file", "engine")}, WORKLOAD)
def compare(
    options: Options,
    a: Annotated[str, typer.Argument(metavar="A", help="A study's folder, or a deployment file.")],
    b: Annotated[
        str | None,
        typer.Argument(metavar="[B]", help="Another of that kind. Default: A, on another release."),
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="The release of both, or given twice, of A and of B."),
    ] = None,
    pick: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of each study: a pick, or baseline. Default: recommended."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Set two studies or two deployments side by side: what changed, and what that costs."""
    from autotune.cli.views.compare import print_comparison
    from autotune.preflight.compare import compare_paths

    if b is None and len(engine or []) < 2:
        raise InputError(f"There is nothing to compare {a} with.", "Give B, or give --engine twice.")
    comparison = compare_paths((a, b or a), options, engine or [], pick)
    for label, side in (("A", comparison.a), ("B", comparison.b)):
        print_notes(f"{label}: {note}" for note in side.notes)
    (print_json if as_json else print_comparison)(comparison)
