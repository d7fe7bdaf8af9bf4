"""Prompt lengths that land in chosen buckets, when they are sent alone."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from autotune.core.traffic import Ints, Load
from autotune.engine.bucketing.plan import BucketPlan, as_buckets
from autotune.measure.benchmarks.stress import longest_request
from autotune.predict.predictor import Predictor
from autotune.predict.replay.run import replay
from autotune.workload.fixed import fixed_workload

T = TypeVar("T")
_MOST_QUERIES, _MOST_CONTEXTS, _QUERIES_PER_CONTEXT = 64, 8, 3


class PromptProbe(NamedTuple):
    """The shape takes as long as a prompt of `tokens` does, less one of `before`."""

    shape: tuple[int, ...]
    tokens: int
    before: int  # the chunks before the last: that is how a context is reached without the prefix cache


def prompt_probes(predictor: Predictor, plan: BucketPlan) -> tuple[list[PromptProbe], list[PromptProbe]]:
    """Those without a context, and those with one. Any first part of either spans the whole range."""
    longest = longest_request(plan) - 1
    queries = sorted({query for _, query, _ in plan.prompt})
    fresh = [
        _last_chunk(predictor, plan, min(query, longest)) for query in coarse_first(queries)[:_MOST_QUERIES]
    ]
    chunks = _chunks(predictor, plan, longest)
    starts = np.cumsum(chunks[:-1, 1]).tolist()
    by_context = dict(
        reversed(list(zip(plan.pad("prompt", chunks[1:])[0][:, 2].tolist(), starts, strict=True)))
    )
    rows = []
    for start in coarse_first(sorted(by_context.values()))[:_MOST_CONTEXTS]:
        room = min(longest - start, int(chunks[0, 1]))
        fitting = sorted({min(query, room) for query in queries}, reverse=True)
        wanted = dict.fromkeys(
            fitting[turn * len(fitting) // _QUERIES_PER_CONTEXT] for turn in range(_QUERIES_PER_CONTEXT)
        )
        rows.append([_last_chunk(predictor, plan, start + query) for query in wanted])
    by_shape: dict[tuple[int, ...], PromptProbe] = {}
    for probe in filter(None, chain(fresh, *zip_longest(*rows))):
        by_shape.setdefault(probe.shape, probe)
    found = by_shape.values()
    return [probe for probe in found if not probe.before], [probe for probe in found if probe.before]


def coarse_first(values: Sequence[T]) -> list[T]:
    """Both ends, then the middle, then the middles of the halves."""

    def order() -> Iterator[int]:
        yield from (0, len(values) - 1)
        for depth in range(1, len(values).bit_length() + 1):
            yield from (odd * (len(values) - 1) >> depth for odd in range(1, 2**depth, 2))

    return [values[index] for index in dict.fromkeys(order())] if values else []


def _last_chunk(predictor: Predictor, plan: BucketPlan, tokens: int) -> PromptProbe | None:
    """None if any chunk would compile on a server that has warmed up."""
    chunks = _chunks(predictor, plan, tokens)
    padded, warmed = plan.pad("prompt", chunks)
    if not (warmed if plan.warms_buckets else plan.listed["prompt"].holds(padded)).all():
        return None
    return PromptProbe(as_buckets(padded)[-1], tokens, tokens - int(chunks[-1, 1]))


def _chunks(predictor: Predictor, plan: BucketPlan, tokens: int) -> Ints:
    """The unpadded forwards of one prompt, in order. The replay knows how each family's are cut."""
    seen = replay(fixed_workload(tokens, 1, 1), plan, predictor.law(plan.candidate), Load()).traffic.prompt
    shapes = np.repeat(seen.shapes, seen.counts.astype(np.int64), axis=0)
    return shapes[np.lexsort((-shapes[:, 1], shapes[:, 2]))]
