"""Everything that one run of a sweep needs: new from the options, or as a study stored it."""

import dataclasses
import hashlib
import itertools
import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.spec import Spec
from autotune.core.traffic import TrialLoad, Workload
from autotune.inputs.baseline import from_flags, from_shell
from autotune.inputs.options import Options, flag_of
from autotune.inputs.resolve import resolve_beside
from autotune.inputs.running import read_running
from autotune.inputs.study_file import overlaid, read_study_file
from autotune.predict.calibration.calibrate import Calibration
from autotune.predict.predictor import Predictor
from autotune.server.endpoint import EndpointError
from autotune.study import store
from autotune.study.changes import spec_changes
from autotune.sweep.command import command_of, without_secrets
from autotune.sweep.spec import build_spec, choose_mode, count, duration
from autotune.sweep.trials.loads import choose_trial_loads
from autotune.workload.select import sample
from autotune.workload.stream import steady_stream

DEFAULT_STARTS = 8  # room for the baseline, the picks and a repeat of the closest
MOST_REPLAYED = 40_000  # requests: an hour of Azure's conversation trace (19,366) is replayed whole
_DIGEST_CHARS = 6
_STUDIES = Path("studies")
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
    """On the traffic that the workload stands for. A search replays it often, so a long one is sampled."""
    settings, seed = spec.baseline.settings, spec.seed
    limits = settings.max_num_seqs, settings.max_model_len
    stream = steady_stream(workload, *limits, seed, keep_order=spec.load.kind == "trace")
    return Predictor(spec.model, sample(stream, MOST_REPLAYED, seed), spec.load, calibration, seed)


def make_request(study_file: str | None, options: Options) -> SweepRequest:
    command = command_of(study_file, options)
    if study_file:
        options = overlaid(read_study_file(study_file), options)
    time_limit = duration(options.time_limit, "--time-limit")
    parallel, starts = count(options.parallel, "--parallel"), count(options.trials, "--trials")
    folder = Path(options.study).expanduser() if options.study else None
    sources = (options.model, options.env_file, options.from_log, options.server, options.prometheus)
    is_whole = any(sources) or (options.workload and folder and _started_by(command, [folder]))
    if folder and store.is_study(folder) and not is_whole:
        request = _stored(folder, options)
    else:
        request = _new(folder, command, options)
    if store.is_study(request.folder):
        require_same_study(request)
        starts = starts or store.read_header(request.folder).max_starts
    return dataclasses.replace(
        request,
        max_starts=starts or DEFAULT_STARTS,
        time_limit_seconds=time_limit,
        parallel=parallel,
        ray=options.ray,
    )


def _changes(folder: Path, spec: Spec, calibration: Calibration | None) -> list[str]:
    changes = spec_changes(store.read_header(folder).spec, spec)
    if _starting_calibration(folder) != calibration:
        changes.append("--calibrate gives other constants")
    return changes


def require_same_study(request: SweepRequest) -> None:
    if changes := _changes(request.folder, request.spec, request.calibration):
        raise InputError(
            f"The study {request.folder} was started with other settings: {'; '.join(changes[:6])}.",
            "Give another --study folder, or only --study to resume it as it was.",
        )


def _new(folder: Path | None, command: tuple[str, ...], options: Options) -> SweepRequest:
    mode = choose_mode(options)
    try:
        running = read_running(options)
    except EndpointError as error:  # people stop the server to free its cards
        if not (earlier := _started_by(command, [folder] if folder else sorted(_STUDIES.glob("*")))):
            raise
        note = Message("resumed_without_server", f"{error.cause} So the study is resumed as it was started.")
        last = max(earlier, key=lambda path: path.stat().st_mtime)
        return dataclasses.replace(_as_started(last, options), notes=[note])

    def request(folder: Path | None, started: Spec | None) -> SweepRequest:
        service = running
        if running and not running.saved and folder and started:
            service = dataclasses.replace(running, kept=store.load_study_workload(folder))
        setup = resolve_beside(options, service, measuring=mode == "measure", started=started)
        spec, calibration = build_spec(mode, setup, options), setup.predictor.calibration
        setup.predictor.plan(spec.baseline)  # a baseline that cannot start ends in its one message
        folder = folder or _default_folder(options, spec, calibration)
        return SweepRequest(
            folder, spec, setup.workload, calibration, command, setup.notes, setup.inputs.secrets
        )

    fresh = request(folder, None)
    if store.is_study(fresh.folder) and not _changes(fresh.folder, fresh.spec, fresh.calibration):
        return fresh
    for stored in _started_by(command, [folder] if folder else _default_folders(fresh.spec)):
        with suppress(InputError):  # a damaged study
            started = store.read_header(stored).spec
            if running and not (folder or started.workload.coarse) and fresh.spec.workload.coarse:
                continue  # the server had no traffic then
            resumed = request(stored, started)
            if not _changes(stored, resumed.spec, resumed.calibration):
                return resumed
    return fresh


