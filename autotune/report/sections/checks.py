"""What there is to say about each config. What several have in common is said once."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.messages.finding import Finding
from autotune.core.messages.message import Message
from autotune.report.entries import Entries, Entry

Statement = Message | Finding
# The remarks that bear on the choice between configs.
_DECISIVE = ("slower_at_light_load", "failed_once")
_DECISIVE_IF_NAMED = (*_DECISIVE, "idle_graphs")


@dataclass(frozen=True)
class Alert:
    """A line of the first screen, for what the figures beside a config's name would hide."""

    entry: Entry
    text: str
    section: str  # where the rest is
    unsafe: bool = False


@dataclass(frozen=True)
class Group:
    entries: tuple[Entry, ...]
    statements: tuple[Statement, ...]


def alerts_of(shown: Sequence[Entry], entries: Entries) -> list[Alert]:
    alerts = []
    for entry in shown:
        named = entry in entries.named
        section = "named" if named else "checks"
        if entry.unsafe and entry.result.ok:
            alerts.append(Alert(entry, _reason(entry.unsafe), section, unsafe=True))
        decisive = _DECISIVE_IF_NAMED if named else _DECISIVE
        alerts += [Alert(entry, remark, section) for remark in entry.remarks if remark.code in decisive]
    return alerts


def statements_of(entry: Entry) -> list[Statement]:
    """Besides why it is unsafe. A remark that only repeats a finding is left out."""
    findings = [f for f in entry.result.findings if f.severity != "note" and f not in entry.unsafe]
    codes = {finding.code for finding in findings}
    said = [
        each for each in (entry.checked, *entry.remarks) if each and each.fields.get("finding") not in codes
    ]
    return [*said, *findings]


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


def _reason(unsafe: Sequence[Finding]) -> str:
    """The first one, with a request that would stall where a finding names one."""
    trigger = next((finding.trigger for finding in unsafe if finding.trigger), "")
    return unsafe[0].message + (f" Not warmed, for example: {trigger}." if trigger else "")
