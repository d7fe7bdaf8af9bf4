"""The range around each predicted figure. Every range aims to hold at least eight cases in ten."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from autotune.core.result import Interval, Result
from autotune.predict.calibration.busy_time import BusyTime
from autotune.predict.calibration.factors import Factors, Fit, Group, StepTable
from autotune.predict.calibration.fitting import log_spread
from autotune.predict.cost.cache_size import free_gib
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.speed import phase_tables, speed_law
from autotune.predict.cost.startup import WarmupWork, launch_seconds

# Uncalibrated, a figure lies within this ratio of the prediction. See benchmarks/fit_cost_model.py.
THROUGHPUT_RATIO = 1.35
TPOT_RATIO = 1.45
TTFT_RATIO = 2.5
_FEW_MODELS_RATIO = 1.6  # hybrids and windows: their held-out errors are smaller, but rest on one model each
_EXPERTS_RATIO = 2.2  # also taken for all that is beyond the evidence
SMALLEST_FITTED = 6e9  # parameters; the one smaller model was predicted twice too fast
WARMUP_RATIO = 4.0  # judged: published starts take 0.7 to 38 s a bucket
_GRAPH_MEMORY_RATIO = 3.0  # judged, like the warm-up, from a dozen logged starts
_LAZY_GRAPH_MEMORY_RATIO = 10.0  # published prompt graphs take 3 to 76 MiB each
_LAUNCH_RATIO = 2.0  # published launches take 20 to 45 s
_FREE_MEMORY_GIB = 1.0  # a guess at what the runtime holds beside the weights
_WEIGHTS_SHARE = 0.02  # a guess at what a count of parameters misses
# Guesses at what a calibration cannot remove: the model's own form is only so good.
_FLOORS: dict[Group, float] = {"speed": 0.02, "warmup": 0.05, "launch": 0.1, "cache": 0.002, "graphs": 0.05}
# A lazy plugin logs one total a phase, which cannot tell graphs from workspace. From the stand-in's errors.
_LAZY_PLUGIN_GRAPHS_FLOOR = 0.15
_NINE_IN_TEN = 1.645  # standard deviations of a normal distribution


def throughput_ratio(served: ServedModel) -> float:
    """Of an uncalibrated prediction."""
    model = served.model
    beyond = served.mode == "eager" or served.layout.pooling or served.weights.bits < 8
    if model.experts or beyond or model.parameters < SMALLEST_FITTED:
        return _EXPERTS_RATIO
    return _FEW_MODELS_RATIO if model.recurrent or model.local_attention else THROUGHPUT_RATIO


@dataclass(frozen=True)
class Uncertainty:
    served: ServedModel
    factors: Factors
    fits: Mapping[Group, Fit]

    def intervals(
        self, result: Result, work: WarmupWork, busy: Callable[[], BusyTime]
    ) -> dict[str, Interval]:
        """Latency ranges are named like `ttft_ms.p99`."""
        return {**self._of_start(result, work), **self._of_speed(result, busy)}

    def _ratio(self, group: Group, uncalibrated: float, figure: Callable[[Factors], float]) -> float:
        if (fit := self.fits.get(group)) is None:
            return uncalibrated
        one_total = group == "graphs" and self.served.mode == "lazy" and self.served.release.is_plugin
        floor = _LAZY_PLUGIN_GRAPHS_FLOOR if one_total else _FLOORS[group]
        deviation = math.hypot(log_spread(fit, self.factors, figure), fit.scatter, floor)
        return math.exp(_NINE_IN_TEN * deviation)

    def _table_ratio(self, table: StepTable, steps: BusyTime) -> float:
        """Narrow where the steps are at measured shapes. No wider than loads have shown it to be."""
        tables, fit = phase_tables(self.served, table), self.fits["speed"]
        variance = sum(each.variance(steps.buckets[each.phase], steps.counts[each.phase]) for each in tables)
        spread = math.sqrt(variance) / steps.seconds(tables[0].law)
        by_table = math.exp(_NINE_IN_TEN * math.hypot(spread, fit.scatter, _FLOORS["speed"]))
        if fit.factors == table.factors:
            return by_table
        return min(
            by_table, self._ratio("speed", by_table, lambda f: steps.seconds(speed_law(self.served, f)))
        )

    def _of_start(self, result: Result, work: WarmupWork) -> dict[str, Interval]:
        served, launch = self.served, launch_seconds(self.served, self.factors)
        warm = self._ratio("warmup", WARMUP_RATIO, work.seconds)
        loading = _around(launch, self._ratio("launch", _LAUNCH_RATIO, lambda f: launch_seconds(served, f)))
        usual = _LAZY_GRAPH_MEMORY_RATIO if served.mode == "lazy" else _GRAPH_MEMORY_RATIO
        graphs = self._ratio("graphs", usual, lambda factors: work.memory(factors).total)
        memory = _around(result.graph_memory_gib, graphs)
        beside_weights = (result.memory.total or math.inf) - (result.memory.weights or 0.0)
        most = max(result.graph_memory_gib or 0.0, min(memory.high, beside_weights))
        ranges = {"graph_memory_gib": memory.but(high=most)}
        for name in ("warmup_seconds", "prompt_warmup_seconds", "decode_warmup_seconds"):
            ranges[name] = _around(getattr(result, name), warm)
        # The share that a recipe cache saves is never calibrated.
        for name, ratio in (("startup_seconds", warm), ("warm_restart_seconds", WARMUP_RATIO)):
            warming = _around(max(0.0, getattr(result, name) - launch), ratio)
            ranges[name] = Interval(low=loading.low + warming.low, high=loading.high + warming.high)
        blocks = _around(result.kv_blocks, self._cache_ratio(result, work.profiled_tokens))
        return ranges | {"kv_blocks": Interval(low=math.floor(blocks.low), high=math.ceil(blocks.high))}

    def _cache_ratio(self, result: Result, tokens: int) -> float:
        free, unprofiled = (free_gib(self.served, self.factors, count) for count in (tokens, 0))
        margin = _FREE_MEMORY_GIB + _WEIGHTS_SHARE * (result.memory.weights or 0) + (unprofiled - free) / 2
        return self._ratio(
            "cache", 1 + margin / max(free, margin), lambda f: free_gib(self.served, f, tokens)
        )

    def _of_speed(self, result: Result, busy: Callable[[], BusyTime]) -> dict[str, Interval]:
        served = self.served
        speed = throughput_ratio(served)
        if self.factors.table:
            speed = self._table_ratio(self.factors.table, busy())
        elif "speed" in self.fits:
            steps = busy()
            speed = self._ratio("speed", speed, lambda f: steps.seconds(speed_law(served, f)))
        # Latencies stay as many times less certain than throughput as they are in the held-out rows.
        scale = math.log(speed) / math.log(THROUGHPUT_RATIO)
        share = result.padding_share or 0.0
        odds = _around(share / max(1e-9, 1 - share), max(speed, THROUGHPUT_RATIO))
        ranges = {
            "output_tokens_per_second": _around(result.output_tokens_per_second, speed),
            "padding_share": Interval(low=odds.low / (1 + odds.low), high=odds.high / (1 + odds.high)),
        }
        for name, ratio in (("ttft_ms", TTFT_RATIO), ("tpot_ms", TPOT_RATIO)):
            widened = ratio**scale if scale < 1 else ratio * speed / THROUGHPUT_RATIO
            for statistic, value in getattr(result, name) or ():
                ranges[f"{name}.{statistic}"] = _around(value, widened)
        return ranges


def _around(value: float | None, ratio: float) -> Interval:
    return Interval(low=(value or 0.0) / ratio, high=(value or 0.0) * ratio)
