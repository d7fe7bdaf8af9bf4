"""The pre-flight check of a config. `autotune.safety` turns its findings into a verdict."""

from autotune.core.messages.finding import Finding, ranked
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.buckets import bucket_findings
from autotune.engine.checks.gaps import gap_findings
from autotune.engine.checks.setup import setup_findings


def check_plan(plan: BucketPlan, *, decode_block_bound: int | None = None) -> list[Finding]:
    """All findings, the gravest first."""
    return ranked((*gap_findings(plan, decode_block_bound), *bucket_findings(plan), *setup_findings(plan)))
