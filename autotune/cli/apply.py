"""`autotune apply`: a pick as a change to the user's own file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.views.output import JsonFlag, print_json, print_note, print_notes


def apply(
    folder: Annotated[Path, typer.Argument(metavar="STUDY", help="A study.")],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The script, manifest or values that you deploy.")
    ],
    pick: Annotated[
        str,
        typer.Option(metavar="NAME", help="recommended, fastest-start, max-throughput, ranges or baseline."),
    ] = "recommended",
    select: Annotated[
        str | None, typer.Option(metavar="NAME", help="One server of several. Default: the study's model's.")
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Edit the file, as well as printing the diff.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the smallest diff that puts a pick into your own deployment file."""
    from autotune.apply.plan import plan_edits
    from autotune.sweep.rebuild import open_study

    study = open_study(folder, print_note)
    edits = plan_edits(study, pick, file, select)
    if write:
        edits.write()
    changed = [str(path) for path in edits.changed]
    if as_json:
        about = {"pick": pick, "source": study.config(pick).result.source, "written": write and bool(changed)}
        print_json({"diff": edits.diff, "changed": changed, "notes": edits.notes, **about})
        return
    _print_encoded(edits.diff, edits.encoding)
    print_notes(edits.notes)
    if not changed:
        print_notes([f"{file} already runs {pick}: nothing to change."])
    else:
        print_notes(
            [f"Wrote {path}" for path in changed] if write else ["Nothing was written. Add --write to do so."]
        )


def _print_encoded(diff: str, encoding: str) -> None:
    """`patch` needs the file's own bytes, whatever the terminal's encoding is."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        print(diff, end="")
    else:
        sys.stdout.buffer.write(diff.encode(encoding, "replace"))
        sys.stdout.buffer.flush()
