"""From a benchmark's output and an engine's log to a verdict."""

import pytest

from autotune.core.traffic import Load
from autotune.engine.bucketing.plan import plan_buckets
from autotune.logs.reader import read_log
from autotune.measure.applied import compare_with_log
from autotune.measure.benchmarks.client import Answer
from autotune.measure.benchmarks.latency import BenchmarkRun, latency_point, read_latencies
from autotune.measure.benchmarks.timings import load_point
from autotune.measure.failure import EngineFailure
from autotune.measure.process.commands import Batch
from autotune.measure.results import measured_result
from tests.logs.lines import parse_log
from tests.measure.support import LINEAR, candidate, codes, program, trial
from tests.support import SHARED, needs_shared

RUNS = SHARED / "vllm-cpu" / "runs"
TOO_SMALL = {
    "VLLM_PROMPT_BS_BUCKET_MAX": "2",
    "VLLM_PROMPT_SEQ_BUCKET_MAX": "256",
    "VLLM_DECODE_BS_BUCKET_MAX": "4",
    "VLLM_DECODE_BLOCK_BUCKET_MIN": "8",
    "VLLM_DECODE_BLOCK_BUCKET_STEP": "8",
    "VLLM_DECODE_BLOCK_BUCKET_MAX": "16",
}
WRITE_RESULT = """
import json, os, sys, time
def write(latencies):
    with open(sys.argv[sys.argv.index("--output-json") + 1], "w") as file:
        json.dump({"avg_latency": 1, "latencies": latencies}, file)
WARM = "Warmup finished in 9 secs, allocated 1 GiB of device memory"
"""


def recorded(name):
    (start,) = read_log(RUNS / f"{name}.log")
    return BenchmarkRun(start, read_latencies((RUNS / f"{name}.json").read_text()))


def logged(config, extra_prompt=(), before=""):
    plan = plan_buckets(config, 900)
    lists = {"prompt": [*plan.prompt, *extra_prompt], "decode": list(plan.decode)}
    lines = [
        f"Generated {len(got)} {phase} buckets [bs, query, num_blocks]: {got}" for phase, got in lists.items()
    ]
    return parse_log(
        "\n".join(["Usable num_blocks: 900, actual allocated num_blocks: 901", before, *lines, ""])
    )[-1]


@needs_shared
def test_the_real_latency_script_parses_and_its_hidden_miss_is_reported():
    config, run = candidate("fork-1.20", TOO_SMALL, device="cpu"), recorded("fakehpu_too_small")
    assert compare_with_log(config, run.start, 1) == []
    result = measured_result(config, run.start, [latency_point(config, run, Batch(8, 300, 32), Load())], None)
    assert (result.source, result.buckets, result.warmup_seconds, result.kv_blocks) == ("cpu", 10, 4, 32768)
    assert result.output_tokens_per_second == pytest.approx(256 / 0.3716, rel=1e-3)
    assert (result.unwarmed_shapes, codes(result)) == (2, ["compiled_under_load"])
    assert "(prompt, 4, 384)" in result.findings[0].evidence[0]


@needs_shared
def test_a_real_log_of_the_defaults_shows_that_a_config_was_not_applied():
    start = recorded("fakehpu_default").start
    assert compare_with_log(candidate("fork-1.20", device="cpu"), start, 1) == []
    with pytest.raises(EngineFailure, match="VLLM_PROMPT_BS_BUCKET_MAX is 8, not 2") as raised:
        compare_with_log(candidate("fork-1.20", TOO_SMALL, device="cpu"), start, 1)
    assert raised.value.status == "not_applied"


@needs_shared
def test_upstream_vllm_on_the_cpu_logs_no_buckets_and_that_is_no_fault():
    config = candidate(env=LINEAR, device="cpu", max_num_seqs=None, max_num_batched_tokens=4096)
    assert compare_with_log(config, recorded("upstream_latency").start, 1) == []


def test_other_buckets_of_the_same_config_are_trusted_with_a_warning():
    config = candidate(env=LINEAR)
    start = logged(config, extra_prompt=[(1, 96, 0)])
    (finding,) = compare_with_log(config, start, 900)
    assert finding.code == "buckets_differ" and "only logged: (1, 96, 0)" in finding.evidence[0]
    assert (1, 96, 0) in measured_result(config, start, [], None).bucket_lists.prompt


@pytest.mark.parametrize("config", [candidate(env=LINEAR), candidate(bucket_list=((1, 1024, 0), (8, 1, 64)))])
def test_default_buckets_or_a_skipped_warm_up_mean_not_applied(config):
    assert compare_with_log(config, logged(config), 900) == []
    with pytest.raises(EngineFailure, match="default buckets"):
        compare_with_log(config, logged(candidate()), 900)
    with pytest.raises(EngineFailure, match="skipped its warm-up"):
        compare_with_log(config, logged(config).but(warmup_skipped=True), 900)


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"latencies": [0]}', '{"latencies": [NaN]}', '{"latencies": [null]}']
)
def test_a_result_that_cannot_be_right_is_refused(text):
    with pytest.raises(ValueError):
        read_latencies(text)


def test_with_prefix_caching_only_the_first_iteration_has_a_real_prefill():
    config = candidate("plugin-0.10")
    run = BenchmarkRun(logged(config), (2.0, 0.5, 0.5))
    point = latency_point(config, run, Batch(4, 100, 10), Load())
    assert (point.output_tokens_per_second, point.stall_seconds) == (20, None)


@pytest.mark.parametrize(
    ("source", "status", "finding"),
    [
        ("print(WARM); write([1, 1, 1])", "ok", "buckets_not_logged"),
        ("print(WARM); write([5, 1, 1])", "ok", "slow_first_iteration"),
        ("print(WARM); write([1, 1, 1]); sys.exit(139)", "ok", "unclean_exit"),
        ("print(WARM); write([1, 1, 1]); time.sleep(100)", "ok", "unclean_exit"),
        ("print(WARM); write([0, 0, 0])", "bad_output", None),
        ("print(WARM)", "crash", None),
        ("os.kill(os.getpid(), 9)", "crash", None),
        ("write([1, 1, 1])", "cpu_fallback", None),
    ],
)
def test_a_bare_wrapper_is_enough_and_is_judged_by_what_it_did(
    tmp_path, monkeypatch, source, status, finding
):
    program(tmp_path / "bin", "vllm", WRITE_RESULT + source)
    program(tmp_path / "bin", "hl-smi", "print('index, module_id\\n0, 0')")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    result = trial(tmp_path, stall_timeout_seconds=1).result
    assert result.status == status and (finding is None or finding in codes(result))


def test_answers_that_each_came_in_one_piece_give_no_time_per_token():
    assert load_point(Load(), "measured", [Answer(0.0, 1.0, 1.0, 9)]).tpot_ms is None
