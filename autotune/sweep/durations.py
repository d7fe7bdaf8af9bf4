"""How long an engine start will hold its cards."""

from statistics import median

from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.core.spec import BenchmarkSettings
from autotune.core.traffic import TrialLoad
from autotune.sweep.analysis import StudyAnalysis


def modelled_seconds(
    predicted: Result, launcher: BenchmarkSettings, trial_loads: tuple[TrialLoad, ...]
) -> float:
    """From the prediction for the trial loads."""
    passes = launcher.iterations if launcher.benchmark == "latency" else 1
    loads = sum(
        float(trial_load.workload.output_tokens.sum()) / point.output_tokens_per_second
        for trial_load, point in zip(trial_loads, predicted.loads, strict=False)
    )
    restart = predicted.warm_restart_seconds if launcher.warm_restart else None
    return (predicted.startup_seconds or 0) + passes * loads + (restart or 0)


def expected_seconds(view: StudyAnalysis, predicted: Result, *, hopeful: bool = False) -> float:
    """Scaled to the clock times of the starts so far. Before any, `hopeful` takes the lower end."""
    launcher, trial_loads = view.spec.launcher, view.scout.trial_loads
    seconds = modelled_seconds(predicted, launcher, trial_loads)

    def pace(trial: Trial) -> float:
        modelled = modelled_seconds(view.on_trial_loads(trial.candidate), launcher, trial_loads)
        return trial.seconds / modelled if modelled else 1.0

    if paces := [pace(trial) for trial in view.evidence.trials if trial.result.ok][-3:]:
        return seconds * median(paces)
    span = predicted.intervals.get("startup_seconds")
    return seconds - (predicted.startup_seconds or 0) + span.low if hopeful and span else seconds
