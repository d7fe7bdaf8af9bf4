"""`autotune sweep`: from a model's name to picks, a report and presets."""

import dataclasses
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from autotune.cli.options import ENGINE, WORKLOAD, parse_pairs, with_options
from autotune.cli.output import JsonFlag, print_json, print_notes
from autotune.core.errors import InputError
from autotune.inputs.options import SEARCHED, Options

_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}
Text = str | None


def _text(text: str, metavar: str) -> object:
    return typer.Option(help=text, metavar=metavar, show_default=False)


@with_options({name: kind for name, kind in ENGINE.items() if name not in SEARCHED}, WORKLOAD)
def sweep(
    options: Options,
    study_file: Annotated[Text, typer.Argument(metavar="[STUDY.toml]", help="Options in a file.")] = None,
    study: Annotated[Text, _text("The study's folder; an existing one is resumed.", "DIR")] = None,
    mode: Annotated[Text, _text("auto (measure if there is a card), predict or measure.", "MODE")] = None,
    trials: Annotated[int | None, _text("The most engine starts, repeats included. Default: 8.", "N")] = None,
    time_limit: Annotated[Text, _text("Start no trial that cannot finish in this time.", "4h")] = None,
    strategies: Annotated[Text, _text("Default: all that the release has.", "lin,pad,exp,file")] = None,
    max_warmup: Annotated[Text, _text("A budget for the picks.", "5m")] = None,
    max_graph_memory: Annotated[Text, _text("A budget for the picks.", "4GiB")] = None,
    max_buckets: Annotated[int | None, _text("A budget for the picks.", "N")] = None,
    max_num_seqs: Annotated[
        Text, _text("As in vLLM. A list is searched; the first is today's.", "N,...")
    ] = None,
    max_num_batched_tokens: Annotated[
        Text, _text("As in vLLM. A list is searched likewise.", "N,...")
    ] = None,
    prompt_batch_size: Annotated[Text, _text("Prompt batch sizes to search.", "N,...")] = None,
    contiguous_pa: Annotated[Text, _text("Search with and without contiguous PA.", "on,off")] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range", metavar="NAME=LOW:HIGH", help="Bound a range variable, or pin it. Repeatable."
        ),
    ] = None,
    benchmark: Annotated[
        Text, _text("Default: serve, or latency for a fixed shape.", "latency|serve")
    ] = None,
    stall_timeout: Annotated[Text, _text("An engine without progress for this long hangs.", "10m")] = None,
    load_duration: Annotated[Text, _text("How long serve is sent the study's own load.", "2m")] = None,
    iterations: Annotated[int | None, _text("Batches that latency times. Default: 3.", "N")] = None,
    warm_restart: Annotated[
        bool | None, typer.Option("--warm-restart", help="Also time a restart with the recipe cache filled.")
    ] = None,
    parallel: Annotated[int | None, _text("The most trials at once. Default: one a card group.", "N")] = None,
    ray: Annotated[Text, _text("Run the trials on this Ray cluster.", "ADDRESS")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the starts and their card time.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the bucket configs that best trade throughput, warm-up and memory; write a report."""
    options = dataclasses.replace(
        options,
        study=study,
        mode=mode,
        trials=trials,
        time_limit=time_limit,
        strategies=_words(strategies),
        max_warmup=max_warmup,
        max_graph_memory=max_graph_memory,
        max_buckets=max_buckets,
        max_num_seqs=_numbers(max_num_seqs, "--max-num-seqs"),
        max_num_batched_tokens=_numbers(max_num_batched_tokens, "--max-num-batched-tokens"),
        prompt_batch_size=_numbers(prompt_batch_size, "--prompt-batch-size"),
        contiguous_pa=_switches(contiguous_pa),
        ranges={
            name.upper(): _numbers(ends, "--range") for name, ends in parse_pairs(ranges, "--range").items()
        },
        benchmark=benchmark,
        stall_timeout=stall_timeout,
        load_duration=load_duration,
        iterations=iterations,
        warm_restart=warm_restart,
        parallel=parallel,
        ray=ray,
    )
    with _stopping_on_signals():
        _run(study_file, options, dry_run, as_json)


def _run(study_file: str | None, options: Options, dry_run: bool, as_json: bool) -> None:
    from autotune.sweep.request import make_request

    request = make_request(study_file, options)

    from autotune.cli.views import sweep as view
    from autotune.cli.views.progress import watching
    from autotune.sweep.dry_run import plan_starts
    from autotune.sweep.run import run_sweep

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


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """The first signal unwinds the sweep, which stops its engines. Later ones must not cut that short."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    # nohup has its reasons for ignoring a signal.
    before = {
        number: each for number, each in before.items() if each != signal.SIG_IGN or number == signal.SIGINT
    }

    def stop(number: int, _: object) -> None:
        for each in before:
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt(number)

    for number in before:
        signal.signal(number, stop)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        print_notes(["Stopped. Every finished trial is kept, and the same command resumes the study."])
        sys.exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _words(text: str | None) -> list[str]:
    return [word for word in re.split(r"[\s,;:]+", text or "") if word]


def _numbers(text: str | None, flag: str) -> list[int]:
    words = _words(text)
    if not all(re.fullmatch(r"[1-9]\d{0,8}|0", word) for word in words) or (text is not None and not words):
        example = "NAME=32:256" if flag == "--range" else "128, or a list such as 64,128"
        raise InputError(f"{flag} {text!r} is not made of whole numbers.", f"Write it like {example}.")
    return [int(word) for word in words]


def _switches(text: str | None) -> list[bool]:
    if any(word.lower() not in _SWITCHES for word in _words(text)):
        raise InputError(f"--contiguous-pa {text!r} is unknown.", "Write on, off or on,off.")
    return [_SWITCHES[word.lower()] for word in _words(text)]
