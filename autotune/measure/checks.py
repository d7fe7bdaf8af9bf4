"""The four ways in which a check of `doctor` or `verify` ends."""

from autotune.core.messages.check import Check


def passed(name: str, detail: str, **fields: str | float) -> Check:
    return Check(name=name, status="passed", detail=detail, fields=dict(fields))


def warned(name: str, detail: str, fix: str) -> Check:
    return Check(name=name, status="warned", detail=detail, fix=fix)


def failed(name: str, detail: str, fix: str, **fields: str | float) -> Check:
    return Check(name=name, status="failed", detail=detail, fix=fix, fields=dict(fields))


def skipped(name: str, reason: str, why: str) -> Check:
    return Check(name=name, status="skipped", detail=f"Not checked: {why}.", fields={"reason": reason})
