import pytest

from autotune.presets.render import render_preset
from autotune.study import store
from autotune.workload.fixed import fixed_workload
from tests.report import studies
from tests.report.page import parse
from tests.support import autotune


@pytest.fixture
def folder(tmp_path):
    study = studies.one_trial(tmp_path / "my study")
    store.create_study(study.path, study.spec, fixed_workload(128, 128, 4), (), study.command)
    store.save_trial(study.path, study.trials[0])
    store.save_outcome(study.path, study.outcome)
    return study.path


def test_the_report_lands_in_the_study_and_holds_the_preset_that_export_prints(folder):
    ran = autotune("report", folder, "--json")
    assert (ran.code, ran.json) == (0, {"report": str(folder / "report.html")})
    first = parse((folder / "report.html").read_text(encoding="utf-8")).get("change")
    preset = render_preset(store.load_study(folder), "recommended", "shell")
    assert next(first.of_class("file")[0].all("pre")).raw_text + "\n" == preset
    assert f"autotune export '{folder}' --pick recommended" in first.text


def test_a_study_without_an_outcome_is_drawn_to_the_given_file(folder, tmp_path):
    (folder / "outcome.json").unlink()
    target = tmp_path / "new folder" / "a.html"
    assert autotune("report", folder, "--output", target).stdout == f"Report: {target}\n"
    assert "No verdict yet: 1 trial finished so far." in target.read_text(encoding="utf-8")


def test_a_folder_that_is_no_study_is_refused(tmp_path):
    ran = autotune("report", tmp_path)
    assert ran.code == 2
    assert "is not a study" in ran.stderr


def test_the_report_never_replaces_a_file_of_the_study(folder):
    before = (folder / "study.json").read_bytes()
    ran = autotune("report", folder, "--output", folder / "study.json")
    assert ran.code == 2
    assert (folder / "study.json").read_bytes() == before
