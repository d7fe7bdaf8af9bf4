"""Configs that start, or seem to, and then hurt. Each is a finding beside the lists, with exit status 0."""

import pytest

from tests.engine.helpers import buckets, linear, ranges, said
from tests.support import LLAMA_8B

PAD = {"VLLM_BUCKETING_STRATEGY": "pad"}
NO_SLICING = {"VLLM_HPU_FSDPA_SLICE_ENABLED": "false"}
COARSE_CONTEXT = PAD | ranges(prompt_ctx=(0, 64, 128))
LONG = ("--max-model-len", 16384)


@pytest.mark.parametrize(
    ("code", "words", "engine", "args", "env", "harmless"),
    [
        ("slicing_corrupts_output", "SLICE_ENABLED=false", "plugin-0.26", LONG, COARSE_CONTEXT,
         COARSE_CONTEXT | NO_SLICING),
        ("slicing_corrupts_output", "corrupt", "plugin-0.21", LONG,
         PAD | {"VLLM_PROMPT_CTX_BUCKET_PAD_MAX": 0}, PAD),
        ("slicing_stops_start", "1024", "plugin-0.26", ("--max-num-batched-tokens", 512), PAD,
         PAD | NO_SLICING),
        ("slicing_stops_start", "below the block size", "plugin-0.26", (),
         PAD | {"VLLM_PROMPT_QUERY_BUCKET_PAD_MAX": 64}, PAD),
        ("slicing_stops_start", "EXPONENTIAL_BUCKETING is set", "plugin-0.26", (), PAD | linear(), linear()),
        ("decode_blocks_above_top", "raw size", "plugin-0.26", (), linear(decode_block=(128, 128, 1024)),
         linear(decode_block=(128, 128, 4096))),
        ("shared_blocks_above_top", "8,192", "plugin-0.26", (), linear(decode_block=(128, 128, 4096)), {}),
        ("prompt_shapes_uncovered", "QUERY_BUCKET_MAX=2048", "plugin-0.14", (),
         linear(prompt_query=(128, 128, 1024)), linear()),
        ("warmup_skipped", "first request", "plugin-0.26", (), {"VLLM_SKIP_WARMUP": 1}, {}),
        ("warmup_skipped", "first request", "fork-1.20", (), {"VLLM_SKIP_WARMUP": "True"},
         {"VLLM_SKIP_WARMUP": 1}),
        ("lazy_collectives_off", "COLLECTIVES=true", "fork-1.19", ("-tp", 2), {},
         {"PT_HPU_ENABLE_LAZY_COLLECTIVES": "true"}),
        ("fp8_by_quant_config", "MEASURE", "plugin-0.26", (), {"QUANT_CONFIG": "/scales.json"}, {}),
        ("recipe_cache", "crashed", "plugin-0.26", (), {"PT_HPU_RECIPE_CACHE_CONFIG": "/c,False,8192"}, {}),
        ("prefix_caching_disabled", "CONTIGUOUS", "plugin-0.26", (), {"VLLM_CONTIGUOUS_PA": "true"}, {}),
        ("maximum_off_grid", "ends at 96", "plugin-0.26", (), linear(decode_bs=(1, 32, 100)),
         linear(decode_bs=(1, 32, 128))),
        ("bad_value", "share from 0 to 1", "plugin-0.26", (), {"VLLM_GRAPH_RESERVED_MEM": "40"}, {}),
        ("unmodelled_features", "merged prefill", "plugin-0.26", (), {"VLLM_MERGED_PREFILL": "true"},
         {"VLLM_MERGED_PREFILL": "false"}),
    ],
)  # fmt: skip
def test_a_trap_is_named_and_its_harmless_twin_is_not(code, words, engine, args, env, harmless):
    ran = buckets(*args, engine=engine, env=env)
    assert (ran.code, bool(ran.json["prompt"])) == (0, True)
    assert words in said(ran)[code]
    assert code not in said(buckets(*args, engine=engine, env=harmless))


@pytest.mark.parametrize(
    ("code", "words", "engine", "args"),
    [
        ("prompt_shapes_uncoverable", "A bucket file can", "plugin-0.26", ("--max-model-len", 8192)),
        ("prompt_shapes_uncoverable", "filters out", "plugin-0.17", ("--max-model-len", 8192)),
        ("prompt_shapes_uncoverable", "one long prompt among short ones", "fork-1.18", ()),
        ("prompt_shapes_uncovered", "logs nothing", "fork-1.17", ()),
        ("token_budget_too_small", "--max-model-len", "fork-1.20", ("--max-num-batched-tokens", 2048)),
        ("cached_prefixes_unwarmed", "no context", "fork-1.20", ("--enable-prefix-caching",)),
        ("warmup_skipped", "--enforce-eager", "plugin-0.26", ("--", "--enforce-eager")),
        ("unmodelled_features", "LoRA", "plugin-0.26", ("--", "--enable-lora")),
        ("unmodelled_features", "speculative", "plugin-0.26", ("--", "--speculative-config", "{}")),
        ("unmodelled_features", "data parallelism", "plugin-0.26", ("--", "--data-parallel-size=2")),
    ],
)
def test_a_trap_of_the_arguments_is_named(code, words, engine, args):
    assert words in said(buckets(*args, engine=engine))[code]


