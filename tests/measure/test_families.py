"""Measuring and verifying each model family and the newest releases, on the stand-in."""

import pytest

from autotune.core.errors import InputError
from autotune.core.spec import BenchmarkSettings
from autotune.engine.bucketing.plan import plan_buckets
from autotune.logs.reader import LogParser
from autotune.logs.start import LoggedStart
from autotune.measure.applied import compare_with_log
from autotune.measure.benchmarks.stress import stress_waves
from autotune.measure.process.commands import require_launchable
from autotune.measure.results import kv_blocks_of, measured_result
from autotune.predict.models.load import load_model
from tests.measure.support import candidate, requests
from tests.standin.card import Card
from tests.standin.launch import Launch
from tests.standin.log import Log
from tests.standin.options import Options
from tests.standin.scheduler import Request
from tests.standin.startup import Startup
from tests.standin.truth import Truth
from tests.support import LLAMA_8B, SHARED, autotune, needs_shared

GDN, GEMMA, RERANKER = "Qwen/Qwen3.5-27B", "google/gemma-3-27b-it", "BAAI/bge-reranker-v2-m3"
FAMILIES = {  # the model, the release, and the scheduler's block size
    "gdn": (GDN, "plugin-0.26", 896),
    "gdn-cached": (GDN, "plugin-0.30", 896),
    "mamba2": ("ibm-granite/granite-4.0-h-small", "plugin-0.26", 528),
    "mamba2-cached": ("ibm-granite/granite-4.0-h-small", "plugin-0.33", 768),
    "window": (GEMMA, "plugin-0.26", 128),
    "chunked": ("meta-llama/Llama-4-Scout-17B-16E-Instruct", "plugin-0.26", 128),
    "mla": ("deepseek-ai/DeepSeek-V2-Lite", "plugin-0.30", 128),
    "multimodal": ("Qwen/Qwen3-VL-32B-Instruct", "plugin-0.26", 128),
    "embedding": ("Qwen/Qwen3-Embedding-8B", "plugin-0.26", 128),
    "reranker": (RERANKER, "plugin-0.33", 128),
    "dense": (LLAMA_8B, "plugin-0.33", 128),
}


def of_model(name, engine="plugin-0.26", **stated):
    stated |= {"tensor_parallel_size": 4} if "Scout" in name else {}
    stated |= {"extra_args": ("--runner", "pooling")} if "Embedding" in name else {}
    return candidate(engine, model=name, model_shape=load_model(name), max_model_len=4096, **stated)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_start_is_read_with_no_false_alarm_and_its_stress_can_be_served(family, capsys):
    name, engine, block_size = FAMILIES[family]
    config, parser = of_model(name, engine), LogParser()
    launch = Launch(config.settings.model_shape, config)
    Startup(launch, Log(Options(engine=engine)), 1.0, 0.0, lambda stage: None).run()
    for line in capsys.readouterr().out.splitlines():
        parser.feed(line)
    (start,) = parser.starts()
    assert compare_with_log(config, start, expected_kv_blocks=100) == []
    result = measured_result(config, start, [], None)
    assert (result.kv_blocks, result.buckets) == (launch.kv_blocks, launch.plan.count)
    assert launch.rules.block_size == block_size
    for wave in stress_waves(plan_buckets(config, launch.kv_blocks)):
        assert (wave.prompt_tokens + wave.output_tokens).max() <= 4096 < 2 * wave.prompt_tokens.max()
    assert Truth(config.settings.model_shape, requests()).throughput(config) > 0


@needs_shared
@pytest.mark.parametrize(
    ("log", "name", "sizes"),
    [
        ("gdn-27b-default-8k", GDN, {"max_model_len": 8192}),
        ("window-gemma3-default-16k", GEMMA, {"max_model_len": 16384, "max_num_batched_tokens": 4096}),
    ],
)
def test_the_real_plugins_own_log_raises_no_false_alarm(log, name, sizes):
    config, parser = (
        candidate(model=name, model_shape=load_model(name), max_num_seqs=32, **sizes),
        LogParser(),
    )
    for line in (SHARED / "real-plugin" / "logs" / f"{log}.log").read_text().splitlines():
        parser.feed(line)
    assert compare_with_log(config, parser.starts()[-1], expected_kv_blocks=100) == []


def test_a_hybrids_cache_is_not_its_tokens_over_its_block_size():
    """The figures of a real Gaudi 2 start."""
    config = candidate(model=GDN, model_shape=load_model(GDN), max_model_len=2048)
    assert kv_blocks_of(config, LoggedStart(kv_tokens=120_490)) == 353


def test_a_new_window_pair_stalls_without_a_word_so_a_silent_log_is_no_proof():
    config, logged = of_model(GEMMA, max_num_seqs=32), []
    card = Card(Launch(config.settings.model_shape, config), on_compile=lambda *miss: logged.append(miss))
    for prompt in [2000] * 4 + [100] * 12:
        card.scheduler.add(Request(prompt, 40))
    while card.scheduler.busy:
        card.step()
    assert card.stall_seconds > 1 and not logged
    assert measured_result(config, LoggedStart(), [], None).unwarmed_shapes is None


def test_a_pooling_model_is_refused_the_latency_benchmark():
    with pytest.raises(InputError, match="pooling"):
        require_launchable(of_model(RERANKER), BenchmarkSettings(benchmark="latency"))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gdn", "window", "reranker"])  # each takes ten seconds
def test_doctor_a_measured_sweep_and_verify_work(family, host, tmp_path):
    name, engine, _ = FAMILIES[family]
    settings, study, trace = of_model(name, engine).settings, tmp_path / "study", tmp_path / "trace.csv"
    rig = host(engine=engine, cards=settings.tensor_parallel_size, token_noise=0.06, time_scale=0.005)
    trace.write_text(
        "prompt_tokens,output_tokens\n" + "".join(f"{20 + 137 * n % 1900},9\n" for n in range(40))
    )
    options = ["--model", name, "--max-model-len", 4096, "--max-num-seqs", 8]
    options += ["--tensor-parallel-size", settings.tensor_parallel_size, "--", *settings.extra_args]
    assert autotune("doctor", "--json", *options).json["engine"] == engine
    flags = ["--study", study, "--workload", trace, "--trials", 2, "--load-duration", "2s", "--json"]
    swept = autotune("sweep", "--mode", "measure", *flags, *options)
    assert swept.code == 0, swept.stderr
    for trial in swept.json["trials"]:
        assert trial["status"] == "ok" and trial["output_tokens_per_second"] > 0
        assert not {found["code"] for found in trial["findings"]} & {"buckets_differ", "buckets_not_logged"}
    if family == "gdn":
        assert "--enable-prefix-caching" not in rig.starts()[0].argv
    verified = autotune("verify", study, "--edges", 2)
    assert verified.code == 0, verified.stdout
