"""A trial on `vllm serve`: one start, then every probe at its load."""

from collections.abc import Sequence

from autotune.core.evaluator import TrialJob
from autotune.core.result import Result
from autotune.core.traffic import Load, Probe
from autotune.engine.plan import plan_buckets
from autotune.measure.applied import compare_with_log
from autotune.measure.figures import measured_result
from autotune.measure.launch import Launch
from autotune.measure.server import ready_server
from autotune.measure.stress import stress_waves


def measure(launch: Launch, job: TrialJob, probes: Sequence[Probe], vocab: int, seed: int) -> Result:
    candidate = launch.candidate
    with ready_server(launch) as server:
        findings = compare_with_log(candidate, server.start(), job.expected_kv_blocks)
        points = []
        for number, probe in enumerate(probes, 1):
            server.engine.activity = f"load {number}/{len(probes)} ({probe.load})"
            points.append(server.send(probe, vocab, seed))
        # Read before the stress, whose shapes are not the workload's.
        result = measured_result(candidate, server.start(), points, server.startup_seconds, findings)
        if job.stress:
            server.engine.activity = "largest buckets, cache full"
            for wave in stress_waves(plan_buckets(candidate, result.kv_blocks or job.expected_kv_blocks)):
                server.send(Probe(Load(), wave), vocab, seed)
    return result.but(stressed=job.stress)


def time_start(launch: Launch) -> float:
    with ready_server(launch) as server:
        return server.startup_seconds
