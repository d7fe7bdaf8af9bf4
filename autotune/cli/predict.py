"""`autotune predict`: one config's figures, without a card."""

from typing import Annotated

import typer

from autotune.cli.options import ENGINE, RUNNING, WORKLOAD, with_options
from autotune.cli.views.output import JsonFlag, print_json, print_notes
from autotune.inputs.options import Options


@with_options(ENGINE, RUNNING, WORKLOAD)
def predict(
    options: Options,
    steps: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one JSON line per scheduler step.")
    ] = None,
    save_calibration: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save what --calibrate learnt, for later runs.")
    ] = None,
    drift: Annotated[
        bool | None,
        typer.Option(
            "--drift/--no-drift",
            help="Say whether the config fits this traffic, and what a sweep gains. "
            "Default: for a preset, or with --strict.",
            show_default=False,
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 if the config is unsafe or no longer fits.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Predict one config's throughput, latency, warm-up and memory. Needs no card."""
    from autotune.inputs.resolve import resolve
    from autotune.preflight.prediction import check_outputs, is_preset, predict_with_verdict, write_outputs
    from autotune.preflight.sources import placed, sourced_settings

    check_outputs(options, steps, save_calibration)
    setup = resolve(options)
    setup.predictor.plan(setup.candidate)  # a config that cannot start ends in its one message
    print_notes(setup.notes)
    result, verdict = predict_with_verdict(setup)
    print_notes(write_outputs(setup, steps, save_calibration))
    found = None
    if drift or (drift is None and (strict or is_preset(options))):
        from autotune.preflight.drift import drift_of

        found = drift_of(setup)
    if as_json:
        safety = {"safe": not verdict.unsafe, "unsafe": verdict.unsafe}
        places = {
            "settings": sourced_settings(setup),
            "findings": [placed(f, setup) for f in result.findings],
        }
        print_json(result.model_dump(mode="json") | safety | places | ({"drift": found} if found else {}))
    else:
        from autotune.cli.views.predict import print_prediction

        print_prediction(setup, result, verdict.unsafe)
        if found:
            print("\n" + "\n  ".join([found.summary, *found.problems]))
    if strict and (verdict.unsafe or (found and not found.fits)):
        raise typer.Exit(1)
