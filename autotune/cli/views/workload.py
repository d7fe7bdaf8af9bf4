"""A workload's summary and histograms, for people."""

import sys

import numpy as np

from autotune.cli.views.output import console
from autotune.core.messages.text import one_line
from autotune.core.traffic import Ints, Spread, Workload, WorkloadSummary
from autotune.core.units import format_seconds
from autotune.workload.summary import summarize

_BAR_WIDTH = 40  # with its labels, a line fills 80 columns
_SMALLEST_BIN = 16  # tokens; finer bins would only add rows
_BURST_SECONDS = 60


def print_workload(workload: Workload) -> None:
    summary = summarize(workload)
    out = console()
    out.print(
        f"{one_line(summary.name)}: {summary.requests:,} requests, {summary.skipped:,} skipped", style="bold"
    )
    for line in _facts(workload, summary):
        out.print(f"  {line}")
    for title, tokens, spread in (
        ("Prompt tokens", workload.prompt_tokens, summary.prompt_tokens),
        ("Output tokens", workload.output_tokens, summary.output_tokens),
    ):
        out.print(f"\n{title}: {_figures(spread)}", style="bold")
        out.print("\n".join(_histogram(tokens, workload.coarse)))
    if remarks := [*summary.notes, *filter(None, [summary.credit])]:
        out.print("\n" + "\n".join(remarks))


def _facts(workload: Workload, summary: WorkloadSummary) -> list[str]:
    facts = [f"Skipped, {reason}: {count:,}" for reason, count in summary.skipped_reasons.items()]
    facts.append(f"Arrivals: {_arrivals(workload, summary.requests_per_second)}")
    if summary.shared_prefix_share is not None:
        facts.append(f"Shared prefixes: {summary.shared_prefix_share:.0%} of prompt tokens were sent before")
    longest = int((workload.prompt_tokens + workload.output_tokens).max())
    return [*facts, f"Longest request: {longest:,} tokens, prompt and output together"]


def _arrivals(workload: Workload, rate: float | None) -> str:
    if rates := workload.rates:
        over = format_seconds(rates.seconds)
        return f"{rates.mean:,.3g} requests/s over {over}; {rates.peak:,.3g} requests/s in the busiest minute"
    times = workload.arrival_seconds
    if times is None or rate is None:
        return "no times" if times is None else "all at once"
    text = f"{rate:,.3g} requests/s over {format_seconds(float(times[-1]))}"
    if times[-1] < 2 * _BURST_SECONDS:
        return text
    busiest = (np.searchsorted(times, times + _BURST_SECONDS) - np.arange(len(times))).max()
    return f"{text}; {busiest / _BURST_SECONDS:,.3g} requests/s in the busiest minute"


def _figures(spread: Spread) -> str:
    return ", ".join(f"{name} {value:,.0f}" for name, value in spread)


def _histogram(tokens: Ints, coarse: bool) -> list[str]:
    """Bins that double; lengths drawn from /metrics keep the server's own 1-2-5 bins."""
    doubling = _SMALLEST_BIN * 2 ** np.arange(21)
    edges = np.outer(10 ** np.arange(1, 8), [1, 2, 5]).ravel() if coarse else doubling
    counts = np.bincount(np.searchsorted(edges, tokens))
    block = "█" if (sys.stdout.encoding or "").lower().startswith("utf") else "#"
    lines = []
    for index in range(np.flatnonzero(counts)[0], len(counts)):
        label = f"{edges[index - 1] + 1 if index else 1:,} to {edges[index]:,}"
        bar = block * int(np.ceil(_BAR_WIDTH * counts[index] / counts.max()))
        lines.append(f"{label:>20} {counts[index]:>10,} {counts[index] / len(tokens):>6.1%}  {bar}".rstrip())
    return lines
