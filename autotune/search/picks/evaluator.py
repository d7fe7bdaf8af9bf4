"""One candidate's exact figures and safety: a full replay, checked against any real starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.checks.plan import check_plan
from autotune.predict.predictor import Predictor
from autotune.search.picks.light_load import LightLoads
from autotune.search.picks.rules import SLOWEST, Objectives
from autotune.search.screening.variants import decode_block_bound
from autotune.search.trials.history import TrialHistory, speeds
from autotune.search.trials.significance import Noise

_ASSUMED_NOISE = Noise(0.03, 30)  # until a config has been started twice
_DOUBT = 0.003  # so that the next calibration does not undo a start that only just met a rule
MAY_NOT_FIT = "warmup_may_not_fit"


@dataclass(frozen=True)
class Evaluation:
    candidate: Candidate
    predicted: Result  # with the pre-flight findings
    unsafe: tuple[Finding, ...]
    fails: bool  # it did not start, or is predicted not to
    contender: Objectives | None = None
    block_bound: int | None = None


class Evaluator:
    def __init__(
        self, predictor: Predictor, spec: Spec, evidence: TrialHistory, trial_loads: Sequence[TrialLoad] = ()
    ) -> None:
        self.predictor, self.spec, self.evidence, self.trial_loads = predictor, spec, evidence, trial_loads
        self.light = LightLoads(predictor, spec)
        self._assessed: dict[str, Evaluation] = {}
        self._peaks: dict[object, int] = {}

    @cached_property
    def baseline(self) -> Evaluation:
        return self.assess(self.spec.baseline)

    def assess(self, candidate: Candidate) -> Evaluation:
        if (identity := candidate.id) not in self._assessed:
            self._assessed[identity] = self._assess(candidate)
        return self._assessed[identity]

    def slowdown(self, candidate: Candidate) -> float:
        """Time per token over the baseline's at the worst load: the model's, unless starts showed worse."""
        if candidate == self.spec.baseline or not self.baseline.predicted.ok:
            return 1.0
        own, others = self.evidence.passed(candidate), self.evidence.passed(self.spec.baseline)
        seen = [
            fmean(mine) / fmean(theirs)
            for load in range(len(self.trial_loads))
            if (mine := [t.mean for trial in own if (t := trial.result.loads[load].tpot_ms)])
            and (theirs := [t.mean for trial in others if (t := trial.result.loads[load].tpot_ms)])
        ]
        if seen and max(seen) > SLOWEST * math.exp(self._margin(len(own), len(others))):
            return max(seen)
        return 1.0 if self.spec.unmodelled else self.light.slowdown(candidate)

    def _assess(self, candidate: Candidate) -> Evaluation:
        predicted, failure = self.predictor.evaluate(candidate), self.evidence.failure(candidate)
        if not predicted.ok:
            return Evaluation(candidate, predicted, (_failed(predicted),), fails=True)
        plan, seen = self.predictor.plan(candidate), self.evidence.result(candidate)
        bound = decode_block_bound(plan, self._peak_blocks(plan))
        findings = [*predicted.findings, *check_plan(plan, decode_block_bound=bound)]
        ran = seen is not None and seen.ok and seen.source == "measured"
        findings = [found for found in findings if not (ran and found.code == MAY_NOT_FIT)]
        unsafe = _compiles(predicted, findings, seen)
        unsafe += [found for found in findings if found.severity == "error"]
        if failure:
            unsafe.insert(0, _failed(failure.result))
        fails = (failure is not None and not ran) or any(found.code == MAY_NOT_FIT for found in unsafe)
        contender = self._contender(candidate, predicted, seen if seen and seen.ok else predicted)
        return Evaluation(
            candidate, predicted.but(findings=tuple(findings)), tuple(unsafe), fails, contender, bound
        )

    def _peak_blocks(self, plan: BucketPlan) -> int:
        if not plan.prefix_caching:
            return 0
        key = plan.candidate.settings, plan.kv_blocks
        if key not in self._peaks:
            self._peaks[key] = self.predictor.replay(plan.candidate).peak_decode_blocks
        return self._peaks[key]

    def _contender(self, candidate: Candidate, predicted: Result, seen: Result) -> Objectives:
        def figure(name: str) -> float:
            value = getattr(seen, name) if seen.source != "cpu" else None
            return float((getattr(predicted, name) if value is None else value) or 0)

        return Objectives(
            candidate=candidate,
            throughput=(predicted.output_tokens_per_second or 0) * self._surprise(candidate),
            warmup_seconds=figure("warmup_seconds"),
            graph_memory_gib=figure("graph_memory_gib"),
            buckets=int(figure("buckets")),
            incumbent=candidate == self.spec.baseline or seen is not predicted,
            doubt=_DOUBT if self.spec.mode == "measure" and seen is predicted else 0.0,
            misses=predicted.unwarmed_shapes or 0,
        )

    def _surprise(self, candidate: Candidate) -> float:
        """How far starts overrule the model. A few cannot resolve 1%, so within the noise they do not."""
        pairs = [(each, self.evidence.passed(each)) for each in (candidate, self.spec.baseline)]
        if candidate == self.spec.baseline or not all(trials for _, trials in pairs):
            return 1.0
        if not self.baseline.predicted.ok or pairs[0][1][0].result.source == "cpu":
            return 1.0
        own, base = (
            fmean(speeds(trials))
            / self.predictor.load_point(each, self.trial_loads[0]).output_tokens_per_second
            for each, trials in pairs
        )
        margin = 0.0 if self.spec.unmodelled else self._margin(*(len(trials) for _, trials in pairs))
        return own / base if abs(math.log(own / base)) > margin else 1.0

    def _margin(self, starts: int, other_starts: int) -> float:
        noises = filter(None, (self.evidence.noise, _ASSUMED_NOISE))
        return next(noises).margin(starts, other_starts)


def _failed(result: Result) -> Finding:
    how = "is predicted to fail" if result.source == "predicted" else "failed"
    return Finding(
        code=result.status,
        severity="error",
        message=f"It {how} ({result.status}). {result.error or ''}".strip(),
    )


def _compiles(predicted: Result, findings: Sequence[Finding], seen: Result | None) -> list[Finding]:
    """Shapes of the traffic that are not warmed. Only those that the release cannot warm are forgiven."""
    forgiven = any(found.code.endswith("_uncoverable") for found in findings)
    clean = not any(found.severity == "error" for found in findings)
    expected = predicted.unwarmed_shapes or 0
    if seen and (seen.unwarmed_shapes or 0) > expected:
        message = f"In a real start, {seen.unwarmed_shapes} of the traffic's shapes compiled ({seen.source})."
    elif expected and not (forgiven and clean):
        message = f"It never warms {expected} of this workload's shapes (predicted); each stalls traffic."
    else:
        return []
    return [Finding(code="traffic_unwarmed", severity="error", message=message, fix="Use one of the picks.")]
