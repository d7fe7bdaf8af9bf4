"""One real server, shared by the tests that only send it requests."""

import json
import os
import re
import subprocess
from collections import defaultdict
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from autotune.core.candidate import Candidate
from autotune.core.spec import BenchmarkSettings
from autotune.core.step_times import IdleServer
from autotune.core.traffic import Load, TrialLoad, Workload
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.settings import default_settings
from autotune.measure.benchmarks.server import ready_server
from autotune.measure.process.launch import Launch
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.probe.http_target import HttpTarget
from autotune.probe.timing import BucketTimer
from autotune.verify.client import VerifyClient
from autotune.verify.comparison import NEAR_TIE
from autotune.verify.copying import check_copying
from autotune.verify.tokens import Output
from autotune.workload.fixed import fixed_workload
from tests.measure.support import wait_for
from tests.realcpu.conftest import ENGINE_ARGS, ENGINE_ENV
from tests.support import autotune

pytestmark = pytest.mark.slow
VOCAB = 50257
REQUESTS, PROMPT_TOKENS, OUTPUT_TOKENS, CONCURRENCY = 12, 100, 16, 2
SERVER_CLOCKS = ("time_to_first_token", "request_time_per_output_token", "e2e_request_latency")


@pytest.fixture(scope="module")
def server(vllm, tmp_path_factory):
    sizes = {"max_model_len": 512, "max_num_seqs": 4, "max_num_batched_tokens": 512}
    settings = default_settings(
        "plugin-0.26", model=vllm.model, device="cpu", extra_args=ENGINE_ARGS, **sizes
    )
    candidate = Candidate(settings=settings, env=ENGINE_ENV)
    folders = map(tmp_path_factory.mktemp, ("server", "scratch"))
    with ready_server(Launch(candidate, BenchmarkSettings(benchmark="serve"), *folders)) as running:
        yield running


def own_figures(server):
    workload = Workload("fixed", np.full(REQUESTS, PROMPT_TOKENS), np.full(REQUESTS, OUTPUT_TOKENS))
    point = server.send(TrialLoad(Load(kind="concurrency", value=CONCURRENCY), workload), VOCAB)
    assert (point.source, point.requests) == ("cpu", REQUESTS)
    return {
        "output_throughput": point.output_tokens_per_second,
        "request_throughput": point.requests_per_second,
        "mean_ttft_ms": point.ttft_ms.mean,
        "mean_tpot_ms": point.tpot_ms.mean,
    }


