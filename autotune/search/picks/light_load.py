"""How much slower per token a config is than the baseline, from one request in flight up."""

from collections.abc import Iterator

from autotune.core.candidate import Candidate
from autotune.core.result import LoadPoint
from autotune.core.spec import Spec
from autotune.predict.predictor import Predictor
from autotune.search.picks.rules import SLOWEST
from autotune.search.screening.histogram import light_concurrencies, light_trial_load


class LightLoads:
    def __init__(self, predictor: Predictor, spec: Spec) -> None:
        self.predictor, self.spec = predictor, spec
        self._usual = light_concurrencies(predictor.workload, spec.baseline.settings.max_num_seqs)
        self._times: dict[tuple[str, int], tuple[float, float | None]] = {}

    def slowdown(self, candidate: Candidate) -> float:
        """The worst ratio, or the first that breaks the rule."""
        worst = 0.0
        for ratio, _ in self.ratios(candidate):
            if (worst := max(worst, ratio)) > SLOWEST:
                break
        return worst

    def ratios(self, candidate: Candidate) -> Iterator[tuple[float, str]]:
        """With the load that each holds for."""
        # A batch one above a bucket's size is padded most, so a dozen such loads are tried first.
        sizes = {bucket[0] + 1 for bucket in self.predictor.plan(candidate).decode}
        edges = sorted(size for size in sizes if size <= self._usual[-1])[:: max(1, len(sizes) // 12)]
        baseline = self.spec.baseline
        identities = candidate.id, baseline.id
        for concurrency in dict.fromkeys((*edges, *self._usual)):
            own = self._time(candidate, identities[0], concurrency)
            theirs = self._time(baseline, identities[1], concurrency)
            pairs = zip(own, theirs, strict=True)
            yield max(mine / other for mine, other in pairs if mine and other), f"concurrency {concurrency}"

    def _time(self, candidate: Candidate, identity: str, concurrency: int) -> tuple[float, float | None]:
        """Busy seconds, and TPOT unless compile stalls blur it."""
        if (identity, concurrency) not in self._times:
            trial_load = light_trial_load(self.predictor.workload, concurrency, self.spec.seed)
            replay = self.predictor.replay(candidate, trial_load.load, trial_load.workload)
            tpot = replay.point.tpot_ms
            steady = tpot.mean if tpot and not replay.point.unwarmed_shapes else None
            self._times[identity, concurrency] = replay.busy_seconds, steady
        return self._times[identity, concurrency]


def load_curve(predictor: Predictor, spec: Spec, candidate: Candidate) -> tuple[LoadPoint, ...]:
    """Speed at a few concurrencies, for the report."""
    most = min(spec.baseline.settings.max_num_seqs, len(predictor.workload))
    loads = sorted({2**power for power in range(most.bit_length())} | {most})
    return tuple(
        predictor.load_point(candidate, light_trial_load(predictor.workload, each, spec.seed))
        for each in loads
    )
