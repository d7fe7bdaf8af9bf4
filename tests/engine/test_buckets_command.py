"""`autotune buckets` as a pre-flight check."""

import pytest

from autotune.engine.faults.table import FAULTS
from autotune.engine.releases import RELEASES
from tests.engine.helpers import buckets, linear, said
from tests.logs.lines import at, banner, generated, memory
from tests.support import LLAMA_8B, ROOT, autotune

EXAMPLE = ("--env-file", ROOT / "studies" / "example.env", "--max-num-seqs", 128)


def test_the_example_has_each_of_its_mistakes_named():
    ran = buckets(*EXAMPLE)
    assert ran.code == 0
    assert ran.json["ignored"] == ["VLLM_BUCKETING_STRATEGY", "VLLM_DECODE_BATCH_BUCKET_STEP"]
    assert (ran.json["strategy"], ran.json["safe"]) == ("lin", False)
    own = [finding for finding in ran.json["findings"] if finding["code"] not in FAULTS]
    assert [(finding["severity"], finding["code"]) for finding in own] == [
        ("error", "decode_blocks_above_top"),
        ("warning", "variables_ignored"),
        ("warning", "variable_misspelt"),
        ("note", "large_graph_reserve"),
    ]


def test_only_strict_turns_an_unsafe_config_into_an_exit_status():
    mended = {"VLLM_DECODE_BLOCK_BUCKET_MAX": 4096}
    assert buckets(*EXAMPLE, "--strict").code == 1
    assert buckets(*EXAMPLE, "--strict", env=mended).code == 0


def test_people_see_the_lists_as_products_and_predictions_as_predictions():
    ran = autotune(
        "buckets", *EXAMPLE, "--model", LLAMA_8B, "--max-model-len", 4096, "--engine", "plugin-0.26",
        "--device", "gaudi3", "--lookup", "prompt:1,300,0", "--lookup", "decode:100,2000",
    )  # fmt: skip
    for words in (
        "KV blocks (predicted)",
        "Predicted, not measured: warm-up",
        "(1, [128, 256, 512, 1024, 1536, 2048], [0, 32])",
        "IGNORED: VLLM_EXPONENTIAL_BUCKETING overrides it",
        "prompt (1, 300, 0) -> (1, 512, 0): warmed",
        "decode (100, 1, 2000) -> (128, 1, 1024), but runs as (128, 1, 2000): compiles under traffic",
        "1 error. It would stall once on some requests.",
    ):
        assert words in ran.stdout


@pytest.mark.parametrize("engine", RELEASES)
def test_every_release_prints_its_defaults_for_people(engine):
    ran = autotune("buckets", "--engine", engine, "--device", "gaudi2", "--kv-blocks", 2000)
    assert ran.code == 0
    assert ran.stdout.startswith(f"{engine}, {RELEASES[engine].strategies[0]} strategy, 2,000 KV blocks")


@pytest.mark.parametrize(
    ("engine", "env", "ignored", "fix"),
    [
        ("plugin-0.26", {}, "VLLM_DECODE_BS_BUCKET_STEP", "VLLM_BUCKETING_STRATEGY=lin"),
        ("plugin-0.14", {}, "VLLM_DECODE_BS_BUCKET_STEP", "VLLM_EXPONENTIAL_BUCKETING=false"),
        ("fork-1.17", {}, "VLLM_DECODE_BLOCK_BUCKET_STEP", "VLLM_DECODE_SEQ_BUCKET_STEP"),
        ("fork-1.20", {}, "VLLM_PROMPT_QUERY_BUCKET_STEP", "VLLM_PROMPT_SEQ_BUCKET_STEP"),
        ("fork-1.22", {}, "VLLM_BUCKETING_FROM_FILE", "plugin-0.11"),
        ("plugin-0.26", {}, "VLLM_GRAPH_PROMPT_RATIO", "Unset"),
        ("plugin-0.26", linear(), "VLLM_DECODE_BS_BUCKET_PAD_MAX", "Unset"),
        ("plugin-0.26", linear(prompt_query=(None, 512)), "VLLM_PROMPT_SEQ_BUCKET_STEP", "Unset"),
    ],
)
def test_an_ignored_variable_changes_nothing_and_has_a_fix_for_its_release(engine, env, ignored, fix):
    without, ran = buckets(engine=engine, env=env), buckets(engine=engine, env=env | {ignored: 256})
    assert ran.json["ignored"] == [ignored]
    assert fix in said(ran)["variables_ignored"]
    assert [ran.json[key] for key in ("prompt", "decode")] == [
        without.json[key] for key in ("prompt", "decode")
    ]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("VLLM_SKIP_WARM_UP", "VLLM_SKIP_WARMUP"),
        ("VLLM_HPU_SKIP_WARMUP", "VLLM_SKIP_WARMUP"),
        ("vllm_contiguous_pa", "VLLM_CONTIGUOUS_PA"),
        ("VLLM_DECODE_BS_MAX", "VLLM_DECODE_BS_BUCKET_MAX"),
        ("DECODE_BS_BUCKET_MAX", "VLLM_DECODE_BS_BUCKET_MAX"),
        ("VLLM_DECODE_CTX_BUCKET_MAX", "VLLM_DECODE_BLOCK_BUCKET_MAX"),
        ("VLLM_DECODE_BLOCKS_BUCKET_MAX", "VLLM_DECODE_BLOCK_BUCKET_MAX"),
        ("VLLM_PREFILL_BATCH_SIZE_BUCKET_MAX", "VLLM_PROMPT_BS_BUCKET_MAX"),
        ("VLLM_GRAPH_RESERVED_MEMORY", "VLLM_GRAPH_RESERVED_MEM"),
    ],
)
def test_a_misspelt_variable_is_named_with_the_one_that_was_meant(typed, meant, tmp_path):
    (tmp_path / "env").write_text(f"export {typed}=1\nexport VLLM_RPC_TIMEOUT=100000\n")
    ran = buckets("--env-file", tmp_path / "env")
    assert ran.json["ignored"] == [typed]
    assert f"Did you mean {meant}?" in said(ran)["variable_misspelt"]


