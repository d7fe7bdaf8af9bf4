"""`autotune doctor`: whether this host can run a measured study."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.options import ENGINE, with_options
from autotune.cli.output import JsonFlag, print_json
from autotune.inputs.options import Options


@with_options(ENGINE)
def doctor(
    options: Options,
    study: Annotated[Path, typer.Option(help="Where the study will be stored.", metavar="DIR")] = Path(),
    as_json: JsonFlag = False,
) -> None:
    """Check the cards, the engine, the model and the disks for a measured study."""
    from autotune.cli.views.doctor import print_checkup
    from autotune.inputs.resolve import resolve_host
    from autotune.measure.host.doctor import check_setup

    candidate, launcher = resolve_host(options)
    benchmark = "latency" if launcher.benchmark_script else "serve"  # every release can serve
    checkup = check_setup(candidate, launcher.but(benchmark=benchmark), study.expanduser())
    if as_json:
        print_json(checkup)
    else:
        print_checkup(checkup)
    if not checkup.passed:
        raise typer.Exit(1)