@pytest.mark.parametrize(
    ("code", "words", "engine", "lines"),
    [
        ("buckets_never_warmed", "(1, 2048, 64) is warmed as (1, 2048, 48)", "plugin-0.26",
         "(1, 2048, [48, 64])"),
        ("buckets_never_warmed", "(2, 512, 0) is warmed as", "plugin-0.14", "([1, 2], 512, 0)"),
        ("buckets_dropped", "(1, 4096, 0)", "plugin-0.26", "(1, [2048, 4096], 0)"),
        ("bucket_lines_skipped", "line 2", "plugin-0.14", "(1, 128*4, 0)\n(1, 256)"),
    ],
)  # fmt: skip
def test_a_trap_of_the_bucket_file_is_named(code, words, engine, lines, tmp_path):
    (tmp_path / "file").write_text(f"{lines}\n(256, 1, 4096)\n")
    ran = buckets("--max-model-len", 8192, engine=engine, env={"VLLM_BUCKETING_FROM_FILE": tmp_path / "file"})
    assert words in said(ran)[code]


class TestReportedConfigs:
    """Public reports, replayed on their settings. Those that have a log are in tests/logs."""

    def test_the_default_decode_bucket_dwarfs_the_cache(self):
        """vllm-gaudi pull 1700"""
        found = said(buckets("--max-model-len", 40960, "--kv-blocks", 7593))["decode_bucket_above_cache"]
        assert "(256, 1, 81920)" in found
        assert "VLLM_DECODE_BLOCK_BUCKET_MAX=7600" in found

    def test_a_block_list_beyond_three_caches_compiles(self):
        """vllm-gaudi pull 1376"""
        ran = buckets("--max-model-len", 200_000, "--lookup", "decode:32,1,13000", engine="plugin-0.17")
        assert max(blocks for _, _, blocks in ran.json["decode"]) == 3 * 4096
        assert ran.json["lookups"][0]["compiles_under_traffic"]

    def test_long_context_multiplies_the_decode_buckets(self):
        """vllm-gaudi pull 1160"""
        ran = buckets("--max-model-len", 131072, "--max-num-seqs", 21, engine="plugin-0.17")
        assert f"{len(ran.json['decode'])} decode buckets (7 batch sizes" in said(ran)["many_buckets"]

    def test_exponential_pads_heavily_and_linear_lists_too_many(self):
        """vllm-gaudi pull 762, whose counts of 81 and 14,368 these are"""
        settings = ("--max-model-len", 32768, "--max-num-batched-tokens", 8192, "--kv-blocks", 4127)
        exponential = buckets(*settings, engine="plugin-0.13")
        assert len(exponential.json["decode"]) == 81
        assert "is padding" in said(buckets(*settings, engine="plugin-0.11"))["heavy_padding"]
        assert "14,368 prompt" in said(buckets(*settings, engine="plugin-0.13", env=linear()))["many_buckets"]

    def test_prompt_batches_pass_the_token_budget(self):
        """vllm-gaudi pull 331"""
        ran = buckets(engine="plugin-0.11", env={"VLLM_PROMPT_BS_BUCKET_MAX": 16})
        assert "token budget of 2,048 drops" in said(ran)["buckets_over_token_budget"]

    def test_minima_above_the_token_budget_are_warmed_regardless(self):
        """vllm-fork pull 208"""
        env = ranges(prompt_bs=(128, 128, 128), prompt_seq=(1024, 128, 1024))
        found = said(buckets("--max-model-len", 2048, engine="fork-1.18", env=env))["token_budget_ignored"]
        assert "131,072 tokens" in found

    def test_the_cache_is_just_short_of_one_request(self):
        """vllm-gaudi pull 1146: 19.04 GiB of 20 MiB blocks"""
        found = said(buckets("--max-model-len", 131072, "--kv-blocks", 974))["kv_cache_too_small"]
        assert "--max-model-len 124672" in found

    def test_a_default_warm_up_outlasts_the_start_up_probe(self):
        """GenAIComps issue 1557"""
        ran = buckets("--model", LLAMA_8B, "--device", "gaudi2", "--max-model-len", 16384, engine="fork-1.21")
        assert "start-up probe" in said(ran)["slow_start"]
        assert ran.json["start"]["source"] == "predicted"


def test_eager_mode_on_the_cpu_is_not_a_skipped_warm_up():
    assert "warmup_skipped" not in said(buckets("--device", "cpu", "--", "--enforce-eager"))
