"""What the model and the starts so far say: the candidates, and the picks among them."""

from collections.abc import Callable, Sequence
from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad
from autotune.core.trial_job import Observation
from autotune.predict.calibration.calibrate import calibrate
from autotune.predict.predictor import Predictor
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.selection import Selection, select
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.histogram import light_concurrencies
from autotune.search.screening.screen import Knowledge, screen
from autotune.search.screening.table import ScreenedTable, tabulate
from autotune.search.screening.variants import EngineVariant
from autotune.search.trials.history import TrialHistory


class Screener:
    """Screening takes seconds, so it is repeated only when a start has changed what is worth listing."""

    def __init__(
        self,
        spec: Spec,
        predictor: Predictor,
        trial_loads: Sequence[TrialLoad] = (),
        say: Callable[[str], object] = str,
        effort: float = 1.0,
    ) -> None:
        self.spec, self.predictor, self.trial_loads = spec, predictor, tuple(trial_loads)
        self._say, self._effort = say, effort
        self._screened: dict[Knowledge, list[PhaseFronts]] = {}

    def view(self, trials: Sequence[Trial] = ()) -> "StudyAnalysis":
        return StudyAnalysis(self, TrialHistory(trials))

    def families(self, predictor: Predictor, knowledge: Knowledge) -> list[PhaseFronts]:
        if knowledge not in self._screened:
            self._screened[knowledge] = screen(predictor, self.spec, knowledge, self._effort, self._say)
        return self._screened[knowledge]


class StudyAnalysis:
    """Each part is worked out when it is first asked for."""

    def __init__(self, scout: Screener, evidence: TrialHistory) -> None:
        self.scout, self.spec, self.evidence = scout, scout.spec, evidence

    @cached_property
    def predictor(self) -> Predictor:
        start, trial_loads = self.scout.predictor, self.scout.trial_loads
        seen = [Observation(each.candidate, each.result, trial_loads) for each in self.evidence.trials]
        return (
            start.with_calibration(calibrate(start, seen)) if any(each.result.ok for each in seen) else start
        )

    @cached_property
    def judge(self) -> Evaluator:
        return Evaluator(self.predictor, self.spec, self.evidence, self.scout.trial_loads)

    @cached_property
    def setting(self) -> EngineVariant:
        """The baseline's own traffic."""
        loads = light_concurrencies(self.predictor.workload, self.spec.baseline.settings.max_num_seqs)
        return EngineVariant(self.predictor, self.spec.baseline, loads, self.spec.seed)

    @cached_property
    def table(self) -> ScreenedTable:
        seconds = self.setting.held_out.seconds(self.setting.plan, self.predictor.prices(self.spec.baseline))
        return tabulate(self.scout.families(self.predictor, self._knowledge()), self.predictor, seconds)

    @cached_property
    def wanted(self) -> Selection:
        """The picks if everything could be started."""
        return select(self.judge, self.table)

    @cached_property
    def picked(self) -> Selection:
        if self.spec.mode == "measure":
            return select(self.judge, None)
        return Selection({}, []) if self.spec.unmodelled else self.wanted

    def on_trial_loads(self, candidate: Candidate) -> Result:
        """The prediction for the very requests that a start is sent."""
        predicted = self.judge.assess(candidate).predicted
        if not predicted.ok or not self.scout.trial_loads:
            return predicted
        points = tuple(
            self.predictor.load_point(candidate, trial_load) for trial_load in self.scout.trial_loads
        )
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

    def _knowledge(self) -> Knowledge:
        results = [trial.result for trial in self.evidence.trials if trial.result.source == "measured"]
        fits = self.predictor.fits_for(self.predictor.prices(self.spec.baseline).deployment)
        return Knowledge(
            cache_seen="cache" in fits,
            speed_seen=any(result.ok for result in results),
            can_stress=self.spec.mode == "measure" and self.spec.baseline.settings.device != "cpu",
            ran_out_of_memory=any(result.status == "out_of_memory" for result in results),
        )
