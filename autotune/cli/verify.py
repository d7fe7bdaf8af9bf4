"""`autotune verify`"""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json, print_note


def verify(
    study: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder, measured or predicted.")],
    pick: Annotated[
        str,
        typer.Option(metavar="NAME", help="recommended, fastest-start, max-throughput, ranges or baseline."),
    ] = "recommended",
    edges: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Try at most this many bucket edges. Default: 24.")
    ] = None,
    engine_python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The Python of the engine's environment. Default: the study's."),
    ] = None,
    stall_timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Give up on an engine idle this long. Default: the study's."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Start a pick and the baseline on a card, and check that they give the same answers."""
    from autotune.core.units import parse_seconds
    from autotune.sweep.rebuild import open_study

    stall_seconds = parse_seconds(stall_timeout, "--stall-timeout") if stall_timeout else None
    loaded = open_study(study.expanduser(), print_note)
    loaded.config(pick)

    from autotune.cli.views.verify import phase_line, print_verdict, refresh_report
    from autotune.verify.run import verify_pick

    with phase_line() as on_phase:
        verdict = verify_pick(
            loaded,
            pick,
            engine_python=engine_python,
            stall_timeout_seconds=stall_seconds,
            edges=edges,
            on_phase=on_phase,
        )
    report = refresh_report(loaded.path) if verdict.stored else None
    if as_json:
        places = {"logs": str(verdict.logs), "report": report and str(report)}
        print_json(
            {**verdict.verification.model_dump(mode="json"), "pick": pick, "stored": verdict.stored, **places}
        )
    else:
        print_verdict(verdict, pick, report)
    if not verdict.verification.passed:
        raise typer.Exit(1)
