"""One replay's device time under any speed law, without replaying again."""

from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.traffic import Floats, Ints
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.bucketing.windows import run_windows
from autotune.predict.cost.forward_times import forward_seconds
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.replay.run import Replay


@dataclass(frozen=True, eq=False)
class BusyTime:
    """The padded shapes that ran, and how often."""

    served: ServedModel
    buckets: dict[Phase, Ints]
    counts: dict[Phase, Floats]
    steps: int

    def phase_seconds(self, phase: Phase, law: SpeedLaw) -> float:
        return float(self.counts[phase] @ forward_seconds(self.served, law, phase, self.buckets[phase]))

    def seconds(self, law: SpeedLaw) -> float:
        return self.steps * law.step + sum(self.phase_seconds(phase, law) for phase in PHASES)

    def token_seconds(self, law: SpeedLaw, running: float) -> float:
        """In proportion to the time per output token, with `running` requests on average.

        A request waits for every decode, and for the prompts of the others.
        """
        decodes = self.counts["decode"].sum() * law.step + self.phase_seconds("decode", law)
        return float(decodes + self.phase_seconds("prompt", law) * max(0.0, 1 - 1 / running))

    def prompt_seconds(self, law: SpeedLaw) -> float:
        """In proportion to the time to the first token, when nothing queues."""
        return float(self.counts["prompt"].sum() * law.step + self.phase_seconds("prompt", law))


def busy_time(replay: Replay, plan: BucketPlan, served: ServedModel) -> BusyTime:
    buckets, counts = {}, {}
    for phase in PHASES:
        windows = replay.traffic.windows if phase == "decode" else None
        seen = windows or getattr(replay.traffic, phase)
        padded = plan.pad(phase, seen.shapes[:, :3])[0]
        if windows:
            padded = run_windows(plan, padded, windows.shapes[:, 3])
        keys = np.ravel_multi_index(tuple(padded.T), padded.max(axis=0, initial=0) + 1)
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        buckets[phase], counts[phase] = padded[first], np.bincount(which, seen.counts).astype(np.float64)
    return BusyTime(served, buckets, counts, replay.steps)
