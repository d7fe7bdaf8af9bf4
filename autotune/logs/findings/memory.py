"""Device memory that is wasted, or too scarce."""

import math
from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.core.units import format_gib
from autotune.engine.checks.setup import LARGE_RESERVE
from autotune.engine.variables import GRAPH_RESERVE
from autotune.logs.findings.context import CheckContext
from autotune.logs.start import LoggedStart

_SHARE_STEP = 0.05  # a suggested reserve is a multiple of this, and never less
_HEADROOM = 1.1  # another start of the same config keeps a little more or less
_WORTH_A_NOTE, _WORTH_A_WARNING = 0.04, 0.2  # growth of the KV cache; under 4% is not worth a restart
_USUAL_UTILIZATION = 0.9  # vLLM's default
_LITTLE_FREE_GIB = 2.0  # about one large step's activations
_CROWDED = 0.6  # of the card, taken by weights
_MIND_THE_PEAK = (
    "Compiling needs more for a moment than the log shows, so try the longest requests at full load first."
)


def _share_for(used: float, usable: float) -> float:
    return min(0.9, max(1, math.ceil(used * _HEADROOM / usable / _SHARE_STEP)) * _SHARE_STEP)


def _graph_use(start: LoggedStart) -> float | None:
    """The most that warm-up is seen to hold."""
    used = start.warmup_memory_gib
    if used is not None and start.least_free_gib is not None and start.free_gib and start.kv_cache_gib:
        return max(used, start.free_gib - start.kv_cache_gib - start.least_free_gib)
    return used


def reserve(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    reserved, usable, cache, used = (
        start.graph_reserved_gib,
        start.usable_gib,
        start.kv_cache_gib,
        _graph_use(start),
    )
    if not (reserved and usable and cache) or start.failure == "out_of_memory" or start.warmup_skipped:
        return
    evidence = start.evidence("split", "finished")
    if used is None:
        if reserved / usable >= LARGE_RESERVE and not start.failure:
            message = (
                f"{format_gib(reserved)} is kept from the KV cache for graphs. "
                "The log ends before it shows their use."
            )
            fix = (
                'Compare it with the memory in the "Warmup finished" line, '
                f"and lower {GRAPH_RESERVE} to match."
            )
            yield finding("graph_reserve_large", message, fix, evidence)
        return
    share = _share_for(used, usable)
    freed = reserved - share * usable
    if freed / cache >= _WORTH_A_NOTE and all(part == 1 for part in start.captured_share.values()):
        yield finding(
            "graph_reserve_unused",
            f"{format_gib(reserved)} is reserved for graphs and warm-up kept "
            f"{format_gib(start.warmup_memory_gib)}: "
            f"{format_gib(reserved - (start.warmup_memory_gib or 0))} of the reserve is unused.",
            f"Try {GRAPH_RESERVE}={share:.2g}: the KV cache would grow from {format_gib(cache)} to about "
            f"{format_gib(cache + freed)} (+{freed / cache:.0%}). {_MIND_THE_PEAK}",
            evidence,
            severity="warning" if freed / cache >= _WORTH_A_WARNING else "note",
            weight=freed / (cache + freed),
        )
    elif used > reserved * _HEADROOM:
        margin = start.memory.margin or 0
        yield finding(
            "graph_reserve_exceeded",
            f"Warm-up took {format_gib(used)} against a reserve of {format_gib(reserved)}. The rest came "
            f"out of the {format_gib(margin)} margin that running a step, or compiling one, also needs.",
            f"Set {GRAPH_RESERVE}={share:.2g}, or warm fewer and smaller buckets.",
            evidence,
            severity="warning" if used - reserved > margin / 2 else "note",
        )


def graphs_not_captured(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    for phase, share in start.captured_share.items():
        count = getattr(start, f"{phase}_graphs_captured")
        # Without a graph budget, a share below 100% only counts repeats in the engine's list.
        if share >= 1 or (context.release and context.release.graph_prompt_ratio is None):
            continue
        total = getattr(start, f"{phase}_buckets_generated") or (round(count / share) if share else None)
        message = (
            f"Only {count} of {total or 'the'} {phase} graphs fit the graph budget. "
            "The rest run without one, at a higher host cost."
        )
        fix = f"Raise {GRAPH_RESERVE}, or warm fewer buckets: raise {context.variables(phase, 'STEP')}."
        utilization = start.stated.get("gpu_memory_utilization", 1)
        if utilization < _USUAL_UTILIZATION and start.memory.margin:
            message += f" Meanwhile {format_gib(start.memory.margin)} of the card is never used."
            fix = f"Raise --gpu-memory-utilization from {utilization:g} to {_USUAL_UTILIZATION}."
        weight = (1 - share) * (0.5 if phase == "decode" else 0.2)
        yield finding(
            "graphs_not_captured", message, fix, start.evidence(f"{phase}_captured", "split"), weight=weight
        )


def little_free(context: CheckContext) -> Iterator[Finding]:
    free = context.start.least_free_gib
    if free is not None and 0 < free < _LITTLE_FREE_GIB and not context.start.failure:
        yield finding(
            "little_free_memory",
            f"Only {format_gib(free)} of the card was free during warm-up. "
            "A large step or a late compile may not fit.",
            f"Raise {GRAPH_RESERVE} or lower --gpu-memory-utilization, "
            f"or let {context.sweep} find fewer buckets.",
            context.start.evidence("least_free"),
        )


def crowded_card(context: CheckContext) -> Iterator[Finding]:
    """Large weights are no fault in themselves, so this speaks only where memory ran short."""
    start = context.start
    weights, total = start.weights_gib, start.device_total_gib
    short = (
        start.cut_off_in_warmup
        or start.failure in ("out_of_memory", "kv_cache_too_small")
        or start.preemptions
    )
    if weights and total and weights / total > _CROWDED and short:
        cards = 2 * start.stated.get("tensor_parallel_size", 1)
        yield finding(
            "weights_crowd_card",
            f"Weights take {format_gib(weights)} of the card's {format_gib(total)}, which leaves "
            f"{format_gib(total - weights)} for the KV cache, graphs and the compile peak together.",
            f"Pass --tensor-parallel-size {cards}, or use FP8 weights if these are not.",
            start.evidence("weights"),
        )


CHECKS = (reserve, graphs_not_captured, little_free, crowded_card)
