"""`autotune probe` over HTTP."""

import json
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests.server import mocks
from tests.standin.rig import Fault, install
from tests.support import LLAMA_8B, autotune

TOKEN = "sk-not-to-be-shown-anywhere"
FLAGS = ("--max-num-seqs", 4, "--max-num-batched-tokens", 512)
RUNNING = 'vllm:num_requests_running{{engine="0",model_name="m"}} {}\n'


@contextmanager
def failing(after, fail, running=0, version="0.26.0"):
    """It answers so many prompts at once, and then calls `fail(request)`."""
    pages = {"/v1/models": mocks.models(length=512), "/version": {"version": version}}
    pages["/metrics"] = mocks.page() + RUNNING.format(running)

    def answer(request):
        if request.command == "GET":
            return 200, pages[request.path]
        server.prompts.append(
            json.loads(request.rfile.read(int(request.headers["Content-Length"])))["prompt"]
        )
        return (
            fail(request) if len(server.prompts) > after else (200, 'data: {"choices": [{"text": "a"}]}\n\n')
        )

    with mocks.listening(answer) as server:
        server.RequestHandlerClass.do_POST, server.prompts = server.RequestHandlerClass.do_GET, []
        yield server


def probe(url, output, *more):
    return autotune("probe", "--server", url, "--output", output, "--json", *FLAGS, *more)


def errors_in(ran):
    return [line for line in ran.stderr.splitlines() if line.startswith("Error:")]


@pytest.mark.parametrize(
    ("fail", "code", "words"),
    [
        (lambda _: (500, "Internal Server Error"), 1, "HTTP 500"),
        (lambda asked: (401, asked.headers["Authorization"]), 1, "HTTP 401"),
        (lambda _: None, 1, "connection failed"),
        (lambda _: (200, "<html>"), 1, "without a token"),
        (lambda _: time.sleep(1.5), 1, "too slow"),
        (lambda _: os.kill(os.getpid(), signal.SIGINT) or time.sleep(0.05), 130, "interrupted"),
    ],
    ids=["500", "401", "gone", "not vLLM", "slow", "Ctrl-C"],
)
def test_a_probe_that_is_cut_short_keeps_its_times_and_says_why_once(
    fail, code, words, tmp_path, monkeypatch
):
    monkeypatch.setenv("VLLM_API_KEY", TOKEN)
    output, failed = tmp_path / "calibration.json", []
    with failing(7, lambda asked: None if failed else failed.append(1) or fail(asked)) as server:
        ran = probe(server.url, output, "--time-limit", "1.5s", "--allow-busy")
    assert ran.code == code and len(errors_in(ran)) == 1 and words in errors_in(ran)[0]
    assert len(ran.json["shapes"]) >= 2 and "are kept in" in ran.json["error"]
    assert TOKEN not in ran.stdout + ran.stderr + output.read_text()
    assert len(json.loads(output.read_text())["fits"]["speed"]["table"]["times"]["shapes"]) >= 2
    assert len({tuple(prompt[:4]) for prompt in server.prompts}) == len(server.prompts)


def test_a_probe_that_measured_nothing_leaves_the_old_file(tmp_path):
    (output := tmp_path / "calibration.json").write_text("earlier")
    with failing(0, lambda _: (500, "")) as server:
        ran = probe(server.url, output, "--allow-busy")
    assert (ran.code, len(errors_in(ran)), output.read_text()) == (1, 1, "earlier")


def test_a_busy_server_is_sent_nothing(tmp_path):
    with failing(0, None, running=3) as server:
        ran = probe(server.url, tmp_path / "out.json")
    assert (ran.code, server.prompts) == (1, []) and "--allow-busy" in ran.json["fix"]


@pytest.mark.parametrize("more", [("--time-limit", "0s"), ("--output", "."), ("--server", "127.0.0.1:1")])
def test_bad_flags_are_refused_before_anything_is_sent(more, tmp_path):
    with failing(0, None) as server:
        assert probe(server.url, tmp_path / "out.json", *more).code == 2
    assert not server.seen


@pytest.mark.parametrize(("version", "more"), [("0.26.0+cpu", ()), ("0.26.0", ("--device", "cpu"))])
def test_a_cpus_times_calibrate_nothing(version, more, tmp_path):
    with failing(7, lambda _: (500, ""), version=version) as server:
        ran = probe(server.url, tmp_path / "cpu.json", "--allow-busy", *more)
    assert ran.json["source"] == "cpu" and ran.json["shapes"]
    shape = (
        "predict",
        "--model",
        LLAMA_8B,
        "--input-len",
        100,
        "--output-len",
        4,
        "--batch-size",
        1,
        "--json",
    )
    calibrated = autotune(*shape, "--calibrate", tmp_path / "cpu.json")
    assert calibrated.json == autotune(*shape).json and "are a CPU's" in calibrated.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "faults", "phases", "coherence"),
    [
        (LLAMA_8B, (), {"prompt", "decode"}, "passed"),
        (LLAMA_8B, (Fault("garbage"),), {"prompt", "decode"}, "warned"),
        ("intfloat/multilingual-e5-large", (), {"prompt"}, "passed"),
    ],
)
def test_a_stand_in_is_timed_within_the_limit(model, faults, phases, coherence, tmp_path):
    rig = install(tmp_path, time_scale=0.1, faults=faults)
    with rig.serve(model, "--max-model-len", 512, *FLAGS) as url:
        ran = probe(url, tmp_path / "out.json", "--time-limit", "5s", "--device", "gaudi3")
    assert (ran.code, ran.json["source"]) == (0, "measured"), ran.stderr
    assert {each["phase"] for each in ran.json["shapes"]} == phases and ran.json["elapsed_seconds"] < 6
    assert ran.json["coherence"]["status"] == coherence and "the probe will send" in ran.stderr
