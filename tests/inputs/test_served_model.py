import json

import pytest

from autotune.core.errors import InputError
from autotune.engine.flags import flag_value
from tests.inputs.deployments import LLAMA, setup_of

LONG = f"vllm serve {LLAMA} --max-model-len 200000"


def codes(setup):
    return [note.code for note in setup.notes]


def test_a_length_beyond_the_models_is_refused(tmp_path):
    with pytest.raises(InputError, match="200,000 is beyond the 131,072"):
        setup_of(tmp_path, LONG)


def test_what_lets_vllm_take_a_longer_length_does_so_here(tmp_path):
    assert "length_beyond_model" in codes(setup_of(tmp_path, f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 {LONG}"))
    extended = setup_of(tmp_path, f"{LONG} --hf-overrides.max_position_embeddings 262144")
    assert (extended.model.max_positions, "length_beyond_model" in codes(extended)) == (262144, False)


def test_a_command_without_a_length_has_the_models_own(tmp_path):
    assert setup_of(tmp_path, f"vllm serve {LLAMA}").candidate.settings.max_model_len == 131072


def test_a_folder_on_another_host_is_matched_by_its_name(tmp_path):
    setup = setup_of(tmp_path, "vllm serve --trust-remote-code /mnt/store/Llama-3.1-8B-Instruct/")
    assert (setup.model.name, setup.candidate.settings.model) == (LLAMA, "/mnt/store/Llama-3.1-8B-Instruct/")
    assert "model_matched_by_name" in codes(setup)


def test_flags_are_read_as_vllm_reads_them(tmp_path):
    flags = "--gpu-memory-util 0.5 --max_num_s=4 --max-num-seqs 8 -tp=2 --no-enable-prefix"
    settings = setup_of(tmp_path, f"vllm serve {LLAMA} {flags}").candidate.settings
    assert (settings.gpu_memory_utilization, settings.max_num_seqs) == (0.5, 8)
    assert (settings.tensor_parallel_size, settings.enable_prefix_caching, settings.extra_args) == (
        2,
        False,
        (),
    )


def test_dotted_keys_add_up_to_one_json_value():
    args = ["-sc.method", "ngram", "--speculative_config.a.b_c=3", "--speculative-config.a.d+", "x,y"]
    assert json.loads(flag_value(args, "--speculative-config")) == {
        "method": "ngram",
        "a": {"b_c": 3, "d": ["x", "y"]},
    }
