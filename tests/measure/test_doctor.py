import json

import pytest

from autotune.core.spec import BenchmarkSettings
from autotune.measure.host.doctor import check_setup
from autotune.measure.host.model_checks import check_fp8
from tests.measure.support import candidate, program
from tests.support import LLAMA_8B, autotune


def failures(report):
    return {check.name: f"{check.detail} {check.fix}" for check in report.checks if not check.passed}


def test_doctor_reports_cards_engine_and_versions(host):
    host(cards=2, busy=(1,), engine="plugin-0.21", device="gaudi2")
    ran = autotune("doctor", "--model", LLAMA_8B, "--json")
    assert (ran.code, ran.json["engine"], ran.json["device"]) == (0, "plugin-0.21", "gaudi2")
    assert [(card["module_id"], card["free"]) for card in ran.json["cards"]] == [(0, True), (1, False)]
    assert {"vllm", "habana-torch-plugin", "driver"} <= set(ran.json["versions"])


def test_doctor_fails_on_a_host_without_a_card(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    ran = autotune("doctor")
    assert ran.code == 1 and "no hl-smi" in ran.stdout and "--mode predict" in ran.stdout


@pytest.mark.parametrize(
    ("stated", "check", "message"),
    [
        ({"tensor_parallel_size": 4}, "free cards", "this job has 2"),
        ({"tensor_parallel_size": 2}, "free cards", "in use: module 1"),
        ({"device": "gaudi2"}, "cards", "--device gaudi3"),
        ({"model": "/no/such/model"}, "model", "neither a folder"),
        ({"engine": "fork-1.20"}, "engine", "--benchmark-script"),
        ({"engine": "fork-1.17"}, "engine", "always runs with 256 sequences"),
    ],
)
def test_what_would_waste_a_start_is_named_first(host, tmp_path, stated, check, message):
    host(cards=2, busy=(1,))
    found = failures(check_setup(candidate(**stated), BenchmarkSettings(), tmp_path / "new"))
    assert list(found) == [check] and message in found[check]


def test_a_wrapper_and_a_listed_card_are_enough(tmp_path, monkeypatch):
    program(tmp_path, "hl-smi", "print('0, 0')")
    (tmp_path / "vllm").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "vllm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    report = check_setup(candidate(), BenchmarkSettings(), tmp_path)
    assert report.passed and report.versions == {}
    statuses = {check.code: check.status for check in report.checks}
    assert (statuses["cards"], statuses["versions"]) == ("passed", "warned")


def test_a_coordinator_of_remote_workers_needs_only_its_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    report = check_setup(candidate(), BenchmarkSettings(), tmp_path, remote=True)
    assert report.passed and [check.status for check in report.checks] == ["passed", "skipped"]
    (tmp_path / "file").touch()
    assert list(
        failures(check_setup(candidate(), BenchmarkSettings(), tmp_path / "file/study", remote=True))
    ) == ["study disk"]


@pytest.mark.parametrize(
    ("mode", "stated", "problem"),
    [
        ("QUANTIZE", {"tensor_parallel_size": 2}, None),
        ("MEASURE", {"tensor_parallel_size": 2}, "calibrates instead"),
        ("QUANTIZE", {"tensor_parallel_size": 4}, "tensor parallelism 2, not 4"),
        ("QUANTIZE", {"tensor_parallel_size": 2, "device": "gaudi2"}, "taken on Gaudi 3"),
    ],
)
def test_fp8_scales_belong_to_one_mode_device_and_size(tmp_path, mode, stated, problem):
    (tmp_path / "g3").mkdir()
    for rank in range(2):
        (tmp_path / f"g3/inc_output_hooks_maxabs_{rank}_2.npz").touch()
    config = tmp_path / "quant.json"
    config.write_text(json.dumps({"mode": mode, "dump_stats_path": str(tmp_path / "g3/inc_output")}))
    (check,) = check_fp8(candidate(env={"QUANT_CONFIG": str(config)}, **stated))
    assert check.passed == (problem is None) and (problem or "") in check.detail