def _started_by(command: tuple[str, ...], folders: list[Path]) -> list[Path]:
    found = []
    for folder in folders:
        with suppress(InputError):  # not a study, or a damaged one
            if _settled_words(store.read_header(folder).command) == _settled_words(command):
                found.append(folder)
    return found


def _settled_words(command: tuple[str, ...]) -> list[str]:
    """Less the flags that may change on resume, with their values."""
    free = set(map(flag_of, _FREE_ON_RESUME))
    return [word for before, word in itertools.pairwise(command) if not free & {before, word}]


def _stored(folder: Path, options: Options) -> SweepRequest:
    header = store.read_header(folder)
    kept = {"mode": (header.spec.mode, "auto"), "seed": (header.spec.seed,)}
    for name, value in without_secrets(options).stated().items():
        if name not in _FREE_ON_RESUME and value not in kept.get(name, ()):
            raise InputError(
                f"{flag_of(name)} was given, but the study {folder} keeps the settings it was started with: "
                f"{shlex.join(header.command)}.",
                "Leave it out to resume, or give a whole command with another --study folder.",
            )
    return _as_started(folder, options)


def _as_started(folder: Path, options: Options) -> SweepRequest:
    header = store.read_header(folder)
    spec = header.spec
    if patience := duration(options.stall_timeout, "--stall-timeout"):
        spec = spec.but(launcher=spec.launcher.but(stall_timeout_seconds=patience))
    secrets = from_shell().secrets | from_flags(options).secrets
    workload, calibration = store.load_study_workload(folder), _starting_calibration(folder)
    return SweepRequest(folder, spec, workload, calibration, header.command, [], secrets)


def _starting_calibration(folder: Path) -> Calibration | None:
    text = store.read_calibration(folder, store.STARTING_CALIBRATION)
    try:
        return Calibration.model_validate_json(text) if text else None
    except ValueError as error:
        raise InputError(
            f"{folder / store.STARTING_CALIBRATION} is damaged.", "Start again with another --study folder."
        ) from error


def _stem(spec: Spec) -> str:
    name = re.sub(r"[^a-z0-9.]+", "-", Path(spec.baseline.settings.model).name.lower()).strip("-.")[:40]
    return f"{name or 'model'}-"


def _default_folders(spec: Spec) -> list[Path]:
    return sorted(_STUDIES.glob(_stem(spec) + "[0-9a-f]" * _DIGEST_CHARS))


def _default_folder(options: Options, spec: Spec, calibration: Calibration | None) -> Path:
    """The stored study of this spec, whichever version named it. Else a name from what was stated alone."""
    for folder in _default_folders(spec):
        with suppress(InputError):  # not a study, or a damaged one
            if not _changes(folder, spec, calibration):
                return folder
    stated = {
        key: value for key, value in without_secrets(options).stated().items() if key not in _FREE_ON_RESUME
    }
    # The same words make another study once a file that they name has changed.
    digests = (
        hashlib.sha256(json.dumps([stated, turn], sort_keys=True).encode()).hexdigest()
        for turn in itertools.count()
    )
    for folder in (_STUDIES / (_stem(spec) + digest[:_DIGEST_CHARS]) for digest in digests):
        if not store.is_study(folder) or not _changes(folder, spec, calibration):
            break
    return folder
