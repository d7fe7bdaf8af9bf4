"""The capacity table. templates/report.js redoes its counts when the reader changes the rate or the price."""

from dataclasses import dataclass, replace

from autotune.core import wording
from autotune.core.capacity import CapacityPlan, Fleet, ReplicaCapacity
from autotune.core.units import format_seconds
from autotune.core.wording import number, plural, span
from autotune.report.entries import TRIAL_LOOK, Entries, Entry
from autotune.report.tables import Cell, Column, Row, Table, table, value_cell

_LIMITS = {"ttft": "TTFT limit", "tpot": "TPOT limit", "throughput": "saturated"}
_COLUMNS = (
    Column("Config", numeric=False),
    Column("One replica serves", "requests/s", minor=True),
    Column("Ready after", minor=True),
    Column("Replicas"),
    Column("Spares"),
    Column("Cards in all"),
    Column("Cost per million tokens"),
)


@dataclass(frozen=True)
class Need:
    """A config's cards, for the sentence that sums the table up."""

    row: int
    name: str
    cards: str | None  # None when no fleet meets the targets
    runs: bool


@dataclass(frozen=True)
class Capacity:
    plan: CapacityPlan
    table: Table
    needs: tuple[Need, ...]  # the plan's own config, then the baseline if that is another
    notes: tuple[str, ...]
    inputs: list[dict[str, float | None]]  # for each row, what the script computes from


def capacity_of(plan: CapacityPlan | None, entries: Entries) -> Capacity | None:
    if plan is None or not any(_runs(entries.pick(config.name)) for config in plan.configs):
        return None
    shown = _distinct(plan, entries)
    needs = [
        Need(
            row, _name_in_sentence(entry, plan) if entry else config.name, _cards(config, plan), _runs(entry)
        )
        for wanted in dict.fromkeys((plan.headline, "baseline"))
        for row, (config, entry) in enumerate(shown)
        if not config.compared and wanted in (entry.names if entry else (config.name,))
    ]
    return Capacity(
        plan,
        table(_COLUMNS, [_row(config, entry, plan) for config, entry in shown]),
        tuple(dict.fromkeys(needs)),
        tuple(note for note in plan.notes if note.code != "unsafe_config"),  # its row says so
        [_inputs(config, plan) for config, _ in shown],
    )


def _distinct(plan: CapacityPlan, entries: Entries) -> list[tuple[ReplicaCapacity, Entry | None]]:
    """Picks that are the same config share a row."""
    shown: dict[tuple[str, str, int], tuple[ReplicaCapacity, Entry | None]] = {}
    for config in plan.configs:
        entry = entries.pick(config.name)
        key = (entry.name if entry else config.name, config.device, config.cards_per_replica)
        shown.setdefault(key, (config, entry))
    return list(shown.values())


def _runs(entry: Entry | None) -> bool:
    return entry is None or entry.result.ok


def _name_in_sentence(entry: Entry, plan: CapacityPlan) -> str:
    return "the baseline" if entry.name == "baseline" else f"the {plan.headline} config"


def _cards(config: ReplicaCapacity, plan: CapacityPlan) -> str | None:
    fleet = config.fleet(plan.request_rate)
    if fleet is None:
        return None
    between = _between(fleet, "cards_with_spares")
    return plural(fleet.expected.cards_with_spares, "card") + (f" ({between})" if between else "")


def _inputs(config: ReplicaCapacity, plan: CapacityPlan) -> dict[str, float | None]:
    return {
        "rate": config.requests_per_second,
        "fast": config.requests_per_second_high,
        "slow": config.requests_per_second_low,
        "burst": config.burst_factor,
        "cards": config.cards_per_replica,
        "tokens": config.output_tokens_per_request,
        "price": config.card_price,
        "samePrice": float(config.device == plan.main.device),
    }


def _row(config: ReplicaCapacity, entry: Entry | None, plan: CapacityPlan) -> Row:
    hardware = f"{config.cards_per_replica} \N{MULTIPLICATION SIGN} {wording.DEVICES[config.device]}"
    if entry is None:
        name = Cell(config.name, hardware)
    else:
        shown = entry.but(name=config.name, aliases=(), look=TRIAL_LOOK) if config.compared else entry
        name = Cell(entry=shown, detail=hardware, aside="unsafe" if entry.unsafe else "")
    fleet = config.fleet(plan.request_rate)
    if fleet is None:
        if entry and not entry.result.ok:
            cause = wording.FAILURES[entry.result.status]
            return Row((name, Cell(cause, source=entry.result.source, tone="bad")))
        return Row((name, Cell("Out of reach", config.problem or "", source=plan.source, tone="bad")))
    counts = [replace(cell, source=plan.source if cell.slot else None) for cell in _counts(fleet)]
    chosen = not config.compared and plan.headline in (entry.names if entry else (config.name,))
    return Row(
        (name, _rate(config, plan), _ready(config), *counts), "chosen" if chosen and not name.aside else ""
    )


def _rate(config: ReplicaCapacity, plan: CapacityPlan) -> Cell:
    low, high, rate = (
        config.requests_per_second_low,
        config.requests_per_second_high,
        config.requests_per_second,
    )
    lines = [span(number(low or 0), number(high))] if high else []
    lines += [_LIMITS[config.limited_by]] if config.limited_by else []
    return replace(value_cell(rate, number(rate), plan.source), detail=", ".join(lines))


def _ready(config: ReplicaCapacity) -> Cell:
    cell = value_cell(config.ready_seconds, format_seconds(config.ready_seconds), config.ready_source)
    if (interval := config.ready_range) is None:
        return cell
    return replace(cell, detail=span(format_seconds(interval.low), format_seconds(interval.high)))


def _counts(fleet: Fleet) -> list[Cell]:
    expected = fleet.expected
    nodes = _between(fleet, "nodes") or f"{expected.nodes:,}"
    in_nodes = f"{nodes} node{'' if nodes == '1' else 's'}"
    cards = "\n".join(filter(None, (_between(fleet, "cards_with_spares"), in_nodes)))
    hours = number(fleet.card_hours_per_million_tokens)
    if fleet.cost_per_million_tokens is None:
        cost = Cell(hours, "card-hours", slot="cost")
    else:
        cost = Cell(
            number(fleet.cost_per_million_tokens),
            f"{hours} card-hours\n{number(fleet.cost_per_hour)} an hour",
            slot="cost",
        )
    return [
        Cell(f"{expected.replicas:,}", _between(fleet, "replicas"), slot="replicas"),
        Cell(wording.UNKNOWN, "no arrival times", tone="quiet")
        if expected.spares is None
        else Cell(f"{expected.spares:,}", slot="spares"),
        Cell(f"{expected.cards_with_spares:,}", cards, slot="cards"),
        cost,
    ]


def _between(fleet: Fleet, field: str) -> str:
    """A count's range, or nothing where it has none."""
    if fleet.low is None:
        return ""
    low = getattr(fleet.low, field)
    if fleet.high is None:
        return f"{low:,} or more"
    high = getattr(fleet.high, field)
    return "" if low == high else f"{low:,} to {high:,}"
