"""One choice of everything but the buckets, with the traffic that it gives."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.core.candidate import PHASES, Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.spec import Space, Spec
from autotune.core.traffic import Floats, Ints, Traffic, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.coverage.windows import floors_windows
from autotune.engine.memory import without_cache_size
from autotune.engine.variables import (
    GRAPH_RESERVE,
    is_padding_aware,
    without_bucketing,
)
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import Replay
from autotune.safety.verdict import decode_block_bound
from autotune.search.harm.forwards import Probes, baseline_corners, every_corner, time_ratio
from autotune.search.harm.worst_case import HarmCheck, reference
from autotune.search.rate.rough import own_load, rough_rate
from autotune.search.screening.histogram import ShapeHistogram, light_concurrencies, light_trial_load, split
from autotune.search.screening.settings import (
    CONTIGUOUS,
    PROMPTS,
    SLOTS,
    TOKEN_BUDGET,
    with_settings,
    without_faults,
)
from autotune.search.screening.settings import unbucketed as unbucketed

_MEASURED_AIM = 0.85  # of the bound, so that the next calibration does not undo a start


@dataclass(eq=False)
class EngineVariant:
    predictor: Predictor
    spec: Spec
    base: Candidate  # under the release's default strategy

    @cached_property
    def plan(self) -> BucketPlan:
        return self.predictor.plan(self.base)

    @cached_property
    def whole(self) -> Replay:
        return self.predictor.replay(self.base)

    @cached_property
    def training(self) -> list[Traffic]:
        return self._at_every_load(split(self.predictor.workload)[0], self.spec.seed)

    @cached_property
    def held_out(self) -> ShapeHistogram:
        traffics = self._at_every_load(split(self.predictor.workload)[1], self.spec.seed + 1)
        return ShapeHistogram(traffics, self.whole.traffic, self.predictor.prices(self.base))

    @cached_property
    def totals(self) -> Floats:
        """Seconds per output token at each load, without padding: the scale for a phase's own."""
        return self.held_out.unpadded_seconds(self.predictor.prices(self.base))

    @cached_property
    def seconds(self) -> float:
        """Per output token at the study's own load, with the default buckets."""
        return float(self.held_out.seconds(self.plan, self.predictor.prices(self.base))[0])

    @cached_property
    def speed(self) -> float:
        """With the default buckets: tokens a second, or the requests a second that keep the targets."""
        return rough_rate(self.predictor, self.spec, self.base) if self.spec.has_targets else 1 / self.seconds

    @cached_property
    def baseline(self) -> BucketPlan | None:
        """What the harm is bounded against. None if the model cannot say how the baseline runs."""
        try:
            return None if self.spec.unmodelled else self.predictor.plan(reference(self.spec.baseline))
        except InputError:
            return None

    @property
    def aim(self) -> float:
        """The time ratio that lists are made to keep."""
        return time_ratio(self.spec.max_slowdown * (_MEASURED_AIM if self.spec.mode == "measure" else 1))

    @cached_property
    def window_steps(self) -> Ints:
        """The traffic's decodes with their second block lists, n x 4."""
        steps = self.whole.traffic.windows
        return steps.shapes if steps else np.zeros((0, 4), dtype=np.int64)

    @property
    def windows_differ(self) -> bool:
        """Whether any decode of the traffic has a second block list that is shorter than its first."""
        steps = self.window_steps
        return floors_windows(self.plan, wanted=True) and bool((steps[:, 3] < steps[:, 2]).any())

    @cached_property
    def probes(self) -> dict[Phase, Probes]:
        if self.baseline is None or not np.isfinite(self.aim):
            return {}
        return {phase: baseline_corners(self.predictor, self.baseline, self.plan, phase) for phase in PHASES}

    def probes_for(self, plan: BucketPlan, phase: Phase) -> Probes | None:
        """With a second block list the fullest shape need not be the worst, so a file is tried everywhere."""
        uneven = phase == "decode" and plan.layout.window_blocks and plan.strategy == "file"
        if uneven and self.baseline and self.probes:
            return every_corner(self.predictor, self.baseline, plan, phase, plan.buckets(phase))
        return self.probes.get(phase)

    @cached_property
    def settings_ratio(self) -> float:
        return HarmCheck(self.predictor, self.spec).settings_ratio(self.plan) if self.probes else 0.0

    def block_bound(self, headroom: float) -> int:
        return decode_block_bound(self.plan, self.whole.peak_decode_blocks, headroom)

    def schedules_by_bucket(self, phase: Phase) -> bool:
        """Whether other buckets would form other batches, so that a replayed shape may never occur."""
        batches = self.plan.release.v1 or is_padding_aware(self.base)
        return phase == "prompt" and self.plan.max_prompt_batch > 1 and batches

    def _at_every_load(self, part: Workload, seed: int) -> list[Traffic]:
        concurrencies = light_concurrencies(self.predictor.workload, self.spec.baseline.settings.max_num_seqs)
        lights = [light_trial_load(part, each, seed + each) for each in concurrencies]
        loads = [
            own_load(self.predictor, self.spec, self.base, part),
            *((each.load, each.workload) for each in lights),
        ]
        return [self.predictor.replay(self.base, *each).traffic for each in loads]


def bases(baseline: Candidate, space: Space) -> list[Candidate]:
    """Every combination of the values that the user listed, with the engine's faults avoided."""
    return list({base.id: base for base, _ in map(without_faults, _listed(baseline, space))}.values())


def avoided_faults(baseline: Candidate, space: Space, candidate: Candidate) -> tuple[Message, ...]:
    """Why a screened candidate's settings are not those that the user gave."""
    unpinned = without_cache_size(candidate.settings)
    for base, said in map(without_faults, _listed(baseline, space)):
        kept = without_bucketing(base.env).items() - {(GRAPH_RESERVE, base.env.get(GRAPH_RESERVE))}
        if without_cache_size(base.settings) == unpinned and kept <= candidate.env.items():
            return said
    return without_faults(with_settings(baseline, {}))[1] if space.tune_settings else ()


def _listed(baseline: Candidate, space: Space) -> Iterator[Candidate]:
    listed: dict[str, tuple[float, ...]] = {
        SLOTS: space.max_num_seqs,
        TOKEN_BUDGET: space.max_num_batched_tokens,
        PROMPTS: space.prompt_batch_size,
        CONTIGUOUS: space.contiguous_pa,
    }
    given = {name: values for name, values in listed.items() if values}
    for values in itertools.product(*given.values()):
        yield with_settings(baseline, dict(zip(given, values, strict=True)))
