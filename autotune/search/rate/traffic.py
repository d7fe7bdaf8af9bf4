"""Which requests a rate search replays: enough for a queue to build, few enough to be quick."""

import math
from dataclasses import replace

import numpy as np

from autotune.core.messages.message import Message
from autotune.core.traffic import Prefixes, Workload
from autotune.workload.select import sample

FEWEST_REQUESTS = 2000  # a p99 then rests on 20 of them
_TOKENS_PER_REQUEST = 1000  # a request costs the replay as much as this many more tokens would


def planning_workloads(workload: Workload, effort: float, seed: int) -> tuple[list[Workload], list[Message]]:
    """The workloads on which the targets must hold, and what to tell the user. `effort` is in tokens."""
    each = float((workload.prompt_tokens + workload.output_tokens).mean()) + _TOKENS_PER_REQUEST
    most = max(int(effort / each), FEWEST_REQUESTS // 2)
    workload = replace(workload, batch_size=None) if workload.batch_size else workload
    if len(workload) > most:
        note = f"The rates come from a sample of {most:,} of the workload's {len(workload):,} requests."
        return [sample(workload, most, seed)], [
            Message("workload_sampled", note, sampled=most, requests=len(workload))
        ]
    if 2 * len(workload) > min(FEWEST_REQUESTS, most):
        return [workload], []
    laps = math.ceil(min(FEWEST_REQUESTS, most) / len(workload))
    note = f"The workload is too short for a queue to build, so it was replayed {laps:,} times in a row."
    return [_repeated(workload, laps), workload], [Message("workload_repeated", note, laps=laps)]


def _repeated(workload: Workload, laps: int) -> Workload:
    """Each lap has prefixes of its own, so that repeating adds no cache hits."""
    prefixes = workload.prefixes
    if prefixes is not None:
        lengths = np.tile(np.diff(prefixes.offsets), laps)
        ids = prefixes.ids + (prefixes.ids.max(initial=0) + 1) * np.arange(laps)[:, None]
        prefixes = Prefixes(np.append(0, lengths.cumsum()), ids.ravel(), prefixes.chunk_tokens)
    return replace(
        workload,
        prompt_tokens=np.tile(workload.prompt_tokens, laps),
        output_tokens=np.tile(workload.output_tokens, laps),
        arrival_seconds=None,
        rows=None,
        parts=(),
        prefixes=prefixes,
    )
