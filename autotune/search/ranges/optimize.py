"""The Optuna loop over one phase's ranges: throughput, warm-up and memory, on predictions and in memory."""

import bisect
import math
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import optuna

from autotune.core.errors import InputError
from autotune.core.traffic import Floats
from autotune.search.ranges.space import RangeSpace
from autotune.search.screening.phases import PhaseBuckets, ScoredPhase, front

_POPULATION = 40  # below Optuna's 50, so that the shortest search (60 trials) still breeds
_LIGHT_LOAD_WEIGHT = 0.1  # enough to break ties; the pick rules enforce light loads exactly
_HARM_WEIGHT = 0.3  # enough to pull the front towards the bound, and to leave it its cheap end
_HARM_PRICE = 10  # a tenth more time at the worst shape counts like e times the buckets
_POLISHED_AT_ONCE = 6  # spread over the front, so that its cheap end does not use up the budget


@dataclass
class RangeSearch:
    """Choices that give the same variables are scored once."""

    space: RangeSpace
    score: Callable[[PhaseBuckets], ScoredPhase]
    totals: Floats  # whole seconds per token at each load, for scale
    scored: dict[PhaseBuckets, ScoredPhase | None] = field(default_factory=dict)
    origins: dict[PhaseBuckets, Mapping[str, int]] = field(default_factory=dict)

    @property
    def points(self) -> list[ScoredPhase]:
        """One for each distinct way to warm and pad."""
        distinct: dict[object, ScoredPhase] = {}
        for point in filter(None, self.scored.values()):
            warmed, padded = point.plan.buckets(point.phase), point.usage.buckets
            key = warmed.tobytes(), padded.tobytes(), point.uncovered
            distinct.setdefault(key, point)
        return list(distinct.values())

    def at(self, chosen: Mapping[str, int]) -> ScoredPhase | None:
        """None where the engine would refuse the ranges, or the list is too long to consider."""
        values = self.space.variables(chosen)
        phase_buckets = PhaseBuckets(variables=tuple(values.items()))
        if phase_buckets not in self.scored:
            self.origins[phase_buckets] = chosen
            try:
                small = not self.space.is_too_long(values)
                self.scored[phase_buckets] = self.score(phase_buckets) if small else None
            except InputError:
                self.scored[phase_buckets] = None
        return self.scored[phase_buckets]

    def run(self, trials: int, seed: int) -> None:
        choices = self.space.choices
        free = {
            name: optuna.distributions.IntDistribution(0, len(values) - 1)
            for name, values in choices.items()
            if len(values) > 1
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.NSGAIISampler(population_size=_POPULATION, seed=seed)
        study = optuna.create_study(directions=["minimize"] * 3, sampler=sampler)
        for params in self._first_trials(list(free), seed):
            study.enqueue_trial(params)
        for _ in range(trials if free else 1):
            trial = study.ask(dict(free))
            places = trial.params  # a deep copy each time
            point = self.at({name: values[places.get(name, 0)] for name, values in choices.items()})
            # A failed trial teaches Optuna nothing, so a bad config is a broken constraint instead.
            trial.set_constraint("unsafe", _violation(point))
            study.tell(trial, _objectives(point, self.totals))

    def approach_bound(self, starts: Iterable[Mapping[str, int]], trials: int) -> None:
        """Descends, one variable at a time, to the fewest buckets that keep the bound on the harm."""
        limit = len(self.scored) + trials
        for chosen in starts:
            self.at(chosen)
        for start in sorted(self.points, key=_distance):
            best, before = start, None
            while best is not before and _distance(best) < math.inf and len(self.scored) < limit:
                before = best
                for name in self.space.choices:
                    near = filter(None, self._neighbours(best.phase_buckets, name))
                    best = min([best, *near], key=_distance)

    def _neighbours(self, phase_buckets: PhaseBuckets, name: str) -> list[ScoredPhase | None]:
        chosen, allowed = self.origins[phase_buckets], self.space.choices[name]
        place = bisect.bisect_left(allowed, chosen[name])
        values = {*allowed[max(place - 1, 0) : place + 2], allowed[-1]}
        return [self.at({**chosen, name: value}) for value in values]

    def polish(self, trials: int) -> None:
        """Step each variable of each config on the front to its neighbouring values, while that moves it."""
        limit, done = len(self.scored) + trials, set()
        while fresh := [each for each in front(self.points, self.totals) if each.phase_buckets not in done]:
            fresh.sort(key=lambda each: each.warmup_seconds)
            for phase_buckets in (
                each.phase_buckets for each in fresh[:: len(fresh) // _POLISHED_AT_ONCE + 1]
            ):
                done.add(phase_buckets)
                for name in self.space.choices:
                    self._neighbours(phase_buckets, name)
                if len(self.scored) >= limit:
                    return

    def _first_trials(self, names: list[str], seed: int) -> list[dict[str, int]]:
        """Half of a first generation that reaches every top, since few random maxima are safe."""
        draw, sizes = random.Random(seed), {name: len(self.space.choices[name]) for name in names}
        return [
            {
                name: size - 1 if name.endswith("BUCKET_MAX") else draw.randrange(size)
                for name, size in sizes.items()
            }
            for _ in range(_POPULATION // 2 if names else 0)
        ]


def _violation(point: ScoredPhase | None) -> float:
    return 1e6 if point is None else float(point.uncovered + bool(point.usage.missed) + (not point.fits))


def _distance(point: ScoredPhase) -> float:
    if _violation(point):
        return math.inf
    harm = max(point.harm, 0) + point.mean_harm
    return math.log(point.count + 1) + _HARM_PRICE * harm + (point.harm > 0)


def _objectives(point: ScoredPhase | None, totals: Floats) -> list[float]:
    if point is None:
        return [1e9, 1e9, 1e9]  # worse than any real config
    shares = point.seconds / totals
    seconds = shares[0] + _LIGHT_LOAD_WEIGHT * shares[1:].mean() + _HARM_WEIGHT * min(max(point.harm, 0), 1)
    return [float(seconds), point.warmup_seconds, point.graph_memory_gib]
