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
from autotune.core.traffic import Ints
from autotune.engine.bucketing.plan import as_array, as_buckets
from autotune.logs.parsing.passes import phase_of
from autotune.predict.calibration.fitting import Measurement
from autotune.predict.cost import footprint, warmup
from autotune.predict.cost.startup import WarmupWork

_SIZE_GROUPS, _CONTEXT_GROUPS = 4, 3  # as many as the prompt bands of cost/warmup.py
_ROUNDING_SECONDS = 0.4  # the deviation of a difference between two whole seconds
_ROUNDING_GIB = 0.004  # and between two figures of four digits
_MISFIT = 0.03  # a guess: single buckets follow the model less closely than their sum

Step = tuple[Bucket, WarmupMark, WarmupMark]


def time_figures(start: int, work: WarmupWork, marks: Sequence[WarmupMark]) -> Iterator[Measurement]:
    served = work.served
    for (phase, captures), steps in _passes(work, marks).items():
        # Early forks pass over the buckets twice: to compile them, and to capture their graphs.
        terms_of = warmup.bucket_terms
        if served.release.captures_in_second_pass and served.mode != "compiled":
            terms_of = warmup.capture_terms if captures else warmup.compile_terms
        seconds = {}
        for bucket, begun, ended in steps:
            if begun.seconds is None or ended.seconds is None or ended.seconds < begun.seconds:
                continue
            if begun.number == 1 and terms_of is not warmup.capture_terms:
                terms = warmup.summed(terms_of(served, phase, as_array([bucket])))
                terms["first_bucket"] = warmup.first_bucket_seconds(served)
                yield _figure(start, ended.seconds - begun.seconds, terms, _ROUNDING_SECONDS)
            else:
                seconds[begun.number, bucket] = ended.seconds - begun.seconds
        for buckets, total, roundings in _groups(seconds):
            terms = warmup.summed(terms_of(served, phase, buckets))
            yield _figure(start, total, terms, _ROUNDING_SECONDS * roundings)


def memory_figures(start: int, work: WarmupWork, marks: Sequence[WarmupMark]) -> Iterator[Measurement]:
    if work.served.mode != "lazy":
        return
    for (phase, captures), steps in _passes(work, marks).items():
        taken = {
            (begun.number, bucket): begun.free_gib - ended.free_gib
            for bucket, begun, ended in steps
            # The first bucket also takes the workspace.
            if captures and begun.number > 1 and begun.free_gib and ended.free_gib
        }
        if not any(taken.values()):
            continue  # graphs below the last printed digit: the phase's total says more
        for buckets, total, roundings in _groups(taken):
            terms = warmup.summed(footprint.graph_terms(work.served, phase, buckets))
            yield _figure(start, max(total, 0.0), terms, _ROUNDING_GIB * roundings)


def _passes(work: WarmupWork, marks: Sequence[WarmupMark]) -> dict[tuple[Phase, bool], list[Step]]:
    """The buckets whose own line and the next one are both there, by phase and whether graphs are taken."""
    # A progress bar names no bucket, but the list is warmed from its end.
    descending = {phase: sorted(as_buckets(work.buckets[phase]), reverse=True) for phase in PHASES}
    passes = defaultdict(list)
    for begun, ended in pairwise(marks):
        phase, bucket = phase_of(begun.label), begun.bucket
        if phase is None or (ended.label, ended.number) != (begun.label, begun.number + 1):
            continue
        if bucket is None and 1 <= begun.number <= begun.total == len(descending[phase]):
            bucket = descending[phase][begun.number - 1]
        if bucket:
            passes[phase, begun.label.startswith("Graph")].append((bucket, begun, ended))
    return passes


def _groups(by_step: dict[tuple[int, Bucket], float]) -> Iterator[tuple[Ints, float, float]]:
    """Buckets of like size, summed, because one bucket's figure is mostly rounding.

    With each sum comes the multiple of one bucket's rounding that it holds: that of neighbours cancels.
    """
    if not by_step:
        return
    numbers = np.array([number for number, _ in by_step])
    buckets, values = as_array([bucket for _, bucket in by_step]), np.array(list(by_step.values()))
    for like_tokens in np.array_split(np.argsort(buckets[:, 0] * buckets[:, 1], kind="stable"), _SIZE_GROUPS):
        by_context = like_tokens[np.argsort(buckets[like_tokens, 2], kind="stable")]
        for group in np.array_split(by_context, _CONTEXT_GROUPS):
            if len(group):
                runs = 1 + np.count_nonzero(np.diff(np.sort(numbers[group])) != 1)
                yield buckets[group], float(values[group].sum()), math.sqrt(runs)


def _figure(start: int, measured: float, terms: dict[str, float], rounding: float) -> Measurement:
    noise = _MISFIT + rounding / (measured + rounding)
    return Measurement(start, measured, lambda factors: factors.total(terms), noise, rounding)
