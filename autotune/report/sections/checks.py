"""What there is to say about each config. What several have in common is said once."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.messages.finding import Finding
from autotune.report.entries import Entries, Entry

Statement = str | Finding
# Words of the remarks that bear on the choice between configs.
_DECISIVE = ("longer than under the baseline", "starts ended as")
_DECISIVE_IF_NAMED = (*_DECISIVE, "buy no throughput")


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
        alerts += [Alert(entry, text, section) for text in entry.remarks if any(w in text for w in decisive)]
    return alerts


def statements_of(entry: Entry) -> list[Statement]:
    """Besides why it is unsafe. A remark that only repeats a finding is left out."""
    findings = [f for f in entry.result.findings if f.severity != "note" and f not in entry.unsafe]
    repeats = tuple(finding.message for finding in findings)
    said = [text for text in (entry.checked, *entry.remarks) if text and not text.startswith(repeats)]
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
    examples = [line for finding in unsafe for line in finding.evidence if " runs unwarmed as " in line]
    trigger = examples[0].partition(": ")[2] if examples else ""
    return unsafe[0].message + (f" Not warmed, for example: {trigger}." if trigger else "")
