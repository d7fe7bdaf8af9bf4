import shutil
from pathlib import Path

import pytest

from autotune.study.store import load_study, save_outcome
from tests.preflight.test_gate import SAFE, SKIPS
from tests.support import ROOT, autotune

FIXED = ("--input-len", 200, "--output-len", 4, "--batch-size", 4)
STUDY = ROOT / "tests/study/format-1"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.sh").write_text(SAFE)
    Path("b.sh").write_text(SKIPS.replace("seqs 4", "seqs 2"))


def changes(*args):
    return {
        (each["kind"], each["name"]): each for each in autotune("compare", "--json", *args).json["changes"]
    }


def test_two_deployments_show_what_changed_and_what_it_costs():
    found = changes("a.sh", "b.sh", *FIXED)
    assert [found["setting", "max_num_seqs"][side] for side in "ab"] == [4, 2]
    assert [found["variable", "VLLM_SKIP_WARMUP"][side] for side in "ab"] == [None, "true"]
    assert [found["finding", "warmup_skipped"][side] for side in "ab"] == [None, "error"]
    assert found["figure", "output_tokens_per_second"]["relative"] < 0
    assert "(predicted)" in autotune("compare", "a.sh", "b.sh", *FIXED).stdout


def test_a_file_does_not_differ_from_itself():
    assert changes("a.sh", "a.sh", *FIXED) == {}


def test_one_deployment_on_two_releases():
    found = changes("a.sh", "--engine", "plugin-0.26", "--engine", "plugin-0.30", *FIXED)
    assert found["setting", "engine"]["b"] == "plugin-0.30"
    assert found["finding", "async_penalties_wrong"]["b"] is None


def test_a_side_that_cannot_start_is_shown_as_such():
    Path("b.sh").write_text(SAFE.replace("=lin", "=linear"))
    assert changes("a.sh", "b.sh", *FIXED)["finding", "bad_buckets"]["b"] == "error"


def test_a_measured_figure_is_never_set_against_a_predicted_one():
    for name, source, speed in (
        ("one", "predicted", 100),
        ("two", "predicted", 110),
        ("three", "measured", 110),
    ):
        shutil.copytree(STUDY, name)
        outcome = load_study(name).outcome
        result = outcome.baseline.result.but(source=source, sources={}, output_tokens_per_second=speed)
        save_outcome(Path(name), outcome.but(baseline=outcome.baseline.but(result=result)))
    speed = ("figure", "output_tokens_per_second")
    assert changes("one", "two", "--pick", "baseline")[speed]["relative"] == pytest.approx(0.1)
    assert changes("one", "three", "--pick", "baseline")[speed]["relative"] is None


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["a.sh"], "--engine twice"),
        ([STUDY, "a.sh"], "two studies, or two deployment files"),
        ([STUDY, STUDY, "--max-num-seqs", 4], "keeps its own"),
        ([STUDY, STUDY, "--pick", "best"], "recommended"),
        (["a.sh", "nowhere.sh", *FIXED], "nowhere.sh"),
    ],
)
def test_bad_input_is_refused(args, words):
    ran = autotune("compare", *args)
    assert ran.code == 2
    assert words in ran.stderr