def test_a_config_of_ten_million_buckets_is_refused_with_its_count():
    ran = buckets(env=linear(decode_bs=(1, 1, 250), decode_block=(1, 1, 40_000)))
    assert ran.code == 2
    assert "10,000,000 decode" in ran.json["error"]


def test_a_file_of_ten_million_buckets_is_refused_with_its_count(tmp_path):
    (tmp_path / "buckets").write_text("(range(1, 101), range(2, 1002), range(0, 100))\n")
    ran = buckets(env={"VLLM_BUCKETING_FROM_FILE": tmp_path / "buckets"})
    assert ran.code == 2
    assert "10,000,000 buckets" in ran.json["error"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--engine", "plugin-0.17", "--env", "VLLM_BUCKETING_STRATEGY=lin"], "EXPONENTIAL_BUCKETING=false"),
        (["--env", "VLLM_DECODE_BS_BUCKET_MAX=lots"], "not an integer"),
        (["--env", "VLLM_BUCKETING_FROM_FILE=/no/such/file"], "/no/such/file"),
        (["--env-file", "/no/such/file"], "/no/such/file"),
        (["--lookup", "prompt:1"], "prompt:1,300,0"),
        (["--engine", "tgi"], "plugin-0.26"),
        (["--max-num-seqs", "0"], "--max-num-seqs"),
    ],
)
def test_bad_input_exits_with_2_and_names_cause_and_fix(args, words):
    ran = buckets(*args)
    assert (ran.code, words in ran.stderr, bool(ran.json["fix"])) == (2, True, True)


def test_a_newer_release_uses_the_nearest_and_says_so():
    ran = buckets(engine="plugin-0.31")
    assert ran.json["engine"] == "plugin-0.30"
    assert "plugin-0.31 is not a known release" in ran.stderr


def test_a_secret_in_the_env_file_is_not_printed(tmp_path):
    (tmp_path / "env").write_text("HF_TOKEN=hf_abcdefghijklmnopqrstuvwx\nVLLM_API_KEY=sesame123\n")
    ran = buckets("--env-file", tmp_path / "env")
    assert ran.code == 0
    assert not [secret for secret in ("hf_abcdef", "sesame123") if secret in ran.stdout + ran.stderr]


def test_a_log_gives_the_settings_that_make_its_buckets_again():
    ran = autotune("buckets", "--from-log", ROOT / "studies" / "example-server.log", "--json")
    assert (len(ran.json["prompt"]), len(ran.json["decode"]), ran.json["kv_blocks"]) == (24, 36, 4592)
    assert "prompt_shapes_uncovered" in said(ran)


def test_a_log_stands_in_for_a_bucket_file_on_another_host_and_keeps_its_arguments(tmp_path):
    prompt, decode = [(1, 512, 0), (1, 2048, 32)], [(8, 1, 256), (256, 1, 4000)]
    text = banner(extra="enforce_eager=True") + at(1, "    VLLM_BUCKETING_FROM_FILE: /elsewhere/list.txt")
    (tmp_path / "log").write_text(text + memory() + generated("prompt", prompt) + generated("decode", decode))
    ran = autotune("buckets", "--from-log", tmp_path / "log", "--json")
    assert [tuple(bucket) for bucket in ran.json["prompt"] + ran.json["decode"]] == prompt + decode
    assert "--enforce-eager" in said(ran)["warmup_skipped"]


def test_a_model_that_cannot_be_found_costs_only_the_prediction():
    ran = buckets("--model", "/no/such/folder")
    assert (ran.code, ran.json["start"]) == (0, None)
    assert "not predicted" in ran.stderr


def test_the_notes_on_an_env_file_reach_the_user(tmp_path):
    (tmp_path / "env").write_text("")
    assert "is empty" in buckets("--env-file", tmp_path / "env").stderr
