"""`autotune sweep`: from a model's name to picks, a report and presets."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Annotated

import typer

from autotune.cli.options import ENGINE, RUNNING, SWEEP, WORKLOAD, with_options
from autotune.cli.views.output import JsonFlag, print_json, print_notes
from autotune.inputs.options import SEARCHED, Options

_RETRY_SECONDS = 0.05


def _swallows_interrupts(frame: FrameType | None) -> bool:
    """Finalizers, and LLVM's callbacks while numba compiles, print an exception and go on."""
    return frame is not None and any(
        each.f_code.co_name == "__del__" or str(each.f_globals.get("__name__")).startswith("llvmlite.binding")
        for each, _ in traceback.walk_stack(frame)
    )


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """The first signal unwinds the sweep, which stops its engines. Later ones must not cut that short."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    # nohup has its reasons for ignoring a signal.
    before = {
        number: each for number, each in before.items() if each != signal.SIG_IGN or number == signal.SIGINT
    }

    def stop(number: int, frame: FrameType | None) -> None:
        if _swallows_interrupts(frame):
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
            return
        for each in before:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt(number)

    for number in before:
        signal.signal(number, stop)
    try:
        yield
    except (KeyboardInterrupt, SystemError) as error:
        interrupt: BaseException | None = error
        while isinstance(interrupt, SystemError):  # compiled code wraps what interrupts it
            interrupt = interrupt.__cause__
        if not isinstance(interrupt, KeyboardInterrupt):
            raise
        print_notes(["Stopped. Every finished trial is kept, and the same command resumes the study."])
        sys.exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@with_options({name: kind for name, kind in ENGINE.items() if name not in SEARCHED}, RUNNING, WORKLOAD, SWEEP)
@_stopping_on_signals()
def sweep(
    options: Options,
    study_file: Annotated[
        str | None, typer.Argument(metavar="[STUDY.toml]", help="Options in a file.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the starts and their card time.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the bucket configs that best trade throughput, warm-up and memory; write a report."""
    from autotune.sweep.request import make_request

    request = make_request(study_file, options)

    from autotune.cli.views import sweep as view
    from autotune.cli.views.progress import watching
    from autotune.sweep.run import run_sweep
    from autotune.sweep.trials.dry_run import plan_starts

    print_notes([*request.notes, view.announcement(request)])
    if dry_run:
        (print_json if as_json else view.print_dry_run)(plan_starts(request))
        return
    with watching() as progress:
        swept = run_sweep(request, progress)
        progress.working("writing the report")
        from autotune.report.html import write_report

        report = write_report(swept.study)
    if as_json:
        print_json(view.document(swept, report))
    else:
        view.print_study(swept.study, report)
    if swept.error:
        print_notes([f"Error: {swept.error}"])
        raise typer.Exit(swept.error.exit_code)
