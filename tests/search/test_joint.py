from functools import cache

import numpy as np
import pytest

from autotune.core.spec import Budgets
from autotune.search.joint.optimize import joint_sampler
from autotune.search.screening.screen import TrialFacts, joint_search
from autotune.search.screening.settings import (
    CONTIGUOUS,
    PROMPTS,
    RESERVE,
    SLOTS,
    TOKEN_BUDGET,
    changed_settings,
)
from benchmarks.optuna_vs_random import hypervolume
from tests.search.support import BATCH
from tests.sweep.in_process import request_for, screener_for

# Eight requests for two slots: more slots must win.
CROWDED = BATCH | {"mode": "predict", "batch_size": 8, "output_len": 40, "tune_settings": True}


def search_for(budgets=None, **options):
    request = request_for(**CROWDED | options)
    spec = request.spec.but(budgets=budgets or Budgets())
    return joint_search(request.predictor(), spec, TrialFacts())


@cache
def tuned():
    return screener_for(request_for(**CROWDED, strategies="lin"), effort=0).analyze()


def violation(search, values):
    return search.settings.at(values)[1]


def test_listed_values_replace_the_usual_ones_and_the_baseline_keeps_its_own():
    choices = search_for(max_num_seqs=[4, 3], prompt_batch_size=[3]).settings.choices
    assert (choices[SLOTS], choices[PROMPTS]) == ([3, 4], [1, 3])
    assert choices[TOKEN_BUDGET] == [512, 1024, 2048, 4096, 8192]
    assert choices[RESERVE] == [0.1, 0.2, 0.3]


def test_a_release_without_a_setting_does_not_search_it():
    assert search_for(engine="fork-1.17").settings.choices[CONTIGUOUS] == [False]


def test_a_setting_past_the_bound_on_the_harm_is_allowed_only_with_a_looser_bound():
    assert violation(search_for(), {SLOTS: 1}) > 0
    assert violation(search_for(max_slowdown="100%"), {SLOTS: 1}) == 0


def test_a_setting_that_triggers_a_fault_is_never_allowed():
    long = {"max_slowdown": "100%", "max_model_len": 8192}
    assert violation(search_for(engine="plugin-0.21", **long), {CONTIGUOUS: True}) > 0  # corrupts chunks
    assert violation(search_for(**long), {CONTIGUOUS: True}) == 0
    # Only a warning: with a budget below the model length, sampling parameters can mix.
    assert violation(search_for(max_slowdown="100%"), {TOKEN_BUDGET: 512}) > 0


def test_finds_keep_the_budgets():
    points = search_for(Budgets(max_warmup_seconds=60)).run(joint_sampler(0), 30, 0)
    assert points
    assert max(point.warmup_seconds for point in points) <= 60
    assert max(point.warmup_seconds for point in search_for().run(joint_sampler(0), 30, 0)) > 60


def test_a_setting_that_buys_nothing_is_not_changed():
    search = search_for(strategies="lin")
    start = search.run(joint_sampler(0), 3, 0)[0]
    needless = search.at({**start.params, RESERVE: 1})
    assert needless.base != start.base
    assert {point.base.id for point in search.finalists([needless])} == {start.base.id}


def test_the_flag_finds_more_slots_and_the_evaluator_accepts_them():
    analysis = tuned()
    best = analysis.picked.picks["max-throughput"]
    assert best.candidate.settings.max_num_seqs > 2
    assert best.throughput > 1.5 * analysis.evaluator.baseline.objectives.throughput
    assert not analysis.evaluator.evaluate(best.candidate).unsafe


def test_a_config_names_every_setting_that_it_changes():
    space = search_for().settings
    (said,) = changed_settings(space.own.plan, space.at({SLOTS: 4, CONTIGUOUS: True})[0].plan)
    assert said.fields["changes"] == (
        "--max-num-seqs from 2 to 4, VLLM_CONTIGUOUS_PA from off to on, prefix caching from on to off"
    )
    assert not changed_settings(space.own.plan, space.own.plan)


def test_hypervolume_counts_an_overlap_once():
    costs = np.array([[0, 1, 1], [1, 0, 0], [1, 1, 1], [3, 0, 0]], dtype=float)
    assert hypervolume(costs, np.full(3, 2.0)) == pytest.approx(2 + 4 - 1)
