import pytest

from autotune.core.spec import Budgets
from autotune.search.picks.selection import open_rows, reference_baseline, select
from tests.search.support import baseline, covering, evaluator_of, lean, leaner, study, table_of, trial


def picked(*trials, **changes):
    return {pick.candidate.id for pick in select(evaluator_of(*trials, **changes), None).picks.values()}


def graph_gib(candidate):
    return study().predictor.evaluate(candidate).graph_memory_gib


def test_an_unsafe_config_is_never_picked_however_well_it_scores():
    assert lean().id in picked(trial(leaner()), trial(lean(), warmup_seconds=1))
    assert picked(trial(leaner()), trial(lean(), warmup_seconds=1, unwarmed_shapes=1)) == {leaner().id}


def test_a_measured_figure_over_a_budget_bars_its_config():
    trials = trial(lean(), warmup_seconds=61), trial(leaner(), warmup_seconds=60)
    assert picked(*trials, budgets=Budgets(max_warmup_seconds=60)) == {leaner().id}


def test_a_measured_study_picks_only_what_was_started():
    assert picked(configs={"mine": lean()}) == set()


def test_a_lower_reserve_is_picked_only_after_a_stress_run():
    tight = lean(reserve=0.08)
    assert picked(trial(tight)) == set()
    assert picked(trial(tight, stressed=True)) == {tight.id}


def test_a_baseline_that_fails_or_breaks_a_budget_is_no_reference():
    assert reference_baseline(evaluator_of(trial(baseline()))).candidate == baseline()
    assert reference_baseline(evaluator_of(trial(baseline(), "out_of_memory"))) is None
    assert reference_baseline(evaluator_of(budgets=Budgets(max_buckets=1))) is None


def test_running_out_of_memory_rules_out_what_needs_as_much_with_no_more_room():
    need = graph_gib(lean())
    table = table_of([lean()] * 3 + [lean(reserve=0.3)], graph_memory_gib=[need / 2, need, 2 * need, need])
    rows = open_rows(evaluator_of(trial(lean(), "out_of_memory")), table)
    assert rows.tolist() == [True, False, False, True]


def test_it_rules_out_nothing_if_a_config_that_needs_more_has_worked():
    larger = covering((1, 320, 0), (1, 640, 0), (1, 1, 3), (2, 1, 6), (2, 1, 8))
    assert graph_gib(larger) >= graph_gib(lean())
    evaluator = evaluator_of(trial(larger), trial(lean(), "out_of_memory"))
    assert open_rows(evaluator, table_of([lean()], graph_memory_gib=2 * graph_gib(larger))).all()


@pytest.mark.parametrize(
    ("statuses", "stays"), [(["crash"], True), (["crash", "hang"], False), (["crash", "hang", "ok"], True)]
)
def test_two_failed_configs_rule_out_a_strategy_that_has_never_worked(statuses, stays):
    trials = map(trial, (lean(), leaner(), covering()), statuses)
    assert open_rows(evaluator_of(*trials), table_of([lean()] * 2, ["file", "lin"])).tolist() == [stays, True]


def test_rows_that_would_not_fit_or_only_just_keep_a_budget_get_no_trial():
    table = table_of([lean()] * 3, warmup_seconds=[90, 90, 99], misfits=[0, 1, 0])
    rows = open_rows(evaluator_of(budgets=Budgets(max_warmup_seconds=100)), table)
    assert rows.tolist() == [True, False, False]
