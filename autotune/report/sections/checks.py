"""What there is to say about each config. What several have in common is said once."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Message
from autotune.report.entries import Entries, Entry

Statement = Message | Finding
# The remarks that bear on the choice between configs.
DECISIVE = (
    "slower_at_light_load",
    "failed_once",
    "seemed_slower",
    "targets_missed",
    "targets_impossible",
    "settings_changed",
)
_SHOWN_OTHERWISE = ("idle_buckets", "unwarmable_shapes")  # by the charts, and as a finding
_GUESS = "slow_start"  # its rule of thumb would give the page a second warm-up time


@dataclass(frozen=True)
class Group:
    entries: tuple[Entry, ...]
    statements: tuple[Statement, ...]


def alerts_of(entries: Entries) -> list[tuple[Entry, str]]:
    """What the figures beside a config's name would hide."""
    alerts = []
    for entry in entries.compared:
        named = entry in entries.named
        if named and entry.unsafe and entry.result.ok and (flaw := entry.worst_flaw):
            alerts.append((entry, f"{flaw.message} {example_of(entry.unsafe)}".strip()))
        decisive = (*DECISIVE, "idle_graphs") if named else DECISIVE
        alerts += [(entry, remark) for remark in entry.remarks if remark.code in decisive]
    return alerts


def example_of(findings: Sequence[Finding]) -> str:
    return next((f"For example: {found.trigger}." for found in findings if found.trigger), "")


def statements_of(entry: Entry) -> list[Statement]:
    """A remark that only repeats a finding is left out."""
    findings = [found for found in entry.findings if found.severity != "note" and found.kind.code != _GUESS]
    codes = {finding.code for finding in findings}
    remarks = [remark for remark in entry.remarks if remark.code not in _SHOWN_OTHERWISE]
    said = [each for each in (entry.checked, *remarks) if each and each.fields.get("finding") not in codes]
    return [*findings, *said]


def groups_of(entries: Sequence[Entry]) -> list[Group]:
    """The statements by whom they hold for: the widest group first, and last each config alone."""
    holders: dict[Statement, tuple[int, ...]] = {}
    for index, entry in enumerate(entries):
        for statement in dict.fromkeys(statements_of(entry)):
            holders[statement] = (*holders.get(statement, ()), index)
    sets = sorted({*holders.values(), *((i,) for i in range(len(entries)))}, key=lambda s: (-len(s), s))
    return [
        Group(tuple(entries[i] for i in each), tuple(said for said, held in holders.items() if held == each))
        for each in sets
    ]
