"""Problems that operators reported in public, replayed on `autotune explain`.

Where a report has no log, one is made up from its figures.
"""

import pytest

from tests.logs.lines import OOM, at, banner, bar, finished, generated, memory, serving
from tests.support import SHARED, autotune, needs_shared

EXPONENTIAL = "Decode bucket config (min, step, max_warmup, limit) bs:[1, 2, 256, 9], block:[1, 256, {}, 18]"


@pytest.fixture
def explained(tmp_path):
    def explain(text):
        (tmp_path / "log").write_text(text)
        findings = autotune("explain", tmp_path / "log", "--json").json["findings"]
        return {finding["code"]: f"{finding['message']} {finding['fix']}" for finding in findings}

    return explain


def real(*numbers):
    return "".join(next((SHARED / "logs").glob(f"{number}-*.log")).read_text() for number in numbers)


def test_a_decode_bucket_far_above_the_cache_runs_out_of_memory(explained):
    """vllm-gaudi pull 1700"""
    text = banner(length=40960) + memory(weights=1.2, blocks=7593) + at(21, EXPONENTIAL.format(81920))
    text += (
        generated("decode", [(1, 1, 320), (256, 1, 256), (256, 1, 81920)])
        + bar("Decode", 0, 3, 0)
        + "\n"
        + OOM
    )
    said = explained(text)["out_of_memory"]
    assert "decode (256, 1, 81920)" in said
    assert "the KV cache has 7,593" in said
    assert "VLLM_DECODE_BLOCK_BUCKET_MAX=7593" in said


def test_a_block_list_that_outgrows_the_largest_bucket_keeps_compiling(explained):
    """vllm-gaudi pull 1376"""
    text = (
        banner(version="0.17.1", length=200_000) + memory() + at(21, EXPONENTIAL.format(12000)) + finished()
    )
    text += "".join(
        f"Configuration: ('decode', 32, 1, {12001 + n}) was not warmed-up!\n" for n in range(1996)
    )
    said = explained(text)["unwarmed_shapes"]
    assert "1,996 shapes" in said
    assert "The DECODE_BLOCK range ends at 12,000 and traffic reached 13,996" in said


def test_many_slow_decode_buckets_make_a_long_warm_up(explained):
    """vllm-gaudi pull 1160"""
    text = (
        banner(length=131072)
        + memory()
        + bar("Decode", 126, 126, 1764)
        + finished(1800, 1770)
        + serving(1802)
    )
    said = explained(text)["warmup_long"]
    assert "126 decode buckets at 14 s each" in said
    assert "VLLM_DECODE_BLOCK_BUCKET_STEP" in said


def test_long_context_buckets_need_room_for_the_compile_peak(explained):
    """vllm-gaudi issue 1736"""
    text = banner(length=262144, cards=4) + memory(weights=8) + bar("Prompt", 5, 300, 200) + "\n" + OOM
    said = explained(text)["out_of_memory"]
    assert "compile peak" in said
    assert "raise VLLM_GRAPH_RESERVED_MEM from 0.1 to 0.2" in said
    assert "fewer and smaller buckets" in said


def test_a_large_model_on_too_few_cards_never_ends_its_warm_up(explained):
    """vllm-fork issue 510"""
    text = banner(version="0.6.4", length=16384, cards=2)
    text += at(60, "Loading model weights took in total 65.8 GiB of device memory (65.8 GiB/94.62 GiB used)")
    text += at(90, "[Warmup][Prompt][1/128] batch_size:1 seq_len:16384 free_mem:5.4 GiB")
    found = explained(text)
    assert "No bucket finished" in found["warmup_cut_off"]
    assert "--tensor-parallel-size 4, or use FP8" in found["weights_crowd_card"]


def test_a_probe_shorter_than_warm_up_restarts_the_pod_for_ever(explained):
    """GenAIComps issue 1557"""
    text = "".join(
        banner(time) + memory(time + 20) + bar("Decode", 200, 400, 870) + "\n" for time in (0, 910, 1820)
    )
    said = explained(text)["restart_loop"]
    assert "3 starts end in warm-up" in said
    assert "projected to need 29 min 00 s" in said
    assert "allow 2700 s" in said


@needs_shared
@pytest.mark.parametrize(
    ("logs", "code", "words"),
    [
        (["44"], "bucket_over_token_budget", ["6,144 tokens", "token budget of 2,048"]),
        (["04"], "token_budget_ignored", ["budget of 2,048", "BUCKET_MIN", "--max-num-batched-tokens"]),
        (["20"], "graph_reserve_unused", ["13.70 GiB", "VLLM_GRAPH_RESERVED_MEM=0.2:", "+33%"]),
        (["20"], "warmup_long", ["162 decode buckets", "VLLM_DECODE_BS_BUCKET_STEP"]),
        (["09", "10"], "graph_reserve_unused", ["26.73 GiB", "VLLM_GRAPH_RESERVED_MEM=0.05:", "63.49 GiB"]),
        (["01"], "graphs_not_captured", ["15 of 24 prompt", "Raise --gpu-memory-utilization"]),
        (["25"], "kv_cache_too_small", ["short by 0.96 GiB", "--max-model-len 124672"]),
        (["00"], "prompt_buckets_unusable", ["Start 1:", "no prompt is warmed"]),
        (["24"], "out_of_memory", ["while loading"]),
        (["26"], "latency_outliers", ["42.49 s", "11.33 s"]),
        (["46"], "preemption", ["KV cache filled"]),
    ],
)
def test_a_real_log_has_its_cause_named(explained, logs, code, words):
    said = explained(real(*logs))[code]
    assert [word for word in words if word not in said] == []


@needs_shared
def test_the_miss_that_a_latency_benchmark_hides_is_reported(explained):
    runs = SHARED / "vllm-cpu" / "runs"
    found = explained((runs / "fakehpu_too_small.log").read_text())
    assert "prompt (4, 384), decode (8, 32)" in found["unwarmed_shapes"]
    assert "VLLM_PROMPT_SEQ_BUCKET_MAX=384" in found["unwarmed_shapes"]
    assert list(explained((runs / "fakehpu_tuned.log").read_text())) == ["ran_on_cpu"]
    assert list(explained((runs / "upstream_bench_serve_all_rejected.log").read_text())) == [
        "requests_failed"
    ]
