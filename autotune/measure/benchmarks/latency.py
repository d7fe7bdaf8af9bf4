"""A trial on vLLM's latency benchmark: one start, then one batch several times."""

import json
import math
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.messages.finding import Finding, finding
from autotune.core.result import LoadPoint, Result
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.core.trial_job import TrialJob
from autotune.core.units import format_seconds
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.layout import layout_of
from autotune.engine.variables import uses_prefix_caching
from autotune.logs.start import LoggedStart
from autotune.measure.applied import compare_with_log, same_buckets
from autotune.measure.benchmarks.stress import as_one_shape, full_cache
from autotune.measure.failure import EngineFailure, describe_exit
from autotune.measure.process.commands import Batch, latency_command
from autotune.measure.process.engine_process import POLL_SECONDS, EngineProcess, running
from autotune.measure.process.launch import Launch
from autotune.measure.results import known_misses, measured_result, source_of

_EXIT_SECONDS = 30.0  # for an engine that has written its result
# A first iteration that exceeds the others by both of these held a compile.
_SLOW_SHARE = 0.2
_SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class BenchmarkRun:
    start: LoggedStart
    latencies: tuple[float, ...]
    startup_seconds: float | None = None
    exit_code: int | None = 0


def measure(launch: Launch, job: TrialJob, trial_load: TrialLoad) -> Result:
    batch = batch_of(trial_load.workload)
    candidate = _without_cache_hits(launch.candidate, job.expected_kv_blocks)
    run = _run(replace(launch, candidate=candidate), batch, max(1, launch.bench.iterations))
    findings = compare_with_log(candidate, run.start, job.expected_kv_blocks)
    point = latency_point(candidate, run, batch, trial_load.load)
    findings += _notes(launch.candidate, candidate, run, point)
    return measured_result(launch.candidate, run.start, [point], run.startup_seconds, findings)


def stress(launch: Launch, kv_blocks: int) -> None:
    wave = full_cache(plan_buckets(launch.candidate, kv_blocks))
    _run(launch, batch_of(as_one_shape(wave, launch.candidate.settings.max_model_len)), iterations=1)


def time_start(launch: Launch) -> float | None:
    return _run(launch, Batch(size=1, input_len=2, output_len=1), iterations=1).startup_seconds


def batch_of(workload: Workload) -> Batch:
    size = workload.batch_size or len(workload)
    return Batch(size, int(workload.prompt_tokens[0]), int(workload.output_tokens[0]))


def read_latencies(text: str) -> tuple[float, ...]:
    """Seconds per batch from the benchmark's JSON. ValueError if it holds none that can be right."""
    document = json.loads(text)
    try:
        latencies = tuple(map(float, document.get("latencies") or [document["avg_latency"]]))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("it holds no latencies") from error
    if not all(0 < seconds < math.inf for seconds in latencies):
        raise ValueError(f"its latencies are {list(latencies)}")
    return latencies


def latency_point(candidate: Candidate, run: BenchmarkRun, batch: Batch, load: Load) -> LoadPoint:
    """Throughput is that of the later iterations; what the first took beyond them is the stall."""
    first, *later = run.latencies
    if uses_prefix_caching(candidate):
        later = []  # they find the first one's prompts in the cache
    steady = statistics.fmean(later) if later else first
    misses = known_misses(candidate, run.start.unwarmed_under_traffic)
    stall = None
    if later:
        was_slow = first - max(later) > max(_SLOW_SHARE * steady, _SLOW_SECONDS)
        stall = max(0.0, first - steady) if misses or was_slow else 0.0
    return LoadPoint(
        load=load,
        source=source_of(candidate),
        requests=batch.size,
        output_tokens_per_second=batch.size * batch.output_len / steady,
        requests_per_second=batch.size / steady,
        unwarmed_shapes=misses,
        stall_seconds=stall,
        iteration_seconds=run.latencies,
    )


def _without_cache_hits(candidate: Candidate, kv_blocks: int) -> Candidate:
    """The benchmark repeats its prompts, so prefix caching goes off wherever that changes no bucket.

    In a hybrid it also changes the memory's layout and where prompts are cut.
    """
    if not uses_prefix_caching(candidate) or layout_of(candidate).hybrid:
        return candidate
    uncached = candidate.but(settings=candidate.settings.but(enable_prefix_caching=False))
    return uncached if same_buckets(candidate, uncached, kv_blocks) else candidate


def _run(launch: Launch, batch: Batch, iterations: int) -> BenchmarkRun:
    output = (launch.folder / launch.log_name).absolute().with_suffix(".json")
    output.unlink(missing_ok=True)
    command = latency_command(launch.candidate, launch.bench, batch, iterations, output)
    with running(launch, command) as engine:
        _wait_for_end(engine, output)
        ended, exit_code = time.monotonic(), engine.exit_code
        if not output.exists():
            raise engine.died()
        engine.stop()
        try:
            latencies = read_latencies(output.read_text(errors="replace"))
        except (OSError, ValueError) as error:
            cause = f"The benchmark's result {output.name} cannot be used: {error}."
            raise engine.explain(EngineFailure("bad_output", cause)) from error
        engine.require_gaudi()
    ready = engine.log.benchmark_began or ended - sum(latencies)
    startup = ready - engine.launched
    return BenchmarkRun(engine.log.start(), latencies, startup if startup > 0 else None, exit_code)


def _wait_for_end(engine: EngineProcess, output: Path) -> None:
    """An engine that has written its result is done, even if it then hangs on the way out."""
    while engine.exit_code is None and not output.exists():
        if engine.log.benchmark_began and not engine.activity:
            engine.activity = "benchmark"
            # An engine that has ended meanwhile has rightly given its cards back.
            if (failure := engine.strayed()) and not (output.exists() or engine.log.start().failure):
                engine.require_running()
                raise failure
        engine.watch()
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + min(_EXIT_SECONDS, engine.launch.bench.stall_timeout_seconds)
    while engine.exit_code is None and time.monotonic() < deadline and not engine.launch.stop.is_set():
        time.sleep(POLL_SECONDS / 5)


def _notes(asked: Candidate, ran: Candidate, run: BenchmarkRun, point: LoadPoint) -> Iterator[Finding]:
    if point.stall_seconds and not point.unwarmed_shapes and ran.settings.device != "cpu":
        yield finding(
            "slow_first_iteration",
            f"The first iteration took {format_seconds(point.stall_seconds)} longer than the "
            "others, which points to a compile that the log does not name.",
            "Check with `autotune buckets --lookup` that the benchmark's shapes are warmed.",
        )
    if uses_prefix_caching(asked):
        uncached = "it ran without prefix caching (same buckets)"
        how = "only its first iteration counts" if ran == asked else uncached
        yield finding("repeated_prompts", f"The latency benchmark repeats its prompts, so {how}.")
    if run.exit_code != 0:
        ending = "did not exit" if run.exit_code is None else describe_exit(run.exit_code)
        yield finding("unclean_exit", f"The engine {ending} after it had written its result.")
