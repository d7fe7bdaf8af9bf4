"""`buckets --strict` and `predict` give one answer."""

import pytest

from autotune.engine.checks.probe import probe_seconds
from tests.engine.helpers import said
from tests.support import LLAMA_8B, ROOT, autotune

COVERED = (
    "--json", "--env-file", ROOT / "studies" / "example.env", "--env", "VLLM_DECODE_BLOCK_BUCKET_MAX=1024",
    "--engine", "plugin-0.26", "--device", "gaudi3", "--max-num-seqs", 16, "--max-model-len", 4096,
)  # fmt: skip
NO_ROOM = ("--env", "VLLM_GRAPH_RESERVED_MEM=0.001", "--gpu-memory-utilization", 0.999)
TRAFFIC = ("--input-len", 128, "--output-len", 4, "--batch-size", 2)


def errors(ran):
    return [found["code"] for found in ran.json["findings"] if found["severity"] == "error"]


@pytest.mark.parametrize("fits", [True, False])
def test_a_warm_up_that_runs_out_of_memory_is_unsafe_for_both(fits):
    flags = (*COVERED, "--model", LLAMA_8B, *(() if fits else NO_ROOM))
    checked, predicted = autotune("buckets", "--strict", *flags), autotune("predict", *flags, *TRAFFIC)
    assert (checked.code, checked.json["safe"], predicted.json["safe"]) == (0 if fits else 1, fits, fits)
    assert errors(checked) == ([] if fits else ["warmup_out_of_memory"])
    assert [found["code"] for found in predicted.json["unsafe"]] == ([] if fits else ["warmup_may_not_fit"])


@pytest.mark.parametrize("model", [("meta-llama/Llama-3.1-405B-Instruct",), (LLAMA_8B, "-tp", 3)])
def test_a_model_that_predict_refuses_to_start_fails_strict(model):
    flags = (*COVERED, "--kv-blocks", 1024, "--model", *model)
    checked = autotune("buckets", "--strict", *flags)
    assert (checked.code, errors(checked)) == (1, ["does_not_fit"])
    predicted = autotune("predict", *flags, *TRAFFIC)  # a pinned cache gets figures, if the cards divide it
    assert predicted.code == 2 if "-tp" in model else not predicted.json["safe"]


def test_memory_is_checked_too_when_a_file_names_the_model(tmp_path):
    (script := tmp_path / "serve.sh").write_text(f"vllm serve {LLAMA_8B} --max-model-len 4096\n")
    flags = ("--env-file", script, "--device", "gaudi3", "--kv-blocks", 4096, *NO_ROOM)
    assert "warmup_out_of_memory" in errors(autotune("buckets", "--json", *flags))


def test_the_probe_is_sized_from_the_upper_end_as_in_a_preset():
    flags = (
        "--json",
        "--model",
        LLAMA_8B,
        "--device",
        "gaudi2",
        "--engine",
        "fork-1.21",
        "--max-model-len",
        16384,
    )
    slowest = autotune("predict", *flags, *TRAFFIC).json["intervals"]["startup_seconds"]["high"]
    assert f" {probe_seconds(slowest)} s" in said(autotune("buckets", *flags))["slow_start"]
