from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.inputs.baseline import read_baseline
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve, resolve_engine
from autotune.inputs.running import read_running
from autotune.study.store import create_study
from autotune.sweep.request import make_request
from autotune.workload.histograms import workload_from_scrapes
from autotune.workload.readers.scrapes import scrapes_in
from tests.server.mocks import TRAFFIC, models, page, vllm
from tests.support import LLAMA_8B, SHARED, autotune, needs_shared

HYBRID, LLAMA_70B = "Qwen/Qwen3.5-27B", "meta-llama/Llama-3.3-70B-Instruct"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def asked(*servers, **options):
    return resolve(Options(server=[server.url for server in servers], **options))


def notes(setup):
    return {note.code: note for note in setup.notes}


def test_a_server_gives_its_settings_and_traffic_and_the_rest_is_named():
    with vllm(card=models(name="chat")) as server:
        setup = asked(server)
    told = {"model": LLAMA_8B, "engine": "plugin-0.24", "max_model_len": 4096, "kv_blocks": 5600}
    told |= {"enable_prefix_caching": False, "gpu_memory_utilization": 0.9}
    assert {name: getattr(setup.candidate.settings, name) for name in told} == told
    assert {setup.inputs.origin(name).kind for name in told} == {"server"}
    assert setup.candidate.settings.extra_args == ("--served-model-name", "chat")
    assert len(setup.workload) == 40 and setup.workload.prompt_tokens.mean() == pytest.approx(647.5, abs=0.1)
    assert {"--max-num-seqs 256", "--device gaudi3", "--tensor-parallel-size 1"} < set(setup.guessed)
    assert "--env-file" in notes(setup)["server_does_not_tell"]
    assert [path for path, _ in server.seen] == ["/v1/models", "/metrics", "/version"]


def test_a_deployment_fills_in_what_the_server_does_not_tell():
    Path("serve.sh").write_text(f"vllm serve {LLAMA_8B} --max-num-seqs 64 -tp 2 --served-model-name chat\n")
    with vllm(card=models(name="chat")) as server:
        setup = asked(server, env_file="serve.sh", device="gaudi2")
    chosen = setup.candidate.settings
    assert (chosen.max_num_seqs, chosen.tensor_parallel_size, chosen.kv_blocks) == (64, 2, 5600)
    assert chosen.extra_args == ("--served-model-name", "chat") and not setup.guessed


@pytest.mark.parametrize(
    "change", [{"kv_cache_dtype": "fp8_inc"}, {"gpu_memory_utilization": 0.7}, {"model": "Qwen/Qwen3-32B"}]
)
def test_the_cache_size_holds_only_for_the_servers_settings(change):
    with vllm() as server:
        setup = asked(server, **change)
    assert setup.candidate.settings.kv_blocks is None
    assert {"logged_cache_dropped", "server_overruled"} < notes(setup).keys()


def test_the_cards_are_guessed_from_the_cache():
    real = {"model": LLAMA_70B, "engine": "plugin-0.24", "max_model_len": 4096}
    blocks = resolve_engine(Options(**real, device="gaudi2", tensor_parallel_size=8)).kv_blocks
    with vllm(page(model=LLAMA_70B, num_gpu_blocks=blocks + 40), models(LLAMA_70B)) as server:
        assert {"--device gaudi2", "--tensor-parallel-size 8"} < set(asked(server).guessed)
        assert asked(server, tensor_parallel_size=4).candidate.settings.tensor_parallel_size == 4
        server.pages["/metrics"] = ""
        assert {"--device gaudi3", "--tensor-parallel-size 2"} < set(asked(server).guessed)


@pytest.mark.parametrize("marks", [{}, {"mamba_block_size": 4096}])
def test_a_hybrids_grown_block_is_not_taken_for_its_flag(marks):
    with vllm(
        page(model=HYBRID, block_size=896, num_gpu_blocks=900, **marks), models(HYBRID), "0.26.0"
    ) as server:
        document = autotune("buckets", "--json", "--server", server.url).json
    flags = {each["name"]: each["value"] for each in document["settings"]}
    assert (document["block_size"], document["kv_blocks"], flags["block_size"]) == (896, 900, 128)


def test_a_hybrid_with_few_slots_is_not_taken_for_more_cards():
    real = {"model": HYBRID, "engine": "plugin-0.26", "max_model_len": 4096, "max_num_seqs": [16]}
    metrics = page(model=HYBRID, num_gpu_blocks=resolve_engine(Options(**real)).kv_blocks)
    with vllm(metrics, models(HYBRID), "0.26.0") as server:
        chosen = asked(server).candidate.settings
    assert (chosen.device, chosen.tensor_parallel_size) == ("gaudi3", 1) and chosen.max_num_seqs < 256


def test_data_parallel_engines_adapters_and_other_platforms():
    with vllm(page(engines=2, num_gpu_blocks=11_200), models(adapters=["sql"])) as server:
        chosen = asked(server).candidate.settings
        assert (chosen.kv_blocks, chosen.extra_args) == (5600, ("--enable-lora",))
        server.pages["/metrics"] = page(block_size=16, user_specified_block_size=False)
        chosen = asked(server).candidate.settings
        assert (chosen.kv_blocks, chosen.block_size) == (None, 128)


