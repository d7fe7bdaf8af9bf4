"""Everything that one run of a sweep needs: new from the options, or as a study stored it."""

import dataclasses
import hashlib
import os
import re
import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.secrets import split_secret_args, split_secret_env
from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad, Workload
from autotune.engine.variables import is_engine_variable
from autotune.inputs.options import Options, SweepOptions
from autotune.inputs.resolve import resolve
from autotune.inputs.study_file import overlaid, read_study_file
from autotune.predict.calibration.calibrate import Calibration
from autotune.predict.predictor import Predictor
from autotune.study import store
from autotune.study.changes import spec_changes
from autotune.sweep.command import command_of, flag_of, stated_values
from autotune.sweep.spec import build_spec, choose_mode, count, duration
from autotune.sweep.trial_loads import choose_trial_loads
from autotune.workload.select import sample

DEFAULT_STARTS = 8
MOST_REPLAYED = 40_000
_FREE_ON_RESUME = {"study", "trials", "time_limit", "parallel", "ray", "stall_timeout"}


@dataclass
class SweepRequest:
    folder: Path
    spec: Spec
    workload: Workload
    calibration: Calibration | None  # what was known before the first start
    command: tuple[str, ...]
    notes: list[str]
    secrets: dict[str, str] = field(repr=False)
    max_starts: int = DEFAULT_STARTS
    time_limit_seconds: float | None = None
    parallel: int | None = None
    ray: str | None = None

    @cached_property
    def trial_loads(self) -> tuple[TrialLoad, ...]:
        if store.is_study(self.folder):
            return store.load_trial_loads(self.folder)
        return choose_trial_loads(self.spec, self.predictor())

    def predictor(self) -> Predictor:
        return search_predictor(self.spec, self.workload, self.calibration)


def search_predictor(spec: Spec, workload: Workload, calibration: Calibration | None) -> Predictor:
    """A search replays its workload dozens of times, so a long one is sampled."""
    return Predictor(
        spec.model, sample(workload, MOST_REPLAYED, spec.seed), spec.load, calibration, spec.seed
    )


def make_request(study_file: str | None, options: Options, asked: SweepOptions) -> SweepRequest:
    command = command_of(study_file, options, asked)
    if study_file:
        filed_options, filed_asked = read_study_file(study_file)
        options, asked = overlaid(filed_options, options), overlaid(filed_asked, asked)
    limits = {
        "time_limit_seconds": duration(asked.time_limit, "--time-limit"),
        "parallel": count(asked.parallel, "--parallel"),
        "max_starts": count(asked.trials, "--trials"),
        "ray": asked.ray,
    }
    folder = Path(asked.study).expanduser() if asked.study else None
    if folder and store.is_study(folder) and not (options.model or options.env_file or options.from_log):
        request = _stored(folder, options, asked)
    else:
        request = _new(folder, command, options, asked)
    if store.is_study(request.folder):
        require_same_study(request)
        request.max_starts = store.read_header(request.folder).max_starts or DEFAULT_STARTS
    vars(request).update({name: value for name, value in limits.items() if value is not None})
    return request


def require_same_study(request: SweepRequest) -> None:
    changes = spec_changes(store.read_header(request.folder).spec, request.spec)
    if _starting_calibration(request.folder) != request.calibration:
        changes.append("--calibrate gives other constants")
    if changes:
        raise InputError(
            f"The study {request.folder} was started with other settings: {'; '.join(changes[:6])}.",
            "Give another --study folder, or only --study to resume it as it was.",
        )


def _new(
    folder: Path | None, command: tuple[str, ...], options: Options, asked: SweepOptions
) -> SweepRequest:
    mode = choose_mode(options, asked)
    options = dataclasses.replace(
        options,
        max_num_seqs=next(iter(asked.max_num_seqs), options.max_num_seqs),
        max_num_batched_tokens=next(iter(asked.max_num_batched_tokens), options.max_num_batched_tokens),
    )
    setup = resolve(options, measuring=mode == "measure")
    spec, calibration = build_spec(mode, setup, options, asked), setup.predictor.calibration
    setup.predictor.plan(spec.baseline)  # a baseline that cannot start ends in its one message
    folder = folder or _default_folder(spec, calibration)
    return SweepRequest(folder, spec, setup.workload, calibration, command, setup.notes, setup.secrets)


def _stored(folder: Path, options: Options, asked: SweepOptions) -> SweepRequest:
    header = store.read_header(folder)
    plain_env, secrets = split_secret_env(options.env)
    plain_args, secret_args = split_secret_args(options.engine_args)
    stated = stated_values(dataclasses.replace(options, env=plain_env, engine_args=plain_args), asked)
    kept = {"mode": (header.spec.mode, "auto"), "seed": (header.spec.seed,)}
    for name, value in stated.items():
        if name not in _FREE_ON_RESUME and value not in kept.get(name, ()):
            raise InputError(
                f"{flag_of(name)} was given, but the study {folder} keeps the settings it was started with: "
                f"{shlex.join(header.command)}.",
                "Leave it out to resume, or give a whole command with another --study folder.",
            )
    spec = header.spec
    if patience := duration(asked.stall_timeout, "--stall-timeout"):
        spec = spec.but(launcher=spec.launcher.but(stall_timeout_seconds=patience))
    inherited = split_secret_env(
        {name: text for name, text in os.environ.items() if is_engine_variable(name)}
    )
    workload, calibration = store.load_study_workload(folder), _starting_calibration(folder)
    return SweepRequest(
        folder, spec, workload, calibration, header.command, [], inherited[1] | secrets | secret_args
    )


def _starting_calibration(folder: Path) -> Calibration | None:
    text = store.read_calibration(folder, store.STARTING_CALIBRATION)
    try:
        return Calibration.model_validate_json(text) if text else None
    except ValueError as error:
        raise InputError(
            f"{folder / store.STARTING_CALIBRATION} is damaged.", "Start again with another --study folder."
        ) from error


def _default_folder(spec: Spec, calibration: Calibration | None) -> Path:
    """The same command finds the same folder, and so resumes."""
    contents = spec.model_dump_json(exclude={"launcher": {"stall_timeout_seconds"}})
    digest = hashlib.sha256((contents + (calibration.model_dump_json() if calibration else "")).encode())
    name = re.sub(r"[^a-z0-9.]+", "-", Path(spec.baseline.settings.model).name.lower()).strip("-.")[:40]
    return Path("studies") / f"{name or 'model'}-{digest.hexdigest()[:6]}"
