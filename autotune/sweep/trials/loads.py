"""The requests that every engine start of a study is sent."""

import math

from autotune.core.spec import Spec
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.engine.layout import layout_of
from autotune.predict.predictor import Predictor
from autotune.search.screening.histogram import light_trial_load
from autotune.workload.fixed import fixed_workload
from autotune.workload.select import representative_shape, sample

_LIGHT_SHARE = 0.5  # of the main load's time: these loads veto and calibrate, and give no gain
_CPU_REQUESTS_PER_SECOND = 0.2  # the cost model knows no CPU
_CPU_BATCH = 4  # a rehearsal only has to run
_BATCH_CACHE_SHARE = 0.8  # so that the batch still fits, unpreempted, if the real cache is smaller


def choose_trial_loads(spec: Spec, predictor: Predictor) -> tuple[TrialLoad, ...]:
    """The study's own load comes first."""
    workload = predictor.workload
    if spec.mode == "predict":
        return ()
    if spec.launcher.benchmark == "latency":
        return (TrialLoad(Load(), workload if workload.batch_size else _one_batch(spec, predictor)),)
    most = min(spec.baseline.settings.max_num_seqs, len(workload))
    busiest = min(most, int(spec.load.value or 0)) if spec.load.kind == "concurrency" else most
    lights = [light_trial_load(workload, each, spec.seed) for each in {1, math.isqrt(most)} if each < busiest]
    lights.sort(key=lambda trial_load: trial_load.load.value or 0)
    seconds = spec.launcher.load_seconds
    return (
        _sized(spec, predictor, TrialLoad(spec.load, workload), seconds),
        *(_sized(spec, predictor, trial_load, _LIGHT_SHARE * seconds) for trial_load in lights),
    )


def _sized(spec: Spec, predictor: Predictor, trial_load: TrialLoad, seconds: float) -> TrialLoad:
    """As many requests as the baseline is predicted to serve in that time, stalls apart."""
    if trial_load.workload.batch_size:
        return trial_load
    replay = predictor.replay(spec.baseline, trial_load.load, trial_load.workload)
    rate = len(trial_load.workload) / max(replay.seconds - replay.stall_seconds, replay.busy_seconds)
    rate = _CPU_REQUESTS_PER_SECOND if spec.baseline.settings.device == "cpu" else rate
    fewest = int(trial_load.load.value or 0) + 1 if trial_load.load.kind == "concurrency" else 2
    requests = max(round(rate * seconds), fewest)
    return TrialLoad(trial_load.load, sample(predictor.workload, requests, spec.seed))


def _one_batch(spec: Spec, predictor: Predictor) -> Workload:
    """The mean request, as many times as run at once."""
    settings, (prompt, output) = spec.baseline.settings, representative_shape(predictor.workload)
    blocks = layout_of(spec.baseline).blocks_held(prompt + output)
    held = _BATCH_CACHE_SHARE * predictor.kv_blocks(spec.baseline) / blocks
    limits = [settings.max_num_seqs, held, *([_CPU_BATCH] if settings.device == "cpu" else [])]
    limits += [spec.load.value] if spec.load.kind == "concurrency" and spec.load.value else []
    return fixed_workload(prompt, output, max(1, int(min(limits))))
