import json
import os
import subprocess
import time
import urllib.error
import urllib.request

import pytest

from tests.standin.rig import Fault, install
from tests.support import LLAMA_8B

SMALL = ["--max-model-len", "1024"]
ONE_ITERATION = ["--num-iters-warmup", "0", "--num-iters", "1", "--output-len", "8"]


def run(rig, *command, **env):
    return subprocess.run(command, env=os.environ | rig.env | env, capture_output=True, text=True, timeout=60)


def latency(rig, *flags, **env):
    return run(rig, "vllm", "bench", "latency", "--model", LLAMA_8B, *SMALL, *ONE_ITERATION, *flags, **env)


def post(url, key="", **body):
    request = urllib.request.Request(
        url, json.dumps(body).encode() if body else None, {"Authorization": f"Bearer {key}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
        return answer.read().decode()


def test_the_latency_benchmark_has_its_own_token_budget_and_rejects_a_long_input_only_after_warm_up(tmp_path):
    ran = latency(install(tmp_path), "--input-len", "1020")
    assert "max_num_batched_tokens=8192" in ran.stdout
    assert "Warmup finished" in ran.stdout
    assert ran.returncode == 1


def test_the_oldest_script_refuses_flags_that_it_does_not_have(tmp_path):
    rig = install(tmp_path, engine="fork-1.17")
    assert run(rig, rig.python, rig.benchmark_script, "--max-num-seqs", "8").returncode == 2
    assert run(rig, "vllm", "bench", "latency").returncode == 2
    assert not rig.starts()


def test_the_engines_python_knows_its_versions(tmp_path):
    rig = install(tmp_path, engine="plugin-0.21")
    asked = "from importlib.metadata import version; print(version('vllm_gaudi'))"
    assert run(rig, rig.python, "-I", "-c", asked).stdout.strip() == "0.21.0"


def test_a_fault_strikes_only_its_own_start(tmp_path):
    rig = install(tmp_path, faults=[Fault("out_of_memory", starts=(2,))])
    first, second = latency(rig), latency(rig)
    assert (first.returncode, second.returncode) == (0, 1)
    assert "PT_DEVMEM" in second.stderr
    assert [start.faults for start in rig.starts()] == [[], ["out_of_memory"]]


def test_a_card_is_busy_until_some_time_after_its_engine_is_killed(tmp_path):
    rig = install(tmp_path, cards=2, busy=(0,), release_seconds=60)

    def full_modules():
        rows = run(rig, "hl-smi", "-Q", "module_id,memory.free", "-f", "csv,noheader,nounits").stdout
        return {row.split(", ")[0] for row in rows.splitlines() if row.endswith(", 0")}

    assert full_modules() == {"0"}
    with rig.serve(LLAMA_8B, *SMALL):
        assert "Device acquire failed" in latency(rig, HLS_MODULE_ID="1").stderr
    assert [(start.number, start.clashed) for start in rig.clashes()] == [(2, [1])]
    assert not rig.running()
    assert full_modules() == {"0", "1"}
    rig.configure(release_seconds=0)
    assert full_modules() == {"0"}


def test_the_server_wants_its_key_and_streams_what_it_would_answer_at_once(tmp_path):
    request = {"model": LLAMA_8B, "prompt": [300, 301, 302], "max_tokens": 20, "return_token_ids": True}
    with install(tmp_path, time_scale=1).serve(LLAMA_8B, *SMALL, VLLM_API_KEY="sesame") as url:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            post(f"{url}/v1/completions", **request)
        began = time.monotonic()
        whole = json.loads(post(f"{url}/v1/completions", "sesame", **request))
        assert time.monotonic() - began > 20 * 0.005
        stream = post(f"{url}/v1/completions", "sesame", stream=True, **request)
    *events, end = [line.removeprefix("data: ") for line in stream.splitlines() if line]
    assert end == "[DONE]"
    streamed = [token for event in events for token in json.loads(event)["choices"][0]["token_ids"]]
    assert streamed == whole["choices"][0]["token_ids"]
    assert len(streamed) == whole["usage"]["completion_tokens"] == 20


def test_a_lone_rank_ignores_the_visible_modules(tmp_path):
    rig = install(tmp_path, cards=4)
    latency(rig, HABANA_VISIBLE_MODULES="2")
    assert rig.starts()[0].cards == [0]


def test_a_running_server_tells_its_version_its_model_and_its_traffic(tmp_path):
    with install(tmp_path).serve(LLAMA_8B, *SMALL, "--served-model-name", "chat") as url:
        for _ in range(2):
            post(f"{url}/v1/completions", prompt=list(range(300, 600)), max_tokens=7)
        version, models, page = (post(url + path) for path in ("/version", "/v1/models", "/metrics"))
    assert json.loads(version) == {"version": "0.26.0"}
    (model,) = json.loads(models)["data"]
    assert (model["id"], model["root"], model["max_model_len"]) == ("chat", LLAMA_8B, 1024)
    values = dict(
        line.replace('{engine="0",model_name="chat"}', "").rsplit(" ", 1) for line in page.splitlines()
    )
    expected = {
        "request_prompt_tokens_sum": 600,
        "request_generation_tokens_sum": 14,
        'request_prompt_tokens_bucket{engine="0",le="200.0",model_name="chat"}': 0,
        'request_prompt_tokens_bucket{engine="0",le="500.0",model_name="chat"}': 2,
        "prefix_cache_queries_total": 600,
        "prefix_cache_hits_total": 256,
        "num_requests_running": 0,
    }
    assert {name: float(values[f"vllm:{name}"]) for name in expected} == expected
    assert 'vllm:cache_config_info{block_size="128"' in page
