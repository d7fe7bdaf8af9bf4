"""A tiny study with invented trials and tables, so that one rule is tested without a sweep."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.coverage.guards import complete_bucket_list
from autotune.engine.variables import GRAPH_RESERVE
from autotune.search.picks.evaluator import Evaluator
from autotune.search.screening.table import ScreenedTable
from autotune.search.trials.history import TrialHistory
from tests.sweep.in_process import SMALL, at_speed, request_for

BATCH = SMALL | {"output_len": 4, "batch_size": 2, "max_num_seqs": 2}


@cache
def study():
    request = request_for(**BATCH, strategies="file")
    return SimpleNamespace(spec=request.spec, predictor=request.predictor(), loads=request.trial_loads)


def baseline():
    return study().spec.baseline


def covering(*buckets, reserve=None):
    """A safe config: these buckets, and the guards."""
    base = baseline().but(env={GRAPH_RESERVE: str(reserve)} if reserve else {})
    return with_bucket_list(base, complete_bucket_list(study().predictor.plan(base), buckets))


def lean(**options):
    return covering((1, 320, 0), (1, 1, 3), (2, 1, 6), **options)


def leaner():
    return covering((1, 512, 0))


def trial(candidate, status="ok", *, speed=1.0, shared_host=False, **figures):
    """It shows what was predicted, but for `speed` times the throughput and the given figures."""
    result = Result(source="measured", status=status)
    if result.ok:
        predicted = study().predictor.evaluate(candidate)
        result = at_speed(predicted, speed * predicted.output_tokens_per_second)
        result = result.but(source="measured", **figures)
    return Trial(number=0, purpose="explore", candidate=candidate, result=result, shared_host=shared_host)


def evaluator_of(*trials, **changes):
    spec = study().spec.but(**changes)
    return Evaluator(study().predictor, spec, TrialHistory(spec.baseline, trials), study().loads)


def table_of(candidates, strategies=None, **columns):
    """One row for each candidate, from fronts of its own."""
    count = len(candidates)
    all_fronts = [
        SimpleNamespace(
            strategy=strategy, joint=None, variant=SimpleNamespace(base=each), candidate=lambda *_, c=each: c
        )
        for each, strategy in zip(candidates, strategies or ["file"] * count, strict=True)
    ]
    usual = dict.fromkeys(
        ("throughput", "slowdown", "worst_ratio", "warmup_seconds", "graph_memory_gib", "buckets"), 1
    )
    figures = {name: np.ones(count) * values for name, values in (usual | {"misfits": 0} | columns).items()}
    return ScreenedTable(all_fronts, np.array([(row, 0, 0) for row in range(count)]), **figures)
