"""A config's settings with their sources, and its findings with their places."""

from collections.abc import Iterable, Sequence
from typing import Any

from autotune.cli.views.output import console, print_findings
from autotune.core.messages.finding import Finding
from autotune.core.messages.finding_kinds import FAULT_KINDS
from autotune.core.messages.impacts import with_impact
from autotune.core.messages.text import one_line

Entry = dict[str, Any]
_WAIVERS = {"allow": "by --allow", "against": "as the --against file has it too"}
_LONGEST_VALUE, _MOST_EVIDENCE = 60, 4


def source_text(entry: Entry) -> str:
    return (
        place_text(entry) if entry["source"] == "file" else f"{entry['source']} {place_text(entry)}".strip()
    )


def place_text(entry: Entry) -> str:
    return one_line(":".join(str(entry[key]) for key in ("file", "line") if entry[key]))


def setting_text(name: str, value: object) -> str:
    shown = one_line(str(value))
    shown = shown if len(shown) <= _LONGEST_VALUE else shown[: _LONGEST_VALUE - 3] + "..."
    return f"{name}={shown}" if name.isupper() else f"{name.lstrip('-').replace('_', '-')} {shown}"


def print_settings(settings: Iterable[Entry]) -> None:
    out = console()
    out.print("\nSettings", style="bold")
    for entry in settings:
        stated = setting_text(entry["name"], entry["value"])
        out.print(
            f"  {stated:<42} {source_text(entry)}", style="dim" if entry["source"] == "default" else None
        )


def is_load_fault(entry: Entry) -> bool:
    """A fault of the engine that this config can meet, but need not."""
    return entry["severity"] != "error" and any(kind.code == entry["code"] for kind in FAULT_KINDS)


def print_load_faults(findings: Sequence[Entry], engine: str) -> None:
    """A line each, since most configs of a release share them."""
    out = console()
    if faults := [entry for entry in findings if is_load_fault(entry) and not entry.get("waived")]:
        out.print(f"\nKnown faults of {engine} that this config can meet", style="bold")
    for entry in faults:
        grave = entry["severity"] == "warning"
        said = with_impact(Finding.model_validate(entry))
        words = [said, *([*(f"{line}." for line in entry["evidence"]), entry["fix"]] * grave)]
        out.print(f"{entry['severity']} ", style="yellow" if grave else "cyan", end="")
        out.print(f"[{entry['code']}] {' '.join(words)}")


def print_placed(findings: Iterable[Entry], *, traced: bool = False) -> None:
    out = console()
    for entry in findings:
        if place := place_text(entry):
            out.print(f"{place}: ", end="")
        if waiver := entry.get("waived"):
            out.print(f"{entry['severity']} [{entry['code']}] is waived {_WAIVERS[waiver]}.", style="dim")
        else:
            lines = entry["evidence"]
            more = [f"and {len(lines) - _MOST_EVIDENCE:,} more lines in --json"] * (
                len(lines) > _MOST_EVIDENCE
            )
            found = Finding.model_validate(entry).but(evidence=(*lines[:_MOST_EVIDENCE], *more))
            print_findings([found], traced=traced)
