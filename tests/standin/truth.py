"""What the stand-in card would do, worked out in this process: the truth that a search is judged against."""

from collections import deque

import numpy as np

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.core.result import BucketLists, LoadPoint, Memory, Percentiles, Result
from autotune.core.traffic import Load, TrialLoad
from autotune.engine.settings import engine_args
from tests.standin.card import Card, forward_seconds, start_factors
from tests.standin.launch import EngineFailure, Launch
from tests.standin.recording import Recording, requests_of
from tests.standin.slicing import Slicing

_FULL = Load()
_KEPT_RECORDINGS = 32
_ITERATIONS = 3


class Truth:
    """Figures are free of noise, at `load`, on all of the workload that fits the model's length.

    `result` gives a failure as a status; the other methods raise EngineFailure or InputError.
    `staircase` is the option of that name.
    """

    def __init__(self, model_shape, workload, load=_FULL, staircase=None):
        self.model, self.workload, self.load, self.staircase = model_shape, workload, load, staircase
        self._recordings = deque(maxlen=_KEPT_RECORDINGS)
        self._last_launch = None

    def launch(self, candidate):
        if self._last_launch is None or self._last_launch.candidate != candidate:
            launch = Launch(self.model, candidate, self.staircase)
            Slicing(launch).check_start()
            for phase in PHASES:
                launch.check_warmup(phase)
            self._last_launch = launch
        return self._last_launch

    def warmup_seconds(self, candidate):
        return self.launch(candidate).warmup_seconds

    def graph_memory_gib(self, candidate):
        return sum(self.launch(candidate).kept_gib.values())

    def throughput(self, candidate, load=None):
        """Output tokens a second, compile stalls included."""
        return self.point(candidate, load).output_tokens_per_second

    def unwarmed(self, candidate, load=None):
        return self.point(candidate, load).unwarmed_shapes

    def point(self, candidate, load=None):
        return self._run(self.launch(candidate), TrialLoad(load or self.load, self.workload), 1.0, set())

    def zero_padding_throughput(self, candidate):
        launch = self.launch(candidate)
        recording = self._record(launch, self.workload, self.load)
        seconds = recording.steps * launch.law.step_seconds + _device_seconds(launch, recording, padded=False)
        return float(recording.outputs.sum() / seconds)

    def padding_share(self, candidate):
        launch = self.launch(candidate)
        recording = self._record(launch, self.workload, self.load)
        return 1 - _device_seconds(launch, recording, padded=False) / _device_seconds(
            launch, recording, padded=True
        )

    def corrupts(self, candidate):
        """Whether any prompt of the workload attends to padding."""
        launch = self.launch(candidate)
        shapes = self._record(launch, self.workload, self.load).shapes["prompt"]
        padded, _ = launch.pad("prompt", shapes)
        return any(map(Slicing(launch).corrupts, shapes.tolist(), padded.tolist()))

    def result(self, candidate, trial_loads=(), noise=0.0, seed=0):
        """One engine start, as a measured trial reports it. Give each start a seed of its own."""
        trial_loads = trial_loads or (TrialLoad(self.load, self.workload),)
        command = "latency" if trial_loads[0].workload.batch_size else "serve"
        result = Result(
            source="measured", env=candidate.env, engine_args=engine_args(candidate.settings, command)
        )
        slowness, warmup_slowness = start_factors(noise, f"{seed} {candidate.id}")
        compiled = set()
        try:
            launch = self.launch(candidate)
            loads = tuple(self._run(launch, trial_load, slowness, compiled) for trial_load in trial_loads)
        except EngineFailure as failure:
            return result.but(status=failure.status, error=str(failure))
        except InputError as error:
            return result.but(status="bad_buckets", error=error.cause)
        return result.but(
            output_tokens_per_second=loads[0].output_tokens_per_second,
            ttft_ms=loads[0].ttft_ms,
            tpot_ms=loads[0].tpot_ms,
            unwarmed_shapes=len(compiled),
            loads=loads,
            **_startup_figures(launch, warmup_slowness),
        )

    def _run(self, launch, trial_load, slowness, compiled):
        """`compiled` holds the shapes that this start has compiled under load, and gains the new ones."""
        if trial_load.load.kind in ("rate", "trace"):
            return _run_on_a_clock(launch, trial_load, slowness, compiled)
        recording, before = self._record(launch, trial_load.workload, trial_load.load), len(compiled)
        busy, stalls = _step_seconds(launch, recording, compiled)
        ends = np.concatenate([[0.0], np.cumsum(busy + stalls) * slowness])
        times = ends[recording.sent], ends[recording.first + 1], ends[recording.last + 1]
        point = _point(trial_load.load, recording.outputs, *times).but(
            unwarmed_shapes=len(compiled) - before,
            stall_seconds=float(stalls.sum() * slowness),
            preemptions=recording.preemptions,
        )
        if not trial_load.workload.batch_size:
            return point
        steady = float(busy.sum() * slowness)
        return point.but(
            output_tokens_per_second=float(recording.outputs.sum() / steady),
            requests_per_second=len(recording.outputs) / steady,
            iteration_seconds=(float(ends[-1]), *[steady] * (_ITERATIONS - 1)),
            ttft_ms=None,
            tpot_ms=None,
        )

    def _record(self, launch, workload, load):
        in_flight = int(load.value) if load.kind == "concurrency" else None
        key = (launch.rules, launch.settings.max_model_len, workload, in_flight)
        for known, recording in self._recordings:
            if known == key and recording.holds_for(launch):
                return recording
        recording = Recording(launch, workload, in_flight)
        self._recordings.appendleft((key, recording))
        return recording


