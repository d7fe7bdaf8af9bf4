"""`autotune plan`: replicas, cards and cost for a request rate."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json, print_note, print_notes
from autotune.core.errors import InputError


def plan(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study.")],
    request_rate: Annotated[
        float | None,
        typer.Option(help="Requests a second, over the whole fleet. Default: the workload's mean."),
    ] = None,
    ttft_p99: Annotated[
        str | None, typer.Option(metavar="TIME", help="Target time to the first token, such as 2s.")
    ] = None,
    tpot_p99: Annotated[
        str | None, typer.Option(metavar="TIME", help="Target time per output token, such as 50ms.")
    ] = None,
    pick: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The pick to plan for, or baseline. Default: recommended."),
    ] = None,
    card_price: Annotated[
        list[str] | None,
        typer.Option(metavar="PRICE", help="Per card and hour: 1.5, or gaudi2=1,gaudi3=1.5."),
    ] = None,
    device: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Devices to compare, such as gaudi2,gaudi3.")
    ] = None,
    sizes: Annotated[
        list[str] | None,
        typer.Option(
            "--tensor-parallel-size",
            "-tp",
            metavar="LIST",
            help="Cards per replica to compare, such as 1,2,4.",
        ),
    ] = None,
    precision: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Precisions to compare: bf16,fp8.")
    ] = None,
    calibrate: Annotated[
        list[str] | None, typer.Option(metavar="LOG", help="A log or benchmark result to learn from.")
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Store this plan in the study, for its report.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Plan the replicas, cards and cost that a request rate needs within latency targets."""
    from autotune.cli.plan_options import parse_names, parse_prices, parse_sizes
    from autotune.inputs.targets import parse_targets
    from autotune.study.store import save_capacity
    from autotune.sweep.rebuild import open_study

    targets, prices, compared = (
        parse_targets(ttft_p99, tpot_p99),
        parse_prices(card_price),
        parse_sizes(sizes),
    )
    study = open_study(folder, print_note)
    if request_rate is None and not (request_rate := study.spec.workload.requests_per_second):
        raise InputError(
            "--request-rate is missing, and the study's workload has no rate of its own.",
            "Give the requests a second of the whole fleet, such as --request-rate 50.",
        )

    from autotune.capacity.plan import plan_capacity  # slow to import, so bad input is refused first
    from autotune.cli.views.plan import plan_document, print_plan

    found = plan_capacity(
        study,
        request_rate,
        targets,
        pick=pick,
        devices=parse_names(device),
        precisions=parse_names(precision),
        tensor_parallel_sizes=compared,
        card_price=prices,
        calibrate=calibrate or (),
    )
    if save:
        save_capacity(study.path, found)
    if as_json:
        print_notes([*found.caveats, *filter(None, [found.main.problem])])
        print_json(plan_document(found))
    else:
        print_plan(found)
    if save:
        print_notes(["Saved. `autotune report` draws the study again with this plan."])
    if found.main.problem:
        raise typer.Exit(1)
