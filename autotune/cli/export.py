"""`autotune export`: a pick as a preset."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json, print_note, print_notes

_FORMATS = "shell, env, buckets, json, docker, compose, kubernetes, kubernetes-patch or helm."


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study.")],
    pick: Annotated[
        str,
        typer.Option(metavar="NAME", help="recommended, fastest-start, max-throughput, ranges or baseline."),
    ] = "recommended",
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help=f"{_FORMATS} Default: shell; json with --json."),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the preset's files here.")] = None,
    image: Annotated[
        str | None, typer.Option(help="The container image. Default: Intel's for the release.")
    ] = None,
    name: Annotated[str, typer.Option(help="The name of the service and of its container.")] = "vllm",
    hugepages: Annotated[str | None, typer.Option(metavar="SIZE", help="Per pod, such as 95000Mi.")] = None,
    replicas: Annotated[int, typer.Option(min=1, metavar="N", help="For kubernetes and helm.")] = 1,
    runtime_class: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pod's runtimeClassName, such as habana.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a pick as a preset that is ready to deploy."""
    from autotune.core.messages.text import one_line
    from autotune.presets.preset import Target
    from autotune.presets.render import preset_warnings, render_preset, write_preset
    from autotune.sweep.rebuild import open_study

    study, target = open_study(folder, print_note), Target(image, name, hugepages, replicas, runtime_class)
    form = (form or ("json" if as_json else "shell")).lower()
    about = {"pick": pick, "format": form, "source": study.config(pick).result.source}
    if output is None:
        text = render_preset(study, pick, form, target)
        if as_json and form != "json":
            print_json({**about, "preset": text})
        else:
            print(text, end="")
    else:
        files = [str(path) for path in write_preset(study, pick, form, output, target)]
        if as_json:
            print_json({**about, "files": files})
        else:
            print("\n".join(f"Wrote {one_line(file)}" for file in files))
    print_notes(preset_warnings(study, pick))
