"""A trial's probe: its server has been paid for, so its buckets are timed before it stops."""

import time

from autotune.core.result import Result
from autotune.core.step_times import IdleServer
from autotune.core.trial_job import TrialJob
from autotune.measure.benchmarks.server import EngineServer

MOST_SECONDS = 180.0
LEAST_SECONDS = 10.0  # less times too few buckets to be of use


def with_probe(result: Result, server: EngineServer, job: TrialJob) -> Result:
    """It takes at most half as long as the trial has so far, which is less than another start would."""
    seconds = min(MOST_SECONDS, (time.monotonic() - server.engine.launched) / 2)
    if job.probe is None or seconds < LEAST_SECONDS:
        return result
    server.engine.activity = "timing its buckets"
    kv_blocks = result.kv_blocks or job.expected_kv_blocks
    idle = IdleServer(server.url, server.headers, server.model, job.candidate, kv_blocks, server.count_answer)
    times = server.run(job.probe(idle, seconds))
    return result.but(step_times=times) if times.shapes else result
