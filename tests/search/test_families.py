"""One tiny sweep for each thing that a model family or a fault changes in the search."""

import numpy as np

from autotune.core.traffic import Workload
from autotune.engine.faults.avoid import faulty_prompt_buckets
from autotune.predict.predictor import Predictor
from autotune.search.picks.remarks import unwarmed_prompts
from autotune.sweep.analysis import Screener
from autotune.sweep.conclude import conclude
from tests.support import SHARED, needs_shared
from tests.sweep.in_process import request_for

TINY = {"input_len": 300, "output_len": 4, "batch_size": 2, "max_num_seqs": 4, "max_model_len": 2048}


def outcome_of(model=None, workload=None, **options):
    named = {"model": str(SHARED / "models" / model)} if model else {}
    request = request_for(**TINY | {"mode": "predict", "strategies": "file"} | named | options)
    predictor = Predictor(request.spec.model, workload or request.workload)
    outcome = conclude(Screener(request.spec, predictor).analyze(), finished=False)
    assert outcome.picks
    assert not any(pick.unsafe for pick in outcome.picks.values())
    return outcome


@needs_shared
def test_a_hybrids_queries_lie_on_its_grid_and_it_keeps_the_baselines_batch_sizes():
    outcome = outcome_of("Qwen--Qwen3.5-27B")
    sizes = {batch for batch, _, _ in outcome.baseline.result.bucket_lists.decode}
    for pick in outcome.picks.values():
        assert all(query % 128 == 0 for _, query, _ in pick.result.bucket_lists.prompt)
        assert sizes <= {batch for batch, _, _ in pick.result.bucket_lists.decode}


@needs_shared
def test_every_pick_warms_the_window_shapes_that_the_default_misses():
    mixed = Workload("mixed", np.tile([20, 1900, 150, 1500, 700], 4), np.tile([30, 9, 70, 20], 5))
    outcome = outcome_of("google--gemma-3-27b-it", mixed)
    assert outcome.baseline.result.unwarmed_shapes
    assert not any(pick.result.unwarmed_shapes for pick in outcome.picks.values())


@needs_shared
def test_a_pooling_model_gets_lengths_only():
    outcome = outcome_of("BAAI--bge-reranker-v2-m3", engine="plugin-0.33")
    pick = outcome.picks["recommended"]
    assert {(batch, blocks) for batch, _, blocks in pick.candidate.bucket_list} == {(1, 0)}
    assert pick.worst_case.within_bound
    assert "pooling_throughput" in [note.code for note in outcome.notes]


def test_the_token_budget_is_lowered_until_no_bucket_returns_nan():
    outcome = outcome_of(max_model_len=131072, max_num_batched_tokens=8192, max_num_seqs=2)
    assert "prompt_bucket_returns_nan" in [found.code for found in outcome.baseline.unsafe]
    for pick in outcome.picks.values():
        assert not faulty_prompt_buckets(pick.candidate, np.array(pick.result.bucket_lists.prompt)).any()
        assert "prompt_bucket_returns_nan" in [remark.fields.get("fault") for remark in pick.remarks]


def test_the_shapes_that_the_longest_prompts_compile_are_named():
    request = request_for(**TINY | {"mode": "predict", "max_num_batched_tokens": 512})
    predictor, plan = request.predictor(), request.predictor().plan(request.spec.baseline)
    lengths = Workload("ends", np.tile([300, 2046, 77, 2046], 4), np.full(16, 2))
    compiled = [
        shape for shape in predictor.replay(plan.candidate, workload=lengths).unwarmed_list if shape[1] > 1
    ]
    assert compiled
    assert set(compiled) <= set(unwarmed_prompts(plan))


@needs_shared
def test_short_requests_keep_the_small_buckets_that_no_window_of_the_traffic_lands_on():
    rng = np.random.default_rng(0)
    mixed = Workload("mixed", rng.integers(400, 1900, 400), rng.integers(20, 60, 400))
    pick = outcome_of("google--gemma-3-27b-it", mixed, max_num_seqs=128, tensor_parallel_size=2).picks[
        "recommended"
    ]
    assert not pick.result.unwarmed_shapes
    assert pick.worst_case.within_bound


def test_a_budget_too_small_for_the_bound_buys_the_next_best():
    mixed = Workload("mixed", np.tile([20, 1900, 150, 1500, 700], 8), np.tile([30, 9, 70, 20], 10))
    pick = outcome_of(workload=mixed, max_model_len=16384, max_num_seqs=32, max_buckets=40).picks[
        "recommended"
    ]
    assert pick.result.buckets <= 40
    assert 0.1 < pick.worst_case.slowdown <= 0.3
