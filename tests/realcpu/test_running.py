"""A real vLLM that restarts, and a real Prometheus that scrapes it."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest

from autotune.server.endpoint import VLLM, Endpoint
from tests.realcpu.conftest import ENGINE_ARGS, ENGINE_ENV
from tests.server.real_prometheus import free_port, prometheus, wait_until
from tests.support import autotune

pytestmark = pytest.mark.slow
# The second life passes the first's count before it is scraped, so no counter falls.
BEFORE = [(30, 4), (45, 10), (100, 10), (180, 7)]
AFTER = [(12, 3), (64, 20), (64, 20), (150, 5), (200, 9), (230, 16), (90, 2)]


@contextmanager
def serving(vllm, port, log):
    command = [vllm.program, "serve", vllm.model, "--host=127.0.0.1", f"--port={port}", *ENGINE_ARGS]
    command += ["--max-model-len=256", "--max-num-seqs=4", "--served-model-name=small"]
    with log.open("a") as output:
        process = subprocess.Popen(
            command, env=os.environ | ENGINE_ENV, stdout=output, stderr=output, start_new_session=True
        )
    try:
        endpoint = Endpoint(f"127.0.0.1:{port}", VLLM)
        wait_until(lambda: process.poll() is not None or endpoint.get("/health") == "", seconds=900)
        assert process.poll() is None, log.read_text()[-2000:]
        yield endpoint
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def send(server, requests):
    for prompt, output in requests:
        body = {
            "model": "small",
            "prompt": [1000 + prompt] * prompt,
            "max_tokens": output,
            "ignore_eos": True,
        }
        headers = {"Content-Type": "application/json"}
        request = Request(f"{server.url}/v1/completions", json.dumps(body).encode(), headers)
        build_opener(ProxyHandler({})).open(request, timeout=300).close()


def wait_for_scrape(watcher, count):
    def scraped():
        answer = watcher.endpoint.get_json("/api/v1/query", {"query": "vllm:request_prompt_tokens_count"})
        return [each["value"][1] for each in answer["data"]["result"]] == [str(count)]

    wait_until(scraped)


def assert_traffic(requests, *source):
    ran = autotune("workload", "--json", *source)
    assert ran.code == 0, ran.stderr
    means = [ran.json[side]["mean"] for side in ("prompt_tokens", "output_tokens")]
    print(source[0], ran.json["requests"], means, "for", len(requests), np.mean(requests, axis=0))
    assert (ran.json["requests"], ran.json["skipped"]) == (len(requests), 0)
    assert means == pytest.approx(np.mean(requests, axis=0), rel=0.005)


def test_both_sources_give_the_known_traffic_across_a_restart(vllm, tmp_path):
    port, log = free_port(), tmp_path / "server.log"
    with prometheus(tmp_path, scrapes=port) as watcher:
        with serving(vllm, port, log) as server:
            assert "finished no request" in autotune("workload", "--server", server.url).stderr
            send(server, BEFORE)
            wait_for_scrape(watcher, len(BEFORE))
            assert_traffic(BEFORE, "--server", server.url)
        watcher.send_signal(signal.SIGSTOP)
        with serving(vllm, port, log) as server:
            send(server, AFTER)
            watcher.send_signal(signal.SIGCONT)
            wait_for_scrape(watcher, len(AFTER))
            assert_traffic(AFTER, "--server", server.url)
            assert_traffic(BEFORE + AFTER, "--prometheus", watcher.endpoint.url, "--since", "1h")

            for source in (("--server", server.url), ("--prometheus", watcher.endpoint.url)):
                ran = autotune("buckets", "--json", *source, "--model", vllm.model)
                assert ran.code == 0, ran.stderr
                told = {
                    each["name"]: each["value"] for each in ran.json["settings"] if each["source"] == "server"
                }
                assert told["max_model_len"] == 256 and told["enable_prefix_caching"] is True
                assert f'num_gpu_blocks="{told["kv_blocks"]}"' in server.get("/metrics")
