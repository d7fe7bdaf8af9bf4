"""The Optuna loop over one phase's ranges: throughput, warm-up and memory, on predictions and in memory."""

import bisect
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import optuna

from autotune.core.errors import InputError
from autotune.core.traffic import Floats
from autotune.search.ranges.space import RangeSpace
from autotune.search.screening.phases import PhaseBuckets, ScoredPhase, front

_POPULATION = 40
_LIGHT_LOAD_WEIGHT = 0.1
_POLISHED_AT_ONCE = 6
MOST_PER_PHASE = 2500


@dataclass
class RangeSearch:
    """Choices that give the same variables are scored once."""

    space: RangeSpace
    score: Callable[[PhaseBuckets], ScoredPhase]
    totals: Floats  # whole seconds per token at each load, for scale
    scored: dict[PhaseBuckets, ScoredPhase | None] = field(default_factory=dict)
    choices: dict[PhaseBuckets, Mapping[str, int]] = field(default_factory=dict)

    @property
    def options(self) -> list[ScoredPhase]:
        """One for each distinct way to warm and pad."""
        distinct: dict[object, ScoredPhase] = {}
        for option in filter(None, self.scored.values()):
            key = (
                option.plan.buckets(option.phase).tobytes(),
                option.usage.buckets.tobytes(),
                option.uncovered,
            )
            distinct.setdefault(key, option)
        return list(distinct.values())

    def at(self, chosen: Mapping[str, int]) -> ScoredPhase | None:
        """None where the engine would refuse the ranges, or the list is too long to consider."""
        values = self.space.variables(chosen)
        half = PhaseBuckets(variables=tuple(values.items()))
        if half not in self.scored:
            self.choices[half] = chosen
            try:
                small = self.space.estimated_count(values) <= MOST_PER_PHASE
                self.scored[half] = self.score(half) if small else None
            except InputError:
                self.scored[half] = None
        return self.scored[half]

    def run(self, trials: int, seed: int) -> None:
        ladders = self.space.ladders
        free = {
            name: optuna.distributions.IntDistribution(0, len(values) - 1)
            for name, values in ladders.items()
            if len(values) > 1
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed)
        study = optuna.create_study(directions=["minimize"] * 3, sampler=sampler)
        for start in self._starts(list(free), seed):
            study.enqueue_trial(start)
        for _ in range(trials if free else 1):
            trial = study.ask(dict(free))
            places = trial.params  # a deep copy each time
            option = self.at({name: values[places.get(name, 0)] for name, values in ladders.items()})
            # A failed trial teaches Optuna nothing, so a bad config is a broken constraint instead.
            trial.set_constraint("unsafe", _violation(option))
            study.tell(trial, _objectives(option, self.totals))

    def polish(self, scores: int) -> None:
        """Step each variable of each config on the front to its neighbouring values, while that moves it."""
        limit, done = len(self.scored) + scores, set()
        while fresh := [each for each in front(self.options, self.totals) if each.half not in done]:
            fresh.sort(key=lambda each: each.warmup_seconds)
            for half in (each.half for each in fresh[:: len(fresh) // _POLISHED_AT_ONCE + 1]):
                done.add(half)
                chosen = self.choices[half]
                for name, ladder in self.space.ladders.items():
                    place = bisect.bisect_left(ladder, chosen[name])
                    for value in {*ladder[max(place - 1, 0) : place + 2], ladder[-1]}:
                        self.at({**chosen, name: value})
                if len(self.scored) >= limit:
                    return

    def _starts(self, names: list[str], seed: int) -> list[dict[str, int]]:
        """Half of a first generation that reaches every top, since few random maxima are safe."""
        draw, ladders = random.Random(seed), self.space.ladders
        return [
            {
                name: len(ladders[name]) - 1
                if name.endswith("BUCKET_MAX")
                else draw.randrange(len(ladders[name]))
                for name in names
            }
            for _ in range(_POPULATION // 2 if names else 0)
        ]


def _violation(option: ScoredPhase | None) -> float:
    return 1e6 if option is None else float(option.uncovered + bool(option.usage.missed) + (not option.fits))


def _objectives(option: ScoredPhase | None, totals: Floats) -> list[float]:
    if option is None:
        return [1e9, 1e9, 1e9]
    shares = option.seconds / totals
    seconds = shares[0] + _LIGHT_LOAD_WEIGHT * shares[1:].mean()
    return [float(seconds), option.warmup_seconds, option.graph_memory_gib]
