"""Whole sweeps on a stand-in host, with real processes."""

import errno
import os
import signal
from pathlib import Path

import pytest

from autotune.study import store
from tests.measure.support import wait_for
from tests.standin.rig import Fault
from tests.support import autotune
from tests.sweep.support import MODEL, QUICK, finished_trials, in_background, write_short_trace

STUDY = Path("study")
SWEEP = ("sweep", *QUICK, "--study", STUDY)
ON_TRACE = ("sweep", *MODEL, "--max-num-seqs", 16, "--strategies", "file", "--study", STUDY, "--workload")


def test_a_card_is_measured_and_a_resume_repeats_nothing(host):
    rig = host()
    first = autotune(*SWEEP, "--trials", 2, "--json").json
    assert (first["source"], first["engine_starts"]) == ("measured", 2)
    assert [start.command for start in rig.starts()] == ["latency"] * 2
    for result in (first["baseline"], *first["picks"].values(), *first["trials"]):
        assert result["source"] == "measured" and result["warmup_seconds"] > 0
    assert first["picks"]["recommended"]["sources"] == {"padding_share": "predicted"}
    assert not first["picks"]["recommended"]["gain"]["significant"]
    assert "Warmup finished" in (STUDY / first["trials"][0]["log"]).read_text()
    assert store.load_study(STUDY).checkup.versions["vllm"] == "0.26.0"

    before = finished_trials(STUDY)
    assert "already finished" in autotune(*SWEEP).stderr and len(rig.starts()) == 2
    changed = autotune(*SWEEP, "--max-model-len", 2048)
    assert changed.code == 2 and "--max-model-len) was 1024 and is now 2048" in changed.stderr
    assert "--max-warmup was given" in autotune("sweep", "--study", STUDY, "--max-warmup", "1m").stderr
    resumed = autotune("sweep", "--study", STUDY, "--trials", 3, "--json").json
    assert resumed["engine_starts"] == len(rig.starts()) == 3
    assert before.items() < finished_trials(STUDY).items()
    assert "Calibrated from" in autotune("predict", *MODEL, "--calibrate", STUDY).stderr


@pytest.mark.slow
def test_a_config_that_does_not_reach_the_engine_stops_the_study(host):
    rig = host(faults=[Fault("drop_env")])
    ran = autotune(*SWEEP, "--json")
    assert ran.code == 1 and "do not reach the engine" in ran.stderr
    assert [trial["status"] for trial in ran.json["trials"]] == ["ok", "not_applied"]
    assert len(rig.starts()) == 2 and Path(ran.json["report"]).is_file()


def test_a_dry_run_starts_nothing_and_writes_nothing(host):
    rig = host()
    plan = autotune(*SWEEP, "--dry-run", "--trials", 5, "--json").json
    assert (plan["source"], plan["starts"][0]["name"]) == ("predicted", "baseline")
    assert 2 <= len(plan["starts"]) <= 5
    assert plan["card_seconds_low"] < plan["card_seconds"] < plan["card_seconds_high"]
    assert "Card time, predicted" in autotune(*SWEEP, "--dry-run").stdout
    assert rig.starts() == [] and not STUDY.exists()


@pytest.mark.parametrize(
    ("options", "flags", "said"),
    [
        ({"busy": (0,)}, (), "free cards"),
        ({}, ("--time-limit", "2s"), "--time-limit allows no engine start"),
        ({}, ("--max-buckets", 1), "Raise the budget"),
    ],
)
def test_what_cannot_work_costs_no_card_time(host, options, flags, said):
    rig = host(**options)
    ran = autotune(*SWEEP, *flags)
    assert ran.code and said in ran.stderr
    assert rig.starts() == [] and not STUDY.exists()


