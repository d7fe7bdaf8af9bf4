"""What a finding means for the user, in the words that the terminal and the report share."""

from collections.abc import Iterable
from typing import get_args

from autotune.core.messages.finding import Finding
from autotune.core.messages.finding_kinds import Impact

_WORDS: dict[Impact, str] = {
    "corrupts_output": "corrupts output",
    "may_corrupt_output": "can corrupt output",
    "will_not_start": "will not start",
    "crashes": "can crash",
    "stalls_traffic": "stalls on your traffic",
    "may_stall": "would stall once on a request that your trace lacks",
    "waste": "wastes time or memory",
    "information": "",
}
# A check that is not sure of its finding gives it a lower severity.
_IF_NO_ERROR: dict[Impact, str] = {"corrupts_output": "can corrupt output", "will_not_start": "may not start"}


def impact_words(found: Finding, *, traced: bool = True) -> str:
    """They follow a config's name. Without a trace, nobody knows which requests are rare."""
    impact = found.kind.impact
    if impact == "may_stall" and not traced:
        return "would stall once on some requests"
    return _WORDS[impact] if found.severity == "error" else _IF_NO_ERROR.get(impact, _WORDS[impact])


def with_impact(found: Finding, *, traced: bool = True) -> str:
    words = impact_words(found, traced=traced)
    return f"{words.capitalize()}. {found.message}" if words else found.message


def by_impact(findings: Iterable[Finding]) -> list[Finding]:
    """The most harmful first."""
    return sorted(findings, key=lambda found: get_args(Impact).index(found.kind.impact))


def why_not_picked(name: str, unsafe: Iterable[Finding]) -> str:
    found = by_impact(unsafe)[0]
    return f"{name} {impact_words(found) or 'cannot be picked'}: {found.message}"
