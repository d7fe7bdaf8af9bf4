"""Each case ended so, or ran, under the real plugin's runner."""

import pytest

from autotune.core.model.quantization import Quantization
from autotune.core.model.tower import Tower
from autotune.engine.checks.media import media_limits
from autotune.predict.models.load import load_model
from tests.engine.helpers import findings, plan
from tests.safety.test_faults import DENSE, GDN

VISION = DENSE.but(model_type="qwen3_vl", tower=Tower(parameters=1, layers=1))
AWQ = DENSE.but(quantization=Quantization(method="awq", mlp_bits=4))
GRANITE = load_model("ibm-granite/granite-4.0-h-small")
LIMIT = "--limit-mm-per-prompt"
NO_VIDEO = {"args": [LIMIT, '{"image": 1, "video": 0}']}
BATCH_OF_8 = [(8, 128, 0), (1, 2048, 16), (4, 1, 128)]


@pytest.mark.parametrize(
    ("code", "fails", "change"),
    [
        ("batch_above_max_num_seqs", {"buckets": BATCH_OF_8}, {"buckets": [*BATCH_OF_8, (8, 1, 128)]}),
        ("batch_above_max_num_seqs", {"buckets": BATCH_OF_8}, {"env": {"VLLM_SKIP_WARMUP": "true"}}),
        (
            "batch_above_max_num_seqs",
            {"buckets": [(1, 128, 0), (8, 1, 8)], "model_shape": GDN},
            {"model_shape": DENSE},
        ),
        (
            "budget_off_chunk_grid",
            {"model_shape": GRANITE, "max_num_batched_tokens": 2176},
            {"model_shape": GDN},
        ),
        (
            "query_below_chunk",
            {"model_shape": GRANITE, "buckets": [(1, 128, 0), (4, 1, 8)]},
            {"model_shape": GDN},
        ),
        (
            "token_budget_too_small",
            {"model_shape": GRANITE, "max_num_batched_tokens": 512, "enable_prefix_caching": True},
            {"enable_prefix_caching": False},
        ),
        (
            "hybrid_prefix_caching_crash",
            {"model_shape": GRANITE, "enable_prefix_caching": True, "args": ["--no-async-scheduling"]},
            {"args": []},
        ),
        (
            "video_limit_zero",
            {"model_shape": VISION, "args": [f"{LIMIT}.video", "0"]},
            {"args": [LIMIT, '{"image": 0, "video": 0}']},
        ),
        (
            "video_limit_zero",
            NO_VIDEO | {"model_shape": VISION},
            {"model_shape": VISION.but(model_type="gemma3")},
        ),
        (
            "video_limit_zero",
            NO_VIDEO | {"model_shape": GDN, "env": {"VLLM_MULTIMODAL_RESOLUTIONS": "448x448"}},
            {"env": {}},
        ),
        ("quantization_unsupported", {"model_shape": AWQ}, {"quantization": "awq_hpu"}),
        (
            "model_unsupported",
            {"model_shape": GRANITE.but(model_type="nemotron_h")},
            {"engine": "plugin-0.30"},
        ),
    ],
)
def test_a_failure_is_an_error_and_its_neighbour_is_none(code, fails, change):
    assert findings(plan(**fails, max_num_seqs=4))[code].severity == "error"
    assert code not in findings(plan(**fails | change, max_num_seqs=4))


def test_fp8_needs_its_quant_config():
    assert findings(plan(quantization="inc"))["quant_config_missing"].severity == "error"
    assert findings(plan(kv_cache_dtype="fp8_inc"))["quant_config_missing"].severity == "warning"
    assert "quant_config_missing" not in findings(plan(env={"QUANT_CONFIG": "q.json"}, quantization="inc"))


def test_pipeline_parallelism_is_refused():
    assert findings(plan(args=["-pp", "2"]))["pipeline_parallel_unsupported"].severity == "error"
    assert "pipeline_parallel_unsupported" not in findings(plan(args=["-pp", "1"]))


def test_a_pooling_model_is_told_that_nothing_is_warmed_and_not_that_its_list_is_at_fault():
    found = findings(plan(args=["--runner", "pooling"]))
    assert {"pooling_unwarmed", "pooling_prompts_cut"} <= found.keys()
    assert not [code for code in found if "shapes" in code or code == "buckets_never_warmed"]
    assert "pooling_unwarmed" not in findings(plan("plugin-0.33", args=["--runner", "pooling"]))


def test_a_tower_is_said_not_to_be_tuned_unless_it_is_off():
    assert "warm-up skips the tower" in findings(plan(model_shape=VISION))["tower_not_tuned"].message
    assert "tower_not_tuned" not in findings(plan(model_shape=VISION, args=["--language-model-only"]))


@pytest.mark.parametrize(
    "args",
    [
        [LIMIT, '{"image": 2}'],
        [LIMIT, '{"image": {"count": 2}}'],
        [f"{LIMIT}.image.count=2"],
        [LIMIT, "image=2"],
    ],
)
def test_each_spelling_of_a_media_limit_reads_alike(args):
    assert media_limits(args) == {"image": {"count": 2}}
