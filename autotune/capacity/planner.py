"""What one replica of a config sustains, and how soon a new one serves."""

from dataclasses import dataclass

from autotune.capacity.bursts import burst_factor, burst_factor_of_rates
from autotune.capacity.rate_search import RateSearch
from autotune.capacity.traffic import planning_workloads
from autotune.core.candidate import Candidate
from autotune.core.capacity import ReplicaCapacity, Targets
from autotune.core.messages.message import Message
from autotune.core.result import Result
from autotune.core.spec import Spec
from autotune.core.traffic import Workload
from autotune.predict.calibration.calibrate import Calibration
from autotune.predict.predictor import Predictor
from autotune.safety.verdict import decide
from autotune.workload.select import within_length


@dataclass(frozen=True)
class _Replica:
    predicted: Result
    search: RateSearch | None  # None if it cannot start


class Planner:
    """Picks are often the same candidate, and then share their replays."""

    def __init__(
        self, spec: Spec, workload: Workload, calibration: Calibration | None, effort: float
    ) -> None:
        self.workload = within_length(workload, spec.baseline.settings.max_model_len)
        self.replayed, self.notes = planning_workloads(self.workload, effort, spec.seed)
        self._predictor = Predictor(spec.model, self.replayed[0], calibration=calibration, seed=spec.seed)
        self._replicas: dict[str, _Replica] = {}

    def search(self, candidate: Candidate) -> RateSearch | None:
        return self._replica(candidate).search

    def is_calibrated(self, candidate: Candidate) -> bool:
        """Whether its speed was learnt from measurements."""
        return self.search(candidate) is not None and self._predictor.is_calibrated(candidate, "speed")

    def capacity(
        self, name: str, candidate: Candidate, known: Result | None, request_rate: float, targets: Targets
    ) -> ReplicaCapacity:
        """`known` is what the study found for this candidate."""
        settings, replica = candidate.settings, self._replica(candidate)
        device = "gaudi3" if settings.device == "cpu" else settings.device
        row = ReplicaCapacity(name=name, device=device, cards_per_replica=settings.tensor_parallel_size)
        measured = known if known and known.source == "measured" else None
        failed = measured if measured and not measured.ok else replica.predicted
        if not failed.ok or replica.search is None:
            text = f"It does not run ({failed.source}): {failed.error or failed.status}"
            return row.but(problem=Message("does_not_run", text, source=failed.source, status=failed.status))
        row = self._with_start(row, replica.predicted, measured).but(
            curve=replica.search.curve,
            output_tokens_per_request=float(self.workload.output_tokens.mean()),
            caveats=_caveats(name, replica.predicted, started=measured is not None),
        )
        return _with_rates(row, replica.search, replica.predicted, request_rate, targets)

    def _with_start(
        self, row: ReplicaCapacity, predicted: Result, measured: Result | None
    ) -> ReplicaCapacity:
        start = measured if measured and measured.startup_seconds is not None else predicted
        rates, times, ready = self.workload.rates, self.workload.arrival_seconds, start.startup_seconds or 0.0
        return row.but(
            ready_seconds=start.startup_seconds,
            ready_source=start.source_of("startup_seconds"),
            ready_range=start.intervals.get("startup_seconds"),
            burst_factor=burst_factor_of_rates(rates, ready) if rates else burst_factor(times, ready),
        )

    def _replica(self, candidate: Candidate) -> _Replica:
        if candidate.id not in self._replicas:
            predictor, search = self._predictor, None
            predicted = predictor.evaluate(candidate)
            if predicted.ok and (saturation := predicted.loads[0].requests_per_second):
                accepted = [within_length(part, candidate.settings.max_model_len) for part in self.replayed]
                plan, law = predictor.plan(candidate), predictor.law(candidate)
                search = RateSearch(accepted, plan, law, saturation, predictor.seed)
            self._replicas[candidate.id] = _Replica(predicted, search)
        return self._replicas[candidate.id]


def _with_rates(
    row: ReplicaCapacity, search: RateSearch, predicted: Result, request_rate: float, targets: Targets
) -> ReplicaCapacity:
    rate = search.rate_for_fleet(request_rate, targets)
    if rate is None:
        nearest = search.nearest_targets(targets)
        text = f"The targets are impossible, even on a nearly idle replica. The nearest possible: {nearest}."
        return row.but(problem=Message("targets_impossible", text), nearest_targets=nearest)
    speeds, speed = predicted.intervals["output_tokens_per_second"], predicted.output_tokens_per_second or 1.0
    low, high = (search.rate_at_speed(targets, end / speed) for end in (speeds.low, speeds.high))
    return row.but(
        requests_per_second=rate,
        requests_per_second_low=low and min(low, rate),
        requests_per_second_high=max(high or rate, rate),
        limited_by=search.limit(rate, targets),
        at_capacity=search.point(rate),
    )


def _caveats(name: str, predicted: Result, *, started: bool) -> tuple[Message, ...]:
    unsafe = () if started else decide(predicted.findings).unsafe
    return (
        # No rate rests on the graph memory.
        *(caveat for caveat in predicted.caveats if caveat.code != "graph_memory_uncalibrated"),
        *(Message("predicted_error", f"{name}: {f.message}", config=name, finding=f.code) for f in unsafe),
    )
