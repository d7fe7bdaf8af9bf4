"""The pre-flight check of a config. `autotune.safety` turns its findings into a verdict."""

from autotune.core.messages.finding import Finding, ranked
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.buckets import bucket_findings
from autotune.engine.checks.faults import fault_findings
from autotune.engine.checks.gaps import gap_findings
from autotune.engine.checks.setup import setup_findings
from autotune.engine.checks.start import start_findings
from autotune.engine.checks.untuned import untuned_findings


def check_plan(plan: BucketPlan, *, decode_block_bound: int | None = None) -> list[Finding]:
    """All findings, the gravest first."""
    checks = (start_findings, bucket_findings, setup_findings, untuned_findings, fault_findings)
    return ranked(
        (*gap_findings(plan, decode_block_bound), *(found for check in checks for found in check(plan)))
    )
