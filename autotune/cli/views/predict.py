"""A prediction, for people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.table import Table
from rich.text import Text

from autotune.cli.views.config import is_load_fault, print_load_faults, print_placed, print_settings
from autotune.cli.views.output import console
from autotune.core.messages.figures import (
    GRAPH_MEMORY,
    KV_BLOCKS,
    PADDING,
    STARTUP,
    THROUGHPUT,
    WARMUP,
    Figure,
)
from autotune.core.messages.finding import Finding
from autotune.core.messages.text import one_line
from autotune.core.messages.wording import milliseconds
from autotune.core.result import Result
from autotune.core.units import format_seconds
from autotune.inputs.resolve import Setup
from autotune.predict.cost.devices import card_for
from autotune.preflight.sources import placed, sourced_settings

Row = tuple[str, str, str]


def print_prediction(setup: Setup, result: Result, unsafe: Sequence[Finding]) -> None:
    settings, out = setup.candidate.settings, console()
    cards = f"{settings.tensor_parallel_size} x {card_for(settings.device).title}"
    out.print(
        f"Predicted, not measured: {one_line(setup.predictor.model.name)} on {cards}, {settings.engine}",
        style="bold",
    )
    out.print(f"Workload {one_line(setup.workload.name)}: {len(setup.workload):,} requests, {setup.load}")
    codes = {found.code for found in result.findings}
    found = (*(each for each in unsafe if each.code not in codes), *result.findings)
    findings = [placed(each, setup) for each in found]
    print_load_faults(findings, settings.engine)
    print_settings(sourced_settings(setup))
    out.print()
    table = Table("", "Predicted", "Likely range", box=None, pad_edge=False)
    for row in _rows(setup, result):
        table.add_row(*map(Text, row))
    out.print(table)
    if result.caveats:
        out.print("\n" + "\n".join(result.caveats))
    if own := [entry for entry in findings if not is_load_fault(entry)]:
        out.print()
        print_placed(own, traced=True)


def _rows(setup: Setup, result: Result) -> Iterator[Row]:
    def row(figure: Figure, value: float | None = None) -> Iterator[Row]:
        if (value := figure.of(result) if value is None else value) is not None:
            span, show = result.intervals.get(figure.field), figure.write
            ends = f"{show(span.low)} to {show(span.high)}" if span and span.high > span.low else ""
            yield figure.label, show(value), ends

    yield from row(replace(THROUGHPUT, label="Output tokens/s"))
    yield from row(replace(PADDING, label="Padding, of device time"))
    # With a whole trace in the queue, the time to the first token is the time to work it off.
    queued = setup.load.kind == "full" and setup.workload.batch_size is None
    for title, name in (("TTFT", "ttft_ms"), ("TPOT", "tpot_ms"))[queued:]:
        for statistic in ("p50", "p99"):
            value = getattr(getattr(result, name), statistic, None)
            yield from row(Figure(f"{name}.{statistic}", f"{title} {statistic}", milliseconds), value)
    for figure in (WARMUP, STARTUP, GRAPH_MEMORY, KV_BLOCKS):
        yield from row(figure)
    if lists := result.bucket_lists:
        yield "Buckets", f"{result.buckets:,}", f"{len(lists.prompt):,} prompt, {len(lists.decode):,} decode"
    point = result.loads[0]
    stalls = f"about {format_seconds(point.stall_seconds)} of compile stalls"
    yield "Unwarmed shapes", f"{result.unwarmed_shapes:,}", stalls if result.unwarmed_shapes else ""
    if point.preemptions:
        yield "Preemptions", f"{point.preemptions:,}", ""
