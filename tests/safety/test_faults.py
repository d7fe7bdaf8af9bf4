"""The table of the engine's faults, and the settings that avoid them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.messages.finding_kinds import FAULT_KINDS, KIND_OF
from autotune.core.model.window_attention import WindowAttention
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.faults.avoid import (
    avoid_faults,
    faulty_prompt_buckets,
    likelier_faults,
    required_decode_batches,
)
from autotune.engine.faults.table import FAULTS
from autotune.engine.releases import RELEASES
from autotune.predict.models.load import load_model
from autotune.safety.verdict import hazard_remarks
from tests.engine.helpers import candidate, findings, plan
from tests.support import LLAMA_8B, ROOT

DENSE = load_model(LLAMA_8B)
GDN = load_model("Qwen/Qwen3.5-27B")
WINDOWS = DENSE.but(
    other_layers=(WindowAttention(count=16, heads=32, kv_heads=8, head_dim=128, window=1024),)
)
LAZY, CONTIGUOUS = {"PT_HPU_LAZY_MODE": 1}, {"VLLM_CONTIGUOUS_PA": "true"}
LONG = {"length": 131_072, "max_num_batched_tokens": 8192, "max_num_seqs": 2}
CACHED_GDN = {"model_shape": GDN, "enable_prefix_caching": True}
TWO_CARDS = {"tensor_parallel_size": 2}

# A config that meets it, and the least change with which it does not. The release is 0.26 unless named.
CASES = {
    "resumed_request_repeats": ({}, {"max_num_seqs": 8}),
    "shared_prefix_leaks": ({}, {"enable_prefix_caching": False}),
    "async_step_missed": ({}, {"args": ["--no-async-scheduling"]}),
    "contiguous_pa_corrupts_chunks": (
        {"engine": "plugin-0.21", "env": CONTIGUOUS},
        {"engine": "plugin-0.24"},
    ),
    "contiguous_pa_corrupts_windows": (
        {"model_shape": WINDOWS, "env": CONTIGUOUS},
        {"engine": "plugin-0.30"},
    ),
    "prompt_bucket_returns_nan": (LONG, {"length": 131_072 - 128}),
    "lazy_long_prompt_corrupts": (LONG | {"env": LAZY}, {"max_num_batched_tokens": 2048}),
    "hybrid_padding_corrupts": (
        {"model_shape": GDN},
        {"max_num_seqs": 2, "buckets": [(1, 128, 0), (1, 1, 8), (2, 1, 8)]},
    ),
    "hybrid_prefix_hits_wrong": (CACHED_GDN, {"engine": "plugin-0.30"}),
    "compact_gdn_prefix_hits_wrong": (
        CACHED_GDN | {"engine": "plugin-0.33", "env": {"VLLM_COMPACT_GDN": 1}},
        {"env": {}},
    ),
    "slicing_returns_nan": ({"env": {"VLLM_BUCKETING_STRATEGY": "pad"}}, {"engine": "plugin-0.33"}),
    "fp8_cache_corrupts": ({"device": "gaudi2", "kv_cache_dtype": "fp8_inc"}, {"device": "gaudi3"}),
    "compact_gdn_state_corrupts": ({"model_shape": GDN}, {"env": {"VLLM_COMPACT_GDN": 0}}),
    "hybrid_context_lost": (
        {"model_shape": load_model("Qwen/Qwen3-Next-80B-A3B-Instruct"), "block_size": 256},
        {"block_size": 128},
    ),
    "pooling_prompts_cut": ({"args": ["--runner", "pooling"]}, {"length": 512, "max_num_seqs": 4}),
    "long_positions_wrong": ({"length": 131_200, "max_num_seqs": 2}, {"length": 131_072}),
    "window_context_wrong": ({"model_shape": DENSE.but(uniform_window=2048)}, {"length": 2048}),
    "decode_window_too_wide": ({"model_shape": WINDOWS.but(model_type="gpt_oss")}, {"model_shape": WINDOWS}),
    "async_penalties_wrong": ({}, {"engine": "plugin-0.30"}),
    "sampling_parameters_mixed": ({}, {"length": 2048}),
    "fast_softmax_loses_recall": (
        LONG | {"model_shape": DENSE.but(experts=8)},
        {"env": {"VLLM_FP32_SOFTMAX": 1}},
    ),
    "long_window_prompt_corrupts": (
        LONG | {"model_shape": WINDOWS, "engine": "plugin-0.30"},
        {"length": 65_536},
    ),
    "async_preemption_crash": ({"engine": "plugin-0.24"}, {"engine": "plugin-0.21"}),
    "sync_chunks_crash": (TWO_CARDS | {"args": ["--no-async-scheduling"]}, {"tensor_parallel_size": 1}),
    "worker_exception_corrupts": (TWO_CARDS, {"tensor_parallel_size": 1}),
    "lazy_graphs_pile_up": ({"env": LAZY | {"VLLM_SKIP_WARMUP": "true"}}, {"env": LAZY}),
    "workspace_grows": (LONG | TWO_CARDS, {"max_num_batched_tokens": 2048}),
    "fp32_softmax_graphs_large": ({"model_shape": DENSE.but(model_type="qwen2"), "env": LAZY}, {"env": {}}),
    "hybrid_prompt_batch_crash": (
        {"model_shape": GDN, "env": {"VLLM_PROMPT_BS_BUCKET_MAX": 2}},
        {"engine": "plugin-0.30"},
    ),
    "hybrid_prefix_caching_crash": (CACHED_GDN | {"engine": "plugin-0.30"}, {"engine": "plugin-0.33"}),
    "hybrid_defrag_memory": (
        {"model_shape": GDN, "env": CONTIGUOUS},
        {"env": CONTIGUOUS | {"VLLM_DEFRAG": 0}},
    ),
    "engine_ready_timeout": ({"args": ["-dp", "2"]}, {"env": {"VLLM_ENGINE_READY_TIMEOUT_S": 3600}}),
    "lazy_hybrid_crash": ({"model_shape": GDN, "env": LAZY}, {"env": {}}),
    "lazy_seeded_sampling_crash": (TWO_CARDS | {"env": LAZY}, {"env": {}}),
}


def fault_errors(checked):
    return {code for code, found in findings(checked).items() if code in FAULTS and found.severity == "error"}


@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_named_where_it_can_be_met_and_only_there(code):
    meets, change = CASES[code]
    assert code in findings(plan(**meets))
    assert code not in findings(plan(**meets | change))


def test_every_fault_has_its_kind_and_its_row_in_the_manual():
    assert {kind.code for kind in FAULT_KINDS} == set(FAULTS)
    rows = {
        line.split("`")[1]: line
        for line in (ROOT / "docs/faults.md").read_text().splitlines()
        if line[:3] == "| `"
    }
    for code, fault in FAULTS.items():
        releases = str(fault.releases).replace("plugin-", "")
        assert f"| {KIND_OF[code].severity} | {releases} | {fault.grade}, " in rows[code]


def test_an_error_is_well_evidenced_and_can_be_avoided():
    for code, fault in FAULTS.items():
        assert (KIND_OF[code].severity == "error") == (fault.avoid is not None)
        assert fault.grade == "A" or fault.avoid is None


@pytest.mark.parametrize("code", [code for code, fault in FAULTS.items() if fault.avoid])
def test_avoiding_leaves_no_error_and_says_why(code):
    avoided, said = avoid_faults(candidate(**CASES[code][0]))
    assert code in {message.fields["fault"] for message in said}
    assert not fault_errors(plan_buckets(avoided, 4096))
    assert avoid_faults(avoided) == (avoided, ())


def test_a_plain_config_is_left_alone_and_a_cpu_has_no_faults():
    plain = candidate()
    assert avoid_faults(plain) == (plain, ())
    assert not findings(plan(**LONG, device="cpu")).keys() & FAULTS.keys()


def test_nan_is_avoided_by_the_budget_and_later_by_the_switch():
    found = findings(plan(**LONG))["prompt_bucket_returns_nan"]
    assert "NaN" in found.message
    assert "(1, 8192, 960)" in found.evidence[0]
    assert avoid_faults(candidate(**LONG))[0].settings.max_num_batched_tokens == 7168
    later = avoid_faults(candidate("plugin-0.30", **LONG))[0]
    assert (later.settings.max_num_batched_tokens, later.env) == (
        8192,
        {"VLLM_HPU_FSDPA_Q_TILE_ENABLE": "true"},
    )


def test_nan_that_no_budget_avoids_is_a_warning():
    whole = {"length": 32_768, "max_num_batched_tokens": 32_768, "args": ["--no-enable-chunked-prefill"]}
    assert findings(plan(**whole))["prompt_bucket_returns_nan"].severity == "warning"


def test_a_wide_budget_makes_the_hybrid_crash_a_warning_and_one_that_never_cuts_ends_it():
    def crash(budget):
        checked = plan(**CACHED_GDN, max_num_seqs=4, max_num_batched_tokens=budget)
        return getattr(findings(checked).get("hybrid_prefix_caching_crash"), "severity", None)

    assert [crash(budget) for budget in (4096, 8192, 16_384)] == ["error", "warning", None]


def test_the_buckets_that_return_nan_begin_at_2_gib():
    shapes = np.array([(1, 8192, 959), (1, 8192, 960), (1, 16384, 383), (1, 16384, 384), (4, 16384, 0)])
    assert faulty_prompt_buckets(candidate(), shapes).tolist() == [False, True, False, True, True]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.sampled_from([name for name, release in RELEASES.items() if release.reads_bucket_file]),
    st.integers(16_384, 300_000),
    st.sampled_from([4096, 8192, 16_384, 32_768]),
)
def test_no_listed_bucket_returns_nan_once_faults_are_avoided(engine, length, budget):
    avoided, _ = avoid_faults(candidate(engine, length=length, max_num_batched_tokens=budget, max_num_seqs=2))
    assert not faulty_prompt_buckets(avoided, plan_buckets(avoided, 4096).buckets("prompt")).any()


def test_turning_contiguous_pa_off_does_not_turn_prefix_caching_on():
    avoided, _ = avoid_faults(candidate("plugin-0.21", CONTIGUOUS))
    assert not plan_buckets(avoided, 4096).prefix_caching


def test_more_preemption_is_refused_only_where_it_triggers_a_fault():
    assert [found.code for found in likelier_faults(plan(), plan(), 5, 4)] == ["fault_likelier"]
    assert not likelier_faults(plan(), plan(), 4, 4)
    assert not likelier_faults(plan("fork-1.22"), plan("fork-1.22"), 5, 4)


def test_a_hybrid_keeps_the_baselines_decode_batch_sizes():
    def listing(*decodes, engine="plugin-0.26"):
        buckets = [(1, 2048, 0), *((batch, 1, blocks) for batch, blocks in decodes)]
        return plan(engine, buckets=buckets, model_shape=GDN, max_num_seqs=4)

    baseline = listing((2, 64), (4, 128))
    assert required_decode_batches(baseline) == (2, 4)
    assert not likelier_faults(listing((1, 8), (2, 64), (4, 128)), baseline, 0, 0)
    assert likelier_faults(listing((4, 128)), baseline, 0, 0)
    assert likelier_faults(listing((2, 16), (4, 128)), baseline, 0, 0)
    assert not likelier_faults(listing((4, 128), engine="plugin-0.33"), baseline, 0, 0)


def test_remarks_hold_the_hazards_and_every_unwarmed_window_shape():
    found = findings(plan(model_shape=WINDOWS, max_num_seqs=16))
    remarks = {remark.fields["finding"]: remark for remark in hazard_remarks(found.values())}
    assert "shared_prefix_leaks" in remarks
    assert "async_penalties_wrong" not in remarks
    assert found["window_shapes_unwarmed"].evidence[-1] in remarks["window_shapes_unwarmed"]
