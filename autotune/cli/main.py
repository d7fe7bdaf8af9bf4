"""The `autotune` command: registers the commands, and turns errors into a message and an exit status."""

import gc
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated

import typer

from autotune import __version__
from autotune.cli.options import PassThroughCommand
from autotune.cli.views.output import output_checked, prepare_streams, print_error
from autotune.core.errors import AutotuneError

# In the order of `--help`. A command is the function of its name in the module of its name.
_ORDER = "sweep predict buckets explain workload apply export compare report plan probe verify doctor"
COMMANDS = tuple(name for name in _ORDER.split() if find_spec(f"autotune.cli.{name}"))
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # the default, 700, rescans the large libraries again and again


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"autotune {__version__}")
        raise typer.Exit


def _autotune(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tune vLLM's buckets and warm-up on Intel Gaudi. Start with: autotune sweep --model NAME"""


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    # Plain help: importing rich for it would double the time to first output.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_autotune)
    for name in names:
        command = getattr(import_module(f"autotune.cli.{name}"), name)
        app.command(name, cls=PassThroughCommand if hasattr(command, "shared_options") else None)(command)
    return app


def main(args: list[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    names = (args[0],) if args and args[0] in COMMANDS else COMMANDS
    prepare_streams(exact=names in (("export",), ("apply",)))
    with output_checked():
        try:
            build_app(names)(args, prog_name="autotune")
        except AutotuneError as error:
            print_error(error, as_json="--json" in args)
            sys.exit(error.exit_code)
