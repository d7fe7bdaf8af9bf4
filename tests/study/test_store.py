import json
import shutil
from pathlib import Path

import pytest

from autotune import api
from autotune.core.errors import InputError, RunError
from autotune.study import store
from autotune.study.changes import spec_changes
from tests.support import autotune

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1, tmp_path / "study"))


def is_within(stored, read):
    if isinstance(stored, dict):
        return all(key in read and is_within(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_within, stored, read))
    return stored == read


def test_a_study_of_format_1_opens_whole(folder):
    study = api.load_study(folder)
    records = {
        "study.json": store.read_header(folder),
        "outcome.json": study.outcome,
        "capacity.json": study.capacity,
    }
    records |= {f"trials/{trial.number:04d}/trial.json": trial for trial in study.trials}
    assert len(study.trials) == 2
    for name, record in records.items():
        read = record.model_dump(mode="json") | {"format_version": 1}
        assert is_within(json.loads((folder / name).read_text()), read), name
    assert len(store.load_study_workload(folder)) == study.spec.workload.requests


@pytest.mark.parametrize(
    "command", [("export",), ("plan", "--request-rate", 2), ("report",), ("sweep", "--study")]
)
def test_commands_work_on_a_study_of_format_1_without_its_engine(folder, command):
    ran = autotune(*command, folder)
    assert ran.code == 0, ran.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format_version": 3}', "Upgrade autotune"),
        ('{"format_version": 1}', "damaged at"),
        ('{"format_ver', "not valid JSON"),
        ("[]", "no format version"),
    ],
)
def test_a_document_that_cannot_be_read_is_named(folder, text, said):
    (folder / "study.json").write_text(text)
    with pytest.raises(InputError, match=f"study.json.*{said}"):
        store.load_study(folder)


def test_an_interrupted_start_keeps_its_log_and_frees_its_number(folder):
    for text in ("first", "second"):
        store.trial_folder(folder, 2).mkdir()
        (store.trial_folder(folder, 2) / "engine.log").write_text(text)
        store.set_aside_unfinished(folder)
    assert sorted(log.read_text() for log in folder.glob("interrupted/*/engine.log")) == ["first", "second"]
    assert sorted(path.name for path in (folder / "trials").iterdir()) == ["0000", "0001"]


def test_one_sweep_holds_a_study_at_a_time(folder):
    with store.locked(folder), pytest.raises(RunError, match="Another sweep"), store.locked(folder):
        pass
    with store.locked(folder):
        pass


def test_changes_are_named_and_patience_is_none(folder):
    spec = store.read_header(folder).spec
    renamed = spec.but(workload=spec.workload.but(name="moved.csv"))
    assert spec_changes(spec, renamed.but(launcher=spec.launcher.but(stall_timeout_seconds=1))) == []
    other = spec.but(
        baseline=spec.baseline.but(env={"VLLM_X": "1"}), workload=spec.workload.but(digest="other")
    )
    first, second = spec_changes(spec, other)
    assert first == "VLLM_X was unset and is now 1" and "other contents" in second


@pytest.mark.parametrize("name", ["outcome.json", "capacity.json"])
def test_a_damaged_derived_file_is_rebuilt_without_an_engine(folder, name):
    before = store.load_study(folder)
    (folder / name).write_text('{"format_ver')
    ran = autotune("report", folder)
    after = store.load_study(folder)
    assert ran.code == 0 and f"{name} was damaged" in ran.stderr
    assert after.capacity and not after.damaged and after.trials == before.trials
    then, now = (study.outcome.baseline.result for study in (before, after))
    predicted_afresh = {*then.sources, "intervals"}
    assert now.model_dump(exclude=predicted_afresh) == then.model_dump(exclude=predicted_afresh)


def test_a_derived_file_of_a_later_format_is_left_alone(folder):
    (folder / "outcome.json").write_text('{"format_version": 99}')
    assert "Upgrade autotune" in autotune("report", folder).stderr


@pytest.mark.parametrize("name", ["outcome.json", "capacity.json"])
def test_another_studys_file_is_refused(folder, tmp_path, name):
    study, workload = store.load_study(folder), store.load_study_workload(folder)
    for seed in (1, 2):
        store.create_study(tmp_path / str(seed), study.spec.but(seed=seed), workload, (), ())
        store.save_outcome(tmp_path / str(seed), study.outcome)
        store.save_capacity(tmp_path / str(seed), study.capacity)
    assert store.load_study(tmp_path / "2").outcome == study.outcome
    shutil.copy(tmp_path / "1" / name, tmp_path / "2")
    with pytest.raises(InputError, match=f"{name} belongs to another study"):
        store.load_study(tmp_path / "2")
