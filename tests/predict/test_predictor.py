import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.traffic import Load
from tests.predict.setups import LLAMA_70B, candidate_for, predictor_for
from tests.support import LLAMA_8B

LAZY = {"PT_HPU_LAZY_MODE": "1"}


def evaluate(model=LLAMA_8B, **stated):
    return predictor_for(model).evaluate(candidate_for(**stated))


def speed(model=LLAMA_8B, **stated):
    return evaluate(model, **stated).output_tokens_per_second


def test_speed_follows_the_device_the_precision_the_model_and_the_cards():
    assert speed() > speed(device="gaudi2")
    assert speed(device="gaudi2", quantization="inc") > speed(device="gaudi2")
    assert speed() > speed(LLAMA_70B, tensor_parallel_size=4) > speed(LLAMA_70B, tensor_parallel_size=2)
    assert speed() > speed(extra_args=("--enforce-eager",))


def test_one_sequence_decodes_no_faster_than_the_card_reads_the_weights():
    prices = predictor_for().prices(candidate_for())
    reading = 2 * 7.5e9 / 3.7e12
    assert reading < prices.forward_seconds("decode", np.array([[1, 1, 1]]))[0] < 3 * reading


@given(
    st.sampled_from([LLAMA_8B, "Qwen/Qwen3-30B-A3B"]),
    st.sampled_from([candidate_for(), candidate_for(env=LAZY), candidate_for("fork-1.17")]),
    st.sampled_from(["prompt", "decode"]),
    st.tuples(st.integers(1, 256), st.integers(1, 32768), st.integers(0, 20000)),
    st.tuples(*[st.integers(0, 3000)] * 3),
)
def test_no_price_falls_as_a_bucket_grows(model, candidate, phase, bucket, growth):
    prices, buckets = predictor_for(model).prices(candidate), np.array([bucket, np.add(bucket, growth)])
    for price in (prices.forward_seconds, prices.bucket_warmup_seconds):
        smaller, larger = price(phase, buckets)
        assert 0 <= smaller <= larger


@pytest.mark.parametrize(("env", "fixed"), [({}, 3 + 2 * 5), (LAZY, 3)])
def test_the_prices_that_the_search_adds_up_give_the_predicted_warmup(env, fixed):
    predictor, candidate = predictor_for(), candidate_for(env=env)
    prices, plan = predictor.prices(candidate), predictor.plan(candidate)
    buckets = sum(
        prices.bucket_warmup_seconds(phase, plan.buckets(phase)).sum() for phase in ("prompt", "decode")
    )
    sampler = prices.sampler_warmup_seconds * len({bucket[0] for bucket in plan.decode})
    assert predictor.evaluate(candidate).warmup_seconds == pytest.approx(buckets + sampler + fixed)


def test_compiled_memory_is_the_largest_workspace_and_lazy_memory_a_sum():
    few, many = np.array([[1, 2048, 0]]), np.array([[1, query, 0] for query in range(128, 2049, 128)])
    compiled, lazy = (predictor_for().prices(candidate_for(env=env)) for env in ({}, LAZY))
    assert compiled.graph_memory_gib("prompt", many) == pytest.approx(
        compiled.graph_memory_gib("prompt", few), rel=0.01
    )
    assert lazy.graph_memory_gib("prompt", many) > 1.1 * lazy.graph_memory_gib("prompt", few)


def test_a_skipped_warmup_costs_nothing_at_the_start_and_stalls_later():
    skipped = evaluate(env={"VLLM_SKIP_WARMUP": "true"})
    assert (skipped.warmup_seconds, skipped.graph_memory_gib) == (0, 0)
    assert skipped.unwarmed_shapes > 10
    assert skipped.output_tokens_per_second < speed() / 2


