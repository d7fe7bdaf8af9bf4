"""A capacity plan, for people and for scripts."""

import math
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.table import Table

from autotune.cli.views.output import console
from autotune.core.capacity import CapacityPlan, Count, Fleet, ReplicaCapacity
from autotune.core.messages.wording import DEVICES, plural
from autotune.core.units import format_seconds

_LIMITS = {"ttft": "TTFT", "tpot": "TPOT", "throughput": "throughput"}


def plan_document(plan: CapacityPlan) -> dict[str, Any]:
    """The planned pick's figures stand at the top level, and every config's under `configs`."""
    configs = {row.name: _figures(row, row.fleet(plan.request_rate)) for row in plan.configs}
    return {
        "source": plan.source,
        "caveats": plan.caveats,
        "calibrated": plan.calibrated,
        "request_rate": plan.request_rate,
        "targets": plan.targets,
        "pick": plan.headline,
        **configs[plan.headline],
        "configs": {
            row.name: {**configs[row.name], "caveats": row.caveats, "curve": row.curve}
            for row in plan.configs
        },
        "requests_replayed": plan.requests_replayed,
        "notes": plan.notes,
    }


def _figures(row: ReplicaCapacity, fleet: Fleet | None) -> dict[str, Any]:
    counts = {"": fleet and fleet.expected, "_low": fleet and fleet.low, "_high": fleet and fleet.high}
    costs = ("card_hours_per_million_tokens", "cost_per_million_tokens", "cost_per_hour")
    return {
        "possible": fleet is not None,
        "problem": row.problem,
        "nearest_targets": row.nearest_targets,
        "device": row.device,
        "cards_per_replica": row.cards_per_replica,
        "precision": row.precision,
        "requests_per_second_per_replica": row.requests_per_second,
        "requests_per_second_per_replica_low": row.requests_per_second_low,
        "requests_per_second_per_replica_high": row.requests_per_second_high,
        "limited_by": row.limited_by,
        "at_capacity": row.at_capacity,
        **{
            f"{field}{end}": getattr(count, field, None)
            for field in Count.model_fields
            for end, count in counts.items()
        },
        **{field: getattr(fleet, field, None) for field in costs},
        "ready_seconds": row.ready_seconds,
        "ready_source": row.ready_source,
        "ready_range": row.ready_range,
        "burst_factor": row.burst_factor,
    }


def print_plan(plan: CapacityPlan) -> None:
    out = console()
    if plan.caveats:
        out.print("Outside the evidence:", style="bold yellow")
        out.print("".join(f"  {caveat}\n" for caveat in plan.caveats))
    basis = "Predicted, with a calibrated speed," if plan.calibrated else "Predicted"
    out.print(f"{basis} for {plan.request_rate:,g} requests/s with {plan.targets}", style="bold")
    out.print("\n".join(_verdict(plan.main, plan.main.fleet(plan.request_rate))))
    if any(row.requests_per_second for row in plan.configs):
        out.print(_table(plan), soft_wrap=False)
        out.print(
            "Brackets hold the prediction's range. Nodes have 8 cards. Nodes and cost include the spares."
        )
    for row in plan.configs:
        if row.problem and row is not plan.main:
            out.print(f"{row.name}: {row.problem}")
    for note in plan.notes:
        out.print(note)


def _verdict(row: ReplicaCapacity, fleet: Fleet | None) -> Iterator[str]:
    if fleet is None:
        yield f"  {row.name}: {row.problem}"
        return
    count = fleet.expected
    spares = f" and {plural(count.spares, 'spare')}" if count.spares else ""
    cards = plural(count.cards_with_spares, f"{DEVICES[row.device]} card")
    nodes = plural(count.nodes, "node")
    yield f"  {row.name}: {plural(count.replicas, 'replica')}{spares} on {cards}, in {nodes}."
    if fleet.low and fleet.high:
        spans = f"replicas {_span(fleet, 'replicas')}, nodes {_span(fleet, 'nodes')}"
        yield f"  Within the prediction's range: {spans}."
    else:
        yield "  At the slow end of the prediction's range, no number of replicas meets the targets."
    limit, rate = _LIMITS[row.limited_by or "throughput"], _significant(row.requests_per_second)
    yield f"  One replica sustains {rate} requests/s{_latencies(row)}; {limit} sets the limit."
    ready = row.ready_range
    between = f", {format_seconds(ready.low)} to {format_seconds(ready.high)}" if ready else ""
    wait = format_seconds(row.ready_seconds)
    yield f"  A new replica serves {wait} after launch ({row.ready_source}{between})."
    if row.burst_factor and row.burst_factor > 1:
        yield f"  In that time the trace's rate rises by up to {row.burst_factor - 1:.0%} of its mean."


def _latencies(row: ReplicaCapacity) -> str:
    point = row.at_capacity
    spreads = {"TTFT": point and point.ttft_ms, "TPOT": point and point.tpot_ms}
    shown = [f"{name} {_significant(spread.p99)} ms" for name, spread in spreads.items() if spread]
    return f", at p99 {' and '.join(shown)}"


def _table(plan: CapacityPlan) -> Table:
    priced = any(row.card_price is not None for row in plan.configs)
    costs = (
        ("Cost\nper hour", "Cost per 1M\noutput tokens") if priced else ("Card-hours per\n1M output tokens",)
    )
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Config", overflow="fold")
    for title in ("Requests/s\nper replica", "Replicas", "Spares", "Cards", "Nodes", "Ready in", *costs):
        table.add_column(title, justify="right", overflow="fold")
    for row in plan.configs:
        if (fleet := row.fleet(plan.request_rate)) is None:
            table.add_row(row.name, "impossible" if row.nearest_targets else "fails")
            continue
        count = fleet.expected
        money = (fleet.cost_per_hour, fleet.cost_per_million_tokens)
        table.add_row(
            row.name,
            _significant(row.requests_per_second),
            f"{count.replicas:,} ({_span(fleet, 'replicas', '-')})",
            "unknown" if count.spares is None else f"{count.spares:,}",
            f"{count.cards_with_spares:,}",
            f"{count.nodes:,} ({_span(fleet, 'nodes', '-')})",
            format_seconds(row.ready_seconds) + ("\nmeasured" if row.ready_source == "measured" else ""),
            *map(_significant, money if priced else (fleet.card_hours_per_million_tokens,)),
            style="bold" if row is plan.main else None,
        )
    return table


def _span(fleet: Fleet, field: str, to: str = " to ") -> str:
    low = getattr(fleet.low or fleet.expected, field)
    if fleet.high is None:
        return f"{low:,}+"
    high = getattr(fleet.high, field)
    return f"{low:,}" if low == high else f"{low:,}{to}{high:,}"


def _significant(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value or 1)))}f}"
