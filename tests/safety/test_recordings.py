"""`buckets` against what the real plugin did on a CPU."""

import json

import pytest

from autotune.core.messages.finding_kinds import KIND_OF
from tests.support import SHARED, autotune, needs_shared

pytestmark = needs_shared
CAUSES = {  # by the engine's own last words, or else by where it stopped
    "must be divisible by mamba_chunk_size": "budget_off_chunk_grid",
    "must be >= chunk_size": "query_below_chunk",
    "is_act_and_mul": "model_unsupported",
    "Modality 'video'": "video_limit_zero",
    "hpu_input_batch.py": "batch_above_max_num_seqs",
    "_form_prefill_batch": "hybrid_prefix_caching_crash",
}
# Graphs cost nothing in a recording, so it says nothing of warm-up's memory.
MEMORY = {"decode_bucket_above_cache", "warmup_out_of_memory", "does_not_fit"}


@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("real-plugin/recordings/*.json")), ids=lambda path: path.stem
)
def test_a_failure_is_foretold_with_its_cause_and_a_success_is_not(path, tmp_path):
    case = json.loads(path.read_text())
    env = dict(case["env"])
    if case["bucket_file"]:
        env["VLLM_BUCKETING_FROM_FILE"] = tmp_path / "buckets.txt"
        env["VLLM_BUCKETING_FROM_FILE"].write_text(case["bucket_file"])
    ran = autotune(
        *("buckets", "--json", "--engine", "plugin-0.26", "--device", case["device"]),
        *("--model", SHARED / "models" / case["model"], "--kv-blocks", case["kv_blocks"] or 1000),
        *(f"--env={name}={value}" for name, value in env.items()),
        *("--", *case["args"]),
    )
    findings = {found["code"]: found for found in ran.json["findings"]}
    errors = {code for code, found in findings.items() if found["severity"] == "error"}
    fatal = {code for code in errors - MEMORY if KIND_OF[code].impact in ("will_not_start", "crashes")}
    if case["outcome"] == "ok":
        assert fatal == set()
        assert ran.json["block_size"] == case["scheduler_block_size"]
    else:
        assert fatal == {
            next(code for words, code in CAUSES.items() if words in case["error"] + case["error_at"])
        }
    if any(
        len(shape) == 4 and shape[:3] in [each[:3] for each in case["warmed"]]
        for shape in case["unwarmed"] or ()
    ):
        assert "window_shapes_unwarmed" in findings
