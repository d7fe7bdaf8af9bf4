"""The verdict on a config's log: the buckets that it warmed, and what it compiled under load."""

import numpy as np

from autotune.core.messages.check import Check
from autotune.core.messages.wording import plural
from autotune.core.outcome import ConfigSummary
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.reach import coverable
from autotune.logs.start import LoggedStart, Unwarmed
from autotune.measure.applied import compare_with_log
from autotune.measure.checks import failed, passed, skipped
from autotune.measure.results import known_misses

_NO_BUCKETS = "vLLM has no buckets on the CPU"
_MOST_EXAMPLES = 3


def check_buckets(config: ConfigSummary, start: LoggedStart, kv_blocks: int) -> Check:
    """Raises `not_applied` if the engine ran another config."""
    findings = {finding.code: finding for finding in compare_with_log(config.candidate, start, kv_blocks)}
    if config.candidate.settings.device == "cpu":
        return skipped("buckets", "cpu", _NO_BUCKETS)
    if "buckets_not_logged" in findings:
        return skipped("buckets", "not_logged", "the engine logged no buckets")
    decodes = start.decode_buckets_generated or "no"
    counts = f"{start.prompt_buckets_generated} prompt and {decodes} decode buckets"
    if "buckets_differ" not in findings:
        return passed("buckets", f"The logged {counts} are the expected ones.")
    if start.bucket_lists and config.starts and start.bucket_lists == config.result.bucket_lists:
        return passed("buckets", f"The logged {counts} are those of the study's trial.")
    difference = ". ".join(findings["buckets_differ"].evidence)
    fix = "Run `autotune doctor` to see which release this is, and sweep again with that --engine."
    return failed("buckets", f"The engine made other buckets than expected: {difference}.", fix)


def check_compiles(plan: BucketPlan, start: LoggedStart) -> Check:
    if plan.candidate.settings.device == "cpu":
        return skipped("compiles", "cpu", _NO_BUCKETS)
    if not plan.release.logs_misses:
        return skipped("compiles", "not_logged", f"{plan.release.id} compiles without a word")
    if plan.layout.pooling and not plan.release.warms_pooling:
        return skipped("compiles", "not_warmed", f"{plan.release.id} warms nothing for a pooling model")
    misses = [miss for miss in start.unwarmed if not miss.at_startup]
    if avoidable := [miss for miss in misses if not _is_beyond_the_release(plan, miss)]:
        fix = "Each one stalls live requests. `autotune explain` on the log names the range that misses."
        detail = f"{plural(len(avoidable), 'shape')} compiled under load, such as {_examples(avoidable)}."
        return failed("compiles", detail, fix, shapes=len(avoidable))
    detail = "Nothing compiled under load."
    if misses:
        detail = f"Only shapes that {plan.release.id} cannot warm were compiled: {_examples(misses)}."
    elif known_misses(plan.candidate, 0) is None:
        detail = "No compile was logged under load, but for this kind of model the engine does not log all."
    return passed("compiles", detail, shapes=len(misses))


def _is_beyond_the_release(plan: BucketPlan, miss: Unwarmed) -> bool:
    shape = np.array([miss.shape or miss.bucket], dtype=np.int64)
    return not (plan.pad(miss.phase, shape)[1][0] or coverable(plan, miss.phase, shape)[0])


def _examples(misses: list[Unwarmed]) -> str:
    return ", ".join(f"{miss.phase} {miss.bucket}" for miss in misses[:_MOST_EXAMPLES])
