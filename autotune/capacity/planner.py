"""What one replica of a config sustains, and how soon a new one serves."""

from autotune.capacity.bursts import burst_factor, burst_factor_of_rates
from autotune.capacity.comparisons import precision_of
from autotune.core.candidate import Candidate
from autotune.core.capacity import ReplicaCapacity, Targets
from autotune.core.messages.message import Message
from autotune.core.result import Interval, Result
from autotune.engine.variables import skips_warmup
from autotune.safety.verdict import decide
from autotune.search.rate.rate_search import RateSearch
from autotune.search.rate.sustained import SustainedRates


class Planner:
    def __init__(self, rates: SustainedRates, curves: SustainedRates | None = None) -> None:
        """`curves` may be a quicker search, for the latency curves alone."""
        self._curves = curves or rates
        self.rates, self.workload = rates, rates.workload

    def is_calibrated(self, candidate: Candidate) -> bool:
        """Whether its speed was learnt from measurements."""
        return self.rates.full_queue(candidate).ok and self.rates.predictor.is_calibrated(candidate, "speed")

    def capacity(
        self, name: str, candidate: Candidate, known: Result | None, request_rate: float, targets: Targets
    ) -> ReplicaCapacity:
        """`known` is what the study found for this candidate."""
        settings, predicted = candidate.settings, self.rates.full_queue(candidate)
        search, precision = self.rates.search(candidate), precision_of(candidate, self.rates.spec.model)
        device = "gaudi3" if settings.device == "cpu" else settings.device
        row = ReplicaCapacity(
            name=name, device=device, cards_per_replica=settings.tensor_parallel_size, precision=precision
        )
        measured = known if known and known.source == "measured" else None
        failed = measured if measured and not measured.ok else predicted
        if not failed.ok or search is None:
            text = f"It does not run ({failed.source}): {failed.error or failed.status}"
            return row.but(problem=Message("does_not_run", text, source=failed.source, status=failed.status))
        if skips_warmup(candidate):
            row = row.but(stall_seconds=predicted.loads[0].stall_seconds or 0.0)
        row = self._with_start(row, predicted, measured).but(
            curve=(self._curves.search(candidate) or search).curve,
            output_tokens_per_request=float(self.workload.output_tokens.mean()),
            caveats=_caveats(name, predicted, started=measured is not None),
        )
        return self._with_rates(row, candidate, search, request_rate, targets)

    def _with_start(
        self, row: ReplicaCapacity, predicted: Result, measured: Result | None
    ) -> ReplicaCapacity:
        start = measured if measured and measured.startup_seconds is not None else predicted
        rates, times, stalls = self.workload.rates, self.workload.arrival_seconds, row.stall_seconds
        ready, span = (start.startup_seconds or 0.0) + stalls, start.intervals.get("startup_seconds")
        return row.but(
            ready_seconds=None if start.startup_seconds is None else ready,
            ready_source="predicted" if stalls else start.source_of("startup_seconds"),
            ready_range=span and Interval(low=span.low + stalls, high=span.high + stalls),
            burst_factor=burst_factor_of_rates(rates, ready) if rates else burst_factor(times, ready),
        )

    def _with_rates(
        self,
        row: ReplicaCapacity,
        candidate: Candidate,
        search: RateSearch,
        request_rate: float,
        targets: Targets,
    ) -> ReplicaCapacity:
        rate = search.rate_for_fleet(request_rate, targets)
        if rate is None:
            nearest = search.nearest_targets(targets)
            text = "The targets are impossible, even on a nearly idle replica."
            problem = Message("targets_impossible", f"{text} The nearest possible: {nearest}.")
            return row.but(problem=problem, nearest_targets=nearest)
        low, high = self.rates.rate_range(candidate, targets, rate)
        return row.but(
            requests_per_second=rate,
            requests_per_second_low=low,
            requests_per_second_high=high,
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
