"""What a sweep says when it keeps the baseline."""

from dataclasses import replace
from pathlib import Path

import pytest

from autotune.cli.views.sweep import print_study
from autotune.core.outcome import Gain
from tests.presets.studies import make_study

NONE, CLEAR = Gain(value=0, low=0, high=0), Gain(value=0.4, low=0.2, high=0.6)


@pytest.mark.parametrize(("gain", "offered"), [(CLEAR, True), (NONE, False)])
def test_a_kept_baseline_says_how_to_take_a_gain_that_the_rules_passed_over(capsys, gain, offered):
    study = make_study()
    kept = study.outcome.baseline.but(name="recommended", gain=NONE)
    best = study.outcome.picks["recommended"].but(name="max-throughput", gain=gain)
    outcome = study.outcome.but(picks={"recommended": kept, "max-throughput": best})
    print_study(replace(study, outcome=outcome), Path("report.html"))
    said = " ".join(capsys.readouterr().out.split())
    assert ("--pick max-throughput" in said) == offered
    assert "% for recommended" not in said
