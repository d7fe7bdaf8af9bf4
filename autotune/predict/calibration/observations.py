"""Setting a measured result beside the engine model's account of the same start."""

from dataclasses import replace

from autotune.core.candidate import PHASES, Candidate
from autotune.core.result import Result
from autotune.core.trial_job import Observation
from autotune.core.units import GIB
from autotune.engine.bucketing.plan import BucketPlan, plan_buckets
from autotune.engine.flags import flag_value
from autotune.engine.memory import split_memory
from autotune.predict.calibration.measured_load import MeasuredLoad
from autotune.predict.calibration.measured_start import MeasuredStart
from autotune.predict.cost.served_model import ServedModel
from autotune.predict.cost.startup import warmup_work
from autotune.predict.predictor import Predictor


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
    free_gib = free_gib or _free_gib(candidate, prices.served, result)
    if free_gib:
        reserve = split_memory(candidate, free_gib, prices.served.block_bytes)[0].graph_reserve
    else:
        reserve = predictor.memory(candidate).graph_reserve
    reserve = result.memory.graph_reserve or reserve or 0.0
    work = warmup_work(as_logged, prices.served, prices.factors, reserve)
    return MeasuredStart(number, work, result, free_gib, as_logged, reserve), plan


def measured_loads(number: int, plan: BucketPlan, observation: Observation) -> list[MeasuredLoad]:
    return [
        MeasuredLoad(number, plan, trial_load, point)
        for trial_load, point in zip(observation.trial_loads, observation.result.loads, strict=False)
        if point.source == "measured" and point.output_tokens_per_second > 0
    ]


def _free_gib(candidate: Candidate, served: ServedModel, result: Result) -> float | None:
    """The free memory from which the engine gets the measured number of blocks."""
    share = split_memory(candidate, 1.0, served.block_bytes)[0].kv_cache
    overridden = flag_value(candidate.settings.extra_args, "--num-gpu-blocks-override")
    if not result.kv_blocks or result.source_of("kv_blocks") != "measured" or overridden or not share:
        return None
    blocks = result.kv_blocks + served.release.dummy_blocks + 0.5  # the engine rounds down
    return blocks * served.block_bytes / GIB / share
