"""The stored study was written by release 0.1.0."""

import pytest

from autotune import api
from autotune.core.outcome import Knob, Verification
from autotune.study.format_1 import to_format_2
from tests.study.test_store import FORMAT_1
from tests.support import autotune


def test_its_verification_still_belongs_to_its_pick():
    study = api.load_study(FORMAT_1)
    verification = study.verification(study.config("recommended").candidate)
    assert verification.passed and {check.status for check in verification.checks} == {"passed"}
    assert verification.date[:10] in autotune("export", FORMAT_1).stdout


def test_every_sentence_gets_its_code():
    study = api.load_study(FORMAT_1)
    outcome, pick = study.outcome, study.config("recommended")
    configs = (outcome.baseline, *outcome.picks.values())
    said = [*outcome.notes, *study.capacity.notes, *(each for config in configs for each in config.remarks)]
    said += [caveat for trial in study.trials for caveat in trial.predicted.caveats]
    assert (outcome.verdict.code, pick.checked.code) == ("compared", "started")
    codes = {message.code for message in said}
    assert codes >= {"default_targets", "graph_memory_uncalibrated", "uncoverable"} and "text" not in codes


@pytest.mark.parametrize(
    ("passed", "detail", "fix", "status"),
    [
        (True, "Nothing compiled under load.", "", "passed"),
        (True, "Not checked: the engine logged no buckets.", "", "skipped"),
        (True, "The folder holds no weights.", "Download them.", "warned"),
        (False, "Slot 3 differs.", "Do not deploy it.", "failed"),
    ],
)
def test_a_check_gets_its_status(passed, detail, fix, status):
    check = {"name": "buckets", "passed": passed, "detail": detail, "fix": fix}
    stored = {"candidate_id": "a", "source": "cpu", "passed": passed, "date": "", "checks": [check]}
    assert Verification.model_validate(to_format_2(stored)).checks[0].status == status


@pytest.mark.parametrize(
    ("summary", "code", "span"),
    [
        ("Among exp, lin, each tuned, it shifts nothing.", "setting", "Among exp, lin, each tuned"),
        ("From 1 to 8 under lin, it shifts nothing.", "range", "From 1 to 8 under lin"),
        ("From 2 to 9, it shifts throughput by 1.0%.", "placed_buckets", "From 2 to 9"),
        ("Held at 4 by the study file.", "held", "Held at 4 by the study file."),
    ],
)
def test_a_knob_gets_its_code(summary, code, span):
    stored = {"name": "x", "throughput": 0, "warmup_seconds": 0, "graph_memory_gib": 0, "summary": summary}
    knob = Knob.model_validate(to_format_2({"knobs": [stored]})["knobs"][0])
    assert (knob.code, knob.span) == (code, span)


def test_names_that_the_user_chose_are_left_alone():
    stored = {"spec": {"configs": {"notes": {"env": {}}}}, "result": {"env": {"verdict": "No pick"}}}
    assert to_format_2(stored) == stored
