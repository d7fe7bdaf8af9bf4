"""How long an engine start will hold its cards."""

from statistics import median

from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.search.picks.evaluator import Evaluator


def _modelled_seconds(evaluator: Evaluator, predicted: Result) -> float:
    """From the prediction for the trial loads."""
    launcher, trial_loads = evaluator.spec.launcher, evaluator.trial_loads
    passes = launcher.iterations if launcher.benchmark == "latency" else 1
    loads = sum(
        float(trial_load.workload.output_tokens.sum()) / point.output_tokens_per_second
        for trial_load, point in zip(trial_loads, predicted.loads, strict=False)
    )
    loads += launcher.load_seconds * evaluator.spec.has_targets  # at the rate that should keep them
    restart = predicted.warm_restart_seconds if launcher.warm_restart else None
    return (predicted.startup_seconds or 0) + passes * loads + (restart or 0)


def expected_seconds(evaluator: Evaluator, predicted: Result, *, hopeful: bool = False) -> float:
    """Scaled to the clock times of the last three trials. Before any, `hopeful` takes the lower end."""
    seconds = _modelled_seconds(evaluator, predicted)

    def pace(trial: Trial) -> float:
        modelled = _modelled_seconds(evaluator, evaluator.on_trial_loads(trial.candidate))
        return trial.seconds / modelled if modelled else 1.0

    if paces := [pace(trial) for trial in evaluator.history.trials if trial.result.ok][-3:]:
        return seconds * median(paces)
    span = predicted.intervals.get("startup_seconds")
    return seconds - (predicted.startup_seconds or 0) + span.low if hopeful and span else seconds
