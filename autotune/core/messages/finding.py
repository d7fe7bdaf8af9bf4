"""Something worth telling the operator about a config or a log."""

from typing import Literal

from autotune.core.record import Record

Severity = Literal["error", "warning", "note"]


class Finding(Record):
    code: str  # snake_case and stable: scripts match on it
    severity: Severity
    message: str
    fix: str = ""
    evidence: tuple[str, ...] = ()
