"""What `autotune explain` prints for people."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autotune.cli.views.output import console, print_findings
from autotune.core.candidate import PHASES
from autotune.core.units import format_gib, format_seconds
from autotune.logs.explain import Explanation
from autotune.logs.parsing.scan import quotable
from autotune.logs.start import LoggedStart

_IN_FULL = 4  # the latest starts; earlier ones get a line each
_BAR_WIDTH = 30
_FIGURES = {
    "completed": "{:,.0f} requests",
    "avg_latency": "mean latency {:.4g} s",
    "p50_latency": "median {:.4g} s",
    "requests_per_second": "{:g} requests/s",
    "request_throughput": "{:g} requests/s",
    "output_throughput": "{:,.1f} output tokens/s",
    "tokens_per_second": "{:,.1f} input and output tokens/s",
    "median_ttft_ms": "median TTFT {:,.0f} ms",
    "p99_ttft_ms": "p99 TTFT {:,.0f} ms",
    "median_tpot_ms": "median TPOT {:.1f} ms",
    "p99_tpot_ms": "p99 TPOT {:.1f} ms",
}


def print_explanation(starts: Sequence[LoggedStart], explanation: Explanation) -> None:
    out = console()
    for index, (start, document) in enumerate(zip(starts, explanation.starts, strict=True)):
        out.print(_heading(start, document), style="bold")
        if index >= len(starts) - _IN_FULL:
            for line in (*_facts(start, document), *_time(start), *_memory(start), ""):
                out.print(line)
    if not any(finding.severity != "note" for finding in explanation.findings):
        out.print("No problem shows in this log.", style="green")
    print_findings(explanation.findings)


def _outcome(start: LoggedStart) -> str:
    if start.failure:
        return "failed" if start.failure == "other" else f"failed with {start.failure}"
    if start.startup_seconds is not None:
        return f"ready in {format_seconds(start.startup_seconds)}"
    if start.cut_off_in_warmup:
        return "ends in warm-up"
    return "started" if start.ready or start.warmup_seconds is not None else "part of a log"


def _heading(start: LoggedStart, document: dict[str, Any]) -> str:
    where = f" in {quotable(start.pod)}" if start.pod else ""
    device = "on the CPU" if start.on_cpu else start.other_platform or start.stated.get("device")
    parts = (_outcome(start), document["release"], device)
    return f"Start {start.number}{where}: {', '.join(part for part in parts if part)} (figures as logged)"


def _facts(start: LoggedStart, document: dict[str, Any]) -> Iterator[str]:
    if model := start.stated.get("model"):
        yield f"  Model      {', '.join((model, *start.model_kinds))}"
    if document["release_note"]:
        yield f"  Release    {document['release_note']}"
    counts = [
        f"{count} {phase}" for phase in PHASES if (count := getattr(start, f"{phase}_buckets_generated"))
    ]
    if counts:
        same = [phase for phase, equal in document["regenerated"].items() if equal]
        lists = "both lists" if len(same) > 1 else f"the {''.join(same)} list"
        checked = f"; {document['release']} regenerates {lists} exactly" if same else ""
        yield (
            f"  Buckets    {' and '.join(counts)}{f' ({start.strategy})' if start.strategy else ''}{checked}"
        )
    if start.kv_blocks or start.kv_tokens:
        blocks = f"blocks of {start.kv_block_tokens:,} tokens" if start.kv_block_tokens else "blocks"
        sizes = [
            f"{size:,} {unit}"
            for size, unit in ((start.kv_blocks, blocks), (start.kv_tokens, "tokens"))
            if size
        ]
        peak = f", at most {start.peak_kv_usage:.0%} seen in use" if start.peak_kv_usage else ""
        yield f"  KV cache   {', '.join(sizes)}{peak}"
    for run in start.benchmarks[-_IN_FULL:]:
        figures = [form.format(run.figures[name]) for name, form in _FIGURES.items() if name in run.figures]
        yield f"  Benchmark  {run.kind}: {', '.join(figures)}"


def _bars(parts: dict[str, float], whole: float, show: Callable[[float], str]) -> Iterator[str]:
    for name, value in parts.items():
        width = round(_BAR_WIDTH * min(1, max(0, value / whole))) if whole > 0 else 0
        yield f"    {name:<24}{show(value):>12}  {'#' * width}".rstrip()


def _time(start: LoggedStart) -> Iterator[str]:
    if start.timeline:
        yield "  Start-up time"
        yield from _bars(start.timeline, sum(start.timeline.values()), format_seconds)


def _memory(start: LoggedStart) -> Iterator[str]:
    memory, kept = start.memory, start.warmup_memory_gib
    graphs = (memory.prompt_graphs or 0) + (memory.decode_graphs or 0)
    rest = None if kept is None or (graphs and kept - graphs < 0.01) else kept - graphs
    sizes = {
        "weights": memory.weights,
        "profiling run": start.profile_gib or None,
        "KV cache": memory.kv_cache,
        "prompt graphs": memory.prompt_graphs,
        "decode graphs": memory.decode_graphs,
        "other warm-up" if graphs else "warm-up": rest,
    }
    if memory.graph_reserve and memory.margin is not None:
        unused = memory.graph_reserve - (graphs if kept is None else kept)
        sizes["graph reserve" if kept is None and not graphs else "reserve left"] = max(0, unused)
        sizes["margin"] = memory.margin + min(0, unused)
    if known := {name: size for name, size in sizes.items() if size is not None}:
        yield "  Device memory" + (f", of {format_gib(memory.total)} a card" if memory.total else "")
        yield from _bars(known, memory.total or sum(known.values()), format_gib)
