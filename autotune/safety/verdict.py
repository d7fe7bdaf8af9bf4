"""Whether a config is safe to serve with. Every command asks here, with as much as it knows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding, finding
from autotune.core.messages.message import Message
from autotune.core.result import Result
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.plan import check_plan

if TYPE_CHECKING:  # `buckets --kv-blocks` should not wait for the replay to load
    from autotune.predict.predictor import Predictor

_SHARED_BLOCK_HEADROOM = 1.5  # over the replay's peak: other traffic may share more than the sample does


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...]  # of any severity, less those that a real start disproved
    unsafe: tuple[Finding, ...]  # why it can never be picked
    fails: bool  # it did not start, or is predicted not to, so its figures are no reference


def decide(
    findings: Iterable[Finding], misses: int = 0, seen: Result | None = None, failure: Result | None = None
) -> Verdict:
    """`misses` counts the traffic's shapes that are predicted to compile. `seen` is the result of the
    config's real starts, and `failure` one of them that failed."""
    ran = seen is not None and seen.ok and seen.source == "measured"
    standing = tuple(found for found in findings if not (ran and _predicts_out_of_memory(found)))
    errors = [found for found in standing if found.severity == "error"]
    forgiven = not errors and any(found.kind.unavoidable for found in standing)
    unsafe = (*([_failed(failure)] if failure else []), *_stalls(misses, forgiven, seen), *errors)
    return Verdict(standing, unsafe, bool(failure and not ran) or any(map(_predicts_out_of_memory, errors)))


def hazards(findings: Iterable[Finding]) -> list[Finding]:
    """The warnings that stand before any figure: what load may corrupt or kill, though no error is found."""
    grave = ("corrupts_output", "may_corrupt_output", "crashes")
    return [found for found in findings if found.severity == "warning" and found.kind.impact in grave]


def hazard_remarks(findings: Iterable[Finding]) -> list[Message]:
    """What a config's report and presets must say: its hazards, and the shapes that it cannot warm."""
    findings = tuple(findings)
    lasting = [
        *hazards(findings),
        *(found for found in findings if found.kind.unavoidable or found.code == "window_shapes_unwarmed"),
    ]
    return [
        Message(
            "hazard",
            " ".join([found.message, *(f"{line}." for line in found.evidence), found.fix]),
            finding=found.code,
        )
        for found in lasting
    ]


@dataclass
class SafetyChecker:
    """Verdicts on configs under one predictor's traffic."""

    predictor: "Predictor"
    _peaks: dict[object, int] = field(default_factory=dict, init=False)

    def verdict(
        self,
        candidate: Candidate,
        predicted: Result,
        seen: Result | None = None,
        failure: Result | None = None,
    ) -> Verdict:
        if not predicted.ok:
            return Verdict(predicted.findings, (_failed(predicted),), fails=True)
        plan = self.predictor.plan(candidate)
        key = candidate.settings, plan.kv_blocks
        if plan.prefix_caching and key not in self._peaks:
            self._peaks[key] = self.predictor.replay(candidate).peak_decode_blocks
        checked = check_plan(plan, decode_block_bound=decode_block_bound(plan, self._peaks.get(key, 0)))
        return decide((*predicted.findings, *checked), predicted.unwarmed_shapes or 0, seen, failure)


def decode_block_bound(plan: BucketPlan, peak_blocks: int, headroom: float = 1.0) -> int:
    """The most decode blocks that a safe config covers. `headroom` allows for a larger cache."""
    if plan.contiguous_pa:
        return plan.inputs.cache_blocks
    shared = _SHARED_BLOCK_HEADROOM * peak_blocks if plan.prefix_caching else 0  # counted once per request
    return math.ceil(headroom * max(plan.inputs.cache_blocks, shared))


def _predicts_out_of_memory(found: Finding) -> bool:
    return found.kind.code == "warmup_may_not_fit"


def _failed(result: Result) -> Finding:
    how = "is predicted to fail" if result.source == "predicted" else "failed"
    return finding(
        result.status, f"It {how} ({result.status}). {result.error or ''}".strip(), severity="error"
    )


def _stalls(misses: int, forgiven: bool, seen: Result | None) -> list[Finding]:
    """Only shapes that the release cannot warm are forgiven, and no more than were predicted."""
    if seen and (seen.unwarmed_shapes or 0) > misses:
        message = f"In a real start, {seen.unwarmed_shapes} of the traffic's shapes compiled ({seen.source})."
    elif misses and not forgiven:
        message = f"It never warms {misses} of this workload's shapes (predicted); each stalls traffic."
    else:
        return []
    return [finding("traffic_unwarmed", message, "Use one of the picks.")]
