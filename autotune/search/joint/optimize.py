"""The Optuna loop over settings, strategy and ranges at once, on predictions and in memory."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from autotune.core.candidate import PHASES, Candidate, Phase, Strategy
from autotune.core.errors import InputError
from autotune.core.outcome import SMALLEST_SHIFTS
from autotune.search.joint.settings import REFUSED, SettingSpace
from autotune.search.picks.rules import NEARLY
from autotune.search.ranges.phase_spaces import phase_spaces
from autotune.search.ranges.space import REPAIR_COVERAGE, RangeSpace
from autotune.search.screening.phases import PhaseBuckets, score
from autotune.search.screening.settings import RESERVE
from autotune.search.screening.variants import EngineVariant

# A setting is an index into its choices. A range variable is a position from 0 to 1 among its own,
# since those depend on the settings: a position keeps its meaning when the slots double.
Params = Mapping[str, Any]
TRIALS = 400
_STRATEGY = "strategy"
_POPULATION = 20  # twenty generations
_NO_FIGURES = 3 * REFUSED  # so that any config with figures is nearer to being allowed
_SAME_WARMUP = 1.02


@dataclass(frozen=True, eq=False)
class JointPoint:
    params: Params
    base: Candidate
    violation: float  # 0 if it keeps every rule that the screening can check
    throughput: float = 0.0  # 0 without figures
    warmup_seconds: float = 1e9
    graph_memory_gib: float = 1e9
    affordable: bool = False  # it fits the memory and the budgets

    @property
    def figures(self) -> tuple[float, float, float]:
        return self.throughput, self.warmup_seconds, self.graph_memory_gib


def joint_sampler(seed: int) -> optuna.samplers.BaseSampler:
    return optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed)


@dataclass(eq=False)
class JointSearch:
    settings: SettingSpace
    strategies: Sequence[Strategy]
    headroom: float
    _spaces: dict[tuple[EngineVariant, Strategy], dict[Phase, RangeSpace]] = field(default_factory=dict)

    def run(self, sampler: optuna.samplers.BaseSampler, trials: int, seed: int) -> list[JointPoint]:
        """The points that keep every rule."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(directions=["maximize", "minimize", "minimize"], sampler=sampler)
        for params in self._first_trials(seed):
            study.enqueue_trial(dict(params))
        points = []
        for _ in range(trials):
            trial = study.ask(dict(self._distributions))
            points.append(point := self.at(trial.params))
            trial.set_constraint("violation", point.violation)  # a failed trial would teach nothing
            study.tell(trial, point.figures)
        return [point for point in points if not point.violation]

    def at(self, params: Params) -> JointPoint:
        values = {name: each[params[name]] for name, each in self.settings.choices.items()}
        variant, violation = self.settings.at(values)
        if not violation:
            try:
                if point := self._scored(params, variant):
                    return point
            except InputError:  # the engine would refuse the ranges
                pass
        return JointPoint(params, variant.base, _NO_FIGURES + violation)

    def finalists(self, points: Sequence[JointPoint]) -> list[JointPoint]:
        """The best throughput, the best within the baseline's warm-up, and the quickest that keeps up."""
        if not points:
            return []
        own = self.settings.own
        warmup = own.predictor.startup(own.plan).warmup_seconds
        floor = NEARLY * min(max(point.throughput for point in points), own.speed)
        ranked = sorted(points, key=lambda point: -point.throughput)
        quick = [point for point in ranked if point.warmup_seconds <= warmup]
        keeping = [point for point in ranked if point.throughput >= floor]
        chosen = [*quick[:1], ranked[0], min(keeping, key=lambda point: point.warmup_seconds)]
        return [self._with_fewest_changes(point) for point in chosen]

    def moved(self, point: JointPoint, name: str) -> dict[float, JointPoint]:
        """The point at each value of one setting that is allowed."""
        values = enumerate(self.settings.choices[name])
        points = {value: self.at({**point.params, name: index}) for index, value in values}
        return {value: each for value, each in points.items() if each.throughput}

    @cached_property
    def _present(self) -> dict[str, int]:
        return {name: each.index(self.settings.present[name]) for name, each in self.settings.choices.items()}

    @cached_property
    def _distributions(self) -> dict[str, BaseDistribution]:
        free: dict[str, BaseDistribution] = {_STRATEGY: CategoricalDistribution(self.strategies)}
        free |= {name: IntDistribution(0, len(each) - 1) for name, each in self.settings.choices.items()}
        for strategy in self.strategies:
            for space in self._spaces_of(self.settings.own, strategy).values():
                varied = (name for name, values in space.choices.items() if len(values) > 1)
                free |= dict.fromkeys(varied, FloatDistribution(0, 1))
        return free

    def _first_trials(self, seed: int) -> list[Params]:
        """Half a generation, with the baseline's settings and every top reached, so that some are safe."""
        draw = random.Random(seed)
        positions = [
            name for name, each in self._distributions.items() if isinstance(each, FloatDistribution)
        ]
        return [
            {
                name: 1.0 if name.endswith(("BUCKET_MAX", REPAIR_COVERAGE)) else draw.random()
                for name in positions
            }
            | {_STRATEGY: self.strategies[turn % len(self.strategies)], **self._present}
            for turn in range(_POPULATION // 2)
        ]

    def _spaces_of(self, variant: EngineVariant, strategy: Strategy) -> dict[Phase, RangeSpace]:
        if (variant, strategy) not in self._spaces:
            self._spaces[variant, strategy] = phase_spaces(variant, strategy, self.headroom)
        return self._spaces[variant, strategy]

    def _scored(self, params: Params, variant: EngineVariant) -> JointPoint | None:
        strategy = params[_STRATEGY]
        spaces = self._spaces_of(variant, strategy)
        values = {phase: space.variables(space.at_positions(params)) for phase, space in spaces.items()}
        if not spaces or any(spaces[phase].is_too_long(values[phase]) for phase in PHASES):
            return None
        first, second = (PhaseBuckets(variables=tuple(values[phase].items())) for phase in PHASES)
        prompt = score(variant, strategy, "prompt", first, second)
        decode = score(variant, strategy, "decode", second, first, prompt.plan)
        fixed = variant.held_out.fixed_seconds(variant.predictor.prices(variant.base))
        throughput = variant.speed * variant.seconds / (fixed + prompt.seconds + decode.seconds)[0]
        costs = np.array([prompt.warmup_seconds, prompt.graph_memory_gib, prompt.plan.count])
        over_budget = (costs / variant.spec.budgets.limits - 1).clip(min=0).sum()
        gaps = prompt.uncovered + decode.uncovered
        violation = np.tanh(over_budget) + np.tanh(gaps / 10) + (not (prompt.fits and throughput))
        seconds, gib, _ = costs.tolist()
        affordable = prompt.fits and not over_budget
        return JointPoint(params, variant.base, float(violation), float(throughput), seconds, gib, affordable)

    def _with_fewest_changes(self, point: JointPoint) -> JointPoint:
        """A setting that buys nothing goes back to the baseline's value.

        A larger reserve is kept only where it is needed: it saves warm-up merely by shrinking the cache.
        """
        floor, ceiling = (1 - SMALLEST_SHIFTS[0]) * point.throughput, _SAME_WARMUP * point.warmup_seconds
        for name, index in self._present.items():
            plain = self.at({**point.params, name: index})
            if name == RESERVE:  # the larger cache may open a gap, which the screening closes
                needless = plain.affordable and plain.throughput >= NEARLY * point.throughput
            else:
                needless = (
                    not plain.violation and plain.throughput >= floor and plain.warmup_seconds <= ceiling
                )
            if needless:
                point = plain
        return point


@dataclass(frozen=True)
class JointFinds:
    search: JointSearch
    finalists: Sequence[JointPoint]
