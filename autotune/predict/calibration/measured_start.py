"""What an engine start says of warm-up time, launch time, cache size and graph memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from autotune.core.candidate import PHASES, Candidate
from autotune.core.result import Result
from autotune.core.units import GIB
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.memory import blocks_override, split_memory
from autotune.predict.calibration.factors import Factors, Group
from autotune.predict.calibration.fitting import Measurement, Prior
from autotune.predict.calibration.warmup_marks import memory_figures, time_figures
from autotune.predict.cost import footprint
from autotune.predict.cost.cache_size import free_gib
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.startup import WarmupWork, launch_seconds, warmup_work
from autotune.predict.cost.warmup import band_names
from autotune.predict.predictor import Predictor

_BANDS = [band_names(term) for term in ("prompt_size", "prompt_context", "decode_size")]
# Every deviation and noise in this file is a guess; benchmarks/calibration.py shows how they do.
PRIORS: dict[Group, Prior] = {
    "warmup": Prior(
        level=1.0,
        terms={
            "fixed_warmup": 1.0,
            "sampler": 0.7,
            "first_bucket": 1.5,
            "prompt_bucket": 0.5,
            "decode_bucket": 0.5,
            "decode_batch": 1.0,
            "prompt_capture": 0.7,
            "prompt_capture_size": 1.0,
            "decode_capture": 0.7,
            **{name: 0.7 for family in _BANDS for name in family},
        },
        start_noise=0.02,
        families=_BANDS,
    ),
    "launch": Prior(level=1.0, terms={"launch": 0.1}, start_noise=0.05),
    "cache": Prior(level=0.0, terms={"device_memory": 0.02, "weights": 0.1, "profile": 0.7}, start_noise=0.0),
    "graphs": Prior(
        level=0.8,
        terms={
            "prompt_workspace": 0.7,
            "context_workspace": 1.0,
            "decode_workspace": 1.0,
            "prompt_graph": 2.0,
            "prompt_graph_size": 2.0,
            "decode_graph": 2.0,
            "decode_graph_size": 2.0,
            "decode_graph_blocks": 2.0,
            "compile_peak": 1.5,
            "lazy_decode_workspace": 3.0,
            "prompt_bypassed": 3.0,
        },
        start_noise=0.01,
    ),
}
_LOGGED_SECONDS = 1.0  # logs give whole seconds
_NEGLIGIBLE_GIB = 0.02  # a guess: less than this decides no pick


@dataclass(frozen=True)
class MeasuredStart:
    number: int
    work: WarmupWork
    result: Result
    free_gib: float | None  # after the weights and the profile run
    plan: BucketPlan  # with the buckets that the log lists
    reserve_gib: float

    def under(self, factors: Factors) -> "MeasuredStart":
        """The graphs' sizes decide which of them the fork's budget held."""
        return replace(self, work=warmup_work(self.plan, self.work.served, factors, self.reserve_gib))

    def figures(self, group: Group) -> list[Measurement]:
        source = {
            "warmup": self._warmup,
            "launch": self._launch,
            "cache": self._cache,
            "graphs": self._graphs,
        }
        return list(source[group]())

    def _known(self, name: str) -> float | None:
        value: float | None = getattr(self.result, name)
        return (
            value if value is not None and value >= 0 and self.result.source_of(name) == "measured" else None
        )

    @property
    def _warmed(self) -> bool:
        return bool(len(self.work.buckets["prompt"]) or len(self.work.buckets["decode"]))

    def _warmup(self) -> Iterator[Measurement]:
        total = self._known("warmup_seconds")
        if not total or not self._warmed:
            return
        yield Measurement(self.number, total, self.work.seconds, 0.01, _LOGGED_SECONDS)
        yield from time_figures(self.number, self.work, self.result.warmup_marks)
        prompt, decode = self._known("prompt_warmup_seconds"), self._known("decode_warmup_seconds")
        if prompt is not None and decode is not None and prompt + decode <= total + 2 * _LOGGED_SECONDS:
            for part, seconds in (
                ("prompt", prompt),
                ("decode", decode),
                ("shared", total - prompt - decode),
            ):
                noise = 0.02 + _LOGGED_SECONDS / max(seconds, _LOGGED_SECONDS)
                predict = partial(self.work.part_seconds, part)
                yield Measurement(self.number, max(seconds, 0.0), predict, noise, _LOGGED_SECONDS)

    def _launch(self) -> Iterator[Measurement]:
        whole = self._known("startup_seconds")
        warm = self._known("warmup_seconds") if self._warmed else 0.0
        if whole is not None and warm is not None and whole > warm:
            yield Measurement(self.number, whole - warm, partial(launch_seconds, self.work.served), 0.05)

    def _cache(self) -> Iterator[Measurement]:
        served, memory = self.work.served, self.result.memory
        if not self.free_gib or self.free_gib <= 0:
            return

        def free(factors: Factors) -> float:
            return max(1e-3, free_gib(served, factors, self.work.profiled_tokens))

        yield Measurement(self.number, self.free_gib, free, 0.0005)
        if memory.weights and memory.weights > 0:
            yield Measurement(self.number, memory.weights, partial(footprint.weights_gib, served), 0.002)
        if memory.total and memory.total > 0:
            yield Measurement(self.number, memory.total, partial(footprint.total_gib, served), 0.002)

    def _graphs(self) -> Iterator[Measurement]:
        total, memory = self._known("graph_memory_gib"), self.result.memory
        if total is None or not self._warmed:
            return
        yield from memory_figures(self.number, self.work, self.result.warmup_marks)
        for part, gib in (
            ("total", total),
            ("prompt", memory.prompt_graphs),
            ("decode", memory.decode_graphs),
        ):
            if gib is not None:
                yield Measurement(
                    self.number, max(gib, 0.0), partial(self._graph_gib, part), 0.02, _NEGLIGIBLE_GIB
                )
        if self.free_gib and memory.kv_cache and (room := self.free_gib - memory.kv_cache) > total:
            # The start succeeded, so its peak was below the room, with some to spare.
            limit = max(total, 0.95 * room)
            yield Measurement(
                self.number, limit, lambda f: max(limit, self.work.startup(f, room).peak_memory_gib), 0.01
            )

    def _graph_gib(self, part: str, factors: Factors) -> float:
        gib: float = getattr(self.work.memory(factors), part)
        return gib


def measured_start(
    number: int, predictor: Predictor, candidate: Candidate, result: Result, free_gib: float | None = None
) -> tuple[MeasuredStart, BucketPlan]:
    """The measured cache size and the logged buckets are trusted over the computed ones."""
    prices = predictor.prices(candidate)
    plan = plan_buckets(candidate, result.kv_blocks or predictor.kv_blocks(candidate))
    logged = {phase: listed for phase in PHASES if (listed := getattr(result.bucket_lists, phase, None))}
    as_logged = replace(
        plan, prompt=logged.get("prompt", plan.prompt), decode=logged.get("decode", plan.decode)
    )
    free_gib = free_gib or _implied_free_gib(candidate, prices.served, result)
    if free_gib:
        reserve = split_memory(candidate, free_gib, prices.served.pool)[0].graph_reserve
    else:
        reserve = predictor.memory(candidate).graph_reserve
    reserve = result.memory.graph_reserve or reserve or 0.0
    work = warmup_work(as_logged, prices.served, prices.factors, reserve)
    return MeasuredStart(number, work, result, free_gib, as_logged, reserve), plan


def _implied_free_gib(candidate: Candidate, served: ServedModel, result: Result) -> float | None:
    """The free memory from which the engine gets the measured number of blocks."""
    share = split_memory(candidate, 1.0, served.pool)[0].kv_cache
    if (
        not result.kv_blocks
        or result.source_of("kv_blocks") != "measured"
        or blocks_override(candidate.settings)
        or not share
        or not served.block_bytes
    ):
        return None
    blocks = result.kv_blocks + 0.5  # the engine rounds down
    return (blocks * served.block_bytes + served.pool.dummy_bytes) / GIB / share
