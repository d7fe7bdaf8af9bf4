"""The cost model's terms against arithmetic by hand, for Llama 3.1 8B on one Gaudi 3."""

import numpy as np
import pytest

from autotune.core.errors import InputError
from autotune.core.model.full_attention import FullAttention
from autotune.core.model.shape import ModelShape
from autotune.predict.calibration.factors import EDITION, Calibration, Factors, Fit
from autotune.predict.calibration.fitting import Measurement, Prior, fit_factors
from autotune.predict.cost.speed import CONSTANTS, speed_law
from autotune.predict.cost.startup import WarmupWork
from autotune.predict.predictor import Predictor
from tests.predict.setups import LLAMA_70B, candidate_for, predictor_for
from tests.support import LLAMA_8B

KV_BYTES_PER_TOKEN = 2 * 32 * 8 * 128 * 2
BANDWIDTH = 3.7e12 * CONSTANTS["gaudi3"].kv_efficiency


def with_layers(*groups):
    plain = predictor_for()
    return Predictor(plain.model.but(other_layers=groups), plain.workload)


def test_a_warmup_fits_only_with_room_for_half_its_workspace_again():
    served = predictor_for().prices(candidate_for()).served
    buckets = {"prompt": np.array([[1, 8192, 0]]), "decode": np.array([[1, 1, 1]])}
    work = WarmupWork(served, buckets, buckets, profiled_tokens=0)
    kept = work.memory(Factors()).total
    assert kept == pytest.approx(3 * 8192 * 3 * 2 * 14336 / 2**30, rel=1e-3)
    assert not work.startup(Factors(), room_gib=1.45 * kept).fits
    assert work.startup(Factors(), room_gib=1.55 * kept).fits


@pytest.mark.parametrize(("kv_cache_dtype", "share"), [("auto", 1), ("fp8_inc", 0.5)])
def test_a_decode_reads_each_padded_block_once_at_the_cards_bandwidth(kv_cache_dtype, share):
    prices = predictor_for().prices(candidate_for(kv_cache_dtype=kv_cache_dtype))
    few, many = prices.forward_seconds("decode", np.array([[8, 1, 100], [8, 1, 1100]]))
    assert many - few == pytest.approx(share * 1000 * 128 * KV_BYTES_PER_TOKEN / BANDWIDTH)


def test_a_prompt_attends_to_all_of_its_context_and_to_half_of_itself():
    prices = predictor_for().prices(candidate_for())
    short, long, resumed = prices.forward_seconds(
        "prompt", np.array([[4, 1024, 0], [2, 2048, 0], [4, 1024, 8]])
    )
    pair = 4 * 32 * 32 * 128 / (1677e12 * CONSTANTS["gaudi3"].compute_efficiency)
    assert long - short + 2 * prices.law.sequence == pytest.approx(4096 * 1024 / 2 * pair)
    assert resumed - short == pytest.approx(4 * 1024 * (1024 * pair + KV_BYTES_PER_TOKEN / BANDWIDTH))


@pytest.mark.parametrize(("cards", "kv_heads"), [(1, 8), (4, 2), (16, 1)])
def test_cards_share_the_kv_heads_down_to_one_each(cards, kv_heads):
    served = predictor_for().prices(candidate_for(tensor_parallel_size=cards)).served
    assert served.block_bytes == 128 * KV_BYTES_PER_TOKEN * kv_heads / 8


def test_fp8_halves_the_layers_weights_but_not_the_embeddings():
    memory = predictor_for().memory(candidate_for(quantization="inc"))
    assert memory.weights == pytest.approx((8_030_261_248 + 2 * 128256 * 4096) / 2**30 + 0.1)


def test_every_kind_of_layer_must_divide_over_the_cards():
    mixed = with_layers(FullAttention(count=2, heads=6, kv_heads=2, head_dim=128))
    with pytest.raises(InputError, match=r"one of 1, 2\."):
        mixed.cache(candidate_for(tensor_parallel_size=4))


def test_a_model_is_stored_whole():
    plain = predictor_for().model
    mixed = with_layers(FullAttention(count=2, heads=32, kv_heads=4, head_dim=512)).model
    for model in (plain, mixed):
        assert ModelShape.model_validate_json(model.model_dump_json()) == model


@pytest.mark.parametrize(
    ("model", "stated"),
    [(LLAMA_8B, {"kv_blocks": 8}), (LLAMA_8B, {"gpu_memory_utilization": 0.001}), (LLAMA_70B, {})],
)
def test_a_cache_error_on_the_cpu_speaks_of_no_card(model, stated):
    error = predictor_for(model).evaluate(candidate_for(device="cpu", **stated)).error
    assert "the CPU" in error
    assert not any(word in error for word in ("Gaudi", "card", "FP8"))


def test_fp8_speeds_a_long_prompt_up_alike_on_both_cards():
    def gain(device):
        prices = (
            predictor_for().prices(candidate_for(device=device, quantization=each)) for each in (None, "inc")
        )
        bf16, fp8 = (each.forward_seconds("prompt", np.array([[1, 4096, 0]]))[0] for each in prices)
        return bf16 / fp8

    assert 1.25 < gain("gaudi3") < 2
    assert gain("gaudi2") == pytest.approx(gain("gaudi3"), rel=0.1)


@pytest.mark.parametrize(
    ("model", "stated", "released"),
    [
        (LLAMA_70B, {"tensor_parallel_size": 4}, (0.01395, 0.009392, 6.966e-05, 2.214e-08, 0)),
        (
            "Qwen/Qwen3-30B-A3B",
            {"device": "gaudi2", "quantization": "inc"},
            (0.002275, 0.000658, 2.623e-05, 5.512e-08, 0.04085),
        ),
    ],
)
def test_a_calibration_of_the_first_edition_keeps_the_law_that_it_was_fitted_to(model, stated, released):
    served = predictor_for(model).prices(candidate_for(**stated)).served
    fit = Fit(factors={"token": 1.0}, covariance=((0.1,),), starts=1, scatter=0)
    law = speed_law(served, Factors.of({"speed": fit}).times("token", 1))
    assert (law.forward, law.weights, law.token, law.kv_token, law.expert_weights) == pytest.approx(
        released, rel=0.01
    )
    assert speed_law(served, Factors.of({"speed": fit.but(edition=EDITION)})) == speed_law(served, Factors())


@pytest.mark.parametrize(("lazy", "usable"), [("0", {"graphs", "speed"}), ("1", {"speed"})])
def test_lazy_graph_factors_of_the_first_edition_are_set_aside(lazy, usable):
    scope = predictor_for().prices(candidate_for(env={"PT_HPU_LAZY_MODE": lazy})).served.scope
    fit = Fit(factors={"decode_graph": 30.0}, covariance=((0.1,),), starts=1, scatter=0)
    assert set(Calibration(scope=scope, fits={"graphs": fit, "speed": fit}).usable_fits) == usable


def test_an_earlier_fit_still_counts_when_the_model_has_gained_a_term():
    earlier = Fit(factors={"old": 3.0}, covariance=((1e-4,),), starts=1, scatter=0)
    figure = Measurement(0, 5.0, lambda factors: factors["old"] + factors["new"], 0.01)
    fit = fit_factors([figure], Prior(level=1.0, terms={"old": 1.0, "new": 1.0}, start_noise=0.0), earlier)
    assert fit.factors == pytest.approx({"old": 3.0, "new": 2.0}, rel=0.01)
