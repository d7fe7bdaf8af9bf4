"""How long an engine start will hold its cards."""

from statistics import median

from autotune.core.outcome import Trial
from autotune.core.result import Result
from autotune.core.spec import Launcher
from autotune.core.traffic import Probe
from autotune.run.sweep.scout import View


def modelled_seconds(predicted: Result, launcher: Launcher, probes: tuple[Probe, ...]) -> float:
    """From the prediction for the probes."""
    passes = launcher.iterations if launcher.benchmark == "latency" else 1
    loads = sum(
        float(probe.workload.output_tokens.sum()) / point.output_tokens_per_second
        for probe, point in zip(probes, predicted.loads, strict=False)
    )
    restart = predicted.warm_restart_seconds if launcher.warm_restart else None
    return (predicted.startup_seconds or 0) + passes * loads + (restart or 0)


def expected_seconds(view: View, predicted: Result, *, hopeful: bool = False) -> float:
    """Scaled to the clock times of the starts so far. Before any, `hopeful` takes the lower end."""
    launcher, probes = view.spec.launcher, view.scout.probes
    seconds = modelled_seconds(predicted, launcher, probes)

    def pace(trial: Trial) -> float:
        modelled = modelled_seconds(view.on_probes(trial.candidate), launcher, probes)
        return trial.seconds / modelled if modelled else 1.0

    if paces := [pace(trial) for trial in view.evidence.trials if trial.result.ok][-3:]:
        return seconds * median(paces)
    span = predicted.intervals.get("startup_seconds")
    return seconds - (predicted.startup_seconds or 0) + span.low if hopeful and span else seconds
