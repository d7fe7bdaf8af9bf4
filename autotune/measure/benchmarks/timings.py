"""From the times of answers to a load's figures, defined as `vllm bench serve` defines them."""

from collections.abc import Sequence

import numpy as np

from autotune.core.result import LoadPoint, Percentiles, Source
from autotune.core.traffic import Load
from autotune.measure.benchmarks.client import Answer


def load_point(load: Load, source: Source, answers: Sequence[Answer]) -> LoadPoint:
    seconds = max(answer.last_token for answer in answers) - min(answer.sent for answer in answers)
    return LoadPoint(
        load=load,
        source=source,
        requests=len(answers),
        output_tokens_per_second=sum(answer.output_tokens for answer in answers) / seconds,
        requests_per_second=len(answers) / seconds,
        ttft_ms=_in_milliseconds([answer.first_token - answer.sent for answer in answers]),
        tpot_ms=_in_milliseconds(
            [
                (answer.last_token - answer.first_token) / (answer.output_tokens - 1)
                for answer in answers
                if answer.output_tokens > 1
            ]
        ),
    )


def stall_seconds(answers: Sequence[Answer], token_times: Sequence[float], compiles: int) -> float:
    """A compile stops every stream at once, so each logged one is matched to one of the longest silences.

    A silence counts from the last token, or from when a request next arrived at an idle server.
    """
    if not compiles:
        return 0.0
    times = np.sort(np.asarray(token_times))
    by_arrival = sorted(answers, key=lambda answer: answer.sent)
    sent = np.array([answer.sent for answer in by_arrival])
    busy_until = np.maximum.accumulate([answer.last_token for answer in by_arrival])
    wakes = sent[np.concatenate([[True], sent[1:] >= busy_until[:-1]])]
    latest_wake = wakes[np.searchsorted(wakes, times, side="left").clip(1) - 1]
    silences = times - np.maximum(np.concatenate([[-np.inf], times[:-1]]), latest_wake)
    return float(np.sort(silences)[-compiles:].sum())


def _in_milliseconds(seconds: Sequence[float]) -> Percentiles | None:
    if not any(seconds):  # answers that each came in one piece show no time per token
        return None
    p50, p90, p99 = (np.percentile(seconds, [50, 90, 99]) * 1000).tolist()
    return Percentiles(mean=float(np.mean(seconds)) * 1000, p50=p50, p90=p90, p99=p99)