def upstream_figures(vllm, server, path):
    flags = {
        "model": vllm.model,
        "base-url": server.url,
        "dataset-name": "random",
        "random-input-len": PROMPT_TOKENS,
        "random-output-len": OUTPUT_TOKENS,
        "num-prompts": REQUESTS,
        "max-concurrency": CONCURRENCY,
        "temperature": 0,
        "result-filename": path,
    }
    command = [vllm.program, "bench", "serve", "--ignore-eos", "--save-result"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    subprocess.run(command, env=os.environ | ENGINE_ENV, check=True, capture_output=True, timeout=600)
    figures = json.loads(path.read_text())
    assert (figures["completed"], figures["total_output_tokens"]) == (REQUESTS, REQUESTS * OUTPUT_TOKENS)
    return figures


def server_totals(server):
    """The requests that have ended, then each clock's sum in seconds."""
    with build_opener(ProxyHandler({})).open(f"{server.url}/metrics") as page:
        text = page.read().decode()
    names = ["e2e_request_latency_seconds_count", *(f"{clock}_seconds_sum" for clock in SERVER_CLOCKS)]
    return np.array([float(re.search(rf"^vllm:{name}\S* (\S+)", text, re.MULTILINE)[1]) for name in names])


def clock(server, name):
    """How many times the server has taken of this kind, and their sum."""
    with build_opener(ProxyHandler({})).open(f"{server.url}/metrics") as page:
        text = page.read().decode()
    found = (
        re.search(rf"^vllm:{name}_seconds_{part}\S* (\S+)", text, re.MULTILINE) for part in ("count", "sum")
    )
    return np.array([float(each[1]) for each in found])


def over_the_servers_own(server, run):
    """A client's figures, each divided by what the server timed for the same requests."""
    before, figures = server_totals(server), run()
    wait_for(lambda: (server_totals(server) - before)[0] >= REQUESTS)
    count, *sums = server_totals(server) - before
    ttft, tpot, whole = np.array(sums) / count
    own = {
        "output_throughput": CONCURRENCY * OUTPUT_TOKENS / whole,
        "request_throughput": CONCURRENCY / whole,
        "mean_ttft_ms": 1000 * ttft,
        "mean_tpot_ms": 1000 * tpot,
    }
    print({name: f"client {figures[name]:.4g}, server {value:.4g}" for name, value in own.items()})
    return {name: figures[name] / value for name, value in own.items()}


def test_the_load_client_agrees_with_vllm_bench_serve(vllm, server, tmp_path):
    """The machine's speed can halve between two runs. The server's own clock takes that out."""
    ours = over_the_servers_own(server, lambda: own_figures(server))
    theirs = over_the_servers_own(server, lambda: upstream_figures(vllm, server, tmp_path / "bench.json"))
    assert ours == pytest.approx(theirs, rel=0.07)


def test_a_probes_times_agree_with_the_servers_own(server):
    """The machine's speed drifts, so each time is set against the server's for the same requests."""
    candidate, model = (
        server.engine.launch.candidate,
        load_model(server.engine.launch.candidate.settings.model),
    )
    idle = IdleServer(server.url, server.headers, server.model, candidate, 64, server.count_answer)
    own, gaps = defaultdict(list), []

    class Compared(HttpTarget):
        async def time_prompt(self, tokens):
            before, seconds = clock(server, "time_to_first_token"), await super().time_prompt(tokens)
            count, total = clock(server, "time_to_first_token") - before
            own[tokens].append(total / count)
            return seconds

    target = Compared(idle, VOCAB, pooling=False)
    timer = BucketTimer(Predictor(model, fixed_workload(1, 1, 1)), plan_buckets(candidate, 64), target)
    server.run(target.within(timer.run(15), 15, patience=15))
    timed = {each.shape: each.seconds for each in timer.times.shapes}
    ratios = [timed[each.shape] / np.median(own[each.tokens]) for each in timer.fresh if each.shape in timed]

    async def decode():
        target = HttpTarget(idle, VOCAB, pooling=False)
        await target.drop()
        await target.start([16], 200)
        for _ in range(7):
            first, before = await target.next_token(), clock(server, "inter_token_latency")
            for _ in range(12):
                last = await target.next_token()
            count, total = clock(server, "inter_token_latency") - before
            gaps.append((last.seconds - first.seconds) / (last.written - first.written) / (total / count))
        await target.drop()

    server.run(decode())
    print(f"probe over server: prompts {np.round(ratios, 3)}, decodes {np.round(gaps, 3)}")
    assert timer.times.source == "cpu" and {each.phase for each in timer.times.shapes} == {"prompt", "decode"}
    assert [np.median(ratios), np.median(gaps)] == pytest.approx([1, 1], rel=0.1)


def test_the_probe_command_sees_that_the_server_is_on_no_gaudi(server, tmp_path):
    sizes = ("--max-num-seqs", 4, "--max-num-batched-tokens", 512, "--time-limit", "6s")
    ran = autotune("probe", "--server", server.url, *sizes, "--output", tmp_path / "cpu.json", "--json")
    assert (ran.code, ran.json["source"]) == (0, "cpu"), ran.stderr
    assert not json.loads((tmp_path / "cpu.json").read_text())["fits"]


def test_a_small_real_model_is_coherent_with_room_to_spare(server):
    check = server.run(check_copying(VerifyClient(server, asks_for_ids=True), server.model))
    assert check.status == "passed" and check.fields["right"] >= 5, check.detail


@pytest.mark.parametrize("as_ids", [True, False], ids=["token ids", "text only, as on the fork"])
def test_real_log_probabilities_accept_the_right_answer_and_refuse_another_prompts(server, as_ids):
    client = VerifyClient(server, asks_for_ids=as_ids)
    sentences = client.sentences(VOCAB)
    prompts = [sentences.prompt(length, "test") for length in (30, 37, 45, 50)]
    outputs, at_once = client.ask(prompts, 24)
    assert at_once > 1
    assert all((output.ids is not None) == as_ids and output.text for output in outputs)
    scores = [client.score(prompt, 24) for prompt in prompts]

    def gap(place, output: Output):
        found = scores[place].divergence(output)
        return found.gap if found else 0.0

    print(outputs)
    assert all(gap(place, output) <= 2 * NEAR_TIE for place, output in enumerate(outputs))
    assert sum(gap(place, outputs[place - 1]) > 2 * NEAR_TIE for place in range(len(prompts))) >= 3
