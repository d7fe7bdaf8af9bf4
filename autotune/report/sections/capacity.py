"""The capacity table, and what the page's script needs to follow the reader's rate and price."""

from dataclasses import dataclass, replace
from typing import Any

from autotune.core.capacity import CapacityPlan, ReplicaCapacity
from autotune.core.messages import wording
from autotune.core.messages.figures import STARTUP, Figure, in_one_unit
from autotune.core.messages.wording import change, number, span
from autotune.core.outcome import Gain
from autotune.report.entries import TRIAL_LOOK, Entries, Entry
from autotune.report.sections.fleet_texts import row_texts, saving_texts, units_of
from autotune.report.tables import Cell, Column, Row, Table, table, value_cell

_LIMITS = {"ttft": "TTFT limit", "tpot": "TPOT limit", "throughput": "saturated"}


@dataclass(frozen=True)
class Capacity:
    plan: CapacityPlan
    table: Table
    texts: dict[str, str]  # by slot; a row's slots end in its number
    chosen: int | None  # the row of the config that the first screen is about, if a fleet of it will do
    baseline: int | None  # likewise, and only if it is another row
    flags: str  # of `autotune plan`, but for the rate and the price
    notes: tuple[str, ...]
    inputs: dict[str, Any]  # what the script computes from


def capacity_of(plan: CapacityPlan | None, entries: Entries) -> Capacity | None:
    if plan is None or not any(_runs(entries.pick(config.name)) for config in plan.configs):
        return None
    shown, rate, price = _distinct(plan, entries), plan.request_rate, plan.main.card_price
    texts = {"rate": f"{rate:.12g}", "price-flag": "" if price is None else f" --card-price {price:.12g}"}
    for row, (config, _) in enumerate(shown):
        texts |= {f"{slot}:{row}": text for slot, text in row_texts(config, rate, entries.pooling).items()}
    rows = {
        name: row
        for row, (config, entry) in enumerate(shown)
        if config.requests_per_second and entry and not config.compared
        for name in entry.names
    }
    chosen = rows.get("recommended" if entries.pick("recommended") else "baseline")
    baseline = None if rows.get("baseline") == chosen else rows.get("baseline")
    gain = (pick.gain if (pick := entries.pick("recommended")) else None) or Gain()
    if gain.unstalled is not None:  # a replay just after a start is mostly stalls, and a month is not
        baseline = None
    gain_ends = _gain_ends(gain)
    if chosen is not None and baseline is not None:
        texts |= saving_texts(shown[chosen][0], shown[baseline][0], rate, gain_ends)
    ready = in_one_unit(STARTUP, (config.ready_seconds for config, _ in shown))
    body = [_row(row, config, entry, plan, texts, ready) for row, (config, entry) in enumerate(shown)]
    inputs = {"chosen": chosen, "baseline": baseline, "gainEnds": gain_ends}
    return Capacity(
        plan,
        table(_columns(entries), body),
        texts,
        chosen,
        baseline,
        _flags(plan),
        tuple(note for note in plan.notes if note.code != "unsafe_config"),  # the comparison says so
        inputs | {"configs": [_inputs(config, plan, entries) for config, _ in shown]},
    )


def _columns(entries: Entries) -> list[Column]:
    return [
        Column("Config", numeric=False),
        Column("One replica serves", "requests/s", minor=True),
        Column("Launch to ready", minor=True),
        Column("Replicas"),
        Column("Spares"),
        Column("Cards in all"),
        Column("Cost a month"),
        Column("Cost of a million", "requests" if entries.pooling else "output tokens", minor=True),
    ]


def _distinct(plan: CapacityPlan, entries: Entries) -> list[tuple[ReplicaCapacity, Entry | None]]:
    """Picks that are the same config share a row."""
    shown: dict[tuple[object, ...], tuple[ReplicaCapacity, Entry | None]] = {}
    for config in plan.configs:
        entry = entries.pick(config.name)
        key = (
            entry.name if entry else config.name,
            config.device,
            config.cards_per_replica,
            config.precision,
        )
        shown.setdefault(key, (config, entry))
    return list(shown.values())


def _runs(entry: Entry | None) -> bool:
    return entry is None or entry.result.ok


def _gain_ends(gain: Gain) -> list[float]:
    if gain.value is None or gain.value <= -1:
        return []
    return [max(1 + end, 0) / (1 + gain.value) for end in (gain.low, gain.high) if end is not None]


def _flags(plan: CapacityPlan) -> str:
    limits = (("--ttft-p99", plan.targets.ttft_p99_ms), ("--tpot-p99", plan.targets.tpot_p99_ms))
    flags = "".join(f" {flag} {limit:.10g}ms" for flag, limit in limits if limit is not None)
    return flags + f" --pick {plan.headline}" * (plan.headline != "recommended")


def _inputs(config: ReplicaCapacity, plan: CapacityPlan, entries: Entries) -> dict[str, Any]:
    return {
        "speeds": [
            config.requests_per_second,
            config.requests_per_second_high,
            config.requests_per_second_low,
        ],
        "burst": config.burst_factor,
        "cards": config.cards_per_replica,
        "units": units_of(config, entries.pooling),
        "price": config.card_price,
        "samePrice": config.device == plan.main.device,
    }


def _row(
    row: int,
    config: ReplicaCapacity,
    entry: Entry | None,
    plan: CapacityPlan,
    texts: dict[str, str],
    ready: Figure,
) -> Row:
    hardware = f"{config.cards_per_replica} \N{MULTIPLICATION SIGN} {wording.DEVICES[config.device]}"
    hardware += f", {config.precision}" if config.precision and any(c.compared for c in plan.configs) else ""
    if entry is None:
        name = Cell(config.name, hardware)
    else:
        shown = entry.but(name=config.name, aliases=(), look=TRIAL_LOOK) if config.compared else entry
        name = Cell(entry=shown, detail=hardware)
    if not config.requests_per_second:
        if entry and not entry.result.ok:
            cause = wording.FAILURES[entry.result.status]
            return Row((name, Cell(cause, source=entry.result.source, tone="bad")))
        return Row((name, Cell("Out of reach", config.problem or "", source=plan.source, tone="bad")))

    def live(slot: str) -> Cell:
        text, more = texts[f"{slot}:{row}"], texts.get(f"{slot}-more:{row}", "")
        return Cell(text, more, source=plan.source, slot=f"{slot}:{row}", key=text)

    spares = Cell(wording.UNKNOWN, "no arrival times", tone="quiet")
    if config.burst_factor is not None:
        spares = replace(live("spares"), detail=f"burst {change(config.burst_factor - 1, 0)}")
    counts = live("replicas"), spares, live("cards"), live("month"), live("million")
    chosen = not config.compared and entry is not None and "recommended" in entry.names
    return Row((name, _rate(config, plan), _ready(config, ready), *counts), "chosen" * chosen)


def _rate(config: ReplicaCapacity, plan: CapacityPlan) -> Cell:
    rate, high = config.requests_per_second, config.requests_per_second_high
    lines = [span(number(config.requests_per_second_low or 0), number(high))] if high else []
    lines += [_LIMITS[config.limited_by]] if config.limited_by else []
    return replace(value_cell(rate, number(rate), plan.source), detail="\n".join(lines))


def _ready(config: ReplicaCapacity, ready: Figure) -> Cell:
    cell = value_cell(config.ready_seconds, ready.write(config.ready_seconds), config.ready_source)
    if (interval := config.ready_range) is None:
        return cell
    ends = span(ready.write(interval.low), ready.write(interval.high), "\N{NO-BREAK SPACE}")
    return replace(cell, detail=ends)