@pytest.mark.slow
def test_secrets_reach_the_engine_and_no_file(host, monkeypatch):
    token, key, other = "hf_not-a-real-token", "correct-horse-battery", "given-by-a-flag"
    rig = host(echo_secrets=True)
    monkeypatch.setenv("HF_TOKEN", token)
    flags = ("--trials", 2, "--benchmark", "serve", "--env", f"MY_SECRET={other}")
    ran = autotune(*SWEEP, *flags, "--", "--api-key", key)
    assert ran.code == 0, ran.stderr
    assert (rig.starts()[1].env["HF_TOKEN"], rig.starts()[1].env["VLLM_API_KEY"]) == (token, key)
    assert "[redacted]" in (STUDY / "trials/0000/engine.log").read_text()
    for form in ("env", "shell", "json", "docker", "compose", "kubernetes", "helm"):
        assert autotune("export", STUDY, "--format", form, "--output", STUDY / form).code == 0
    written = b"".join(path.read_bytes() for path in STUDY.rglob("*") if path.is_file())
    assert not [
        each for each in (token, key, other) if each.encode() in written or each in ran.stdout + ran.stderr
    ]


@pytest.mark.slow
def test_a_trace_is_served_at_several_loads(host):
    rig = host()
    result = autotune(*ON_TRACE, write_short_trace(), "--trials", 3, "--load-duration", "5s", "--json").json
    assert {start.command for start in rig.starts()} == {"serve"}
    pick = result["picks"]["recommended"]
    assert [(each["load"]["value"], each["source"]) for each in pick["loads"]] == [
        (value, "measured") for value in (None, 1, 4)
    ]
    assert "output_tokens_per_second" not in pick["sources"] and pick["tpot_ms"]["p99"] > 0


@pytest.mark.slow
def test_under_the_latency_benchmark_a_traces_throughput_stays_predicted(host):
    host()
    ran = autotune(*ON_TRACE, write_short_trace(), "--trials", 2, "--benchmark", "latency")
    assert "* predicted" in ran.stdout
    pick = store.load_study(STUDY).config("recommended")
    assert pick.result.source_of("output_tokens_per_second") == pick.gain.source == "predicted"
    assert pick.result.source_of("warmup_seconds") == "measured"


@pytest.mark.slow
def test_the_fork_is_measured_through_its_script(host):
    rig = host(engine="fork-1.17", device="gaudi2")
    shape = ("--input-len", 300, "--output-len", 40, "--batch-size", 6)
    script = ("--engine-python", rig.python, "--benchmark-script", rig.benchmark_script)
    result = autotune("sweep", *MODEL, *shape, *script, "--trials", 3, "--json").json
    assert [trial["status"] for trial in result["trials"]] == ["ok"] * 3
    assert "VLLM_DECODE_SEQ_BUCKET_STEP" in result["picks"]["recommended"]["env"]


@pytest.mark.slow
def test_what_is_not_modelled_is_measured_over_ranges(host):
    host()
    result = autotune(*SWEEP, "--strategies", "lin,file", "--trials", 3, "--json", "--", "--enable-lora").json
    assert result["engine_starts"] == 3 and result["picks"]
    assert all(
        pick["source"] == "measured" and pick["strategy"] != "file" for pick in result["picks"].values()
    )


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_engine_and_keeps_the_finished_trials(host, number):
    rig = host(faults=[Fault("hang", starts=(2,))])
    with Path("log").open("w") as log:
        sweep = in_background(*SWEEP, "--trials", 3, log=log)
    wait_for(lambda: len(rig.starts()) == 2, 180)
    rival = autotune(*SWEEP)
    assert rival.code == 1 and "Another sweep is running" in rival.stderr
    sweep.send_signal(number)
    assert sweep.wait(60) == 128 + number
    assert rig.running() == [] and list(finished_trials(STUDY)) == ["0000"]
    assert "Traceback" not in Path("log").read_text()
    assert autotune("report", STUDY).code == 0
    assert autotune("sweep", "--study", STUDY, "--json").json["engine_starts"] == 3


@pytest.mark.slow
def test_a_full_disk_loses_no_finished_trial(host, monkeypatch):
    rig, sync = host(), os.fsync

    def full_during_the_second_trial(descriptor):
        """All that is left is what the sweep has held back, which is enough for one file."""
        if len(rig.starts()) == 2 and ((STUDY / ".room").exists() or len(finished_trials(STUDY)) == 2):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full_during_the_second_trial)
    ran = autotune(*SWEEP, "--trials", 4)
    assert ran.code == 1 and "No space left" in ran.stderr and rig.running() == []
    before = finished_trials(STUDY)
    monkeypatch.setattr(os, "fsync", sync)
    assert autotune("sweep", "--study", STUDY).code == 0
    assert len(before) == 2 and before.items() < finished_trials(STUDY).items()
