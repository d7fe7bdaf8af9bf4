"""Under contiguous PA a bucket file holds for one cache size, so its preset fixes that."""

from functools import cache

import pytest

from autotune.engine.memory import blocks_override
from autotune.sweep.conclude import conclude
from tests.support import autotune
from tests.sweep.in_process import SMALL, request_for, screener_for

OPTIONS = SMALL | {"mode": "predict", "strategies": "file", "env": {"VLLM_CONTIGUOUS_PA": "true"}}


@cache
def outcome(**options):
    return conclude(screener_for(request_for(**OPTIONS | options)).analyze())


def codes(messages):
    return {each.code for each in messages}


def test_a_predicted_size_is_fixed_and_said_to_be_a_prediction():
    baseline, pick = outcome().baseline, outcome().picks["recommended"]
    assert pick.candidate.bucket_list and pick.worst_case.within_bound
    assert blocks_override(pick.candidate.settings) == baseline.result.kv_blocks == pick.result.kv_blocks
    assert "cache_size_predicted" in codes(pick.remarks)


def test_a_stated_size_is_fixed_without_that_doubt():
    pick = outcome(kv_blocks=700).picks["recommended"]
    assert (
        blocks_override(pick.candidate.settings) == max(each[2] for each in pick.candidate.bucket_list) == 700
    )
    assert "cache_size_predicted" not in codes(pick.remarks)


def test_a_prediction_is_not_fixed_where_no_memory_is_spare():
    tight = outcome(gpu_memory_utilization=0.995, strategies="file,lin")
    assert "no_bucket_file" in codes(tight.notes)
    assert not any(blocks_override(pick.candidate.settings) for pick in tight.picks.values())


@pytest.mark.parametrize("own", ["", " --num_gpu_blocks_override=900"])
def test_apply_leaves_the_script_with_the_size_once(tmp_path, own):
    script, study = tmp_path / "serve.sh", tmp_path / "study"
    command = "vllm serve meta-llama/Llama-3.1-8B-Instruct --max-model-len 1024 --max-num-seqs 8"
    script.write_text(f"export VLLM_CONTIGUOUS_PA=true\n{command}{own}\n")
    shape = "--input-len", 300, "--output-len", 40, "--batch-size", 6, "--strategies", "file"
    swept = autotune("sweep", "--mode", "predict", "--env-file", script, *shape, "--study", study, "--json")
    assert autotune("apply", study, script, "--write", "--json").json["written"]
    text = script.read_text().replace("_", "-").replace("=", " ")
    assert text.count("--num-gpu-blocks-override") == 1
    assert f"--num-gpu-blocks-override {swept.json['baseline']['kv_blocks']}" in text
    assert not autotune("apply", study, script, "--json").json["changed"]
