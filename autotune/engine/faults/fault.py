"""One bug of the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from autotune.core.candidate import Candidate
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.faults.traits import Traits
from autotune.engine.releases import ReleaseSpan

# A: seen in the code or a log, or upstream merged a fix. B: one operator's account, with a mechanism or a
# measurement. C: one observation.
Grade = Literal["A", "B", "C"]


@dataclass(frozen=True)
class Fault:
    code: str  # its row of `finding_kinds` gives the severity
    releases: ReleaseSpan
    grade: Grade
    source: str
    happens: str
    workaround: str
    trigger: Callable[[Traits], bool]
    # Where the buckets or the cache size decide too: how the plan meets it, or None if it does not.
    in_plan: Callable[[BucketPlan], str | None] | None = None
    # Every error has one. It gives None where no setting helps, and the finding is then a warning.
    avoid: Callable[[Candidate], Candidate | None] | None = None
    rare: Callable[[Traits], bool] = lambda _: False  # where only unusual load meets it, it is a warning too

    def applies(self, traits: Traits) -> bool:
        """By the settings alone."""
        return traits.on_card and self.trigger(traits) and traits.release in self.releases
