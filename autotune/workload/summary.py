"""A workload in a few figures."""

import hashlib

import numpy as np

from autotune.core.traffic import Ints, Spread, Workload, WorkloadSummary
from autotune.workload.prefixes import shared_share


def summarize(workload: Workload) -> WorkloadSummary:
    return WorkloadSummary(
        name=workload.name,
        digest=_digest(workload),
        requests=len(workload),
        skipped=sum(workload.skipped.values()),
        skipped_reasons={str(reason): count for reason, count in workload.skipped.items()},
        prompt_tokens=_spread(workload.prompt_tokens),
        output_tokens=_spread(workload.output_tokens),
        requests_per_second=_rate(workload),
        peak_requests_per_second=workload.rates.peak if workload.rates else None,
        requests_counted=workload.counted,
        shared_prefix_share=shared_share(workload),
        batch_size=workload.batch_size,
        coarse=workload.coarse,
        credit=workload.credit,
        notes=workload.notes,
        parts=workload.parts,
    )


def _spread(tokens: Ints) -> Spread:
    p50, p99 = np.percentile(tokens, [50, 99])
    return Spread(mean=float(tokens.mean()), p50=float(p50), p99=float(p99), max=float(tokens.max()))


def _rate(workload: Workload) -> float | None:
    if workload.rates:
        return workload.rates.mean
    times = workload.arrival_seconds
    return None if times is None or times[-1] <= 0 else len(workload) / float(times[-1])


def _digest(workload: Workload) -> str:
    """The same for the same requests, whatever the file's name and spelling."""
    parts = [workload.prompt_tokens, workload.output_tokens]
    if workload.arrival_seconds is not None:
        parts.append(np.rint(workload.arrival_seconds * 1e6).astype(np.int64))
    if prefixes := workload.prefixes:
        parts += [prefixes.offsets, prefixes.ids, np.array([prefixes.chunk_tokens])]
    if workload.rates:
        parts.append(np.rint(workload.rates.requests / workload.rates.step_seconds * 1e6).astype(np.int64))
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part, dtype="<i8").data)
    return digest.hexdigest()[:16]
