"""Something worth telling the operator about a config or a log."""

from collections.abc import Iterable
from typing import get_args

from pydantic import Field

from autotune.core.messages.finding_kinds import KIND_OF, FindingKind, Severity
from autotune.core.record import Record


class Finding(Record):
    code: str  # snake_case and stable: scripts match on it
    severity: Severity
    message: str
    fix: str = ""
    evidence: tuple[str, ...] = ()
    trigger: str = ""  # a request that would meet it, in words
    weight: float = Field(default=0, exclude=True)  # where a log tells more than the kind's weight
    about: tuple[str, ...] = Field(default=(), exclude=True)  # variables, where the code does not tell which

    @property
    def kind(self) -> FindingKind:
        """A study of a later release may hold a code that has no row here."""
        return KIND_OF.get(self.code) or FindingKind(self.code, self.severity, "information")


def finding(
    code: str,
    message: str,
    fix: str = "",
    evidence: Iterable[str] = (),
    severity: Severity | None = None,
    weight: float = 0,
) -> Finding:
    severity, lines = severity or KIND_OF[code].severity, tuple(evidence)
    return Finding(code=code, severity=severity, message=message, fix=fix, evidence=lines, weight=weight)


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first, and otherwise in the order given."""
    return sorted(findings, key=lambda found: get_args(Severity).index(found.severity))
