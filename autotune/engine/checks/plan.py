"""The pre-flight check of a config. A finding of severity "error" makes it unsafe to serve with."""

from collections.abc import Iterable, Iterator

from autotune.core.messages.finding import Finding
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.buckets import bucket_findings
from autotune.engine.checks.gaps import gap_findings
from autotune.engine.checks.setup import setup_findings

_RANK = {"error": 0, "warning": 1, "note": 2}


def check_plan(plan: BucketPlan, *, decode_block_bound: int | None = None) -> list[Finding]:
    """All findings, the gravest first."""
    return ranked(_findings(plan, decode_block_bound))


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _RANK[finding.severity])


def is_safe(plan: BucketPlan, *, decode_block_bound: int | None = None) -> bool:
    """Whether `check_plan` finds no error. It stops at the first."""
    return all(finding.severity != "error" for finding in _findings(plan, decode_block_bound))


def _findings(plan: BucketPlan, bound: int | None) -> Iterator[Finding]:
    yield from gap_findings(plan, bound)
    yield from bucket_findings(plan)
    yield from setup_findings(plan)
