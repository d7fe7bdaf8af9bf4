"""One config's prediction, with its pre-flight findings and the files that it can write."""

import os
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.messages.finding import ranked
from autotune.core.messages.message import Message
from autotune.core.result import Result
from autotune.engine.checks.plan import check_plan
from autotune.inputs.files.read import preset_engine
from autotune.inputs.options import Options
from autotune.inputs.resolve import Setup
from autotune.predict.calibration.files import save_calibration
from autotune.predict.replay.run import write_steps
from autotune.safety.verdict import SafetyChecker, Verdict


def predict_setup(setup: Setup) -> Result:
    return predict_with_verdict(setup)[0]


def predict_with_verdict(setup: Setup, evaluated: Result | None = None) -> tuple[Result, Verdict]:
    """Raises `InputError` where the engine would not start, or could not serve the workload."""
    plan = setup.predictor.plan(setup.candidate)
    result = evaluated or setup.predictor.evaluate(setup.candidate)
    if not result.ok:
        raise InputError(result.error or result.status)
    verdict = SafetyChecker(setup.predictor).verdict(setup.candidate, result)
    return result.but(findings=tuple(ranked((*result.findings, *check_plan(plan))))), verdict


def is_preset(options: Options) -> bool:
    return options.env_file is not None and preset_engine(options.env_file) is not None


def check_outputs(options: Options, steps: str | None, calibration: str | None) -> None:
    """Before any work: an output must not replace one of the user's inputs."""
    if calibration and not options.calibrate:
        raise InputError("--save-calibration has nothing to save.", "Add --calibrate LOG.")
    inputs = (*options.workloads, options.env_file, options.from_log, *options.calibrate)
    taken = {os.path.realpath(Path(name).expanduser()) for name in inputs if name}
    for flag, name in (("--steps", steps), ("--save-calibration", calibration)):
        if name:
            path = os.path.realpath(Path(name).expanduser())
            if path in taken:
                raise InputError(
                    f"{flag} {name} would overwrite a file that this run uses.", "Choose another path."
                )
            taken.add(path)


def write_outputs(setup: Setup, steps: str | None, calibration: str | None) -> list[Message]:
    """Returns a note on each file written."""
    predictor, notes = setup.predictor, []
    if calibration:
        if predictor.calibration is None or not predictor.calibration.fits:
            raise InputError(
                "--save-calibration has nothing to save: no file fitted this set-up.",
                "Give --calibrate a log or benchmark result of the same model, device and mode.",
            )
        save_calibration(predictor.calibration, calibration)
        notes.append(Message("calibration_saved", f"Saved the calibration to {calibration}."))
    if steps:
        played = predictor.replay(setup.candidate, keep_steps=True)
        write_steps(played, steps)
        notes.append(Message("steps_saved", f"Wrote {played.steps:,} steps to {steps}."))
    return notes
