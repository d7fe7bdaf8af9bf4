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
from autotune.core.traffic import TrialLoad, Workload
from autotune.engine.faults.avoid import likelier_faults
from autotune.predict.predictor import Predictor
from autotune.safety.verdict import SafetyChecker
from autotune.search.harm.forwards import time_ratio
from autotune.search.harm.worst_case import HarmCheck
from autotune.search.picks.light_load import LightLoads
from autotune.search.picks.rules import NEARLY, SLOWEST, Objectives, SlowdownLimit
from autotune.search.rate.sustained import SustainedRates
from autotune.search.trials.history import TrialHistory, speeds
from autotune.search.trials.significance import Noise

_ASSUMED_NOISE = Noise(
    0.03, 30
)  # until a config has run twice; high, so that luck seldom overrules the model
_SLOWEST_BY_LUCK = 0.9  # of the baseline's speed: below it, starts count however noisy the host
_LOOSER_BOUNDS = (0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.75)
_UNTRIED_MARGIN = 0.003  # so that the next calibration does not undo a trial that only just met a rule


@dataclass(frozen=True)
class Evaluation:
    predicted: Result  # with the pre-flight findings
    unsafe: tuple[Finding, ...]
    fails: bool  # it did not start, or is predicted not to
    objectives: Objectives | None  # None if it is predicted not to start


