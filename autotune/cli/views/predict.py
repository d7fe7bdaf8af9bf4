"""A prediction, for people."""

from collections.abc import Callable, Iterator, Sequence

from rich.table import Table
from rich.text import Text

from autotune.cli.output import console, print_findings
from autotune.core.messages.finding import Finding
from autotune.core.result import Result
from autotune.core.text import one_line
from autotune.core.units import format_gib, format_seconds
from autotune.inputs.resolve import Setup
from autotune.predict.cost.devices import card_for

Row = tuple[str, str, str]


def print_prediction(setup: Setup, result: Result, unsafe: Sequence[Finding]) -> None:
    settings, out = setup.candidate.settings, console()
    cards = f"{settings.tensor_parallel_size} x {card_for(settings.device).title}"
    out.print(
        f"Predicted, not measured: {one_line(setup.predictor.model.name)} on {cards}, {settings.engine}",
        style="bold",
    )
    out.print(f"Workload {one_line(setup.workload.name)}: {len(setup.workload):,} requests, {setup.load}\n")
    table = Table("", "Predicted", "Likely range", box=None, pad_edge=False)
    for row in _rows(setup, result):
        table.add_row(*map(Text, row))
    out.print(table)
    if result.caveats:
        out.print("\n" + "\n".join(result.caveats))
    codes = {found.code for found in result.findings}
    if findings := [*(found for found in unsafe if found.code not in codes), *result.findings]:
        out.print()
        print_findings(findings)


def _rows(setup: Setup, result: Result) -> Iterator[Row]:
    def row(title: str, name: str, value: float | None, show: Callable[[float], str]) -> Iterator[Row]:
        if value is not None:
            span = result.intervals.get(name)
            ends = f"{show(span.low)} to {show(span.high)}" if span and span.high > span.low else ""
            yield title, show(value), ends

    yield from row("Output tokens/s", "output_tokens_per_second", result.output_tokens_per_second, _count)
    yield from row("Padding, of device time", "padding_share", result.padding_share, "{:.1%}".format)
    # With a whole trace in the queue, the time to the first token is the time to work it off.
    queued = setup.load.kind == "full" and setup.workload.batch_size is None
    for title, name in (("TTFT", "ttft_ms"), ("TPOT", "tpot_ms"))[queued:]:
        for statistic in ("p50", "p99"):
            value = getattr(getattr(result, name), statistic, None)
            yield from row(f"{title} {statistic}", f"{name}.{statistic}", value, _milliseconds)
    yield from row("Warm-up", "warmup_seconds", result.warmup_seconds, format_seconds)
    yield from row("Launch to ready", "startup_seconds", result.startup_seconds, format_seconds)
    yield from row("Graph memory", "graph_memory_gib", result.graph_memory_gib, format_gib)
    yield from row("KV blocks", "kv_blocks", result.kv_blocks, "{:,.0f}".format)
    if lists := result.bucket_lists:
        yield "Buckets", f"{result.buckets:,}", f"{len(lists.prompt):,} prompt, {len(lists.decode):,} decode"
    point = result.loads[0]
    stalls = (
        f"about {format_seconds(point.stall_seconds)} of compile stalls" if result.unwarmed_shapes else ""
    )
    yield "Unwarmed shapes", f"{result.unwarmed_shapes:,}", stalls
    if point.preemptions:
        yield "Preemptions", f"{point.preemptions:,}", ""


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _milliseconds(value: float) -> str:
    return f"{_count(value)} ms" if value < 1000 else format_seconds(value / 1000)
