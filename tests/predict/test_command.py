import json

import pytest

from tests.predict.setups import LLAMA_70B, SHAPE, predict
from tests.support import autotune

RESULT_KEYS = {
    "source",
    "status",
    "env",
    "engine_args",
    "buckets",
    "output_tokens_per_second",
    "warmup_seconds",
    "startup_seconds",
    "graph_memory_gib",
    "kv_blocks",
    "padding_share",
    "unwarmed_shapes",
}


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("prompt_tokens,output_tokens\n3000,5\n100,40\n700,1\n")
    return path


def test_json_is_one_predicted_result():
    result = predict(*SHAPE, "--json").json
    assert all(result[key] is not None for key in RESULT_KEYS)
    assert (result["source"], result["status"]) == ("predicted", "ok")
    assert result["startup_seconds"] > result["warmup_seconds"] > 0


def test_people_are_told_first_that_it_is_a_prediction():
    shown = predict(*SHAPE).stdout
    assert shown.startswith("Predicted, not measured")
    assert "Likely range" in shown
    assert "Warm-up is uncalibrated" in shown


def test_a_full_queue_shows_no_ttft_because_it_would_be_the_queues_length(trace):
    assert "TTFT" not in predict("--workload", trace).stdout
    assert "TTFT p99" in predict("--workload", trace, "--concurrency", 2).stdout


def test_the_seed_decides_the_arrivals(trace):
    first, again, other = (
        predict("--workload", trace, "--request-rate", 20, "--seed", seed, "--json").json
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("engine", ["plugin-0.26", "fork-1.21"])
def test_steps_hold_every_token_once(trace, tmp_path, engine):
    path = tmp_path / "new" / "steps.jsonl"
    assert predict("--workload", trace, "--engine", engine, "--steps", path).code == 0
    steps = [json.loads(line) for line in path.read_text().splitlines()]
    assert set(steps[0]) == {
        "prefills",
        "decodes",
        "decode_blocks",
        "decode_max_block_id",
        "preempted",
        "forwards",
    }
    assert sum(query for step in steps for query, _ in step["prefills"]) == 3800
    assert sum(step["decodes"] for step in steps) == 46 - 3


def test_steps_never_replace_an_input(trace, tmp_path):
    before = trace.read_text()
    assert "would overwrite" in predict("--workload", trace, "--steps", trace).stderr
    assert trace.read_text() == before
    assert "Cannot write the steps" in predict("--workload", trace, "--steps", tmp_path).stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--model", LLAMA_70B), "--tensor-parallel-size 2"),
        (("--model", "./nowhere"), "does not exist"),
        (("--tensor-parallel-size", 3), "one of 1, 2, 4, 8"),
        (("--kv-blocks", 4), "--kv-blocks to 32"),
        (("--device", "h100"), "gaudi3"),
        (("--engine", "plugin-9"), "plugin-0.26"),
        (("--gpu-memory-utilization", 7), "utilization"),
        (("--request-rate", "nan"), "rate"),
        (("--request-rate", 2, "--concurrency", 2), "--concurrency"),
        (("--calibrate", "nowhere.log"), "nowhere.log"),
        (("--save-calibration", "unused.json"), "--calibrate"),
    ],
)
def test_bad_input_ends_in_one_error_with_its_fix(args, words):
    ran = predict(*SHAPE, *args, "--json")
    assert ran.code == 2
    assert words in ran.stderr
    assert set(ran.json) == {"error", "fix"}


def test_a_model_must_be_named():
    ran = autotune("predict", "--engine", "plugin-0.26", "--device", "gaudi3")
    assert (ran.code, "--model" in ran.stderr) == (2, True)
