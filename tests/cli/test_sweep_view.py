"""What a sweep says below its table."""

from dataclasses import replace
from pathlib import Path

import pytest

from autotune.cli.views.sweep import print_study
from autotune.core.outcome import Gain, SteadyTraffic, WorstCase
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


@pytest.mark.parametrize(("found", "explained"), [(0.04, True), (0.09, False)])
def test_a_worst_case_below_the_tables_bound_is_told_apart_from_it(capsys, found, explained):
    study, traffic = make_study(), SteadyTraffic(concurrency=1, prompt_tokens=64, output_tokens=1)
    worst = WorstCase(slowdown=0.09, traffic=traffic, traffic_slowdown=found, within_bound=True)
    picks = {"recommended": study.outcome.picks["recommended"].but(worst_case=worst)}
    print_study(replace(study, outcome=study.outcome.but(picks=picks)), Path("report.html"))
    assert ("9% is an upper bound" in " ".join(capsys.readouterr().out.split())) == explained
