"""Errors with a known cause, logs that are not what they seem, and logs that begin late."""

import pytest

from autotune.logs.explain import explain_starts
from autotune.logs.setup import setup_from_start
from tests.logs.lines import OOM, at, banner, finished, healthy, memory, only_start, parse_log, serving
from tests.logs.test_findings import findings
from tests.support import LLAMA_8B, autotune

EMPTY = "RuntimeError: [Rank:1] FATAL ERROR :: ValidateSyncInputTensors tensor_data is empty."
LIFE = 'INFO: 10.0.0.1:1 - "POST /v1/completions HTTP/1.1" 200 OK\n'


def said(finding):
    return f"{finding.message} {finding.fix}"


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (EMPTY, "HABANA_LOGS"),
        (f"hccl::allgather_out(x)\n{EMPTY}", "async"),
        ("AttributeError: 'Request' object has no attribute 'discard_latest_async_tokens'", "plugin-0.30"),
        ("RuntimeError: Neither storage attached to input tensor", "PT_HPU_LAZY_MODE=0"),
        ("    x.exponential_()\nFatal Python error: Segmentation fault", "seed"),
        ("TimeoutError: Timed out waiting for engine core processes to start", "READY_TIMEOUT"),
        ("    assert context_lens[0] % self.mamba_chunk_size == 0\nAssertionError\n", "prefix"),
        ("ValueError: max_num_batched_tokens (2000) must be divisible by mamba_chunk_size (128)", "multiple"),
        ("huggingface_hub.errors.GatedRepoError: 403 Client Error.", "HF_TOKEN"),
        ("OSError: [Errno 98] Address already in use", "--port"),
        ("ZeroDivisionError: division by zero", "does not know"),
    ],
)
def test_an_error_with_a_known_cause_gets_its_own_advice(error, advice):
    assert advice in said(findings(banner() + error + "\nbye\n")["crash"])


@pytest.mark.parametrize("error", [EMPTY, "KeyError: 'req-7'"])
def test_a_ranks_error_is_reported_though_the_server_answers_on(error):
    start = banner(cards=2) + memory() + finished() + serving()
    found = findings(start + "(Worker_TP1 pid=9) " + at(200, error, "ERROR") + LIFE)
    assert found["worker_exception_corrupts"].severity == "error" and "crash" not in found
    assert error[:20] in found["worker_exception_corrupts"].evidence[-1]
    assert "worker_exception_corrupts" not in findings(start + at(200, "KeyError: 'x'", "ERROR") + LIFE)


def test_a_log_may_end_in_a_bare_assertion():
    frame = '  File "hpu_input_batch.py", line 249, in add_request\n'
    assert "--max-num-seqs" in findings(banner() + frame + "AssertionError\n")["crash"].message


def test_graphs_that_pile_up_in_lazy_mode_are_named():
    start = banner() + at(1, "    bridge_mode: lazy") + at(5, "Skipping warmup...") + serving()
    assert "VLLM_SKIP_WARMUP" in findings(start + OOM + "\nbye")["out_of_memory"].fix


def test_a_first_generation_card_is_named_first():
    assert next(iter(findings(banner() + memory(total=30.1) + OOM + "\nbye"))) == "card_unsupported"


@pytest.mark.parametrize(
    "head",
    [
        banner(extra="device_config=cuda"),
        at(0, "Automatically detected platform rocm.") + banner(extra="a=b"),
    ],
)
def test_another_platforms_log_gives_no_gaudi_figure(head):
    text = head + at(5, "Starting to load model x") + at(9, "GPU KV cache size: 160,000 tokens") + serving()
    assert list(findings(text)) == ["not_on_gaudi"]
    assert not setup_from_start(only_start(text)).settings.keys() & {"kv_blocks", "engine"}


def test_prose_that_names_an_error_is_no_start():
    text = "abc123 Handle ValueError: bad rope\ndef456 Fix a Segmentation fault on exit\n"
    assert list(findings(text)) == ["nothing_recognised"]


def test_a_miss_without_ranges_never_lowers_a_maximum():
    miss = "Configuration: ('prompt', 2, 128) was not warmed-up!\n"
    for text in (miss, banner() + at(9, "init engine (profile, create kv cache) took 3 seconds") + miss):
        fix = findings(text)["unwarmed_shapes"].fix
        assert "VLLM_SKIP_WARMUP" in fix and "MAX=" not in fix


def bucket_lines(label, numbers, total, begin=0):
    line = "[Warmup][{}][{}/{}] batch_size:1 num_blocks:128 free_mem:20 GiB"
    return "".join(at(begin + 10 * turn, line.format(label, n, total)) for turn, n in enumerate(numbers))


def test_buckets_before_the_first_line_count_in_the_projection():
    explained = explain_starts(parse_log(bucket_lines("Decode", range(91, 95), 100)))
    assert explained.starts[0]["projected_warmup_seconds"] == 1000
    assert "plus the prompt buckets" in explained.findings[0].message
    assert "--from-log LOG --model NAME" in explained.findings[0].fix


def test_calibration_charges_a_warmup_to_the_logs_own_count(tmp_path):
    def predicted(total):
        log = tmp_path / f"{total}.log"
        log.write_text(bucket_lines("Decode", [total], total) + finished(20, 1000))
        shape = ("--input-len", 128, "--output-len", 8, "--batch-size", 2, "--engine", "fork-1.21")
        return autotune("predict", "--model", LLAMA_8B, *shape, "--calibrate", log, "--json").json

    assert predicted(1000)["warmup_seconds"] < 0.6 * predicted(100)["warmup_seconds"]


def test_a_phases_memory_is_not_trusted_on_several_cards():
    assert only_start(healthy()).memory.prompt_graphs == 5
    sharded = healthy().replace("tensor_parallel_size=1", "tensor_parallel_size=4")
    assert only_start(sharded).memory.prompt_graphs is None
