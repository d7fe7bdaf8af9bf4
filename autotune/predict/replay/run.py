"""Replay a workload through the scheduler of a plan's release, on a card that follows a speed law."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from autotune.core.errors import InputError
from autotune.core.result import LoadPoint, Percentiles
from autotune.core.traffic import Floats, Ints, Load, Traffic, Workload, is_one_batch
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.variables import is_padding_aware
from autotune.predict.cost.law import SpeedLaw
from autotune.predict.replay.journal import Journal, padded_shape, run_to_end
from autotune.predict.replay.setup import start_engine
from autotune.predict.replay.state import NANOSECONDS, Rows


@dataclass(frozen=True, eq=False)
class Replay:
    point: LoadPoint
    seconds: float  # from the start to the last token
    busy_seconds: float  # without idle time and compile stalls
    fixed_seconds: float  # the part of `busy_seconds` that no bucket changes
    padding_share: float  # of `busy_seconds`
    unwarmed: int  # distinct shapes that compiled under traffic
    stall_seconds: float
    preemptions: int
    peak_decode_blocks: int
    steps: int
    output_tokens: int
    journal: Journal = field(repr=False)
    compiled: Ints = field(repr=False)  # the unwarmed shapes, packed

    @property
    def unwarmed_list(self) -> list[tuple[int, ...]]:
        return [padded_shape(packed) for packed in self.compiled.tolist()]

    @cached_property
    def traffic(self) -> Traffic:
        prompts, decodes, windows = self.journal.shapes()
        return Traffic(prompts, decodes, self.steps, self.output_tokens, self.fixed_seconds, windows)


def replay(
    workload: Workload,
    plan: BucketPlan,
    law: SpeedLaw,
    load: Load,
    *,
    seed: int = 0,
    keep_steps: bool = False,
) -> Replay:
    """One pass over the workload, on an engine that has just finished its warm-up.

    A fixed shape under the full load is one batch of the latency benchmark. Its later iterations
    compile nothing, so there the stalls are reported but not timed.
    """
    one_batch = is_one_batch(workload, load)
    engine = start_engine(
        workload, plan, law._replace(compile=0) if one_batch else law, load, seed, keep_steps
    )
    warmed = engine.device.ready.copy()
    engine, journal = run_to_end(engine, is_v1=plan.release.v1)
    now, requests = engine.queue.now, engine.queue.requests
    unwarmed, tokens = int(now["ready_shapes"]) - len(warmed), int(requests["output"].sum())
    seconds, busy = (
        max(int(now["clock"]), 1) / NANOSECONDS,
        max(int(now["forward_time"] + now["fixed_time"]), 1),
    )
    point = LoadPoint(
        load=load,
        source="predicted",
        requests=len(requests),
        output_tokens_per_second=tokens / seconds,
        requests_per_second=len(requests) / seconds,
        ttft_ms=_percentiles((requests["first_token_at"] - requests["sent_at"]) / 1e6),
        tpot_ms=_percentiles(_tpot_ms(requests)),
        unwarmed_shapes=unwarmed,
        stall_seconds=unwarmed * law.compile,
        preemptions=int(now["preemptions"]),
    )
    return Replay(
        point=point,
        seconds=seconds,
        busy_seconds=busy / NANOSECONDS,
        fixed_seconds=int(now["fixed_time"]) / NANOSECONDS,
        padding_share=int(now["forward_time"] - now["unpadded_time"]) / busy,
        unwarmed=unwarmed,
        stall_seconds=unwarmed * law.compile,
        preemptions=int(now["preemptions"]),
        peak_decode_blocks=int(now["peak_decode_blocks"]),
        steps=int(now["steps"]),
        output_tokens=tokens,
        journal=journal,
        compiled=np.setdiff1d(engine.device.ready[: now["ready_shapes"]], warmed, assume_unique=True),
    )


def shapes_depend_on_buckets(plan: BucketPlan, load: Load) -> bool:
    """If not, one replay's `traffic` holds for every bucket list with the same engine settings."""
    batches_by_bucket = plan.max_prompt_batch > 1 and (plan.release.v1 or is_padding_aware(plan.candidate))
    return load.kind in ("rate", "trace") or batches_by_bucket


def write_steps(replay: Replay, path: str | Path) -> None:
    """One JSON line for each step of a replay that was run with `keep_steps`."""
    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(replay.journal.step_lines())
    except OSError as error:
        raise InputError(
            f"Cannot write the steps to {path}: {error.strerror}.", "Choose another path."
        ) from error


def _tpot_ms(requests: Rows) -> Floats:
    """A request with one output token has no time per token."""
    decoding, gaps = requests["finished_at"] - requests["first_token_at"], requests["output"] - 1
    times: Floats = decoding[gaps > 0] / gaps[gaps > 0] / 1e6
    return times


def _percentiles(values: Floats) -> Percentiles | None:
    if not len(values):
        return None
    p50, p90, p99 = np.percentile(values, (50, 90, 99)).tolist()
    return Percentiles(mean=float(values.mean()), p50=p50, p90=p90, p99=p99)
