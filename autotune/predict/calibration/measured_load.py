"""What a measured load says of speed. Its requests are replayed, so padding is not counted twice."""

import statistics
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

from autotune.core.result import LoadPoint
from autotune.core.traffic import Load, TrialLoad
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.calibration.busy_time import busy_time
from autotune.predict.calibration.factors import Factors, StepTable
from autotune.predict.calibration.fitting import Measurement, Prior
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.speed import speed_law
from autotune.predict.replay.run import replay

# Every deviation and noise in this file is a guess; benchmarks/calibration.py shows how they do.
PRIOR = Prior(
    level=1.0,
    terms={
        "step": 0.5,
        "decode_forward": 0.5,
        "prompt_forward": 0.7,
        "weight_read": 0.3,
        "expert_read": 0.5,
        "token": 0.4,
        "sequence": 0.8,
        "attention": 0.7,
        "context_attention": 0.7,
        "kv_read": 0.5,
    },
    start_noise=0.015,
)
_SATURATED = 0.9  # of the full queue's throughput; a guess
_ALONE = 1.2  # requests in flight, on average, below which little queues; a guess


@dataclass
class Laws:
    """The fit asks every figure about the same factors in turn, so the last law is kept."""

    served: ServedModel
    table: StepTable | None = None
    _last: tuple[Factors, SpeedLaw] | None = field(default=None, init=False)

    def __call__(self, factors: Factors) -> SpeedLaw:
        if self._last is None or self._last[0] is not factors:
            tabled = copy(factors)
            tabled.table = self.table
            self._last = factors, speed_law(self.served, tabled)
        return self._last[1]


@dataclass(frozen=True)
class MeasuredLoad:
    start: int
    plan: BucketPlan
    trial_load: TrialLoad
    point: LoadPoint

    @property
    def paced(self) -> bool:
        """Whether a clock sends the requests, so that the steps depend on the speed."""
        return self.trial_load.load.kind in ("rate", "trace")

    def figures(self, laws: Laws, factors: Factors, seed: int) -> Iterator[Measurement]:
        law, point = laws(factors), self.point
        stalls = point.unwarmed_shapes != 0 and not point.iteration_seconds
        played = replay(
            self.trial_load.workload, self.plan, law._replace(compile=0.0), self.trial_load.load, seed=seed
        )
        busy, ours = busy_time(played, self.plan, laws.served), played.point
        seconds = self._seconds(played.output_tokens)
        # Compile stalls are taken out as well as they are known, and the figure counts for less.
        stalled = min(seconds / 2, (point.unwarmed_shapes or 0) * law.compile) if stalls else 0.0
        stall_share = (max(stalled, played.unwarmed * law.compile) if stalls else 0.0) / seconds

        def figure(
            measured: float, replayed: float, follows: Callable[[SpeedLaw], float], noise: float
        ) -> Measurement:
            scale = replayed / follows(law)
            return Measurement(
                self.start, measured, lambda f: scale * follows(laws(f)), noise + min(stall_share, 1.0) / 2
            )

        if not self.paced or self._saturates(law, played.seconds, seed):
            yield figure(seconds - stalled, played.seconds, busy.seconds, 0.05 if self.paced else 0.005)
        if stalled or not (ours.tpot_ms and ours.ttft_ms):
            return
        running = max(1.0, ours.output_tokens_per_second * ours.tpot_ms.mean / 1000)
        if point.tpot_ms and point.tpot_ms.mean > 0:
            noise = 0.05 if self.paced else 0.02
            yield figure(
                point.tpot_ms.mean, ours.tpot_ms.mean, lambda law: busy.token_seconds(law, running), noise
            )
        if point.ttft_ms and point.ttft_ms.mean > 0 and running < _ALONE:
            yield figure(point.ttft_ms.mean, ours.ttft_ms.mean, busy.prompt_seconds, 0.05)

    def _saturates(self, law: SpeedLaw, seconds: float, seed: int) -> bool:
        """Whether the card, and not the clock, sets the duration. Even a light load keeps a card busy."""
        full = replay(self.trial_load.workload, self.plan, law._replace(compile=0.0), Load(), seed=seed)
        return full.seconds > _SATURATED * seconds

    def _seconds(self, output_tokens: int) -> float:
        """The latency benchmark's first iteration may hide a compile."""
        if iterations := self.point.iteration_seconds:
            return statistics.median(iterations[1:] or iterations)
        return output_tokens / self.point.output_tokens_per_second
