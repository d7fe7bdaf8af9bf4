"""The rate searches of a study's configs. A sweep and a plan both ask here."""

from functools import cached_property

from autotune.core.candidate import Candidate
from autotune.core.capacity import Targets
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.traffic import Workload
from autotune.engine.variables import skips_warmup
from autotune.predict.calibration.calibrate import Calibration
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import replay
from autotune.search.rate.rate_search import ROUGH_TOLERANCE, RateSearch
from autotune.search.rate.traffic import planning_workloads
from autotune.workload.select import within_length
from autotune.workload.stream import in_arrival_order

EFFORT = 150e6  # tokens in one replay: about 60,000 chat requests
_PART_EFFORT = 10e6
_SCORE_TOLERANCE = 0.01
_MOST_LEVERAGE = 5.0  # a latency that hardly rises with the rate is no guide


class SustainedRates:
    """Picks are often the same candidate, and then share their replays."""

    def __init__(
        self,
        spec: Spec,
        workload: Workload,
        calibration: Calibration | None,
        effort: float = EFFORT,
        tolerance: float = _SCORE_TOLERANCE,
    ) -> None:
        self.spec, self.workload = spec, within_length(workload, spec.baseline.settings.max_model_len)
        self.mixed = in_arrival_order(self.workload, spec.seed)
        self.replayed, self.notes = planning_workloads(self.mixed, effort, spec.seed)
        self.predictor = Predictor(spec.model, self.replayed[0], calibration=calibration, seed=spec.seed)
        self._tolerance = tolerance
        self._results: dict[str, Result] = {}
        self._searches: dict[str, RateSearch] = {}

    def on(self, workload: Workload) -> "SustainedRates":
        """For a part of the workload, whose rates are less sure anyway."""
        return SustainedRates(self.spec, workload, self.predictor.calibration, _PART_EFFORT, ROUGH_TOLERANCE)

    def remember(self, predictor: Predictor, candidate: Candidate, predicted: Result) -> None:
        """Saves a replay, where another predictor has made the very same."""
        if predictor.workload is self.replayed[0] and predictor.load == self.predictor.load:
            self._results.setdefault(candidate.id, predicted)

    def full_queue(self, candidate: Candidate) -> Result:
        if (identity := candidate.id) not in self._results:
            self._results[identity] = self.predictor.evaluate(candidate)
        return self._results[identity]

    def search(self, candidate: Candidate) -> RateSearch | None:
        """None if it cannot start. Stalls that stand in for a warm-up end, so they set no rate."""
        identity, predicted, predictor = candidate.id, self.full_queue(candidate), self.predictor
        if identity not in self._searches and predicted.ok:
            accepted = [within_length(part, candidate.settings.max_model_len) for part in self.replayed]
            plan, law = predictor.plan(candidate), predictor.law(candidate)
            full = predicted.loads[0]
            if skips_warmup(candidate):
                law = law._replace(compile=0)
                full = replay(accepted[0], plan, law, predictor.load, seed=predictor.seed).point
            saturation = full.requests_per_second or 0.0
            self._searches[identity] = RateSearch(accepted, plan, law, saturation, predictor.seed)
        return self._searches.get(identity)

    def rate(self, candidate: Candidate) -> float | None:
        """Within the study's targets. None if it cannot keep them."""
        search = self.search(candidate)
        return search.highest_rate(self.spec.targets) if search else None

    def score(self, candidate: Candidate) -> float:
        """Nearly `rate`, in about one replay. It also ranks configs that cannot keep the targets."""
        if not (search := self.search(candidate)):
            return 0.0
        rate, saturation, slope = self._usual
        guess = rate * (search.saturation / saturation) ** min(self.leverage, 2)
        return search.estimate(self.spec.targets, guess, slope, self._tolerance)

    def keeps_targets(self, candidate: Candidate) -> bool:
        search = self.search(candidate)
        return search is not None and self.score(candidate) >= search.idle_rate

    def nearest_targets(self) -> Targets | None:
        """The least loosening of the targets that a config which was asked about could keep."""
        targets = self.spec.targets
        searches = self._searches.values()
        best = max(searches, key=lambda each: each.estimate(targets, 0) / each.idle_rate, default=None)
        return best.nearest_targets(targets, digits=2) if best else None

    def rate_range(self, candidate: Candidate, targets: Targets, rate: float) -> tuple[float | None, float]:
        """Around `rate`, at both ends of the predicted speed. At the slow one there may be none."""
        predicted, search = self.full_queue(candidate), self._searches[candidate.id]
        span, speed = predicted.intervals["output_tokens_per_second"], predicted.output_tokens_per_second or 1
        low, high = (search.rate_at_speed(targets, end / speed) for end in (span.low, span.high))
        return low and min(low, rate), max(high or rate, rate)

    @cached_property
    def leverage(self) -> float:
        """The rate grows as this power of the speed: quicker steps also leave more room below a target."""
        rate, saturation, slope = self._usual
        return 1.0 if rate >= saturation else min(1 + 1 / slope, _MOST_LEVERAGE)

    @cached_property
    def _usual(self) -> tuple[float, float, float]:
        """The baseline's rate, its full queue's, and the slope of its latency at the first."""
        if not (search := self.search(self.spec.baseline)):
            return 1.0, 1.0, 1.0
        targets = self.spec.targets
        rate = max(search.estimate(targets, search.saturation / 2), search.idle_rate)
        return rate, search.saturation, search.slope(rate, targets)
