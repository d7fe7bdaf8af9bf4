"""A trial on `vllm serve`: one start, then every trial load."""

from collections.abc import Sequence

from autotune.core.result import Result
from autotune.core.traffic import Load, TrialLoad
from autotune.core.trial_job import TrialJob
from autotune.engine.bucketing.plan import plan_buckets
from autotune.measure.applied import compare_with_log
from autotune.measure.benchmarks.probing import with_probe
from autotune.measure.benchmarks.server import ready_server
from autotune.measure.benchmarks.stress import stress_waves
from autotune.measure.process.launch import Launch
from autotune.measure.results import measured_result


def measure(launch: Launch, job: TrialJob, trial_loads: Sequence[TrialLoad], vocab: int, seed: int) -> Result:
    candidate, trial_loads = launch.candidate, [*trial_loads, *filter(None, [job.rate_load])]
    with ready_server(launch) as server:
        findings = compare_with_log(candidate, server.start(), job.expected_kv_blocks)
        points = []
        for number, trial_load in enumerate(trial_loads, 1):
            server.engine.activity = f"load {number}/{len(trial_loads)} ({trial_load.load})"
            points.append(server.send(trial_load, vocab, seed))
        # Read before the stress, whose shapes are not the workload's.
        result = measured_result(candidate, server.start(), points, server.startup_seconds, findings)
        result = with_probe(result, server, job)
        if job.stress:
            server.engine.activity = "largest buckets, cache full"
            for wave in stress_waves(plan_buckets(candidate, result.kv_blocks or job.expected_kv_blocks)):
                server.send(TrialLoad(Load(), wave), vocab, seed)
    return result.but(stressed=job.stress)


def time_start(launch: Launch) -> float:
    with ready_server(launch) as server:
        return server.startup_seconds
