"""Telling apart the files that --calibrate takes, and saving a calibration."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.files import read_text, sniff_encoding, write_atomically
from autotune.core.messages.wording import plural
from autotune.core.step_times import MOST_SHAPES
from autotune.predict.calibration.data import CalibrationData
from autotune.predict.calibration.factors import FORMAT, GROUP_TITLES, Calibration, Fit, StepTable
from autotune.predict.calibration.from_benchmark import learn_from_benchmark
from autotune.predict.calibration.from_log import learn_from_log
from autotune.predict.cost.served_model import served_model
from autotune.predict.predictor import Predictor

_IN_A_STUDY = "calibration.json"
_JSON_LIMIT_BYTES = 128 * 2**20  # room for a result saved with --save-detailed
_FIX = "Give --calibrate a server's log, a vLLM benchmark result, a saved calibration or a measured study."


def save_calibration(calibration: Calibration, path: str | Path) -> None:
    write_atomically(Path(path).expanduser(), calibration.model_dump_json(indent=1) + "\n")


def read_calibration_data(
    path: str | Path, predictor: Predictor, candidate: Candidate, next_start: int
) -> CalibrationData:
    data, file = CalibrationData(next_start), Path(path).expanduser()
    try:
        if file.is_dir():
            file /= _IN_A_STUDY
            if not file.is_file():
                raise InputError(
                    f"The folder {path} holds no {_IN_A_STUDY}: nothing in it was measured.", _FIX
                )
        documents = _json_documents(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    for document in documents:
        if "fits" in document and "version" in document:
            _take_saved(data, str(path), parse_calibration(file, document), predictor, candidate)
        else:
            learn_from_benchmark(data, str(path), document, predictor, candidate)
            data.next_start += 1
    if not data.notes:
        learn_from_log(data, str(path), predictor, candidate)
    if not data.notes:
        raise InputError(f"{path} holds no engine start, benchmark result or calibration.", _FIX)
    return data


def _json_documents(file: Path) -> list[dict[str, Any]]:
    """Several, if results were appended to one file. None, if it may be a log."""
    if not file.is_file():  # a pipe can be read only once
        return []
    with file.open("rb") as opened:
        head = opened.read(256)
    if not head.decode(sniff_encoding(head), errors="ignore").lstrip("\ufeff \t\r\n").startswith("{"):
        return []
    named_json = file.suffix.lower() == ".json"
    if not named_json and file.stat().st_size > _JSON_LIMIT_BYTES:
        return []
    text, documents, at = read_text(file, "JSON file", _JSON_LIMIT_BYTES).strip(), [], 0
    try:
        while at < len(text):
            document, at = json.JSONDecoder().raw_decode(text, at)
            documents.append(document)
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        if named_json:
            raise InputError(f"{file} is not valid JSON: {error}.", "Save or copy it again.") from error
        return []
    return [document for document in documents if isinstance(document, dict)]


def parse_calibration(file: Path, document: dict[str, Any]) -> Calibration:
    """A saved calibration of any format up to today's."""
    document = FORMAT.upgrade(document, document.get("version"), f"The calibration {file}")
    damaged = InputError(f"The calibration {file} is damaged.", "Calibrate again from the logs.")
    try:
        calibration = Calibration.model_validate(document | {"version": FORMAT.version})
    except ValidationError as error:
        raise damaged from error
    if not all(map(_is_sound, calibration.fits.values())) or (calibration.fits and not calibration.scope):
        raise damaged
    return calibration


def _is_sound(fit: Fit) -> bool:
    """The bounds lie beyond all that `fit_factors` can give."""
    size = len(fit.factors)
    if not size or len(fit.covariance) != size or any(len(row) != size for row in fit.covariance):
        return False
    covariance = np.array(fit.covariance)
    return bool(
        all(1e-6 < factor < 1e6 for factor in fit.factors.values())
        and 0 <= fit.scatter < 100
        and (np.abs(covariance) < 100).all()
        and np.linalg.eigvalsh(covariance).min() > 0
        and (fit.table is None or _is_sound_table(fit.table))
    )


def _is_sound_table(table: StepTable) -> bool:
    times = table.times
    durations = [each.seconds for each in times.shapes] + [each.compile_seconds or 1 for each in times.shapes]
    sizes = {(each.phase, len(each.shape)) for each in times.shapes}
    return (
        times.source == "measured"
        and 0 < len(times.shapes) <= MOST_SHAPES
        and sizes - {("prompt", 3)} in (set(), {("decode", 3)}, {("decode", 4)})
        and all(
            min(each.shape[:2]) > 0 and 0 <= min(each.shape) <= max(each.shape) < 2**25
            for each in times.shapes
        )
        and all(0 <= each.noise < 100 for each in times.shapes)
        and all(1e-7 < seconds < 1e5 for seconds in durations)
        and 0 <= (times.shared_seconds or 0) < 1e5
        and all(1e-6 < factor < 1e6 for factor in table.factors.values())
    )


def _take_saved(
    data: CalibrationData, name: str, saved: Calibration, predictor: Predictor, candidate: Candidate
) -> None:
    if saved.cpu_times and not saved.fits:
        data.note_refused(name, "its times are a CPU's, and say nothing about a Gaudi.")
    elif differences := saved.differences(served_model(candidate, predictor.model).scope):
        data.note_refused(name, f"it is for {'; '.join(differences)}.")
    elif not saved.fits:
        data.note_refused(name, "nothing in it was measured on a card.")
    else:
        data.saved = saved
        times = saved.step_times
        timed = [f"It holds the times of {plural(len(times.shapes), 'shape')}."] if times else []
        learnt = ", ".join(GROUP_TITLES[group] for group in saved.usable_fits)
        data.note_used(name, learnt or "nothing", *timed)
        if outdated := " and ".join(
            GROUP_TITLES[group] for group in saved.fits if group not in saved.usable_fits
        ):
            reason = "an earlier version priced lazy mode differently. Calibrate from the server's log again."
            data.note_refused(f"the {outdated} in {name}", reason)
