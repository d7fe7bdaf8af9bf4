"""Under contiguous PA a bucket file holds for one cache size, so its preset fixes that."""

from functools import cache

import pytest

from autotune.capacity.comparisons import comparisons
from autotune.engine.coverage.cover import uncovered
from autotune.engine.faults.workarounds import with_bf16_cache
from autotune.engine.memory import blocks_override, with_blocks_override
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
    script.write_text(f"export VLLM_CONTIGUOUS_PA=true\n{command} --num-gpu-blocks-override 300\n")
    assert "override is 300, not" in autotune("apply", study, script, "--json").json["error"]


def predictor():
    return request_for(**OPTIONS).predictor()


def fixed_at(blocks, **changes):
    baseline = outcome().baseline.candidate
    return baseline.but(settings=with_blocks_override(baseline.settings, blocks).but(**changes))


def test_a_fixed_cache_takes_its_memory_whatever_the_reserve_and_the_card():
    usual = outcome().baseline.result.kv_blocks
    rooms = [predictor().cache(fixed_at(blocks)).room_gib for blocks in (usual, usual + 64)]
    assert rooms[0] - rooms[1] == pytest.approx(1.0)  # a block of this model is 16 MiB
    reserved = fixed_at(usual).but(env={"VLLM_GRAPH_RESERVED_MEM": "0.4"})
    assert predictor().cache(reserved).room_gib == pytest.approx(rooms[0])
    assert predictor().evaluate(fixed_at(usual, device="gaudi2")).status == "out_of_memory"


def test_a_plan_for_other_cards_takes_their_own_cache_and_warms_it():
    pick, model = outcome().picks["recommended"], predictor().model
    moved = comparisons("pick", pick.candidate, model, ["gaudi2", "gaudi3"], [1, 2], [])
    plans = [predictor().plan(candidate) for _, candidate in moved]
    assert len({plan.kv_blocks for plan in plans} | {pick.result.kv_blocks}) == 4
    assert all(
        plan.top_decode_blocks == plan.kv_blocks and not len(uncovered(plan, "decode")) for plan in plans
    )


def test_a_work_around_that_doubles_a_block_halves_a_fixed_cache():
    assert blocks_override(with_bf16_cache(fixed_at(1000, kv_cache_dtype="fp8_inc")).settings) == 500


def test_a_fixed_cache_of_no_blocks_is_refused_and_not_taken_for_unset():
    baseline = outcome().baseline.candidate
    empty = baseline.but(settings=baseline.settings.but(extra_args=("--num-gpu-blocks-override", "0")))
    assert not predictor().evaluate(empty).ok
