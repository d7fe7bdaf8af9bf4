"""Real configs of each family, against the catalogue and against what the real plugin built from them."""

import json

import pytest

from autotune.core.model.shape import ModelShape
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.load import built_in_name, load_model
from autotune.predict.models.model_config import shape_from_config
from tests.support import SHARED, needs_shared

LLAMA_70B = "meta-llama/Llama-3.3-70B-Instruct"


def with_quantization(**section):
    return shape_from_config("quantized", CATALOGUE[LLAMA_70B] | {"quantization_config": section})


@needs_shared
def test_the_catalogue_agrees_with_the_real_configs():
    folders = [folder for folder in (SHARED / "models").iterdir() if built_in_name(str(folder))]
    assert len(folders) >= 40
    for folder in folders:
        real, ours = load_model(str(folder)), load_model(built_in_name(str(folder)))
        assert ours.parameters == pytest.approx(real.parameters, rel=1e-4), folder.name
        assert set(ours.layer_groups) == set(real.layer_groups), folder.name
        for name in ("model_type", "max_positions", "fp8_checkpoint", "active_experts", "unmodelled"):
            assert getattr(ours, name) == getattr(real, name), (folder.name, name)
        towers = [shape.tower.parameters if shape.tower else 0 for shape in (ours, real)]
        assert towers[0] == pytest.approx(towers[1], rel=0.01), folder.name


@pytest.mark.parametrize(
    ("name", "checkpoint_bytes"),
    [
        ("meta-llama/Llama-3.2-1B-Instruct", 2_471_645_608),
        ("meta-llama/Llama-3.2-3B-Instruct", 6_425_499_648),
        ("ibm-granite/granite-20b-code-instruct-8k", 40_133_986_304),
        ("speakleash/Bielik-4.5B-v3.0-Instruct", 9_514_520_576),
    ],
)
def test_the_catalogue_agrees_with_the_sizes_that_vllm_gaudi_lists(name, checkpoint_bytes):
    assert 2 * load_model(name).parameters == pytest.approx(checkpoint_bytes, rel=0.005)


def test_every_built_in_model_is_modelled_and_can_be_stored():
    for name in CATALOGUE:
        shape = load_model(name)
        assert not shape.unmodelled
        assert ModelShape.model_validate_json(shape.model_dump_json()) == shape


@pytest.mark.parametrize(
    ("name", "cards", "state", "token"),
    [
        ("Qwen/Qwen3.5-27B", 1, 3_207_168, 4096),
        ("Qwen/Qwen3.6-35B-A3B", 1, 2_146_304, 2048),
        ("Qwen/Qwen3-Coder-Next", 4, 274_432, 1024),
        ("ibm-granite/granite-4.0-h-small", 1, 2_147_840, 4096),
    ],
)
def test_a_hybrids_state_and_cache_for_one_layer(name, cards, state, token):
    shape = load_model(name)
    assert shape.recurrent.state_bytes_per_sequence(cards) == state
    assert shape.kv_bytes_per_token(cards, 2) == token * shape.cached_layers


def test_cache_bytes_follow_each_layers_own_heads():
    assert load_model("google/gemma-4-31B-it").kv_bytes_per_token(1, 2) * 128 == 110 * 2**20
    assert load_model("google/gemma-4-E4B-it").cached_layers == 42 - 18
    assert {load_model("deepseek-ai/DeepSeek-R1").kv_bytes_per_token(cards, 2) for cards in (1, 8)} == {
        70_272
    }
    assert load_model("BAAI/bge-reranker-v2-m3").cached_layers == 0


def test_a_window_on_every_layer_is_no_second_block_list():
    config = CATALOGUE[LLAMA_70B] | {"sliding_window": 4096, "layer_types": ["sliding_attention"] * 80}
    shape = shape_from_config("uniform", config)
    assert (shape.local_attention, shape.uniform_window) == (None, 4096)
    assert shape_from_config("unused", config | {"use_sliding_window": False}).uniform_window is None
    assert load_model("google/gemma-3-27b-it").uniform_window is None


def test_recurrent_layers_of_another_kind_stay_unmodelled():
    config = CATALOGUE[LLAMA_70B] | {"model_type": "jamba", "mamba_d_state": 16}
    assert shape_from_config("jamba", config).unmodelled == ("hybrid model",)


def test_quantization_covers_the_parts_that_the_checkpoint_names():
    int4 = {"weights": {"type": "int", "num_bits": 4, "group_size": 32}, "targets": ["Linear"]}
    found = with_quantization(
        quant_method="compressed-tensors",
        config_groups={"a": int4},
        ignore=["re:.*self_attn.*", "re:.*mlp.gate$"],
    ).quantization
    assert (found.attention_bits, found.mlp_bits) == (16, 4.5)
    int8 = {"weights": {"type": "int", "num_bits": 8}}
    assert not with_quantization(quant_method="compressed-tensors", config_groups={"a": int8}).fp8_checkpoint
    assert with_quantization(quant_method="modelopt", quant_algo="FP8").fp8_checkpoint


@pytest.mark.parametrize(
    "path",
    [
        "/mnt/weka/llama3.3/Llama-3.3-70B-Instruct/",
        "/models/meta-llama_llama-3.3-70b-instruct",
        "/hub/models--meta-llama--Llama-3.3-70B-Instruct/snapshots/6f6073b",
    ],
)
def test_a_folder_is_known_by_its_name(path):
    assert built_in_name(path) == LLAMA_70B


def test_a_folder_with_a_longer_name_may_hold_other_weights():
    assert built_in_name("/models/Llama-3.3-70B-Instruct-AWQ") is None


def test_overrides_reach_the_text_model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"text_config": CATALOGUE["Qwen/Qwen3-8B"]}))
    yarn = {"rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}}
    for name in (str(tmp_path), "Qwen/Qwen3-8B"):
        assert load_model(name, overrides={"text_config": yarn}).max_positions == 131072
