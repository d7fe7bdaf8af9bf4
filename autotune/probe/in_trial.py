"""The probe of a measured sweep's first start."""

from contextlib import suppress

from autotune.core.errors import RunError
from autotune.core.model.shape import ModelShape
from autotune.core.step_times import IdleServer, StepTimes
from autotune.engine.bucketing.plan import plan_buckets
from autotune.measure.benchmarks.client import RequestFailed
from autotune.predict.predictor import Predictor
from autotune.probe.http_target import HttpTarget
from autotune.probe.timing import BucketTimer
from autotune.workload.fixed import fixed_workload


async def probe_trial(model: ModelShape, server: IdleServer, seconds: float) -> StepTimes:
    """With its model bound, a `Prober`. A request that fails only ends the probe."""
    plan = plan_buckets(server.candidate, server.kv_blocks)
    target = HttpTarget(server, model.vocab, plan.layout.pooling)
    timer = BucketTimer(Predictor(model, fixed_workload(1, 1, 1)), plan, target)
    with suppress(RequestFailed, RunError):
        await target.within(timer.run(seconds), seconds, patience=seconds)
    return timer.times
