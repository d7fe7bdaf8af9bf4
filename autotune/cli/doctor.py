"""`autotune doctor`: whether this host can run a measured study."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.options import ENGINE, with_options
from autotune.cli.views.output import JsonFlag, print_json
from autotune.inputs.options import Options


@with_options(ENGINE)
def doctor(
    options: Options,
    study: Annotated[Path, typer.Option(help="Where the study will be stored.", metavar="DIR")] = Path(),
    as_json: JsonFlag = False,
) -> None:
    """Check the cards, the engine, the model and the disks for a measured study."""
    from autotune.cli.views.doctor import print_doctor_report
    from autotune.inputs.resolve import resolve_host
    from autotune.measure.host.doctor import check_setup

    candidate, bench = resolve_host(options)
    benchmark = "latency" if bench.benchmark_script else "serve"  # every release can serve
    report = check_setup(candidate, bench.but(benchmark=benchmark), study.expanduser())
    if as_json:
        print_json(report)
    else:
        print_doctor_report(report)
    if not report.passed:
        raise typer.Exit(1)
