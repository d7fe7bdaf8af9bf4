"""What warm-up's progress lines say of single buckets.

A start's totals cannot tell a bucket's fixed price from the part that grows with its size. The time
and the free memory from one line to the next can.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from autotune.core.candidate import PHASES, Bucket, Phase
from autotune.core.result import WarmupMark
from autotune.core.traffic import Floats, Ints
from autotune.engine.plan import as_array, as_buckets
from autotune.logs.passes import phase_of
from autotune.predict import footprint, warmup
from autotune.predict.fitting import Figure
from autotune.predict.startup import WarmupWork

_SIZE_GROUPS = 3
_ROUNDING_SECONDS = 0.4  # the deviation of a difference between two whole seconds
_ROUNDING_GIB = 0.004  # and between two figures of four digits
_MISFIT = 0.03  # single buckets follow the model less closely than their sum

Step = tuple[Bucket, WarmupMark, WarmupMark]


def time_figures(start: int, work: WarmupWork, marks: Sequence[WarmupMark]) -> Iterator[Figure]:
    for phase in PHASES:
        seconds: dict[Bucket, dict[str, float]] = defaultdict(dict)
        first = None
        for bucket, begun, ended in _steps(work, phase, marks):
            if begun.seconds is not None and ended.seconds is not None and ended.seconds >= begun.seconds:
                first = bucket if begun.index == 1 and not seconds else first
                seconds[bucket][begun.label] = ended.seconds - begun.seconds
        # The fork passes over a bucket twice: to compile it, and to capture its graph.
        passes = 2 if work.deployment.release.family == "A" and work.deployment.mode == "lazy" else 1
        whole = {bucket: sum(each.values()) for bucket, each in seconds.items() if len(each) == passes}
        if first is not None and first in whole:
            terms = _summed(warmup.bucket_terms(work.deployment, phase, as_array([first])))
            terms["first_bucket"] = warmup.first_bucket_seconds(work.deployment)
            yield _figure(start, whole.pop(first), terms, _ROUNDING_SECONDS)
        for buckets, total in _groups(whole):
            terms = _summed(warmup.bucket_terms(work.deployment, phase, buckets))
            yield _figure(start, total, terms, _ROUNDING_SECONDS * math.sqrt(len(buckets)))


def memory_figures(start: int, work: WarmupWork, marks: Sequence[WarmupMark]) -> Iterator[Figure]:
    if work.deployment.mode != "lazy":
        return
    for phase in PHASES:
        taken = {
            bucket: begun.free_gib - ended.free_gib
            for bucket, begun, ended in _steps(work, phase, marks)
            # The first bucket also takes the workspace.
            if begun.label.startswith("Graph") and begun.index > 1 and begun.free_gib and ended.free_gib
        }
        for buckets, total in _groups(taken):
            terms = _summed(footprint.graph_terms(work.deployment, phase, buckets))
            yield _figure(start, max(total, 0.0), terms, _ROUNDING_GIB * math.sqrt(len(buckets)))


def _steps(work: WarmupWork, phase: Phase, marks: Sequence[WarmupMark]) -> Iterator[Step]:
    """Each bucket whose own line and the next one are both there."""
    descending = sorted(as_buckets(work.buckets[phase]), reverse=True)  # a progress bar names no bucket
    for begun, ended in pairwise(marks):
        if phase_of(begun.label) != phase or (ended.label, ended.index) != (begun.label, begun.index + 1):
            continue
        if begun.bucket:
            yield begun.bucket, begun, ended
        elif 1 <= begun.index <= begun.total == len(descending):
            yield descending[begun.index - 1], begun, ended


def _groups(by_bucket: dict[Bucket, float]) -> Iterator[tuple[Ints, float]]:
    """Buckets of like size, summed, because one bucket's figure is mostly rounding."""
    if not by_bucket:
        return
    buckets, values = as_array(list(by_bucket)), np.array(list(by_bucket.values()))
    for like_tokens in np.array_split(np.argsort(buckets[:, 0] * buckets[:, 1], kind="stable"), _SIZE_GROUPS):
        for group in np.array_split(like_tokens[np.argsort(buckets[like_tokens, 2], kind="stable")], 2):
            if len(group):
                yield buckets[group], float(values[group].sum())


def _summed(terms: dict[str, Floats]) -> dict[str, float]:
    return {name: float(each.sum()) for name, each in terms.items()}


def _figure(start: int, measured: float, terms: dict[str, float], rounding: float) -> Figure:
    noise = _MISFIT + rounding / (measured + rounding)
    return Figure(start, measured, lambda factors: factors.total(terms), noise, rounding)
