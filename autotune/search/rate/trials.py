"""The load with which an engine start confirms its rate."""

from autotune.core.candidate import Candidate
from autotune.core.result import LoadPoint, Result
from autotune.core.traffic import Load, TrialLoad
from autotune.search.rate.sustained import SustainedRates
from autotune.workload.select import sample

_FEWEST_REQUESTS = 2
_LOWEST_SHARE = 0.02  # of the full queue's rate: below it, a start would wait on its few requests


def confirming_load(rates: SustainedRates, candidate: Candidate) -> TrialLoad | None:
    """At the rate that it is predicted to sustain. The cost model knows no CPU."""
    if not (rates.spec.source == "measured" and (search := rates.search(candidate))):
        return None
    rate = max(rates.rate(candidate) or 0.0, _LOWEST_SHARE * search.saturation)
    return rate_trial_load(rates, float(f"{rate:.4g}"))


def rate_trial_load(rates: SustainedRates, rate: float) -> TrialLoad:
    """The rate alone decides the requests, so a study need not store them."""
    spec = rates.spec
    requests = max(round(rate * spec.launcher.load_seconds), _FEWEST_REQUESTS)
    return TrialLoad(Load(kind="rate", value=rate), sample(rates.replayed[0], requests, spec.seed))


def rate_point(result: Result) -> LoadPoint | None:
    """What a start showed at that load. In a study with targets, no other load is a rate."""
    return next((point for point in result.loads if point.load.kind == "rate"), None)
