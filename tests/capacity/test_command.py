import json
import shutil

import pytest

from autotune.study.store import load_study
from tests.capacity.studies import bursty
from tests.predict.setups import SERVED
from tests.support import LLAMA_8B, autotune

TARGETS = ("--request-rate", 100, "--ttft-p99", "1s", "--tpot-p99", "40ms")


def test_predict_confirms_the_planned_rate(study, tmp_path):
    plan = autotune("plan", study.path, *TARGETS, "--pick", "baseline", "--json").json
    assert (plan["source"], plan["pick"], plan["cards"]) == ("predicted", "baseline", plan["replicas"])
    assert plan["replicas_low"] <= plan["replicas"] <= plan["replicas_high"]

    trace, workload = tmp_path / "trace.csv", bursty()
    rows = zip(workload.prompt_tokens, workload.output_tokens, strict=True)
    trace.write_text("prompt_tokens,output_tokens\n" + "".join(f"{p},{o}\n" for p, o in rows))
    setup = ("--model", LLAMA_8B, "--engine", "plugin-0.26", "--device", "gaudi3", "--max-model-len", 4096)

    def meets(rate):
        result = autotune("predict", *setup, "--workload", trace, "--request-rate", rate, "--json").json
        return result["ttft_ms"]["p99"] <= 1000 and result["tpot_ms"]["p99"] <= 40

    assert meets(plan["requests_per_second_per_replica"])
    assert not meets(100 / (plan["replicas"] - 1))


def test_people_read_the_caveats_first_then_the_verdict_and_the_costs(study):
    shown = autotune("plan", study.path, *TARGETS, "--device", "Gaudi2", "--card-price", "1.5").stdout
    parts = ("Outside the evidence", "Predicted for 100", "recommended: ", "Cost per 1M", "on 1 x gaudi2")
    places = [shown.index(part) for part in parts]
    assert (places[0], places) == (0, sorted(places))


def test_an_impossible_target_fails_with_the_nearest_one(study):
    ran = autotune("plan", study.path, "--request-rate", 5, "--tpot-p99", "1ms", "--json")
    assert (ran.code, ran.json["possible"], ran.json["replicas"]) == (1, False, None)
    assert ran.json["nearest_targets"]["tpot_p99_ms"] > 1
    assert "nearest possible" in autotune("plan", study.path, "--request-rate", 5, "--tpot-p99", "1ms").stdout


def test_a_slower_card_in_a_benchmark_result_needs_more_replicas(study, tmp_path):
    result = tmp_path / "result.json"
    result.write_text(json.dumps(SERVED))
    plain = autotune("plan", study.path, "--request-rate", 100, "--json").json
    slower = autotune("plan", study.path, "--request-rate", 100, "--calibrate", result, "--json").json
    assert (plain["calibrated"], slower["calibrated"]) == (False, True)
    assert slower["replicas"] > plain["replicas"]
    assert "Calibrated from" in slower["notes"][0]


def test_a_studys_own_calibration_is_used_and_only_save_changes_the_study(study, tmp_path):
    folder, result = shutil.copytree(study.path, tmp_path / "study"), tmp_path / "result.json"
    result.write_text(json.dumps(SERVED))
    setup = ("--model", LLAMA_8B, "--engine", "plugin-0.26", "--device", "gaudi3", "--max-model-len", 4096)
    autotune("predict", *setup, "--calibrate", result, "--save-calibration", folder / "calibration.json")
    assert autotune("plan", folder, "--request-rate", 7, "--json").json["calibrated"]
    assert load_study(folder).capacity is None
    autotune("plan", folder, "--request-rate", 7, "--save")
    assert load_study(folder).capacity.request_rate == 7


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--request-rate", 0), "above 0"),
        (("--request-rate", "nan"), "above 0"),
        (("--ttft-p99", "soon"), "--ttft-p99"),
        (("--ttft-p99", "0s"), "--ttft-p99"),
        (("--tpot-p99", "50"), "Write 50ms or 50s"),
        (("--card-price", "$2"), "no currency"),
        (("--card-price", "1,5"), "decimal point"),
        (("--card-price", "-1"), "--card-price"),
        (("--card-price", "h100=3"), "gaudi2 or gaudi3"),
        (("--device", "cpu"), "gaudi2 or gaudi3"),
        (("-tp", "two"), "like 1,2,4"),
        (("-tp", "0"), "--tensor-parallel-size is 0"),
        (("--pick", "best"), "recommended, baseline"),
    ],
)
def test_bad_input_names_its_fix(study, args, words):
    ran = autotune("plan", study.path, "--request-rate", 5, *args)
    assert (ran.code, ran.stdout) == (2, "")
    assert words in ran.stderr


def test_a_folder_that_is_no_study_is_refused(tmp_path):
    ran = autotune("plan", tmp_path, "--request-rate", 5)
    assert (ran.code, str(tmp_path) in ran.stderr) == (2, True)
