"""One candidate's exact figures and safety: a full replay, checked against its trials."""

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
from autotune.predict.predictor import Predictor
from autotune.safety.verdict import SafetyChecker
from autotune.search.picks.light_load import LightLoads
from autotune.search.picks.rules import SLOWEST, Objectives
from autotune.search.trials.history import TrialHistory, speeds
from autotune.search.trials.significance import Noise

_ASSUMED_NOISE = Noise(
    0.03, 30
)  # until a config has run twice; high, so that luck seldom overrules the model
_UNTRIED_MARGIN = 0.003  # so that the next calibration does not undo a trial that only just met a rule


@dataclass(frozen=True)
class Evaluation:
    predicted: Result  # with the pre-flight findings
    unsafe: tuple[Finding, ...]
    fails: bool  # it did not start, or is predicted not to
    objectives: Objectives | None  # None if it is predicted not to start


class Evaluator:
    def __init__(
        self, predictor: Predictor, spec: Spec, history: TrialHistory, trial_loads: Sequence[TrialLoad] = ()
    ) -> None:
        self.predictor, self.spec, self.history, self.trial_loads = predictor, spec, history, trial_loads
        self.light = LightLoads(predictor, spec)
        self._evaluations: dict[str, Evaluation] = {}
        self._safety = SafetyChecker(predictor)

    @cached_property
    def baseline(self) -> Evaluation:
        return self.evaluate(self.spec.baseline)

    def evaluate(self, candidate: Candidate) -> Evaluation:
        if (identity := candidate.id) not in self._evaluations:
            self._evaluations[identity] = self._evaluate(candidate)
        return self._evaluations[identity]

    def slowdown(self, candidate: Candidate) -> float:
        """Time per token over the baseline's at the worst load: the model's, unless trials showed worse."""
        if candidate == self.spec.baseline or not self.baseline.predicted.ok:
            return 1.0
        own, others = self.history.passed(candidate), self.history.passed(self.spec.baseline)
        seen = [
            fmean(mine) / fmean(theirs)
            for load in range(len(self.trial_loads))
            if (mine := [t.mean for trial in own if (t := trial.result.loads[load].tpot_ms)])
            and (theirs := [t.mean for trial in others if (t := trial.result.loads[load].tpot_ms)])
        ]
        if seen and max(seen) > SLOWEST * math.exp(self._margin(len(own), len(others))):
            return max(seen)
        return 1.0 if self.spec.unmodelled else self.light.slowdown(candidate)

    def on_trial_loads(self, candidate: Candidate) -> Result:
        """The prediction for the very requests that a trial is sent."""
        predicted = self.evaluate(candidate).predicted
        if not predicted.ok or not self.trial_loads:
            return predicted
        points = tuple(self.predictor.load_point(candidate, each) for each in self.trial_loads)
        name, speed = "output_tokens_per_second", points[0].output_tokens_per_second
        whole, scale = predicted.intervals[name], speed / (predicted.output_tokens_per_second or speed)
        kept = {
            key: span for key, span in predicted.intervals.items() if not key.startswith(("ttft", "tpot"))
        }
        return predicted.but(
            output_tokens_per_second=speed,
            ttft_ms=points[0].ttft_ms,
            tpot_ms=points[0].tpot_ms,
            loads=points,
            intervals=kept | {name: whole.but(low=whole.low * scale, high=whole.high * scale)},
        )

    def _evaluate(self, candidate: Candidate) -> Evaluation:
        predicted, seen = self.predictor.evaluate(candidate), self.history.result(candidate)
        verdict = self._safety.verdict(candidate, predicted, seen, self.history.failure(candidate))
        known = seen if seen and seen.ok else predicted
        objectives = self._objectives(candidate, predicted, known) if predicted.ok else None
        return Evaluation(predicted.but(findings=verdict.findings), verdict.unsafe, verdict.fails, objectives)

    def _objectives(self, candidate: Candidate, predicted: Result, seen: Result) -> Objectives:
        def figure(name: str) -> float:
            value = getattr(seen, name) if seen.source != "cpu" else None
            return float((getattr(predicted, name) if value is None else value) or 0)

        return Objectives(
            candidate=candidate,
            throughput=(predicted.output_tokens_per_second or 0) * self._measured_over_predicted(candidate),
            warmup_seconds=figure("warmup_seconds"),
            graph_memory_gib=figure("graph_memory_gib"),
            buckets=int(figure("buckets")),
            incumbent=candidate == self.spec.baseline or seen is not predicted,
            margin=_UNTRIED_MARGIN if self.spec.mode == "measure" and seen is predicted else 0.0,
            misses=predicted.unwarmed_shapes or 0,
        )

    def _measured_over_predicted(self, candidate: Candidate) -> float:
        """How far trials overrule the model. A few cannot resolve 1%, so within the noise they do not."""
        pairs = [(each, self.history.passed(each)) for each in (candidate, self.spec.baseline)]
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
        return (self.history.noise or _ASSUMED_NOISE).margin(starts, other_starts)
