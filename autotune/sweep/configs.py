"""A candidate with the best figures known for it, its gain, and how it was checked."""

import math

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.outcome import ConfigSummary, Gain
from autotune.core.result import Interval, Result
from autotune.core.traffic import Traffic
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import strategy_of
from autotune.predict.replay.run import shapes_depend_on_buckets
from autotune.search.picks.light_load import load_curve
from autotune.search.picks.remarks import idle_buckets, limits, slower_at_light_load
from autotune.search.screening.histogram import split
from autotune.search.trials.significance import predicted_gain
from autotune.sweep.analysis import StudyAnalysis

_SPEED = "output_tokens_per_second"


class Describer:
    def __init__(self, view: StudyAnalysis) -> None:
        self.view, self.spec, self.timed = view, view.spec, view.spec.times_throughput
        self._held_out = split(view.predictor.workload)[1]
        self._described: dict[str, ConfigSummary] = {}

    def config(self, name: str, candidate: Candidate) -> ConfigSummary:
        if candidate.id not in self._described:
            self._described[candidate.id] = self._describe(candidate)
        return self._described[candidate.id].but(name=name)

    def _describe(self, candidate: Candidate) -> ConfigSummary:
        view, assessed = self.view, self.view.judge.assess(candidate)
        predicted = view.on_trial_loads(candidate) if self.timed else assessed.predicted
        if predicted.ok:
            predicted = predicted.but(
                loads=(predicted.loads[0], *load_curve(view.predictor, self.spec, candidate))
            )
        seen = view.evidence.result(candidate, is_baseline=candidate == self.spec.baseline)
        result = self._completed(candidate, seen, predicted) if seen else predicted
        return ConfigSummary(
            name="",
            candidate=candidate,
            strategy=_strategy(candidate),
            result=result,
            predicted=predicted if seen else None,
            gain=self.gain(candidate) if result.ok else None,
            unsafe=assessed.unsafe,
            remarks=self._remarks(candidate) if predicted.ok else (),
            starts=sum(trial.attempts for trial in view.evidence.of(candidate)),
            checked=self._checked(candidate, result),
        )

    def _completed(self, candidate: Candidate, seen: Result, predicted: Result) -> Result:
        """What a start cannot show is filled in from the model, and marked so."""
        if not (seen.ok and predicted.ok):
            return seen
        names = ["padding_share"] if seen.source == "measured" else []
        names += [] if self.timed else [_SPEED, "ttft_ms", "tpot_ms"]
        intervals = {name: span for name, span in predicted.intervals.items() if name.split(".")[0] in names}
        evidence, speed = self.view.evidence, seen.output_tokens_per_second
        if self.timed and evidence.noise and speed:
            starts = len(evidence.counted(candidate, is_baseline=candidate == self.spec.baseline))
            spread = math.exp(evidence.noise.margin(starts, math.inf))
            intervals[_SPEED] = Interval(low=speed / spread, high=speed * spread)
        return seen.but(
            **{name: getattr(predicted, name) for name in names},
            sources=seen.sources | dict.fromkeys(names, "predicted"),
            intervals=intervals,
            caveats=() if self.timed else predicted.caveats,
        )

    def gain(self, candidate: Candidate) -> Gain:
        view, baseline = self.view, self.spec.baseline
        seen = view.evidence.result(candidate) if self.timed else None
        source = seen.source if seen else "predicted"
        if candidate == baseline:
            return Gain(value=0, low=0, high=0, source=source)
        if seen:
            return view.evidence.gain(candidate, baseline) or Gain(source=source)
        own, base = (
            view.judge.assess(each).predicted.output_tokens_per_second for each in (candidate, baseline)
        )
        if not own or not base or self.spec.unmodelled:
            return Gain()
        return predicted_gain(
            own / base - 1, self._held_out_speed(candidate) / self._held_out_speed(baseline) - 1
        )

    def _held_out_speed(self, candidate: Candidate) -> float:
        """Without compile stalls, whose weight depends on how long the trace happens to be."""
        played = self.view.predictor.replay(candidate, workload=self._held_out)
        return played.output_tokens / max(played.seconds - played.stall_seconds, played.busy_seconds)

    def _remarks(self, candidate: Candidate) -> tuple[Message, ...]:
        view, starts = self.view, self.view.evidence.of(candidate)
        remarks = [
            Message(
                "failed_once",
                f"One of its {len(starts)} starts ended as {trial.result.status} (trial {trial.number}).",
                status=trial.result.status,
                trial=trial.number,
            )
            for trial in starts
            if not trial.result.ok and not view.evidence.failure(candidate)
        ]
        if not self.spec.unmodelled:
            remarks += idle_buckets(
                view.predictor, plan := view.predictor.plan(candidate), self._traffic(plan)
            )
            remarks += limits(view.predictor, view.judge.assess(candidate))
            remarks += slower_at_light_load(view.judge.light, candidate)
        return tuple(remarks)

    def _traffic(self, plan: BucketPlan) -> Traffic:
        """The baseline's replay serves wherever the buckets change no step."""
        setting, load = self.view.setting, self.spec.load
        alike = (
            len(
                {
                    (each.candidate.settings, each.kv_blocks, each.contiguous_pa)
                    for each in (plan, setting.plan)
                }
            )
            == 1
        )
        if alike and not any(shapes_depend_on_buckets(each, load) for each in (plan, setting.plan)):
            return setting.whole.traffic
        return self.view.predictor.replay(plan.candidate).traffic

    def _checked(self, candidate: Candidate, result: Result) -> Message:
        assessed, passed = self.view.judge.assess(candidate), self.view.evidence.passed(candidate)
        said = []
        if assessed.predicted.ok and not self.spec.unmodelled:
            missed = assessed.predicted.unwarmed_shapes or "none"
            said.append(f"In a replay of the workload, {missed} of its own shapes went unwarmed (predicted).")
        if not passed:
            return Message("not_started", " ".join([*said, "It has not run on a card."]))
        where = "on a CPU, never on a Gaudi card" if result.source == "cpu" else "on a Gaudi card"
        times = "once" if len(passed) == 1 else f"{len(passed)} times"
        said.append(f"It ran {times} {where}, under the {self.spec.launcher.benchmark} benchmark.")
        said += ["Its largest buckets ran with the cache full."] * result.stressed
        return Message("started", " ".join(said), times=len(passed), stressed=result.stressed)


def _strategy(candidate: Candidate) -> Strategy:
    try:
        return strategy_of(candidate)
    except InputError:
        return "lin"  # the release refuses the name, and the config's result says so