def test_a_containers_folder_is_known_by_its_served_name():
    with vllm(card=models("/no/such/folder", "Llama-3.1-8B-Instruct")) as server:
        assert asked(server).model.name == LLAMA_8B
        server.pages["/v1/models"] = models("/no/such/folder")
        assert "Give --model" in autotune("predict", "--server", server.url).stderr
        chosen = asked(server, model=LLAMA_8B).candidate.settings
    assert (chosen.kv_blocks, chosen.extra_args) == (5600, ("--served-model-name", "/no/such/folder"))


def test_pods_add_up_and_those_that_disagree_are_named():
    odd = page(TRAFFIC[:8], born=2, enable_prefix_caching=True)
    with vllm(odd) as first, vllm() as second, vllm(page(born=3, num_gpu_blocks=5610)) as third:
        setup = asked(first, second, third, second)
        assert len(setup.workload) == 88
        assert (setup.candidate.settings.enable_prefix_caching, setup.kv_blocks) == (False, 5610)
        assert any(f"True at {first.url}" in note for note in setup.notes)
        third.pages["/v1/models"] = models(LLAMA_70B)
        ran = autotune("buckets", "--server", first.url, "--server", third.url)
    assert ran.code == 2 and f"{LLAMA_70B} at {third.url}" in ran.stderr


@pytest.mark.parametrize(
    ("metrics", "words"),
    [("process_start_time_seconds 1\n", "--disable-log-stats"), (page([]), "no request")],
)
def test_a_server_without_traffic_says_why(metrics, words):
    with vllm(metrics) as server:
        setup, ran = asked(server), autotune("workload", "--server", server.url)
    assert setup.workload.name == "chat" and words in notes(setup)["no_served_traffic"]
    assert ran.code == 2 and words in ran.stderr


def test_a_saved_page_gives_the_same_unless_it_is_another_models():
    Path("page.txt").write_text(page(kv_cache_size_tokens=716_800, kv_cache_max_concurrency=175.0))
    with vllm(version="0.26.0") as server:
        live = asked(server)
    assert resolve(Options(workload="page.txt", engine="plugin-0.26")).candidate == live.candidate
    other = resolve(Options(workload="page.txt", model="Qwen/Qwen3-32B"))
    assert other.candidate.settings.kv_blocks is None and "traffic_only" in notes(other)


def test_a_saved_page_leaves_a_whole_command_its_own_defaults():
    Path("page.txt").write_text(page(gpu_memory_utilization=0.5))
    for flag, blocks in (("", None), ("--gpu-memory-utilization 0.5", 5600)):
        Path("serve.sh").write_text(f"vllm serve {LLAMA_8B} --max-model-len 4096 {flag}\n")
        chosen = resolve(Options(workload="page.txt", env_file="serve.sh")).candidate.settings
        assert (chosen.enable_prefix_caching, chosen.kv_blocks) == (True, blocks)


def test_the_workload_command_takes_files_or_a_service():
    Path("-page.txt").write_text(page())
    assert autotune("workload", "--json", "--", "-page.txt").json["requests"] == 40
    assert "No workload was named" in autotune("workload").stderr
    with vllm() as server:
        assert "beside a running service" in autotune("workload", "chat", "--server", server.url).stderr


@needs_shared
def test_a_real_page():
    options = Options(workload=str(SHARED / "vllm-cpu/runs/upstream_metrics.txt"))
    told = read_baseline(options, read_running(options))[0].settings
    assert (told["model"], told["max_model_len"], told["kv_blocks"]) == ("distilbert/distilgpt2", 1024, 455)


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from([(1000, 20), (100, 200), (510, 500), (30, 990), (2, 1)]), min_size=1, max_size=6)
)
def test_drawn_requests_fit_the_server_and_keep_its_means(kinds):
    drawn = workload_from_scrapes("w", scrapes_in(page(kinds * 50).splitlines(), "w"), 0, 1024)
    assert (drawn.prompt_tokens + drawn.output_tokens).max() <= 1024
    means = [drawn.prompt_tokens.mean(), drawn.output_tokens.mean()]
    assert means == pytest.approx(np.mean(kinds, axis=0), rel=0.02)


def test_a_study_resumes_past_moved_counters_and_a_stopped_server(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "plain words nobody guesses")
    with vllm(card=models(length=2048)) as server:
        options = Options(server=[server.url], mode="predict", max_num_seqs=[8])
        first = make_request(None, options)
        first.folder.mkdir(parents=True)
        create_study(first.folder, first.spec, first.workload, (), first.command)
        server.pages["/metrics"] = page(TRAFFIC[:3], num_gpu_blocks=5590)
        resumed = make_request(None, options)
        assert (resumed.folder, len(resumed.workload)) == (first.folder, 40)
        server.pages["/v1/models"] = models(length=4096)
        assert make_request(None, options).folder != first.folder
    assert make_request(None, options).folder == first.folder
    assert (
        "--max-num-batched-tokens 2048" in first.spec.guessed and "--max-num-seqs 8" not in first.spec.guessed
    )
    assert not any(b"nobody guesses" in file.read_bytes() for file in Path().rglob("*") if file.is_file())
