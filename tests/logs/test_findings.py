import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.logs.explain import explain_starts
from tests.logs.lines import (
    OOM,
    at,
    banner,
    bar,
    finished,
    generated,
    healthy,
    memory,
    only_start,
    parse_log,
    serving,
)
from tests.support import ROOT, autotune

EXAMPLE = ROOT / "studies" / "example-server.log"
LINEAR = "Prompt bucket config (min, step, max_warmup) bs:[1, 1, 1], {}:[128, 128, 1024]"
EXPONENTIAL = "Prompt bucket config (min, step, max_warmup, limit) bs:[1, 2, 1, 1], {}:[128, 128, 1024, 10]"


def findings(text):
    return {finding.code: finding for finding in explain_starts(parse_log(text)).findings}


def test_a_healthy_log_gets_no_finding():
    assert findings(healthy()) == {}


def test_findings_are_ranked_and_each_has_evidence_and_a_fix():
    text = (
        banner()
        + memory(reserve=0.4)
        + finished(used=1)
        + serving()
        + at(200, "Configuration: ('decode', 4, 1, 128) was not warmed-up!")
        + at(
            300,
            "Avg generation throughput: 9.0 tokens/s, Running: 9 reqs, Preemptions: "
            "3, GPU KV cache usage: 99.0%",
        )
        + OOM
    )
    ranked = list(findings(text).values())
    assert [finding.code for finding in ranked] == ["out_of_memory", "unwarmed_shapes", "preemption"]
    assert "under traffic" in ranked[0].message
    assert all(finding.evidence and finding.fix for finding in ranked)


@pytest.mark.parametrize(
    ("version", "config", "fix"),
    [
        ("0.26.0", LINEAR.format("query"), "Set VLLM_PROMPT_QUERY_BUCKET_MAX=1536."),
        ("0.26.0", EXPONENTIAL.format("query"), "VLLM_BUCKETING_STRATEGY=lin"),
        ("0.14.1", EXPONENTIAL.format("query"), "VLLM_EXPONENTIAL_BUCKETING=false"),
        ("0.10.1", LINEAR.format("seq"), "Set VLLM_PROMPT_SEQ_BUCKET_MAX=1536."),
    ],
)
def test_a_miss_names_its_range_in_the_words_of_the_release(version, config, fix):
    miss = "Prompt bucket for (1, 1400, 0) was not prepared. Adding new bucket: (1, 1440, 0)"
    finding = findings(banner(version=version) + at(1, config) + finished() + at(200, miss))[
        "unwarmed_shapes"
    ]
    assert "range ends at 1,024 and traffic reached 1,440" in finding.message
    assert fix in finding.fix


def test_a_miss_inside_the_ranges_is_put_down_to_the_token_budget():
    text = (
        "Generated 2 prompt buckets [bs, seq]: [(1, 2048), (4, 512)]\n"
        "Omitted 2 prompt buckets due to exceeded token budget (max_num_batched_tokens=2048)\n"
        + finished()
        + "Configuration: (prompt, 4, 1024) was not warmed-up!"
    )
    assert "--max-num-batched-tokens 4096" in findings(text)["unwarmed_shapes"].fix


def test_the_profiling_runs_shape_is_no_alarm():
    miss = at(21, "Prompt bucket for (1, 2048, 0) was not prepared. Adding new bucket: (1, 2048, 0)")
    loaded = banner() + at(20, "Loading model weights took 15.0 GB") + miss
    assert findings(loaded) == findings(loaded + memory(22) + finished()) == {}


def test_variables_that_exp_ignores_are_named_but_not_the_one_that_it_obeys():
    said = "Using Exponential Strategy - Your configuration {} will be overwritten!"
    text = (
        banner()
        + at(1, "    VLLM_PROMPT_QUERY_BUCKET_STEP: 512")
        + at(2, said.format("VLLM_PROMPT_BS_BUCKET_MAX=4"))
        + at(2, said.format("VLLM_DECODE_BS_BUCKET_STEP=8"))
        + at(2, EXPONENTIAL.format("query"))
    )
    finding = findings(text)["ignored_variables"]
    assert finding.message.startswith(
        "VLLM_DECODE_BS_BUCKET_STEP, VLLM_PROMPT_QUERY_BUCKET_STEP had no effect"
    )
    assert "VLLM_BUCKETING_STRATEGY=lin" in finding.fix
    assert (
        "VLLM_DECODE_BS_BUCKET_STEP"
        in findings(said.format("VLLM_DECODE_BS_BUCKET_STEP=8") + "\n" + EXPONENTIAL.format("seq"))[
            "ignored_variables"
        ].message
    )


def test_a_default_that_the_engine_lowers_is_not_the_users_variable():
    name = "VLLM_DECODE_BLOCK_BUCKET_MAX"
    text = f"{name}=8192 (default:8192)\n{name}=8192 is higher than max_blocks=4000. Your configuration "
    text += f"{name}=8192 will be overwritten to {name}=4000\n"
    assert only_start(banner() + text + finished()).env == {}


def test_a_reserve_far_below_its_use_is_a_warning():
    finding = findings(banner() + memory() + finished(used=13))["graph_reserve_exceeded"]
    assert finding.severity == "warning"
    assert "VLLM_GRAPH_RESERVED_MEM=0.2," in finding.fix


def test_a_suggested_reserve_leaves_room_for_what_warm_up_held_for_a_while():
    peak = at(50, "[Warmup][Prompt][2/2] batch_size:1 query_len:128 num_blocks:0 free_mem:21.6 GiB")
    finding = findings(banner() + memory(reserve=0.4) + peak + finished(used=1))["graph_reserve_unused"]
    assert "VLLM_GRAPH_RESERVED_MEM=0.25:" in finding.fix


