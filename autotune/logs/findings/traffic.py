"""Requests that waited for a compile or for the KV cache, and what a benchmark hid."""

from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.engine.variables import GRAPH_RESERVE, SKIP_WARMUP, range_variable
from autotune.logs.findings.context import CheckContext
from autotune.logs.rules.serving import MOST_COUNTED
from autotune.logs.start import Unwarmed

_SHOWN = 3  # as many as a sentence can hold
_SKEWED = 1.25  # mean over median; steady iterations differ by a few percent


def _top(context: CheckContext, miss: Unwarmed, position: int, dimension: str) -> int | None:
    """The largest warmed value of a dimension. The list is trusted before the range."""
    if listed := getattr(context.start.bucket_lists, miss.phase, ()):
        return int(max(bucket[position] for bucket in listed))
    return context.start.ranges[dimension][2] if dimension in context.start.ranges else None


def _shortfalls(
    context: CheckContext, misses: list[Unwarmed]
) -> tuple[dict[str, tuple[int | None, int]], list[Unwarmed]]:
    """By dimension, where its range ends and what traffic reached; and the misses inside every range."""
    short: dict[str, tuple[int | None, int]] = {}
    inside = []
    for miss in misses:
        beyond = False
        for position, dimension in context.dimensions(miss.phase).items():
            top, value = _top(context, miss, position, dimension), miss.bucket[position]
            if value > (1 if top is None else top):
                beyond = True
                short[dimension] = (top, max(value, short.get(dimension, (0, 0))[1]))
        if not beyond:
            inside.append(miss)
    return short, inside


def _reach(context: CheckContext, dimension: str, value: int) -> str:
    """A maximum off the grid is never warmed, so it is rounded up to the step."""
    step = (
        context.start.ranges[dimension][1]
        if dimension in context.start.ranges and context.start.strategy != "exp"
        else 1
    )
    value = value if value < step or step < 1 else -(-value // step) * step
    return f"{range_variable(dimension, 'MAX')}={value}"


def _diagnosis(context: CheckContext, misses: list[Unwarmed]) -> tuple[str, str]:
    if context.start.warmup_skipped:
        return "Warm-up was skipped.", f"Unset {SKIP_WARMUP}."
    start = context.start
    if start.version and start.ready and start.warmup_seconds is None and start.progress is None:
        return "The log shows the start, and no warm-up in it.", f"Check that {SKIP_WARMUP} is not set."
    short, inside = _shortfalls(context, misses)
    causes = [
        f"The {name} range ends at {top:,} and traffic reached {value:,}."
        for name, (top, value) in short.items()
        if top is not None
    ]
    fixes = []
    if known := [_reach(context, name, value) for name, (top, value) in short.items() if top is not None]:
        fixes.append(context.through_ranges(f"Set {', '.join(known)}."))
    # Such a value may be far below the default, so it is never offered as one to set.
    if unknown := [
        f"{range_variable(name, 'MAX')} is at least {value}"
        for name, (top, value) in short.items()
        if top is None
    ]:
        check = f"{SKIP_WARMUP} is not set, and that " if start.warmup_seconds is None else ""
        fixes.append(f"The log lacks the ranges: check that {check}{', '.join(unknown)}. Lower none of them.")
    if inside:
        cause, fix = _inside_the_ranges(context, inside[0])
        causes.append(cause)
        fixes.append(fix)
    return " ".join(causes), " ".join(fixes)


def _inside_the_ranges(context: CheckContext, miss: Unwarmed) -> tuple[str, str]:
    name, tokens = context.show(miss.phase, miss.bucket).capitalize(), miss.bucket[0] * miss.bucket[1]
    budget = context.start.stated.get("max_num_batched_tokens")
    if miss.phase == "prompt" and budget and tokens > budget:
        return (
            f"{name} is {tokens:,} tokens once padded, and buckets above the token budget of {budget:,} "
            "are not warmed.",
            f"Pass --max-num-batched-tokens {tokens}, or batch fewer prompts.",
        )
    if miss.bucket in getattr(context.start.bucket_lists, miss.phase, ()):
        return (
            f"{name} is listed, but warm-up ran another shape in its place.",
            f"{context.sweep} picks buckets that warm-up can form.",
        )
    return (
        f"{name} lies within each range, but no bucket has that combination.",
        f"{context.sweep} with a trace of this traffic covers it.",
    )


def unwarmed(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    misses = [miss for miss in start.unwarmed if not miss.at_startup]
    if not (count := start.unwarmed_under_traffic) or not misses:
        return
    shown = ", ".join(context.show(miss.phase, miss.bucket) for miss in misses[:_SHOWN])
    many = f"{'At least ' if count >= MOST_COUNTED - len(start.unwarmed) else ''}{count:,} shapes were"
    cause, fix = _diagnosis(context, misses)
    hidden = (
        "The benchmark's untimed iterations hide such compiles from its latency."
        if start.avg_latency_seconds
        else ""
    )
    message = (
        f"{many if count > 1 else '1 shape was'} compiled under traffic, while requests waited: "
        f"{shown}{' and more' if count > _SHOWN else ''}."
    )
    message = " ".join(part for part in (message, cause, hidden) if part)
    yield finding(
        "unwarmed_shapes",
        message,
        fix,
        (miss.line for miss in misses[:_SHOWN]),
        severity="warning",
        weight=min(0.7, 0.3 + count / 100),
    )


def preemption(context: CheckContext) -> Iterator[Finding]:
    if count := context.start.preemptions:
        yield finding(
            "preemption",
            "The KV cache filled, and requests were preempted at least "
            f"{'once' if count == 1 else f'{count:,} times'}. Each is computed again.",
            f"Enlarge the cache (raise --gpu-memory-utilization, lower {GRAPH_RESERVE}, or use more "
            "cards), or lower --max-num-seqs.",
            context.start.evidence("preempted"),
            weight=min(0.6, 0.2 + count / 1000),
        )


def benchmark(context: CheckContext) -> Iterator[Finding]:
    figures = context.start.benchmarks[-1].figures if context.start.benchmarks else {}
    mean, median = figures.get("avg_latency"), figures.get("p50_latency")
    if mean and median and mean > _SKEWED * median:
        yield finding(
            "latency_outliers",
            f"The mean latency is {mean:.4g} s against a median of {median:.4g} s: "
            "a few iterations stalled, as they do on a compile.",
            'Look for "was not warmed-up" in the engine\'s log. '
            "If there is none, PT_HPU_METRICS_GC_DETAILS=1 "
            "(in the fork, with VLLM_HPU_LOG_STEP_GRAPH_COMPILATION=1) shows what else compiles.",
            context.start.evidence("latency", "p50_latency", "p99_latency"),
            weight=1 - median / mean,
        )
    failed, none_completed = int(figures.get("failed", 0)), figures.get("completed") == 0
    if failed or none_completed:
        yield finding(
            "requests_failed",
            "No request of the benchmark succeeded, so its figures mean nothing."
            if none_completed
            else f"{failed:,} of the benchmark's requests failed, and its figures leave them out.",
            "Read the server's log for the reason. A common one is input plus output above --max-model-len.",
            context.start.evidence("completed", "failed"),
            severity="error" if none_completed else "warning",
        )


CHECKS = (unwarmed, preemption, benchmark)
