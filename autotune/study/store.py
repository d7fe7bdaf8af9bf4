"""The study folder. docs/studies.md describes its files."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from autotune import __version__
from autotune.core.capacity import CapacityPlan
from autotune.core.errors import InputError, RunError
from autotune.core.files import write_atomically
from autotune.core.outcome import DoctorReport, Outcome, Trial, Verification
from autotune.core.record import Record
from autotune.core.spec import Spec
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.study.documents import DamagedDocumentError, R, of_another_study, read_document, write_document
from autotune.study.study import Study
from autotune.workload.stored import read_stored_workload, workload_bytes

CALIBRATION = "calibration.json"
STARTING_CALIBRATION = "starting-calibration.json"
OUTCOME, CAPACITY = "outcome.json", "capacity.json"  # derived from the rest, so they can be rebuilt
LOCK = ".lock"
_ROOM, _ROOM_BYTES = ".room", 2**20
_RESULTS = ("trials", OUTCOME, CAPACITY, "report.html", CALIBRATION)


class Header(Record):
    spec: Spec
    created: str
    autotune_version: str
    command: tuple[str, ...] = ()
    checkup: DoctorReport | None = None
    probe_loads: tuple[Load, ...] = ()
    max_starts: int | None = None
    secret_names: tuple[str, ...] = ()
    id: str = ""  # marks the study's other files as its own


def is_study(folder: Path) -> bool:
    return (folder / "study.json").is_file()


def require_no_foreign_files(folder: Path) -> None:
    """Before a study is made in a folder that exists."""
    if taken := [name for name in _RESULTS if (folder / name).exists()]:
        raise InputError(
            f"{folder} is not a study, and a study would overwrite its {', '.join(taken)}.",
            "Give --study a new or empty folder.",
        )


def read_header(folder: Path) -> Header:
    if not is_study(folder):
        raise InputError(
            f"{folder} is not a study: it has no study.json.",
            "Give the folder that `autotune sweep` printed.",
        )
    return read_document(folder / "study.json", Header)


def _id_of(folder: Path) -> str:
    return read_header(folder).id if is_study(folder) else ""


def save_header(folder: Path, header: Header) -> None:
    write_document(folder / "study.json", header)


def create_study(
    folder: Path,
    spec: Spec,
    workload: Workload,
    trial_loads: Sequence[TrialLoad],
    command: Sequence[str],
    secret_names: Iterable[str] = (),
) -> Header:
    """The header goes last, so a folder with one is complete."""
    write_atomically(folder / "workload.npz", workload_bytes(workload))
    for index, trial_load in enumerate(trial_loads):
        write_atomically(folder / "probes" / f"{index}.npz", workload_bytes(trial_load.workload))
    header = Header(
        spec=spec,
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        autotune_version=__version__,
        command=tuple(command),
        secret_names=tuple(sorted(secret_names)),
        probe_loads=tuple(trial_load.load for trial_load in trial_loads),
    )
    header = header.but(id=hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16])
    save_header(folder, header)
    return header


def load_study(path: str | Path) -> Study:
    folder = Path(path).expanduser()
    header = read_header(folder)
    verifications = sorted(folder.glob("verifications/*.json"))
    damaged: list[str] = []

    def derived(name: str, kind: type[R]) -> R | None:
        try:
            return read_document(folder / name, kind, header.id) if (folder / name).exists() else None
        except DamagedDocumentError:
            damaged.append(name)
            return None

    outcome, capacity = derived(OUTCOME, Outcome), derived(CAPACITY, CapacityPlan)
    # Files of format 1 have no mark.
    if outcome and not header.id and outcome.baseline.candidate.id != header.spec.baseline.id:
        raise of_another_study(folder / OUTCOME)
    return Study(
        path=folder,
        spec=header.spec,
        created=header.created,
        command=header.command,
        secret_names=header.secret_names,
        checkup=header.checkup,
        trials=load_trials(folder),
        outcome=outcome,
        verifications=tuple(read_document(file, Verification) for file in verifications),
        capacity=capacity,
        damaged=tuple(damaged),
    )


def load_trials(folder: Path) -> tuple[Trial, ...]:
    study_id = _id_of(folder)
    trials = (read_document(file, Trial, study_id) for file in folder.glob("trials/*/trial.json"))
    return tuple(sorted(trials, key=lambda trial: trial.number))


def load_study_workload(path: str | Path) -> Workload:
    return read_stored_workload(Path(path).expanduser() / "workload.npz")


def load_trial_loads(folder: Path) -> tuple[TrialLoad, ...]:
    loads = enumerate(read_header(folder).probe_loads)
    return tuple(
        TrialLoad(load, read_stored_workload(folder / "probes" / f"{index}.npz")) for index, load in loads
    )


def read_calibration(path: str | Path, name: str = CALIBRATION) -> str | None:
    file = Path(path).expanduser() / name
    return file.read_text(encoding="utf-8") if file.is_file() else None


def save_calibration(folder: Path, text: str, name: str = CALIBRATION) -> None:
    write_atomically(folder / name, text)


def trial_folder(folder: Path, number: int) -> Path:
    return folder / "trials" / f"{number:04d}"


def save_trial(folder: Path, trial: Trial) -> None:
    path = trial_folder(folder, trial.number) / "trial.json"
    try:
        write_document(path, trial, _id_of(folder))
    except RunError:
        _release_room(folder)
        write_document(path, trial, _id_of(folder))


@contextmanager
def room_for_trials(folder: Path) -> Iterator[None]:
    """Holds some of the disk, so that the trials that are running when it fills can still be stored."""
    write_atomically(folder / _ROOM, os.urandom(_ROOM_BYTES))  # random, in case the disk compresses
    try:
        yield
    finally:
        _release_room(folder)


def _release_room(folder: Path) -> None:
    with suppress(OSError):
        (folder / _ROOM).unlink()


def set_aside_unfinished(folder: Path) -> None:
    """Keep the logs of interrupted starts, and free their trial numbers."""
    for unfinished in sorted(folder.glob("trials/*")):
        if unfinished.is_dir() and not (unfinished / "trial.json").exists():
            names = (folder / "interrupted" / f"{unfinished.name}-{turn}" for turn in itertools.count(1))
            target = next(name for name in names if not name.exists())
            target.parent.mkdir(exist_ok=True)
            unfinished.rename(target)


def save_outcome(folder: Path, outcome: Outcome) -> None:
    write_document(folder / OUTCOME, outcome, _id_of(folder))


def save_verification(path: str | Path, verification: Verification) -> None:
    write_document(Path(path) / "verifications" / f"{verification.candidate_id}.json", verification)


def save_capacity(path: str | Path, plan: CapacityPlan) -> None:
    write_document(Path(path) / CAPACITY, plan, _id_of(Path(path)))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One sweep at a time. The system drops the lock when its holder dies, on NFS too."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise RunError(
            f"Another sweep is running on the study {folder}.",
            "Wait for it, or choose another --study folder.",
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot use {folder} as the study folder: {error.strerror}.", "Choose another --study folder."
        ) from error
    try:
        yield
    finally:
        lock.release()
