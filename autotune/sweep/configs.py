"""A candidate with the best figures known for it, its gain, and how it was checked."""

import math

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary, Gain, WorstCase
from autotune.core.result import Interval, Result
from autotune.core.traffic import Traffic
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import strategy_of
from autotune.predict.replay.run import shapes_depend_on_buckets
from autotune.safety.verdict import hazard_remarks
from autotune.search.harm.worst_case import schedule_of
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.light_load import load_curve
from autotune.search.picks.remarks import idle_buckets, limits, predicted_cache_size, slower_at_light_load
from autotune.search.screening.settings import changed_settings
from autotune.search.screening.variants import EngineVariant, avoided_faults
from autotune.search.trials.gains import Gains

_SPEED = "output_tokens_per_second"


class ConfigSummarizer:
    def __init__(self, evaluator: Evaluator, baseline: EngineVariant) -> None:
        self.evaluator, self.baseline, self.timed = evaluator, baseline, evaluator.spec.times_throughput
        self.spec, self.predictor, self.history = evaluator.spec, evaluator.predictor, evaluator.history
        self._gains = Gains(evaluator)
        self._summaries: dict[str, ConfigSummary] = {}

    def summary(self, name: str, candidate: Candidate) -> ConfigSummary:
        if candidate.id not in self._summaries:
            self._summaries[candidate.id] = self._summarize(candidate)
        return self._summaries[candidate.id].but(name=name)

    def _summarize(self, candidate: Candidate) -> ConfigSummary:
        evaluation = self.evaluator.evaluate(candidate)
        predicted = self.evaluator.on_trial_loads(candidate) if self.timed else evaluation.predicted
        if predicted.ok:
            predicted = predicted.but(
                loads=(predicted.loads[0], *load_curve(self.predictor, self.spec, candidate))
            )
        seen = self.history.result(candidate)
        result = self._completed(candidate, seen, predicted) if seen else predicted
        compared = predicted.ok and self.evaluator.knows_harm and candidate != self.spec.baseline
        worst_case = self.evaluator.harm.worst_case(candidate) if compared else None
        gain = self._gains.of(candidate) if result.ok else None
        remarks = self._remarks(candidate, worst_case) if predicted.ok else ()
        started = self.history.gain(candidate) if candidate != self.spec.baseline else None
        return ConfigSummary(
            name="",
            candidate=candidate,
            strategy=_strategy(candidate),
            result=result,
            predicted=predicted if seen else None,
            gain=gain,
            workload_gains=self._gains.by_workload(candidate) if result.ok else {},
            unsafe=evaluation.unsafe,
            remarks=(*_seemed_slower(started), *remarks),
            starts=sum(trial.attempts for trial in self.history.of(candidate)),
            checked=self._checked(candidate, result),
            worst_case=worst_case,
        )

    def _completed(self, candidate: Candidate, seen: Result, predicted: Result) -> Result:
        """What a trial cannot show is filled in from the model, and marked so."""
        if not (seen.ok and predicted.ok):
            return seen
        names = ["padding_share"] if seen.source == "measured" else []
        names += [] if self.timed else [_SPEED, "ttft_ms", "tpot_ms"]
        intervals = {name: span for name, span in predicted.intervals.items() if name.split(".")[0] in names}
        history, speed = self.history, seen.output_tokens_per_second
        if self.timed and history.noise and speed:
            starts = len(history.counted(candidate))
            spread = math.exp(history.noise.margin(starts, math.inf))
            intervals[_SPEED] = Interval(low=speed / spread, high=speed * spread)
        return seen.but(
            **{name: getattr(predicted, name) for name in names},
            sources=seen.sources | dict.fromkeys(names, "predicted"),
            intervals=intervals,
            caveats=() if self.timed else predicted.caveats,
        )

    def _remarks(self, candidate: Candidate, worst_case: WorstCase | None) -> tuple[Message, ...]:
        starts = self.history.of(candidate)
        remarks = [
            Message(
                "failed_once",
                f"One of its {len(starts)} starts ended as {trial.result.status} (trial {trial.number}).",
                status=trial.result.status,
                trial=trial.number,
            )
            for trial in starts
            if not trial.result.ok and not self.history.failure(candidate)
        ]
        findings = self.evaluator.evaluate(candidate).predicted.findings
        if candidate != self.spec.baseline and candidate not in self.spec.configs.values():
            remarks += avoided_faults(self.spec.baseline, self.spec.space, candidate)
            remarks += predicted_cache_size(self.predictor, self.spec.baseline, candidate)
            if self.spec.space.tune_settings:
                remarks += changed_settings(self.evaluator.harm.faultless, self.predictor.plan(candidate))
        remarks += hazard_remarks(
            each for each in findings if not each.kind.unavoidable
        )  # `limits` has those
        if not self.spec.unmodelled:
            plan = self.predictor.plan(candidate)
            remarks += idle_buckets(self.predictor, plan, self._traffic(plan))
            remarks += limits(self.predictor, plan, self.evaluator.evaluate(candidate))
        if worst_case and not worst_case.within_bound:
            remarks += slower_at_light_load(self.evaluator.light, candidate)
        return tuple(remarks)

    def _traffic(self, plan: BucketPlan) -> Traffic:
        """The baseline's replay serves wherever the buckets change no step."""
        plans = plan, self.baseline.plan
        alike = schedule_of(plan) == schedule_of(self.baseline.plan)
        if alike and not any(shapes_depend_on_buckets(each, self.spec.load) for each in plans):
            return self.baseline.whole.traffic
        return self.predictor.replay(plan.candidate).traffic

    def _checked(self, candidate: Candidate, result: Result) -> Message:
        evaluation, passed = self.evaluator.evaluate(candidate), self.history.passed(candidate)
        said = []
        if evaluation.predicted.ok and not self.spec.unmodelled:
            missed = evaluation.predicted.unwarmed_shapes or "none"
            said.append(f"In a replay of the workload, {missed} of its own shapes went unwarmed (predicted).")
        if not passed:
            return Message("not_started", " ".join([*said, "It has not run on a card."]))
        where = "on a CPU, never on a Gaudi card" if result.source == "cpu" else "on a Gaudi card"
        times = "once" if len(passed) == 1 else f"{len(passed)} times"
        said.append(f"It ran {times} {where}, under the {self.spec.launcher.benchmark} benchmark.")
        said += ["Its largest buckets ran with the cache full."] * result.stressed
        return Message("started", " ".join(said), times=len(passed), stressed=result.stressed)


def _seemed_slower(gain: Gain | None) -> list[Message]:
    """For its preset, and for a study whose gain is predicted because its starts timed something else."""
    if not (gain and gain.value and gain.seems_slower) or gain.source != "measured":
        return []
    doubt = f": {gain.words}. {gain.advice}" if gain.undecided else "."
    text = f"It ran {-gain.value:.0%} slower than the baseline ({gain.source}){doubt}"
    return [Message("seemed_slower", text, gain=gain.value)]


def _strategy(candidate: Candidate) -> Strategy:
    try:
        return strategy_of(candidate)
    except InputError:
        return "lin"  # the release refuses the name, and the config's result says so
