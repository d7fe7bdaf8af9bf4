"""`autotune probe`: time the buckets of a running server."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.options import ENGINE, with_options
from autotune.cli.views.output import JsonFlag, print_json, print_note, print_notes
from autotune.core.errors import InputError
from autotune.inputs.options import Options

_LEAST_SECONDS, _MOST_SECONDS = 1, 86_400


@with_options(ENGINE)
def probe(
    options: Options,
    server: Annotated[list[str], typer.Option(metavar="URL", help="An idle vLLM server. It is sent load.")],
    output: Annotated[str, typer.Option(metavar="FILE", help="The calibration to write, for --calibrate.")],
    time_limit: Annotated[str, typer.Option(metavar="TIME", help="Send load for at most this long.")] = "5m",
    allow_busy: Annotated[
        bool, typer.Option("--allow-busy", help="Probe it although it has traffic.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Time the buckets of a running server, and write a calibration. It sends load."""
    from autotune.core.units import parse_seconds

    if len(server) > 1:
        raise InputError(f"--server was given {len(server)} times.", "Probe one pod: its replicas are alike.")
    if not _LEAST_SECONDS <= (seconds := parse_seconds(time_limit, "--time-limit")) <= _MOST_SECONDS:
        raise InputError(f"--time-limit is {time_limit}.", "Give from 1s to 24h, such as 5m.")
    path = _writable(output, options)

    from autotune.cli.views.probe import print_probe, probe_document
    from autotune.inputs.model import find_model
    from autotune.inputs.resolve import resolve_engine
    from autotune.probe.run import ServerProbe
    from autotune.server.endpoint import VLLM, Endpoint

    setup = resolve_engine(replace(options, server=server))
    if setup.model is None:  # `resolve_engine` does without one, but its vocabulary and size are needed here
        find_model(setup.inputs)  # says why, if it cannot be found
        setup = resolve_engine(replace(options, server=server, model=setup.inputs.settings.get("model")))
    print_notes(setup.notes)
    outcome = ServerProbe(Endpoint(server[0], VLLM), setup, seconds, allow_busy).run(path, print_note)
    print_notes(outcome.notes)
    if outcome.error and not outcome.times.shapes:
        raise outcome.error
    if as_json:
        print_json(probe_document(outcome, setup.notes))
    else:
        print_probe(outcome, setup.candidate.settings.device)
    if outcome.error:
        print_note(f"Error: {outcome.error}")
        raise typer.Exit(outcome.error.exit_code)


def _writable(output: str, options: Options) -> Path:
    """Before any load is sent."""
    path = Path(output).expanduser()
    inputs = {
        os.path.realpath(Path(name).expanduser()) for name in (options.env_file, options.from_log) if name
    }
    if os.path.realpath(path) in inputs:
        raise InputError(
            f"--output {output} would overwrite a file that this run uses.", "Choose another path."
        )
    folder = next(parent for parent in path.absolute().parents or [path] if os.access(parent, os.F_OK))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)) or (
        os.access(path, os.F_OK) and path.is_dir()
    ):
        raise InputError(
            f"--output {output} cannot be written.", "Name a file in a folder that you may write to."
        )
    return path
