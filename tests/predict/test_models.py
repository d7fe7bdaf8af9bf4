import csv
import json
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.predict.models import hub
from autotune.predict.models.catalogue import CATALOGUE
from autotune.predict.models.load import load_model
from autotune.predict.models.model_config import shape_from_config
from tests.support import LLAMA_8B, SHARED, needs_shared

LLAMA = CATALOGUE[LLAMA_8B]
DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "hidden_size": 7168,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "first_k_dense_replace": 3,
    "kv_lora_rank": 512,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "vocab_size": 129280,
    "max_position_embeddings": 163840,
    "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096},
    "quantization_config": {"quant_method": "fp8"},
}


def folder_with(path, text, encoding="utf-8"):
    (path / "config.json").write_text(text, encoding=encoding)
    return str(path)


@pytest.fixture
def hub_gives(monkeypatch):
    """Replaces the Hub's client, so that nothing leaves the process."""

    def install(download, cached=None):
        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: cached)

    return install


def test_a_built_in_model_is_found_in_any_case():
    shape = load_model(LLAMA_8B.upper())
    assert (shape.parameters, shape.kv_heads, shape.max_positions) == (8_030_261_248, 8, 131072)


@needs_shared
def test_the_catalogue_agrees_with_the_published_shapes():
    with (SHARED / "measurements" / "models.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["hf_id"] in CATALOGUE]
    assert len(rows) >= 20
    for row in rows:
        shape = load_model(row["hf_id"])
        for name in ("layers", "hidden", "heads", "kv_heads", "head_dim", "intermediate", "vocab", "experts"):
            assert getattr(shape, name) == int(row[name]), (shape.name, name)
        for name in ("parameters", "active_parameters"):
            assert getattr(shape, name) == pytest.approx(int(row[name]), rel=1e-4), (shape.name, name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_reads_like_the_catalogue(tmp_path, encoding):
    shape = load_model(folder_with(tmp_path, json.dumps(LLAMA), encoding))
    assert shape.but(name=LLAMA_8B) == load_model(LLAMA_8B)


def test_gpt2_has_other_keys_tied_embeddings_and_no_gate():
    config = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 50257}
    shape = shape_from_config("gpt2", config | {"n_positions": 1024})
    assert (shape.kv_heads, shape.head_dim, shape.max_positions) == (12, 64, 1024)
    assert shape.parameters == pytest.approx(124e6, rel=0.01)


def test_deepseek_has_experts_a_latent_cache_and_fp8_weights():
    shape = shape_from_config("deepseek", DEEPSEEK_V3)
    assert (shape.parameters, shape.active_parameters) == pytest.approx((671e9, 37.5e9), rel=0.01)
    assert 2 * shape.kv_heads * shape.head_dim == 512 + 64
    assert (shape.fp8_checkpoint, shape.max_positions) == (True, 163840)


def test_a_multimodal_model_is_read_from_its_text_part_and_has_a_tower():
    shape = shape_from_config("vision", {"text_config": LLAMA, "vision_config": {"hidden_size": 1280}})
    assert (shape.hidden, shape.unmodelled) == (4096, ())
    assert shape.tower.parameters > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[1]", "does not hold a JSON object"),
        ("{}", "has no num_hidden_layers"),
        (json.dumps(LLAMA | {"hidden_size": "wide"}), "hidden_size as 'wide'"),
        (json.dumps(LLAMA | {"vocab_size": -1}), "not a usable size"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_model(folder_with(tmp_path, text))


@given(
    st.dictionaries(
        st.sampled_from(sorted(DEEPSEEK_V3 | LLAMA)),
        st.none()
        | st.integers(-2, 10**12)
        | st.floats()
        | st.sampled_from(["", "8", "x"])
        | st.lists(st.integers()),
        max_size=3,
    ),
    st.sampled_from([LLAMA, DEEPSEEK_V3]),
)
def test_any_damaged_config_is_refused_or_has_a_sound_shape(damage, config):
    try:
        shape = shape_from_config("damaged", config | damage)
    except InputError:
        return
    assert 0 < shape.active_parameters <= shape.parameters


def test_a_path_that_is_no_model_folder_is_explained(tmp_path):
    for name, message in ((tmp_path, "no readable config.json"), (tmp_path / "x", "does not exist")):
        with pytest.raises(InputError, match=message):
            load_model(str(name))
    folder_with(tmp_path, "{}")
    with pytest.raises(InputError, match="is a file"):
        load_model(str(tmp_path / "config.json"))


def test_another_model_comes_from_the_hub_with_the_users_token(tmp_path, hub_gives):
    folder_with(tmp_path, json.dumps(LLAMA))
    asked = []
    hub_gives(lambda *args, token: asked.append((*args, token)) or str(tmp_path / "config.json"))
    assert load_model("acme/tuned", "secret").layers == 32
    assert asked == [("acme/tuned", "config.json", "secret")]

    hub_gives(None, cached=str(tmp_path / "config.json"))
    assert load_model("acme/tuned").layers == 32


@pytest.mark.parametrize(
    ("status", "message"), [(401, "needs HF_TOKEN"), (404, "no config.json"), (None, "could not be reached")]
)
def test_a_refusal_by_the_hub_names_the_cause_and_near_names(hub_gives, status, message):
    def refuse(*_, **__):
        error = OSError("refused")
        error.response = status and SimpleNamespace(status_code=status)
        raise error

    hub_gives(refuse)
    with pytest.raises(InputError, match=message) as refusal:
        load_model("meta-llama/Llama-3.1-8B-Instrct")
    assert LLAMA_8B in refusal.value.fix


def test_a_silent_hub_is_given_up_on(hub_gives, monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(hub, "DEADLINE_SECONDS", 0.05)
    hub_gives(lambda *_, **__: answered.wait(10))
    with pytest.raises(InputError, match="did not answer"):
        load_model("acme/tuned")
    answered.set()
