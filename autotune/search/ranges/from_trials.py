"""Where the model does not hold, Optuna chooses the next start from the measured trials.

Its study is rebuilt from the stored trials for each choice, so a resumed sweep needs no other state.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from autotune.core.candidate import PHASES, Candidate
from autotune.core.outcome import Trial
from autotune.core.traffic import Floats
from autotune.engine.bucketing.plan import BucketPlan
from autotune.search.picks.evaluator import Evaluator
from autotune.search.picks.selection import open_rows
from autotune.search.screening.settings import settings_of
from autotune.search.screening.table import ScreenedTable
from autotune.search.trials.history import speeds

FIRST_CONFIGS = 3  # the baseline and two of the model's picks, since Optuna has nothing to compare before
_ASKS = 16  # more than a host has idle cards
_STRATEGY = "strategy"


def learnt_from_trials(evaluator: Evaluator, table: ScreenedTable) -> Iterator[Candidate]:
    """Optuna asks for a strategy, settings and list sizes; the nearest safe screened config answers."""
    history = evaluator.history
    started = [each for each in history.candidates.values() if evaluator.evaluate(each).predicted.ok]
    if len(started) < FIRST_CONFIGS or not (rows := np.flatnonzero(open_rows(evaluator, table))).size:
        return
    names, places = _places(table, rows)
    low, span = places.min(axis=0), np.ptp(places, axis=0)
    varied = np.flatnonzero(span)
    places = (places - low)[:, varied] / span[varied]
    strategies = np.array([each.strategy for each in table.all_fronts])[table.origin[rows, 0]]
    plans = [evaluator.predictor.plan(each) for each in started]
    known = sorted({*strategies.tolist(), *(plan.strategy for plan in plans)})
    free: dict[str, BaseDistribution] = {names[column]: FloatDistribution(0, 1) for column in varied}
    space = free | {_STRATEGY: CategoricalDistribution(known)}

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # A study that is rebuilt with one seed would repeat its first suggestion.
    seed = (evaluator.spec.seed + len(history.trials)) % 2**32
    sampler = optuna.samplers.TPESampler(n_startup_trials=FIRST_CONFIGS, seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    for plan in plans:
        place = ((np.array(list(_place(plan).values())) - low)[varied] / span[varied]).clip(0, 1)
        params = dict(zip(free, place.tolist(), strict=True)) | {_STRATEGY: plan.strategy}
        study.add_trial(_told(evaluator, history.of(plan.candidate), params, space))

    left = np.ones(len(rows), dtype=bool)
    for _ in range(min(_ASKS, len(rows))):
        asked = study.ask(space).params
        distance = np.linalg.norm(places - [asked[name] for name in free], axis=1)
        nearest = int(np.where(left, distance + (strategies != asked[_STRATEGY]), np.inf).argmin())
        left[nearest] = False
        candidate = table.candidate(int(rows[nearest]))
        if not history.of(candidate) and not evaluator.evaluate(candidate).unsafe:
            yield candidate


def _place(plan: BucketPlan) -> dict[str, float]:
    """Few enough numbers to learn from a handful of starts, and any stored candidate has them."""
    sizes: dict[str, float] = {phase: len(plan.buckets(phase)) for phase in PHASES}
    return {name: math.log1p(value) for name, value in (sizes | settings_of(plan)).items()}


def _places(table: ScreenedTable, rows: np.ndarray) -> tuple[list[str], Floats]:
    places = []
    for index, prompt, decode in table.origin[rows].tolist():
        fronts = table.all_fronts[index]
        place = _place(fronts.prompt[prompt].plan) | {"decode": math.log1p(fronts.decode[decode].count)}
        places.append(list(place.values()))
    return list(place), np.array(places)


def _told(
    evaluator: Evaluator,
    trials: list[Trial],
    params: Mapping[str, object],
    space: dict[str, BaseDistribution],
) -> optuna.trial.FrozenTrial:
    """A start that failed, compiled under load or broke a budget is a broken constraint."""
    candidate = trials[0].candidate
    passed, evaluation = evaluator.history.passed(candidate), evaluator.evaluate(candidate)
    figures = evaluation.objectives
    broken = (
        bool(evaluation.unsafe) + (not passed) + (not (figures and figures.within(evaluator.spec.budgets)))
    )
    values = [float(np.mean(speeds(passed))), figures.warmup_seconds] if passed and figures else [0.0, 1e9]
    return optuna.trial.create_trial(
        params=dict(params), distributions=space, values=values, constraints={"broken": float(broken)}
    )
