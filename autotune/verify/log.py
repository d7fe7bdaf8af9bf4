"""The verdict on a config's log: the buckets that it warmed, and what it compiled under load."""

import numpy as np

from autotune.core.messages.check import Check
from autotune.core.outcome import ConfigSummary
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.reach import coverable
from autotune.logs.start import LoggedStart, Unwarmed
from autotune.measure.applied import compare_with_log

NOT_CHECKED = "Not checked:"
_NO_BUCKETS = f"{NOT_CHECKED} vLLM has no buckets on the CPU."
_MOST_EXAMPLES = 3


def check_buckets(config: ConfigSummary, start: LoggedStart, kv_blocks: int) -> Check:
    """Raises `not_applied` if the engine ran another config."""
    findings = {finding.code: finding for finding in compare_with_log(config.candidate, start, kv_blocks)}
    if config.candidate.settings.device == "cpu":
        return Check(name="buckets", status="skipped", detail=_NO_BUCKETS)
    if "buckets_not_logged" in findings:
        return Check(name="buckets", status="skipped", detail=f"{NOT_CHECKED} the engine logged no buckets.")
    counts = f"{start.prompt_buckets_generated} prompt and {start.decode_buckets_generated} decode buckets"
    if "buckets_differ" not in findings:
        return Check(name="buckets", status="passed", detail=f"The logged {counts} are the expected ones.")
    if start.bucket_lists and config.starts and start.bucket_lists == config.result.bucket_lists:
        return Check(
            name="buckets", status="passed", detail=f"The logged {counts} are those of the study's trial."
        )
    difference = ". ".join(findings["buckets_differ"].evidence)
    return Check(
        name="buckets",
        status="failed",
        detail=f"The engine made other buckets than expected: {difference}.",
        fix="Run `autotune doctor` to see which release this is, and sweep again with that --engine.",
    )


def check_compiles(plan: BucketPlan, start: LoggedStart) -> Check:
    name = "compiles"
    if plan.candidate.settings.device == "cpu":
        return Check(name=name, status="skipped", detail=_NO_BUCKETS)
    if not plan.release.logs_misses:
        return Check(
            name=name, status="skipped", detail=f"{NOT_CHECKED} {plan.release.id} compiles without a word."
        )
    misses = [miss for miss in start.unwarmed if not miss.at_startup]
    if avoidable := [miss for miss in misses if not _is_beyond_the_release(plan, miss)]:
        count = f"{len(avoidable)} shape{'s' if len(avoidable) > 1 else ''}"
        return Check(
            name=name,
            status="failed",
            detail=f"{count} compiled under load, such as {_examples(avoidable)}.",
            fix="Each one stalls live requests. `autotune explain` on the log names the range that misses.",
        )
    if misses:
        detail = f"Only shapes that {plan.release.id} cannot warm were compiled: {_examples(misses)}."
        return Check(name=name, status="passed", detail=detail)
    return Check(name=name, status="passed", detail="Nothing compiled under load.")


def _is_beyond_the_release(plan: BucketPlan, miss: Unwarmed) -> bool:
    shape = np.array([miss.shape or miss.bucket], dtype=np.int64)
    return not (plan.pad(miss.phase, shape)[1][0] or coverable(plan, miss.phase, shape)[0])


def _examples(misses: list[Unwarmed]) -> str:
    return ", ".join(f"{miss.phase} {miss.bucket}" for miss in misses[:_MOST_EXAMPLES])
