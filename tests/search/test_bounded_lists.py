"""Placed lists keep the bound as the engine would run them, not only on the placement's own grid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.candidate import PHASES
from autotune.engine.coverage.configure import with_bucket_list
from autotune.engine.coverage.cover import uncovered
from autotune.search.harm.forwards import every_corner
from autotune.search.placement.local_search import best_choices
from autotune.search.screening.fronts import placed_fronts, searched_fronts
from autotune.search.screening.lists import PhaseLists
from autotune.search.screening.settings import TOKEN_BUDGET, with_settings
from autotune.search.screening.variants import EngineVariant, bases
from tests.search.brute_force import random_grid
from tests.sweep.in_process import request_for

CONTIGUOUS = {"env": {"VLLM_CONTIGUOUS_PA": "true"}}
MOE = {"model": "Qwen/Qwen3-30B-A3B"}
GEMMA = {"model": "google/gemma-3-27b-it", "tensor_parallel_size": 2}
OLDER = {"engine": "plugin-0.17"}


def variant_for(length, budget, slots, **options):
    sizes = {"max_model_len": length, "max_num_batched_tokens": budget, "max_num_seqs": slots}
    request = request_for(mode="predict", input_len=1100, output_len=40, batch_size=4, **sizes, **options)
    return EngineVariant(
        request.predictor(), request.spec, bases(request.spec.baseline, request.spec.space)[0]
    )


@pytest.mark.parametrize(
    ("phase", "length", "budget", "slots", "options"),
    [
        pytest.param("decode", 40960, 2048, 16, CONTIGUOUS, id="no batch size spills under contiguous PA"),
        pytest.param(
            "decode", 10000, 2048, 32, CONTIGUOUS | MOE | OLDER, id="each batch size has its own top"
        ),
        pytest.param("decode", 32768, 2048, 32, GEMMA, id="the second block list is padded too"),
        pytest.param("prompt", 4096, 4096, 4, {}, id="the budget is the model length"),
        pytest.param("prompt", 10000, 10000, 4, MOE, id="a length that is no multiple of the block"),
        pytest.param("prompt", 131072, 32768, 4, {}, id="the baseline's fallbacks lie between its buckets"),
    ],
)
def test_a_list_keeps_the_bound(phase, length, budget, slots, options):
    variant = variant_for(length, budget, slots, **options)
    predictor = variant.predictor
    lists = {each: PhaseLists(variant, each, variant.block_bound(1.0)) for each in PHASES}
    others = [bucket for each in PHASES if each != phase for bucket in lists[each].guards]

    def keeps_bound(buckets):
        plan = predictor.plan(with_bucket_list(variant.base, (*buckets, *others)))
        probes = every_corner(predictor, variant.baseline, plan, phase, plan.buckets(phase))
        return probes.ratios(predictor, plan).max() <= 1 / 0.9 and not len(uncovered(plan, phase))

    shortest = next(filter(keeps_bound, sorted(lists[phase].placed(), key=len)))
    assert len(shortest) <= len(variant.baseline.buckets(phase))


@given(st.integers(0, 10**6))
def test_on_a_closed_grid_every_row_in_use_has_the_last_column(seed):
    choices = best_choices(replace(random_grid(seed, 5, 6), closed=True), most=12)
    assert all((choice.chosen.any(axis=1) == choice.chosen[:, -1]).all() for choice in choices)
    assert len(choices) > 1


def test_a_list_keeps_batching_prompts_where_the_baseline_does():
    variant = variant_for(4096, 2048, 8, env={"VLLM_PROMPT_BS_BUCKET_MAX": "3"})
    placed = PhaseLists(variant, "prompt", variant.block_bound(1.0)).placed()
    assert all({bucket[0] for bucket in each} == {1, 2, 3} for each in placed)


def test_ranges_keep_the_bound_at_128k_with_a_large_token_budget():
    fronts = searched_fronts(variant_for(131072, 7168, 8), "pad", headroom=1.08, effort=0)
    assert min(point.harm for point in fronts.prompt) <= 0


def test_chunks_above_the_baselines_token_budget_are_placed_for_too():
    usual = variant_for(8192, 1024, 4)
    larger = EngineVariant(usual.predictor, usual.spec, with_settings(usual.base, {TOKEN_BUDGET: 4096}))
    probes, fronts = larger.probes["prompt"], placed_fronts(larger, headroom=1.0)
    bounded = [point.plan for point in fronts.prompt if point.harm <= 0]
    assert probes.shapes[:, 1].max() <= 1024 and bounded
    whole_prompt = np.array([[1, 1100, 0]])
    assert min(plan.run_shapes("prompt", whole_prompt)[0, 1] for plan in bounded) == 1120