class Evaluator:
    def __init__(
        self,
        predictor: Predictor,
        spec: Spec,
        history: TrialHistory,
        trial_loads: Sequence[TrialLoad] = (),
        workload: Workload | None = None,
    ) -> None:
        """`workload` is the whole one, where the predictor has a sample."""
        self._workload = workload or predictor.workload
        self.predictor, self.spec, self.history, self.trial_loads = predictor, spec, history, trial_loads
        self.light, self.harm = LightLoads(predictor, spec), HarmCheck(predictor, spec)
        self._evaluations: dict[str, Evaluation] = {}
        self._safety = SafetyChecker(predictor)

    @cached_property
    def baseline(self) -> Evaluation:
        return self.evaluate(self.spec.baseline)

    @cached_property
    def rates(self) -> SustainedRates:
        return SustainedRates(self.spec, self._workload, self.predictor.calibration)

    def keeps_targets(self, candidate: Candidate) -> bool:
        return not self.spec.has_targets or self.rates.keeps_targets(candidate)

    def evaluate(self, candidate: Candidate) -> Evaluation:
        if (identity := candidate.id) not in self._evaluations:
            self._evaluations[identity] = self._evaluate(candidate)
        return self._evaluations[identity]

    @property
    def knows_harm(self) -> bool:
        return self.baseline.predicted.ok and not self.spec.unmodelled

    @cached_property
    def limits(self) -> list[SlowdownLimit]:
        """The bound on any traffic and, for when no config keeps it, looser ones and one on the workload."""
        own = "at most 10% slower per token than the baseline at every load of this workload"
        light = SlowdownLimit(self.slowdown, SLOWEST, "slowdown", own, "light_load_rule_dropped")
        asked, baseline = self.spec.max_slowdown, self.baseline.objectives
        if not (baseline and self.knows_harm and asked < 1):
            return [light]

        def bound(share: float, dropped: str = "", least: float = 0.0) -> SlowdownLimit:
            words = f"at most {100 * share:g}% slower than the baseline on any steady traffic"
            return SlowdownLimit(self._worst_ratio, time_ratio(share), "worst_ratio", words, dropped, least)

        faultless = self.evaluate(self.harm.faultless.candidate).objectives or baseline
        least = NEARLY * min(baseline.throughput, faultless.throughput)
        looser = (bound(each, least=least) for each in _LOOSER_BOUNDS if each > asked)
        return [bound(asked, "slowdown_bound_dropped"), *looser, light]

    def _worst_ratio(self, candidate: Candidate) -> float:
        if candidate == self.spec.baseline:
            return 1.0
        most, ratio = time_ratio(self.spec.max_slowdown), self.harm.ratio(candidate)
        if ratio <= most and not self.harm.bounded_by_forwards(self.predictor.plan(candidate)):
            ratio = max(ratio, self.light.slowdown(candidate))  # other steps can also slow each token
        return max(ratio, self._measured_slowdown(candidate, most))

    def slowdown(self, candidate: Candidate) -> float:
        """Time per token over the baseline's at the worst load: the model's, unless trials showed worse."""
        if candidate == self.spec.baseline or not self.baseline.predicted.ok:
            return 1.0
        seen = self._measured_slowdown(candidate, SLOWEST)
        return seen or (1.0 if self.spec.unmodelled else self.light.slowdown(candidate))

    def _measured_slowdown(self, candidate: Candidate, most: float) -> float:
        """The worst ratio that trials showed, if it is past `most` by more than their noise; else 0."""
        own, others = self.history.passed(candidate), self.history.passed(self.spec.baseline)
        seen = [
            fmean(mine) / fmean(theirs)
            for load in range(len(self.trial_loads))
            if (mine := [t.mean for trial in own if (t := trial.result.loads[load].tpot_ms)])
            and (theirs := [t.mean for trial in others if (t := trial.result.loads[load].tpot_ms)])
        ]
        if seen and max(seen) > most * math.exp(self._margin(len(own), len(others))):
            return max(seen)
        return 0.0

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
        unsafe = (*verdict.unsafe, *self._likelier_faults(candidate, predicted))
        return Evaluation(predicted.but(findings=verdict.findings), unsafe, verdict.fails, objectives)

    def _likelier_faults(self, candidate: Candidate, predicted: Result) -> tuple[Finding, ...]:
        if candidate == self.spec.baseline or not (predicted.ok and self.knows_harm):
            return ()
        own = predicted.loads[0].preemptions or 0
        usual = self.baseline.predicted.loads[0].preemptions or 0
        if own > usual and self.baseline.fails:
            usual = own  # a server that does not start preempts nothing, and is no measure
        elif own > usual:
            usual = max(usual, self._faultless_preemptions)
        return likelier_faults(self.predictor.plan(candidate), self.harm.baseline, own, usual)

    @cached_property
    def _faultless_preemptions(self) -> int:
        """The settings that avoid a certain fault come first, whatever they do to the likely ones."""
        return self.predictor.replay(self.harm.faultless.candidate).preemptions

    def _objectives(self, candidate: Candidate, predicted: Result, seen: Result) -> Objectives:
        def figure(name: str) -> float:
            value = getattr(seen, name) if seen.source != "cpu" else None
            return float((getattr(predicted, name) if value is None else value) or 0)

        return Objectives(
            candidate=candidate,
            throughput=self._speed(candidate, predicted) * self._measured_over_predicted(candidate),
            warmup_seconds=figure("warmup_seconds"),
            graph_memory_gib=figure("graph_memory_gib"),
            buckets=int(figure("buckets")),
            incumbent=candidate == self.spec.baseline or seen is not predicted,
            margin=_UNTRIED_MARGIN if self.spec.mode == "measure" and seen is predicted else 0.0,
            misses=predicted.unwarmed_shapes or 0,
        )

    def _speed(self, candidate: Candidate, predicted: Result) -> float:
        if not self.spec.has_targets:
            return predicted.output_tokens_per_second or 0
        self.rates.remember(self.predictor, candidate, predicted)
        return self.rates.score(candidate)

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
        ran = fmean(speeds(pairs[0][1])) / fmean(speeds(pairs[1][1]))
        return own / base if abs(math.log(own / base)) > margin or ran < _SLOWEST_BY_LUCK else 1.0

    def _margin(self, starts: int, other_starts: int) -> float:
        return (self.history.noise or _ASSUMED_NOISE).margin(starts, other_starts)
