"""Speed, from what `vllm bench latency`, `throughput` or `serve` saved or printed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.result import LoadPoint, Percentiles
from autotune.core.traffic import Ints, Load, TrialLoad, Workload
from autotune.engine.bucketing.plan import BucketPlan
from autotune.predict.calibration.data import CalibrationData, is_same_model
from autotune.predict.calibration.measured_load import MeasuredLoad
from autotune.predict.predictor import Predictor
from autotune.workload.select import sample

Figures = Mapping[str, Any]
_MOST_REQUESTS = 1_000_000  # with the next, bounds the replay of a damaged result
_MOST_TOKENS = 2**24
_LENGTH_TOLERANCE = 0.1  # a guess: the benchmark drew other requests of the same workload


class _UnusableError(Exception):
    """Why a benchmark result teaches nothing, as the end of a sentence."""


def learn_from_benchmark(
    data: CalibrationData,
    name: str,
    figures: Figures,
    predictor: Predictor,
    candidate: Candidate,
    plan: BucketPlan | None = None,
) -> None:
    """A result holds no server config: without a `plan` from a log, it is taken to be `candidate`."""
    readers = {"completed": _serve, "requests_per_second": _throughput, "avg_latency": _latency}
    reader = next((reader for key, reader in readers.items() if key in figures), None)
    if reader is None:
        return
    try:
        if is_same_model(figures.get("model_id"), predictor.model) is False:
            raise _UnusableError(f"it is for the model {figures['model_id']}, not {predictor.model.name}")
        trial_load, point = reader(figures, predictor)
        ran_on = plan or predictor.plan(candidate)
        longest = int((trial_load.workload.prompt_tokens + trial_load.workload.output_tokens).max())
        if longest > ran_on.candidate.settings.max_model_len:
            raise _UnusableError(f"it has a request of {longest} tokens. Give the server's --max-model-len")
    except _UnusableError as error:
        text = f"Speed was not calibrated from {name}: {error}."
        data.notes.append(Message("speed_not_calibrated", text, source=name, reason=str(error)))
        return
    data.loads.append(MeasuredLoad(data.next_start, ran_on, trial_load, point))
    assumed = (
        [] if plan else ["It is taken to have run on this model and device, with the settings given here."]
    )
    data.note_used(name, f"speed ({point.requests} requests, {trial_load.load})", *assumed)


def _number(figures: Figures, key: str) -> float | None:
    try:
        value = float(figures[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return value if 1e-9 < value < 1e15 else None


def _required(figures: Figures, key: str) -> float:
    if (value := _number(figures, key)) is None:
        raise _UnusableError(f"it has no {key} above 0")
    return value


def _point(trial_load: TrialLoad, seconds: float, **more: Any) -> LoadPoint:
    tokens = int(trial_load.workload.output_tokens.sum())
    return LoadPoint(
        load=trial_load.load,
        source="measured",
        requests=len(trial_load.workload),
        output_tokens_per_second=tokens / seconds,
        **more,
    )


def _latency(figures: Figures, predictor: Predictor) -> tuple[TrialLoad, LoadPoint]:
    if predictor.workload.batch_size is None:
        raise _UnusableError(
            "a latency result holds no shape. Give its --input-len, --output-len and --batch-size"
        )
    trial_load, average = TrialLoad(Load(), predictor.workload), _required(figures, "avg_latency")
    listed = figures.get("latencies")
    each = [_required({"latency": value}, "latency") for value in listed] if isinstance(listed, list) else []
    # A compile in one iteration inflates the average, and not the median.
    typical = _number(figures, "p50_latency") or average
    return trial_load, _point(trial_load, average, iteration_seconds=tuple(each) or (typical,))


def _throughput(figures: Figures, predictor: Predictor) -> tuple[TrialLoad, LoadPoint]:
    """It counts prompt and output tokens together, so the workload must tell them apart."""
    per_request = _required(figures, "tokens_per_second") / _required(figures, "requests_per_second")
    count = _count(_number(figures, "num_requests") or len(predictor.workload))
    drawn = sample(predictor.workload, count, predictor.seed)
    prompts, outputs = np.resize(drawn.prompt_tokens, count), np.resize(drawn.output_tokens, count)
    if not math.isclose(per_request, float((prompts + outputs).mean()), rel_tol=_LENGTH_TOLERANCE):
        raise _UnusableError(
            f"its requests have {per_request:.0f} tokens on average, unlike the workload's. "
            "Give its --input-len and --output-len"
        )
    trial_load = TrialLoad(Load(), Workload("benchmark", prompts, outputs))
    return trial_load, _point(trial_load, count / _required(figures, "requests_per_second"))


def _serve(figures: Figures, _: Predictor) -> tuple[TrialLoad, LoadPoint]:
    count = _count(_required(figures, "completed"))
    if failed := _number(figures, "failed") or max(0, (_number(figures, "num_prompts") or 0) - count):
        raise _UnusableError(f"{failed:g} of its requests failed")
    workload = Workload(
        "benchmark",
        _lengths(figures, "input_lens", "total_input_tokens", count),
        _lengths(figures, "output_lens", "total_output_tokens", count),
    )
    seconds = int(workload.output_tokens.sum()) / _required(figures, "output_throughput")
    trial_load = TrialLoad(_load(figures, workload, seconds), workload)
    return trial_load, _point(
        trial_load, seconds, ttft_ms=_mean(figures, "ttft"), tpot_ms=_mean(figures, "tpot")
    )


def _count(requests: float) -> int:
    if not 1 <= requests <= _MOST_REQUESTS:
        raise InputError(
            f"The benchmark result has {requests:g} requests.", f"Give one with at most {_MOST_REQUESTS:,}."
        )
    return int(requests)


def _lengths(figures: Figures, each_key: str, total_key: str, count: int) -> Ints:
    """Each request's, from --save-detailed, or else the mean for all."""
    each = figures.get(each_key)
    if (
        isinstance(each, list)
        and len(each) == count
        and all(isinstance(n, int) and 0 < n < _MOST_TOKENS for n in each)
    ):
        return np.array(each, dtype=np.int64)
    return np.full(
        count, min(_MOST_TOKENS, max(1, round(_required(figures, total_key) / count))), dtype=np.int64
    )


def _load(figures: Figures, workload: Workload, seconds: float) -> Load:
    rate, limit = _number(figures, "request_rate"), _number(figures, "max_concurrency")
    if rate and (not limit or len(workload) / seconds > 0.8 * rate):  # the limit seldom held it back; a guess
        return Load(kind="rate", value=rate)
    if limit:
        return Load(kind="concurrency", value=max(1, round(min(limit, len(workload)))))
    if "max_concurrency" in figures:
        return Load()
    # Older results do not state their load. By Little's law, it is the rate times the time in flight.
    tpot = _number(figures, "mean_tpot_ms") or 0.0
    in_flight_ms = _required(figures, "mean_ttft_ms") + tpot * (workload.output_tokens.mean() - 1)
    return Load(
        kind="concurrency", value=max(1, round(len(workload) * min(1, in_flight_ms / 1000 / seconds)))
    )


def _mean(figures: Figures, metric: str) -> Percentiles | None:
    """The calibration reads only the mean."""
    mean = _number(figures, f"mean_{metric}_ms")
    return Percentiles(mean=mean, p50=mean, p90=mean, p99=mean) if mean else None
