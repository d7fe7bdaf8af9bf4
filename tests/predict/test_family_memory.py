"""Weights, KV blocks and recurrent state of each family."""

import json

import numpy as np
import pytest

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.units import GIB
from autotune.engine.settings import default_settings, split_engine_args
from autotune.predict.cost.served_model import served_model
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.load import load_model
from autotune.predict.models.model_config import shape_from_config
from autotune.predict.predictor import Predictor
from autotune.workload.fixed import fixed_workload
from tests.predict.setups import LLAMA_70B, candidate_for
from tests.support import SHARED, needs_shared

HYBRID = "Qwen/Qwen3.5-27B"
LAZY = {"PT_HPU_LAZY_MODE": "1"}


def set_up(model, env=None, **stated):
    shape = load_model(model) if isinstance(model, str) else model
    candidate = candidate_for(env=env, **{"model_shape": shape, "device": "gaudi2", **stated})
    return Predictor(shape, fixed_workload(128, 2, 1)), candidate


def served(model, env=None, **stated):
    predictor, candidate = set_up(model, env, **stated)
    return served_model(candidate, predictor.model)


@needs_shared
def test_memory_agrees_with_the_real_plugins_recordings():
    recordings = [json.loads(path.read_text()) for path in (SHARED / "real-plugin/recordings").glob("*.json")]
    built = [each for each in recordings if each.get("weight_bytes")]
    assert len(built) >= 40
    for each in built:
        model = load_model(str(SHARED / "models" / each["model"]))
        stated, extra = split_engine_args(each["args"])
        settings = default_settings(
            "plugin-0.26", device=each["device"], model_shape=model, extra_args=extra, **stated
        )
        candidate = Candidate(settings=settings, env=each["env"])
        ours = served_model(candidate, model)
        assert ours.weights.total == pytest.approx(each["weight_bytes"], rel=0.005), each["id"]
        cache = (each["kv_blocks"] + 1) * ours.block_bytes + ours.pool.state_gib(settings.max_num_seqs) * GIB
        assert cache == pytest.approx(each["cache_bytes"], abs=ours.block_bytes), each["id"]
        assert ours.tower_warmups == each["vision_warmups"], each["id"]
        if not each.get("device_gib"):
            blocks = Predictor(model, fixed_workload(128, 2, 1)).kv_blocks(candidate)
            assert blocks == pytest.approx(each["kv_blocks"], rel=0.02), each["id"]


def test_compact_state_grows_with_the_sequences_and_leaves_the_blocks_alone():
    few, many = (
        predictor.cache(candidate)
        for predictor, candidate in (set_up(HYBRID, max_num_seqs=count) for count in (8, 32))
    )
    assert few.blocks == many.blocks
    assert few.room_gib - many.room_gib == pytest.approx(24 * 146.8 / 1024, rel=1e-3)


def test_state_that_does_not_fit_names_a_number_of_sequences_that_does():
    predictor, candidate = set_up(HYBRID, max_num_seqs=256)
    with pytest.raises(InputError, match="recurrent state") as refusal:
        predictor.cache(candidate)
    most = int(refusal.value.fix.split("--max-num-seqs to ")[1].split()[0])
    assert predictor.cache(set_up(HYBRID, max_num_seqs=most)[1]).room_gib > 1


def test_a_four_bit_70b_fits_one_card():
    awq = {"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128}}
    predictor, candidate = set_up(
        shape_from_config("awq", CATALOGUE[LLAMA_70B] | awq), quantization="awq_hpu"
    )
    assert predictor.memory(candidate).weights == pytest.approx(37.1, abs=0.2)


def test_mxfp4_is_unpacked_unless_the_native_kernel_is_asked_for():
    assert served("openai/gpt-oss-20b").weights.total == pytest.approx(41.8e9, rel=0.01)
    assert served("openai/gpt-oss-20b", {"HPU_MXFP4_NATIVE": "1"}).weights.total == pytest.approx(
        13.8e9, rel=0.01
    )


@pytest.mark.parametrize(
    ("args", "loaded", "warmups"),
    [
        ((), True, 0),
        (("--language-model-only",), False, 0),
        (("--limit-mm-per-prompt", "image=0,video=0"), False, 0),
        (("--limit-mm-per-prompt.image", "0"), True, 0),
        (("--limit-mm-per-prompt", '{"image": {"count": 20, "width": 864, "height": 480}}'), True, 31),
        (("--limit-mm-per-prompt", '{"image": [1]'), True, 0),
    ],
)
def test_the_limits_decide_whether_a_tower_is_loaded_and_warmed(args, loaded, warmups):
    found = served("Qwen/Qwen3-VL-32B-Instruct", extra_args=args)
    assert (found.loads_tower, found.tower_warmups) == (loaded, warmups)


def test_window_layers_read_their_own_block_list():
    predictor, candidate = set_up("google/gemma-3-27b-it")
    shapes = np.array([[8, 1, 512, 64], [8, 1, 612, 64], [8, 1, 512, 164]])
    base, longer, wider = predictor.prices(candidate).forward_seconds("decode", shapes)
    assert (wider - base) / (longer - base) == pytest.approx(52 / 10)


def test_fp32_softmax_makes_lazy_decode_graphs_large():
    def graphs(env):
        predictor, candidate = set_up("Qwen/Qwen2.5-7B-Instruct", LAZY | env)
        return predictor.prices(candidate).graph_memory_gib("decode", np.array([[8, 1, 1024]]))

    assert graphs({}) - graphs({"VLLM_FP32_SOFTMAX": "false"}) == pytest.approx(
        8 * 28 * 28 * 128 * 1024 / GIB
    )


def test_a_pinned_cache_overrules_weights_that_should_not_fit_and_says_so():
    predictor, candidate = set_up("Qwen/Qwen3-Coder-Next", kv_blocks=2347)
    result = predictor.evaluate(candidate)
    assert (result.status, result.kv_blocks) == ("ok", 2347)
    assert "pinned_though_too_large" in {caveat.code for caveat in result.caveats}
    assert "warmup_may_not_fit" in {finding.code for finding in result.findings}
    assert predictor.evaluate(set_up("Qwen/Qwen3-Coder-Next")[1]).status == "out_of_memory"