def test_a_skipped_warm_up_is_the_cause_of_its_misses_and_says_nothing_of_the_reserve():
    found = findings(
        banner()
        + memory(reserve=0.4)
        + at(22, "Skipping warmup...")
        + "Configuration: (decode, 1, 128) was not warmed-up!"
    )
    assert {code: finding.fix[:22] for code, finding in found.items()} == {
        "warmup_skipped": "Unset VLLM_SKIP_WARMUP",
        "unwarmed_shapes": "Unset VLLM_SKIP_WARMUP",
    }


def test_a_start_cut_off_in_warm_up_is_projected_over_both_phases():
    decode = generated("decode", [(size, 1, 128) for size in range(1, 61)])
    finding = findings(banner() + memory() + decode + bar("Prompt", 10, 40, 50))["warmup_cut_off"]
    assert "10 of 40 prompt buckets" in finding.message
    assert "8 min 20 s" in finding.message  # 100 buckets at 5 s


def test_the_fork_names_the_bucket_that_ran_out_of_memory():
    line = at(5, "[Warmup][Graph/Prompt][7/24] batch_size:4 seq_len:1024 free_mem:3.1 GiB")
    assert "bucket 7 of 24: prompt (4, 1024)" in findings(line + OOM)["out_of_memory"].message


def test_the_forks_cache_error_gives_the_length_that_fits():
    text = (
        "ValueError: "
        "The model's max seq len (131072) is larger than the maximum number of tokens that can be "
        "stored in KV cache (98304). Try increasing `gpu_memory_utilization`"
    )
    assert "--max-model-len 98304" in findings(text)["kv_cache_too_small"].fix


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (
            banner().replace(
                "speculative_config=None", "speculative_config=SpeculativeConfig(method='ngram')"
            ),
            "speculative decoding",
        ),
        (at(0, "non-default args: {'enable_lora': True}") + banner(), "LoRA"),
        (banner(extra="pipeline_parallel_size=2"), "pipeline parallelism"),
        (banner() + at(1, "    merged_prefill: True"), "merged prefill"),
    ],
    ids=lambda value: value[:20],
)
def test_a_feature_that_is_not_modelled_is_said_plainly(text, feature):
    assert findings(text)["unmodelled_features"].message.endswith(f"buckets: {feature}.")


def test_a_finding_that_several_starts_share_is_given_once():
    crash = banner() + "RuntimeError: synStatus=8 [Device not found] Device acquire failed.\n"
    [finding] = explain_starts(parse_log(crash * 3 + healthy(500))).findings
    assert finding.message.startswith("Starts 1, 2, 3: The engine could not acquire a card")


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_secrets_and_control_codes_stay_out_of_the_output(flags, tmp_path):
    token = "hf_" + "a" * 30
    (tmp_path / "log").write_text(
        at(0, "non-default args: {'model': 'https://me:hunter22@host/m', 'api_key': ['swordfish1']}")
        + "VLLM_API_KEY=swordfish1\n"
        + f"OSError: [bold]denied \x07 for {token} with --api-key swordfish1 and Authorization: "
        "Bearer swordfish1\n"
    )
    ran = autotune("explain", tmp_path / "log", *flags)
    assert "[bold]denied for [redacted]" in ran.stdout
    assert not any(secret in ran.stdout for secret in (token, "swordfish1", "hunter22", "\x07"))


def test_the_example_log_is_explained_for_people_and_for_scripts():
    document = autotune("explain", EXAMPLE, "--json").json
    [start] = document["starts"]
    assert (start["release"], start["regenerated"]) == ("plugin-0.26", {"prompt": True, "decode": True})
    assert {finding["code"] for finding in document["findings"]} >= {
        "unwarmed_shapes",
        "graph_reserve_unused",
    }
    printed = autotune("explain", EXAMPLE).stdout
    assert all(part in printed for part in ("decode warm-up", "KV cache", "reserve left", "Fix: "))


def test_text_that_is_no_engine_log_is_not_called_healthy(tmp_path):
    (tmp_path / "notes").write_text("milk\neggs\n")
    ran = autotune("explain", tmp_path / "notes")
    assert "nothing_recognised" in ran.stdout
    assert "No problem" not in ran.stdout
    assert autotune("explain", tmp_path / "missing").code == 2


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_lines_dropped_reordered_or_zeroed_never_crash_the_explanation(draw):
    lines = [line for line in (EXAMPLE.read_text() + healthy() + OOM).split("\n") if draw.random() < 0.7]
    for _ in range(draw.randrange(4)):
        lines.insert(draw.randrange(len(lines)), lines.pop(draw.randrange(len(lines))))
    text = "\n".join(lines).replace(draw.choice("123456789"), "0")
    starts = parse_log(text)
    assert len(explain_starts(starts).starts) == len(starts) > 0


def test_a_run_on_the_cpu_is_told_without_a_banner_but_a_client_is_not_one():
    platform = at(0, "Automatically detected platform cpu.")
    assert "ran_on_cpu" in findings(platform + at(5, "Starting to load model m"))
    assert "ran_on_cpu" in findings(at(5, "Starting to load model m", source="cpu_model_runner.py:58"))
    assert "ran_on_cpu" not in findings(platform + "Avg latency: 1.5 seconds\n")
    assert "ran_on_cpu" not in findings(platform + healthy())


def test_a_missing_bucket_file_is_named_as_such():
    traceback = '  File "/x/bucketing/file_strategy.py", line 20, in get_buckets\n    with open(name) as f:\n'
    found = findings(banner() + memory() + traceback + "FileNotFoundError: [Errno 2] No such file: '/b'\n")
    assert "VLLM_BUCKETING_FROM_FILE" in found["bad_buckets"].fix
