"""A config's worst case: bounded forward by forward, and replayed where its settings differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from autotune.core.candidate import PHASES, Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.outcome import SteadyTraffic, WorstCase
from autotune.core.spec import Spec
from autotune.core.traffic import Floats, Ints
from autotune.engine.bucketing.plan import BucketPlan, as_buckets
from autotune.engine.faults.avoid import avoid_faults
from autotune.engine.layout import is_pooling
from autotune.engine.memory import without_cache_size
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import Replay
from autotune.search.harm.forwards import every_corner, time_ratio
from autotune.search.harm.steady import dwelling_on, extremes, trial_load

_LOOKED_AT = 48  # of the worst shapes, for one that a batch of equal requests can dwell on


def reference(baseline: Candidate) -> Candidate:
    """A pooling baseline that cuts long inputs is quick only because it answers wrongly."""
    return avoid_faults(baseline)[0] if is_pooling(baseline.settings) else baseline


def schedule_of(plan: BucketPlan) -> object:
    """All but the buckets that decides which steps a server runs."""
    return (
        without_cache_size(plan.candidate.settings),
        plan.kv_blocks,
        plan.contiguous_pa,
        plan.max_prompt_batch,
    )


@dataclass(eq=False)
class HarmCheck:
    """Ratios are times over the baseline's, once nothing compiles. The baseline must have a plan."""

    predictor: Predictor
    spec: Spec
    _by_shape: dict[str, dict[Phase, tuple[Ints, Floats]]] = field(default_factory=dict, init=False)
    _replays: dict[tuple[str, str], Replay | None] = field(default_factory=dict, init=False)

    @cached_property
    def baseline(self) -> BucketPlan:
        return self.predictor.plan(reference(self.spec.baseline))

    @cached_property
    def faultless(self) -> BucketPlan:
        """The baseline with the settings that every pick needs."""
        try:
            return self.predictor.plan(avoid_faults(self.spec.baseline)[0])
        except InputError:
            return self.baseline

    def schedules_alike(self, plan: BucketPlan) -> bool:
        """Whether any traffic gives the baseline's own steps, so that the forwards bound all."""
        return schedule_of(plan) == schedule_of(self.baseline) and plan.max_prompt_batch == 1

    def bounded_by_forwards(self, plan: BucketPlan) -> bool:
        """What it costs to avoid a fault is stated, but no pick can be held to it."""
        return plan.max_prompt_batch == 1 and schedule_of(plan) in map(
            schedule_of, (self.baseline, self.faultless)
        )

    def forward_ratio(self, candidate: Candidate) -> float:
        """Of the worst forward, with the doubt about what context costs."""
        return max(float(ratios.max(initial=1)) for _, ratios in self._shapes(candidate).values())

    def ratio(self, candidate: Candidate) -> float:
        """What the bound is checked on."""
        forwards, plan = self.forward_ratio(candidate), self.predictor.plan(candidate)
        if self.bounded_by_forwards(plan):
            return forwards
        return max([forwards, *(ratio for ratio, _ in self._replayed(candidate, self._suspects(plan)))])

    def settings_ratio(self, plan: BucketPlan) -> float:
        """What the plan's settings lose even without padding, which no list can win back."""
        loads = () if self.bounded_by_forwards(plan) else extremes(self.baseline)
        return max((ratio for ratio, _ in self._replayed(plan.candidate, loads, padded=False)), default=0.0)

    def worst_case(self, candidate: Candidate) -> WorstCase | None:
        found = list(self._replayed(candidate, self._suspects(self.predictor.plan(candidate))))
        if not found:
            return None
        ratio, traffic = max(found, key=lambda each: each[0])
        bound = max(
            ratio, *(float(ratios[0].max(initial=1)) for _, ratios in self._shapes(candidate).values())
        )
        return WorstCase(
            slowdown=1 - 1 / bound,
            traffic=traffic,
            traffic_slowdown=max(0.0, 1 - 1 / ratio),
            within_bound=bound <= time_ratio(self.spec.max_slowdown),
        )

    def _shapes(self, candidate: Candidate) -> dict[Phase, tuple[Ints, Floats]]:
        if (identity := candidate.id) not in self._by_shape:
            plan = self.predictor.plan(candidate)
            both = (every_corner(self.predictor, self.baseline, plan, p, plan.buckets(p)) for p in PHASES)
            self._by_shape[identity] = {
                probes.phase: (probes.shapes, probes.ratios(self.predictor, plan)) for probes in both
            }
        return self._by_shape[identity]

    def _suspects(self, plan: BucketPlan) -> Iterator[SteadyTraffic]:
        for phase, (shapes, ratios) in self._shapes(plan.candidate).items():
            worst = shapes[np.argsort(-ratios[0], kind="stable")]
            # Others would need a cached prefix, or unequal requests.
            plain = worst[:, 2] == 0 if phase == "prompt" else worst[:, 2] <= worst[:, 0]
            even = worst[:_LOOKED_AT][
                np.argsort(-worst[:_LOOKED_AT, 2] % worst[:_LOOKED_AT, 0], kind="stable")
            ]
            for shape in as_buckets(np.concatenate([worst[:1], even[:1], worst[plain][:1]])):
                yield dwelling_on(self.baseline, phase, shape)
        if not self.schedules_alike(plan):
            yield from extremes(self.baseline)

    def _replayed(
        self, candidate: Candidate, loads: Iterable[SteadyTraffic], *, padded: bool = True
    ) -> Iterator[tuple[float, SteadyTraffic]]:
        pair = [(each, each.id) for each in (candidate, self.baseline.candidate)]
        for traffic in loads:
            own, base = (self._replay(each, identity, traffic) for each, identity in pair)
            if own and base:
                seconds = own.busy_seconds * (1 if padded else 1 - own.padding_share)
                yield seconds / base.busy_seconds, traffic

    def _replay(self, candidate: Candidate, identity: str, traffic: SteadyTraffic) -> Replay | None:
        """None where a request would not fit the cache."""
        if (key := (identity, str(traffic))) not in self._replays:
            sent = trial_load(traffic)
            try:
                self._replays[key] = self.predictor.replay(candidate, sent.load, sent.workload)
            except InputError:
                self._replays[key] = None
        return self._replays[key]
