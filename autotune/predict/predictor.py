"""The predicting evaluator: a candidate's buckets, replayed traffic and priced start-up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from autotune.core.candidate import Candidate, Phase
from autotune.core.errors import InputError
from autotune.core.messages.finding import Finding, finding
from autotune.core.model.shape import ModelShape
from autotune.core.result import BucketLists, Interval, LoadPoint, Memory, Result, Status
from autotune.core.traffic import Ints, Load, TrialLoad, Workload
from autotune.core.units import format_gib
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.memory import states_cache_size
from autotune.engine.settings import engine_args
from autotune.engine.variables import GRAPH_RESERVE
from autotune.predict.calibration.busy_time import busy_time
from autotune.predict.calibration.factors import Calibration, Factors, Fit, Group
from autotune.predict.cost.cache_size import Cache, DoesNotFitError, size_cache
from autotune.predict.cost.caveats import caveats_for
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.cost.prices import BucketPrices
from autotune.predict.cost.served_model import ServedModel, served_model
from autotune.predict.cost.speed import slowed
from autotune.predict.cost.startup import Startup, WarmupWork, warmup_work
from autotune.predict.cost.uncertainty import Uncertainty
from autotune.predict.cost.warmup import cached_share
from autotune.predict.replay.run import Replay, replay
from autotune.workload.select import within_length

_FULL = Load()
_MOST_UNWARMED_LISTED = 200
_THROUGHPUT = "output_tokens_per_second"


@dataclass(eq=False)
class Predictor:
    """Only `evaluate` turns a candidate that cannot start into a status. The rest raise `InputError`."""

    model: ModelShape
    workload: Workload
    load: Load = _FULL
    calibration: Calibration | None = None
    seed: int = 0
    _prices: dict[ServedModel, BucketPrices] = field(default_factory=dict, init=False, repr=False)
    _last_prices: tuple[Candidate, BucketPrices] | None = field(default=None, init=False, repr=False)
    _last_cache: tuple[Candidate, Cache] | None = field(default=None, init=False, repr=False)

    def with_calibration(self, calibration: Calibration | None) -> "Predictor":
        return Predictor(self.model, self.workload, self.load, calibration, self.seed)

    def fits_for(self, served: ServedModel) -> dict[Group, Fit]:
        """The calibration's, where it was made for this served model."""
        if self.calibration is None or self.calibration.differences(served.scope):
            return {}
        return self.calibration.usable_fits

    def is_calibrated(self, candidate: Candidate, group: Group) -> bool:
        return group in self.fits_for(self.prices(candidate).served)

    def prices(self, candidate: Candidate) -> BucketPrices:
        last = self._last_prices  # scoring one candidate asks several times
        if last is None or last[0] is not candidate:
            served = served_model(candidate, self.model)
            if served not in self._prices:
                self._prices[served] = BucketPrices(served, Factors.of(self.fits_for(served)))
            last = self._last_prices = candidate, self._prices[served]
        return last[1]

    def law(self, candidate: Candidate) -> SpeedLaw:
        return self.prices(candidate).law

    def cache(self, candidate: Candidate) -> Cache:
        last = self._last_cache  # the search asks for a plan and then for its start-up
        if last is None or last[0] is not candidate:
            prices = self.prices(candidate)
            last = self._last_cache = candidate, size_cache(candidate, prices.served, prices.factors)
        return last[1]

    def kv_blocks(self, candidate: Candidate) -> int:
        return self.cache(candidate).blocks

    def memory(self, candidate: Candidate) -> Memory:
        return self.cache(candidate).memory

    def plan(self, candidate: Candidate) -> BucketPlan:
        return plan_buckets(candidate, self.kv_blocks(candidate))

    def startup(self, plan: BucketPlan) -> Startup:
        factors = self.prices(plan.candidate).factors
        return self._work(plan).startup(factors, self.cache(plan.candidate).room_gib)

    def graphs(self, plan: BucketPlan) -> dict[Phase, Ints]:
        """The buckets that keep memory of their own: in the fork, those that its graph budget holds."""
        return self._work(plan).graphs

    def replay(
        self,
        candidate: Candidate,
        load: Load | None = None,
        workload: Workload | None = None,
        *,
        keep_steps: bool = False,
    ) -> Replay:
        return self._replay(self.plan(candidate), load or self.load, workload or self.workload, keep_steps)

    def load_point(self, candidate: Candidate, trial_load: TrialLoad) -> LoadPoint:
        return self.replay(candidate, trial_load.load, trial_load.workload).point

    def evaluate(self, candidate: Candidate, loads: Sequence[Load] = ()) -> Result:
        stated = Result(source="predicted", env=candidate.env, engine_args=engine_args(candidate.settings))
        try:
            return self._evaluate(stated, self.plan(candidate), loads)
        except InputError as error:
            status: Status = error.status if isinstance(error, DoesNotFitError) else "bad_buckets"
            return stated.but(status=status, error=str(error))

    def _work(self, plan: BucketPlan) -> WarmupWork:
        prices, reserve = self.prices(plan.candidate), self.memory(plan.candidate).graph_reserve
        return warmup_work(plan, prices.served, prices.factors, reserve or 0.0)

    def _replay(self, plan: BucketPlan, load: Load, workload: Workload, keep_steps: bool = False) -> Replay:
        accepted = within_length(workload, plan.candidate.settings.max_model_len)
        return replay(accepted, plan, self.law(plan.candidate), load, seed=self.seed, keep_steps=keep_steps)

    def _evaluate(self, stated: Result, plan: BucketPlan, loads: Sequence[Load]) -> Result:
        candidate, work = plan.candidate, self._work(plan)
        served, factors = work.served, self.prices(candidate).factors
        main = self._replay(plan, self.load, self.workload)
        others = [self._replay(plan, load, self.workload).point for load in loads]
        lengths = self.workload.prompt_tokens + self.workload.output_tokens
        longest = min(int(lengths.max()), candidate.settings.max_model_len)
        result = self._with_startup(stated, plan, work).but(
            output_tokens_per_second=main.point.output_tokens_per_second,
            padding_share=main.padding_share,
            unwarmed_shapes=main.unwarmed,
            unwarmed=tuple(main.unwarmed_list[:_MOST_UNWARMED_LISTED]),
            ttft_ms=main.point.ttft_ms,
            tpot_ms=main.point.tpot_ms,
            loads=(main.point, *others),
            caveats=tuple(caveats_for(candidate, work, self.calibration, longest)),
        )
        uncertainty = Uncertainty(served, factors, self.fits_for(served))
        intervals = uncertainty.intervals(result, work, lambda: busy_time(main, plan, served))
        if states_cache_size(candidate.settings):
            del intervals["kv_blocks"]  # given, not predicted
        if self.load.kind in ("rate", "trace"):
            ratio = intervals[_THROUGHPUT].high / main.point.output_tokens_per_second
            intervals[_THROUGHPUT] = self._paced_range(plan, main.point.output_tokens_per_second, ratio)
        return result.but(intervals=intervals)

    def _paced_range(self, plan: BucketPlan, expected: float, ratio: float) -> Interval:
        """While a clock sends the requests, a slower card loses throughput only if it falls behind."""
        accepted = within_length(self.workload, plan.candidate.settings.max_model_len)
        laws = (slowed(self.law(plan.candidate), each) for each in (ratio, 1 / ratio))
        ends = [replay(accepted, plan, law, self.load, seed=self.seed).point for law in laws]
        speeds = [expected, *(point.output_tokens_per_second for point in ends)]
        return Interval(low=min(speeds), high=max(speeds))

    def _with_startup(self, stated: Result, plan: BucketPlan, work: WarmupWork) -> Result:
        factors, cache = self.prices(plan.candidate).factors, self.cache(plan.candidate)
        startup, graphs = work.startup(factors, cache.room_gib), work.memory(factors)
        saved = startup.warmup_seconds * (1 - cached_share(work.served))
        return stated.but(
            buckets=plan.count,
            bucket_lists=BucketLists(prompt=plan.prompt, decode=plan.decode),
            kv_blocks=plan.kv_blocks,
            warmup_seconds=startup.warmup_seconds,
            prompt_warmup_seconds=work.part_seconds("prompt", factors),
            decode_warmup_seconds=work.part_seconds("decode", factors),
            startup_seconds=startup.startup_seconds,
            warm_restart_seconds=startup.startup_seconds - saved,
            graph_memory_gib=startup.graph_memory_gib,
            memory=cache.memory.but(prompt_graphs=graphs.prompt, decode_graphs=graphs.decode),
            findings=() if startup.fits else (_memory_finding(startup, cache),),
        )


def _memory_finding(startup: Startup, cache: Cache) -> Finding:
    """A finding and not a status: the peak is an estimate, and the other figures still inform."""
    return finding(
        "warmup_may_not_fit",
        f"Warm-up is predicted to need {format_gib(startup.peak_memory_gib)} at its peak, "
        f"and {format_gib(cache.room_gib)} are left beside the KV cache.",
        f"Make the largest buckets smaller (lower --max-num-seqs, --max-model-len or "
        f"--max-num-batched-tokens), or raise {GRAPH_RESERVE}.",
    )
