from functools import cache
from statistics import fmean

from autotune.search.picks.selection import Selection
from autotune.search.ranges.from_trials import learnt_from_trials
from autotune.search.screening.screen import TrialFacts, screen
from autotune.search.screening.table import tabulate
from autotune.search.trials.proposals import explorations
from tests.search.support import baseline, evaluator_of, study, trial


@cache
def table():
    spec, predictor = study().spec, study().predictor
    fronts = screen(predictor, spec.but(space=spec.space.but(strategies=("lin",))), TrialFacts(), effort=0)
    return tabulate(fronts, predictor, fronts[0].variant.totals)


def proposals(trials, seed=0):
    return learnt_from_trials(evaluator_of(*trials, unmodelled=("LoRA",), seed=seed), table())


def size(candidate):
    return study().predictor.plan(candidate).count


def started(sign):
    """The model has no say: by `sign`, the longer lists are measured as better or as worse in every way."""
    rows = table().buckets.argsort(kind="stable")
    configs = map(table().candidate, rows[:: max(2, len(rows) // 6)].tolist())
    return [
        trial(each, speed=size(each) ** (3 * sign), warmup_seconds=size(each) ** -sign) for each in configs
    ]


def test_it_waits_for_something_to_compare():
    assert not list(proposals([trial(baseline())]))


def test_the_measurements_steer_the_next_start():
    larger, smaller = (
        fmean(size(next(proposals(started(sign), seed))) for seed in range(5)) for sign in (1, -1)
    )
    assert larger > smaller


def test_stored_trials_alone_give_the_same_new_config_even_after_a_failure():
    trials = [*started(1), trial(baseline(), "crash")]
    proposed = next(proposals(trials))
    assert proposed == next(
        proposals([type(each).model_validate_json(each.model_dump_json()) for each in trials])
    )
    assert proposed not in [each.candidate for each in trials]


def test_an_unmodelled_sweep_starts_what_optuna_asks_for():
    trials = started(1)
    evaluator = evaluator_of(*trials, unmodelled=("LoRA",))
    first = next(explorations(evaluator, table(), Selection({}, []), spare_cards=False))
    assert first.candidate == next(proposals(trials))
    assert not first.spare
