"""What the model and the trials so far say: the candidates, and the picks among them."""

from collections.abc import Callable, Sequence
from functools import cached_property

from autotune.core.outcome import Trial
from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad, Workload
from autotune.core.trial_job import Observation
from autotune.predict.calibration.calibrate import calibrate
from autotune.predict.predictor import Predictor
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.selection import Selection, select
from autotune.search.rate.sustained import SustainedRates
from autotune.search.rate.table import by_rate
from autotune.search.rate.trials import rate_point, rate_trial_load
from autotune.search.screening.fronts import PhaseFronts
from autotune.search.screening.screen import TrialFacts, screen
from autotune.search.screening.table import ScreenedTable, tabulate
from autotune.search.screening.variants import EngineVariant
from autotune.search.trials.history import TrialHistory


class Screener:
    """Screening takes seconds, so it is repeated only when a trial has changed what is worth listing."""

    def __init__(
        self,
        spec: Spec,
        predictor: Predictor,
        trial_loads: Sequence[TrialLoad] = (),
        announce: Callable[[str], object] = str,
        effort: float = 1.0,
        workload: Workload | None = None,
    ) -> None:
        """`workload` is the whole one, where the predictor has a sample."""
        self.workload = workload or predictor.workload
        self.spec, self.predictor, self.trial_loads = spec, predictor, tuple(trial_loads)
        self._announce, self._effort = announce, effort
        self._screened: dict[TrialFacts, list[PhaseFronts]] = {}

    @cached_property
    def rates(self) -> SustainedRates:
        """Before any trial."""
        return SustainedRates(self.spec, self.workload, self.predictor.calibration)

    def analyze(self, trials: Sequence[Trial] = ()) -> "StudyAnalysis":
        return StudyAnalysis(self, TrialHistory(self.spec.baseline, trials))

    def screened(self, predictor: Predictor, facts: TrialFacts) -> list[PhaseFronts]:
        if facts not in self._screened:
            self._screened[facts] = screen(predictor, self.spec, facts, self._effort, self._announce)
        return self._screened[facts]


class StudyAnalysis:
    """Each part is worked out when it is first asked for."""

    def __init__(self, screener: Screener, history: TrialHistory) -> None:
        self.spec, self.trial_loads, self.history = screener.spec, screener.trial_loads, history
        self._screener = screener

    @cached_property
    def predictor(self) -> Predictor:
        """Calibrated by the trials."""
        prior = self._screener.predictor
        seen = [Observation(each.candidate, each.result, self._sent(each)) for each in self.history.trials]
        return (
            prior.with_calibration(calibrate(prior, seen)) if any(each.result.ok for each in seen) else prior
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.predictor, self.spec, self.history, self.trial_loads, self._screener.workload)

    @cached_property
    def variant(self) -> EngineVariant:
        """The baseline's own traffic."""
        return EngineVariant(self.predictor, self.spec, self.spec.baseline)

    @cached_property
    def table(self) -> ScreenedTable:
        """Its `throughput` is the study's objective."""
        if not self.spec.has_targets:
            return self.step_table
        return by_rate(self.step_table, self.predictor, self.variant, self.evaluator.rates)

    @cached_property
    def step_table(self) -> ScreenedTable:
        """By step times at the load that the buckets were placed for."""
        seconds = self.variant.held_out.seconds(self.variant.plan, self.predictor.prices(self.spec.baseline))
        return tabulate(self._screener.screened(self.predictor, self._facts()), self.predictor, seconds)

    @cached_property
    def wanted(self) -> Selection:
        """The picks if everything could be started."""
        return select(self.evaluator, self.table)

    @cached_property
    def picked(self) -> Selection:
        if self.spec.mode == "measure":
            return select(self.evaluator, None)
        return Selection({}, []) if self.spec.unmodelled else self.wanted

    def _sent(self, trial: Trial) -> tuple[TrialLoad, ...]:
        if not (self.spec.has_targets and (point := rate_point(trial.result))):
            return self.trial_loads
        return *self.trial_loads, rate_trial_load(self._screener.rates, point.load.value or 0)

    def _facts(self) -> TrialFacts:
        results = [trial.result for trial in self.history.trials if trial.result.source == "measured"]
        return TrialFacts(
            cache_seen=self.predictor.is_calibrated(self.spec.baseline, "cache"),
            speed_seen=any(result.ok for result in results),
            can_stress=self.spec.mode == "measure" and self.spec.baseline.settings.device != "cpu",
            ran_out_of_memory=any(result.status == "out_of_memory" for result in results),
        )
