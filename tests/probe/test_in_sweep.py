"""The probe of a measured sweep's first start."""

import pytest

from autotune.measure.benchmarks import probing
from autotune.sweep.rebuild import open_study
from tests.probe.virtual import with_virtual_probe
from tests.standin.rig import install
from tests.standin.truth import Truth
from tests.support import LLAMA_8B, autotune
from tests.sweep.in_process import SMALL, Cards, request_for, run_trials


def test_only_the_first_start_probes_and_its_times_price_the_rest():
    request = request_for(trials=2, **SMALL)
    truth = Truth(request.spec.model, request.workload, request.spec.load, staircase=1)
    cards = Cards(request, truth=truth, alter=with_virtual_probe(truth))
    loop = run_trials(request, cards)
    assert [bool(job.probe) for job in cards.jobs] == [True, False]
    assert loop.analysis.predictor.calibration.step_times == loop.trials[0].result.step_times is not None


@pytest.mark.slow
def test_a_study_stores_measured_against_predicted_times(tmp_path, monkeypatch):
    install(tmp_path, time_scale=0.1, sleep=4).activate(monkeypatch)
    monkeypatch.setattr(probing, "LEAST_SECONDS", 0)
    sizes = [word for name, value in SMALL.items() for word in (f"--{name.replace('_', '-')}", value)]
    mode = ("--mode", "measure", "--benchmark", "serve", "--trials", 1, "--study", tmp_path / "study")
    ran = autotune("sweep", "--model", LLAMA_8B, *sizes, *mode)
    assert ran.code == 0, ran.stderr
    times = open_study(tmp_path / "study", print).outcome.step_times
    assert times.source == "measured" and all(each.predicted_seconds for each in times.shapes)
    assert len(times.shapes) > 2