def _device_seconds(launch, recording, padded):
    total = 0.0
    for phase, shapes in recording.shapes.items():
        rows = launch.pad(phase, shapes)[0] if padded else np.delete(shapes, slice(3, 4), axis=1)
        total += launch.law.forward_seconds(phase, *rows.T)[recording.shape_of[phase]].sum()
    return float(total)


def _step_seconds(launch, recording, compiled):
    """Each step's busy time, and its compile stalls."""
    law = launch.law
    busy, stalls = np.full(recording.steps, law.step_seconds), np.zeros(recording.steps)
    for phase, shapes in recording.shapes.items():
        if not len(shapes):
            continue
        shape_of, step_of = recording.shape_of[phase], recording.step_of[phase]
        padded, warmed = launch.pad(phase, shapes)
        launch.check_running(law.workspace_gib(phase, *padded.T[:3]).max())
        busy += np.bincount(step_of, forward_seconds(launch, phase, padded)[shape_of], recording.steps)
        cold = np.flatnonzero(~warmed[shape_of])
        for bucket, step in zip(
            map(tuple, padded[shape_of[cold]].tolist()), step_of[cold].tolist(), strict=True
        ):
            if (phase, bucket) not in compiled:
                compiled.add((phase, bucket))
                stalls[step] += law.stall_seconds(phase, *bucket[:3])
    return busy, stalls


def _arrivals(trial_load):
    workload, rate = trial_load.workload, trial_load.load.value
    if trial_load.load.kind == "rate":
        return np.cumsum(np.random.default_rng(0).exponential(1 / rate, len(workload)))
    times = workload.arrival_seconds
    return times * len(workload) / (rate * times[-1]) if rate else times


def _run_on_a_clock(launch, trial_load, slowness, compiled):
    requests, fitting = requests_of(trial_load.workload, launch)
    sent, unsent, before = _arrivals(trial_load)[fitting], deque(requests), len(compiled)
    first, last, now = np.zeros(len(sent)), np.zeros(len(sent)), 0.0
    card = Card(launch, slowness)
    card.compiled = compiled
    while unsent or card.scheduler.busy:
        if not card.scheduler.busy:
            now = max(now, sent[unsent[0].owner])
        while unsent and sent[unsent[0].owner] <= now:
            card.scheduler.add(unsent.popleft())
        step, seconds = card.step()
        now += seconds
        for times, reached in ((first, step.started), (last, step.finished)):
            for request in reached:
                times[request.owner] = now
    return _point(trial_load.load, np.array([request.output for request in requests]), sent, first, last).but(
        unwarmed_shapes=len(compiled) - before,
        stall_seconds=card.stall_seconds * slowness,
        preemptions=card.scheduler.preemptions,
    )


def _point(load, outputs, sent, first, last):
    seconds, decoded = float(last.max() - sent.min()), outputs > 1
    return LoadPoint(
        load=load,
        source="measured",
        requests=len(outputs),
        output_tokens_per_second=float(outputs.sum() / seconds),
        requests_per_second=len(outputs) / seconds,
        ttft_ms=_percentiles(first - sent),
        tpot_ms=_percentiles((last - first)[decoded] / (outputs[decoded] - 1)),
    )


def _percentiles(seconds):
    if not len(seconds):
        return None
    p50, p90, p99 = np.percentile(seconds * 1000, (50, 90, 99)).tolist()
    return Percentiles(mean=float(seconds.mean() * 1000), p50=p50, p90=p90, p99=p99)


def _startup_figures(launch, slowness):
    law, plan = launch.law, launch.plan
    return {
        "buckets": plan.count,
        "bucket_lists": BucketLists(prompt=plan.prompt, decode=plan.decode),
        "kv_blocks": launch.kv_blocks,
        "warmup_seconds": launch.warmup_seconds * slowness,
        "prompt_warmup_seconds": launch.phase_seconds("prompt") * slowness,
        "decode_warmup_seconds": launch.phase_seconds("decode") * slowness,
        "startup_seconds": (launch.warmup_seconds + law.load_seconds) * slowness,
        "graph_memory_gib": sum(launch.kept_gib.values()),
        "memory": Memory(
            total=law.total_gib,
            weights=law.weights_gib,
            kv_cache=launch.kv_gib,
            graph_reserve=launch.reserve_gib,
            margin=launch.free_gib - launch.usable_gib,
            prompt_graphs=launch.kept_gib["prompt"],
            decode_graphs=launch.kept_gib["decode"],
        ),
    }
