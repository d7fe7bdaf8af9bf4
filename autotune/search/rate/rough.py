"""A quick rate for one set of engine settings, and the load that their buckets are placed for."""

from functools import lru_cache

from autotune.core.candidate import Candidate
from autotune.core.spec import Spec
from autotune.core.traffic import Load, Workload
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import replay
from autotune.search.rate.rate_search import RateSearch
from autotune.search.rate.sustained import EFFORT
from autotune.search.rate.traffic import planning_workloads
from autotune.workload.select import within_length

_EFFORT = 7e6  # tokens: about 3,000 chat requests
BUSY_MOMENTS = 1.25  # of the mean rate. A p99 is set where arrivals bunch, so the buckets go there


def rough_rate(predictor: Predictor, spec: Spec, candidate: Candidate) -> float:
    """Requests a second within the study's targets, without compile stalls. Always above 0."""
    workload = _sampled(predictor.workload, candidate.settings.max_model_len, spec.seed)
    plan, law = predictor.plan(candidate), predictor.law(candidate)._replace(compile=0)
    saturation = len(workload) / replay(workload, plan, law, Load(), seed=spec.seed).seconds
    return RateSearch([workload], plan, law, saturation, spec.seed).estimate(spec.targets, saturation / 2)


def own_load(predictor: Predictor, spec: Spec, base: Candidate, part: Workload) -> tuple[Load, Workload]:
    """The load that buckets are placed for, and enough of `part` for it to settle."""
    if not spec.has_targets:
        return predictor.load, part
    load = Load(kind="rate", value=BUSY_MOMENTS * rough_rate(predictor, spec, base))
    return load, planning_workloads(part, EFFORT, spec.seed)[0][0]


@lru_cache(maxsize=8)
def _sampled(workload: Workload, max_model_len: int, seed: int) -> Workload:
    return planning_workloads(within_length(workload, max_model_len), _EFFORT, seed)[0][0]
