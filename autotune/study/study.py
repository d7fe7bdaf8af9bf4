"""A study as it stood when it was read."""

from dataclasses import dataclass
from pathlib import Path

from autotune.core.candidate import Candidate
from autotune.core.capacity import CapacityPlan
from autotune.core.errors import InputError
from autotune.core.outcome import ConfigSummary, DoctorReport, Outcome, Trial, Verification
from autotune.core.spec import Spec


@dataclass(frozen=True)
class Study:
    path: Path
    spec: Spec
    created: str = ""
    command: tuple[str, ...] = ()  # the arguments that repeat it, from `autotune` on
    checkup: DoctorReport | None = None
    trials: tuple[Trial, ...] = ()
    outcome: Outcome | None = None
    verifications: tuple[Verification, ...] = ()
    capacity: CapacityPlan | None = None
    secret_names: tuple[str, ...] = ()  # the baseline's, whose values are never stored
    damaged: tuple[str, ...] = ()  # derived files that were left unread; `sweep.rebuild` makes them again

    def config(self, pick: str) -> ConfigSummary:
        """A pick, or the baseline."""
        if self.outcome is None and self.damaged:
            raise InputError(
                f"{self.path / self.damaged[0]} is damaged.",
                f"Rebuild it with: autotune report {self.path}",
            )
        if self.outcome is None:
            raise InputError(
                f"The study {self.path} has no results yet.",
                f"Let it run, or resume it with: autotune sweep --study {self.path}",
            )
        known = {**self.outcome.picks, "baseline": self.outcome.baseline}
        if pick not in known:
            raise InputError(
                f"The study {self.path} has no pick named {pick!r}.",
                f"Choose one of: {', '.join(known)}. The report says why any other is missing.",
            )
        return known[pick]

    def verification(self, candidate: Candidate) -> Verification | None:
        return next((found for found in self.verifications if found.candidate_id == candidate.id), None)