def test_the_cache_is_what_the_weights_the_margin_and_the_reserve_leave():
    result = evaluate(gpu_memory_utilization=0.8, env={"VLLM_GRAPH_RESERVED_MEM": "0.25"})
    memory = result.memory
    assert memory.kv_cache == pytest.approx((126.5 - 15.06) * 0.8 * 0.75, rel=0.002)
    assert memory.kv_cache == pytest.approx(result.kv_blocks * 2 * 32 * 8 * 128 * 2 * 128 / 2**30)
    parts = memory.weights + memory.kv_cache + memory.graph_reserve + memory.margin
    assert parts == pytest.approx(memory.total, abs=0.05)


def test_an_fp8_cache_holds_twice_the_blocks_and_a_pinned_one_has_no_range():
    assert evaluate(kv_cache_dtype="fp8_inc").kv_blocks == pytest.approx(2 * evaluate().kv_blocks, abs=3)
    pinned = evaluate(kv_blocks=777)
    assert pinned.kv_blocks == 777
    assert "kv_blocks" not in pinned.intervals


def test_a_config_that_cannot_start_has_a_status_and_no_figures():
    result = evaluate(LLAMA_70B)
    assert (result.status, result.output_tokens_per_second, result.warmup_seconds) == (
        "out_of_memory",
        None,
        None,
    )
    assert "--tensor-parallel-size 2" in result.error
    assert evaluate(kv_blocks=8).status == "kv_cache_too_small"


def test_a_warmup_that_may_not_fit_is_a_finding():
    result = evaluate(gpu_memory_utilization=0.999, env={"VLLM_GRAPH_RESERVED_MEM": "0.001"})
    assert [finding.code for finding in result.findings] == ["warmup_may_not_fit"]
    assert not evaluate().findings


@pytest.mark.parametrize("engine", ["fork-1.17", "fork-1.22", "plugin-0.26"])
def test_every_figure_lies_inside_its_range(engine):
    result = evaluate(engine=engine)
    wanted = {
        "output_tokens_per_second",
        "warmup_seconds",
        "startup_seconds",
        "graph_memory_gib",
        "kv_blocks",
    }
    assert wanted | {"ttft_ms.p99", "tpot_ms.p50", "padding_share"} <= set(result.intervals)
    for name, span in result.intervals.items():
        field, _, statistic = name.partition(".")
        value = getattr(getattr(result, field), statistic) if statistic else getattr(result, field)
        assert span.low < value < span.high, name


def test_ranges_are_wider_outside_the_evidence():
    def width(model=LLAMA_8B, **stated):
        span = evaluate(model, **stated).intervals["output_tokens_per_second"]
        return span.high / span.low

    assert width() < width(device="gaudi2") < width("Qwen/Qwen3-30B-A3B")


def test_a_light_request_rate_sets_the_throughput_whatever_the_cards_speed():
    def span(rate):
        result = predictor_for(load=Load(kind="rate", value=rate)).evaluate(candidate_for())
        return result.intervals["output_tokens_per_second"]

    assert span(1).high < 1.02 * span(1).low
    assert span(1000).high > 1.5 * span(1000).low


@pytest.mark.parametrize(
    ("model", "stated", "code"),
    [
        (LLAMA_8B, {"device": "gaudi2"}, "speed_gaudi2"),
        ("Qwen/Qwen3-30B-A3B", {}, "speed_experts"),
        (LLAMA_8B, {"extra_args": ("--enforce-eager",)}, "speed_eager"),
        (LLAMA_8B, {"quantization": "awq"}, "priced_as_bf16"),
        (LLAMA_8B, {"device": "cpu"}, "priced_as_gaudi"),
        (LLAMA_8B, {"extra_args": ("--enable-lora",)}, "not_modelled"),
    ],
)
def test_a_prediction_says_where_it_is_outside_the_evidence(model, stated, code):
    usual = {caveat.code for caveat in evaluate().caveats}
    assert usual == {"warmup_uncalibrated", "graph_memory_uncalibrated"}
    assert {caveat.code for caveat in evaluate(model, **stated).caveats} - usual == {code}
