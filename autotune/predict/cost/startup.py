"""What one engine start warms and captures, and what that costs in time and memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autotune.core.candidate import PHASES, Phase
from autotune.core.traffic import Floats, Ints
from autotune.engine.bucketing.plan import BucketPlan, as_array, as_buckets
from autotune.engine.memory import captured_graphs, profile_shape
from autotune.predict.calibration.factors import Factors
from autotune.predict.cost import footprint, warmup
from autotune.predict.cost.forward_times import forward_seconds
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.speed import speed_law

# Published logs take 20 to 45 s from the first line to loaded weights, for 15 to 35 GiB.
_LAUNCH_SECONDS = 20.0
_LOAD_SECONDS_PER_GIB = 0.5
# Of a lazy decode's workspace. Were all of it hidden in the prompts', no calibration could find its size.
_UNSHARED = 0.1
_VALIDATED = ("llama4", "gemma4", "qwen3_moe", "qwen3_5_moe", "qwen3_next")  # the plugin's list


class Startup(NamedTuple):
    warmup_seconds: float
    startup_seconds: float
    graph_memory_gib: float
    peak_memory_gib: float
    fits: bool


class GraphMemory(NamedTuple):
    """In GiB, as the engine logs them."""

    prompt: float
    decode: float
    total: float
    workspace: float  # the part of `total` that is not graphs


@dataclass(frozen=True, eq=False)
class WarmupWork:
    served: ServedModel
    buckets: dict[Phase, Ints]
    graphs: dict[Phase, Ints]  # those of `buckets` that keep memory of their own
    profiled_tokens: int

    @cached_property
    def terms(self) -> dict[str, dict[str, float]]:
        """Seconds by factor, for each phase and for what they share."""
        batch_sizes = len(set(self.buckets["decode"][:, 0].tolist()))
        terms: dict[str, dict[str, float]] = {"shared": {}}
        if batch_sizes or len(self.buckets["prompt"]):
            terms["shared"] = warmup.shared_terms(self.served, batch_sizes)
            terms["shared"]["fixed_warmup"] += self._validation_seconds()
        for phase in PHASES:
            terms[phase] = warmup.phase_terms(self.served, phase, self.buckets[phase], self.graphs[phase])
        return terms

    def _validation_seconds(self) -> float:
        """Some models end warm-up by really running each prompt bucket of the largest query."""
        served, prompts = self.served, self.buckets["prompt"]
        if not served.release.v1 or served.layout.pooling or served.model.model_type not in _VALIDATED:
            return 0.0
        largest = prompts[prompts[:, 1] == prompts[:, 1].max(initial=0)]
        seconds = forward_seconds(served, speed_law(served, Factors()), "prompt", largest)
        return float(seconds.sum())

    def part_seconds(self, part: str, factors: Factors) -> float:
        return factors.total(self.terms[part])

    def seconds(self, factors: Factors) -> float:
        return sum(self.part_seconds(part, factors) for part in self.terms)

    @cached_property
    def _kept(self) -> dict[Phase, dict[str, float]]:
        return {
            phase: warmup.summed(footprint.graph_terms(self.served, phase, self.graphs[phase]))
            for phase in PHASES
        }

    @cached_property
    def _workspaces(self) -> dict[Phase, dict[str, Floats]]:
        return {phase: footprint.workspace_terms(self.served, phase, self.buckets[phase]) for phase in PHASES}

    def memory(self, factors: Factors) -> GraphMemory:
        """Prompts are warmed first, and decodes pay only for the workspace that they add."""
        prompt, decode = (factors.total(self._kept[phase]) for phase in PHASES)
        if self.profiled_tokens:
            held, first = footprint.profile_gib(self.served, factors, self.profiled_tokens), 0.0
        else:
            loaded = footprint.loading_workspace_gib(self.served)
            held = max(loaded, self._largest_workspace("prompt", factors))
            first = held - loaded
        decodes = self._largest_workspace("decode", factors)
        second = max(decodes - held, _UNSHARED * decodes if self.served.lazy_plugin else 0.0)
        total = prompt + decode + first + second
        if self.served.release.captures_in_second_pass:  # the first takes the workspace, before any graph
            return GraphMemory(prompt, decode, total, first + second)
        return GraphMemory(prompt + first, decode + second, total, first + second)

    def _largest_workspace(self, phase: Phase, factors: Factors) -> float:
        return float(footprint.scaled(self._workspaces[phase], factors).max(initial=0.0))

    def startup(self, factors: Factors, room_gib: float) -> Startup:
        seconds, memory = self.seconds(factors), self.memory(factors)
        peak = memory.total + memory.workspace * (footprint.peak_multiple(factors) - 1)
        if self.served.lazy_plugin:
            serving = footprint.serving_gib(self.served, self.buckets["decode"])
            peak = max(peak, memory.total - memory.workspace + serving)
        return Startup(
            seconds, seconds + launch_seconds(self.served, factors), memory.total, peak, peak <= room_gib
        )


def launch_seconds(served: ServedModel, factors: Factors) -> float:
    """From the launch to readiness, less the warm-up."""
    loading = _LOAD_SECONDS_PER_GIB * footprint.weights_gib(served, Factors())
    return (_LAUNCH_SECONDS + loading) * factors["launch"]


def warmup_work(plan: BucketPlan, served: ServedModel, factors: Factors, reserve_gib: float) -> WarmupWork:
    """Every listed bucket costs a dummy step, also where that step lands on another bucket."""
    buckets = {phase: plan.buckets(phase)[: None if plan.warms_buckets else 0] for phase in PHASES}
    batch, query, _ = profile_shape(plan) or (0, 0, 0)
    work = WarmupWork(served, buckets, buckets, batch * query)
    if served.mode == "compiled":
        return work
    if served.mode == "eager":
        return WarmupWork(served, buckets, {phase: as_array([]) for phase in PHASES}, batch * query)
    if plan.release.graph_prompt_ratio is None:
        return work  # no budget
    memory = work.memory(factors)
    budget = reserve_gib - memory.workspace
    if memory.prompt + memory.decode < budget / 4:
        return work
    return WarmupWork(served, buckets, _within_budget(plan, served, factors, budget), batch * query)


def _within_budget(
    plan: BucketPlan, served: ServedModel, factors: Factors, budget: float
) -> dict[Phase, Ints]:
    sizes = {}
    for phase in PHASES:
        listed = plan.buckets(phase)
        gib = footprint.scaled(footprint.graph_terms(served, phase, listed), factors)
        sizes[phase] = dict(zip(as_buckets(listed), np.asarray(gib).tolist(), strict=True))
    captured = captured_graphs(plan, budget, lambda phase, bucket: sizes[phase][bucket])
    return {phase: as_array(list(captured[phase])) for phase in PHASES}
