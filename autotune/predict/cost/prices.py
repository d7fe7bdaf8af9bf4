"""The cost model as the search sees it: a price for each bucket, none of which falls as a bucket grows."""

from dataclasses import dataclass
from functools import cached_property

from autotune.core.candidate import PHASES, Phase
from autotune.core.traffic import Floats, Ints
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost import footprint, forward_times, warmup
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.speed import speed_law


@dataclass(frozen=True, eq=False)
class BucketPrices:
    served: ServedModel
    factors: Factors

    @cached_property
    def law(self) -> SpeedLaw:
        return speed_law(self.served, self.factors)

    @property
    def compile_seconds(self) -> float:
        return self.law.compile

    def forward_seconds(self, phase: Phase, buckets: Ints) -> Floats:
        served, law = self.served, self.law
        if (grid := self._rising.get(phase)) is None:
            return forward_times.roofline_seconds(served, law, phase, buckets)
        tabled = forward_times.interpolate(grid, *forward_times.coordinates(served, phase, buckets))
        return tabled + forward_times.untabled_seconds(served, law, phase, buckets)

    @cached_property
    def _rising(self) -> dict[Phase, Floats]:
        return {
            phase: forward_times.rising_grid(self.served, self.law, phase, ratios)
            for phase in PHASES
            if (ratios := forward_times.grid_of(self.law, phase)) is not None
        }

    def bucket_warmup_seconds(self, phase: Phase, buckets: Ints) -> Floats:
        return footprint.scaled(warmup.bucket_terms(self.served, phase, buckets), self.factors)

    @property
    def sampler_warmup_seconds(self) -> float:
        return warmup.shared_terms(self.served, 1)["sampler"] * self.factors["sampler"]

    def graph_memory_gib(self, phase: Phase, buckets: Ints) -> float:
        """For one phase alone. The phases share a workspace, so their total can be less than the sum."""
        graphs = footprint.scaled(footprint.graph_terms(self.served, phase, buckets), self.factors)
        if phase == "prompt" and not self.served.release.v1:
            return float(graphs.sum())  # the fork's profile run took the workspace before the cache was sized
        workspaces = footprint.scaled(footprint.workspace_terms(self.served, phase, buckets), self.factors)
        held = footprint.loading_workspace_gib(self.served)
        return float(graphs.sum() + workspaces.max(initial=held) - held)
