"""Several workloads as one, each with its share of the requests."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.traffic import Prefixes, Workload, WorkloadPart
from autotune.workload.prefixes import COMMON_CHUNK_TOKENS, depths_of, offsets_of, take_prefixes
from autotune.workload.select import take
from autotune.workload.stream import ENOUGH_REQUESTS, in_arrival_order, part_members, resized


def joined(workloads: Sequence[Workload], weights: Sequence[float], seed: int) -> Workload:
    """Every request of each, until `by_share` mixes them. Without weights each counts by its length."""
    if weights and len(weights) != len(workloads):
        given = f"{plural(len(weights), 'weight')} for {plural(len(workloads), 'workload')}"
        raise InputError(
            f"--workload-weights has {given}.",
            "Give one for each, in the same order: --workload a.csv --workload b.csv --workload-weights 3,1.",
        )
    if not all(0 < weight < math.inf for weight in weights):
        raise InputError(
            "--workload-weights has a weight that is not a number above zero.",
            "Give positive numbers, such as 3,1, and leave out a workload that should not count.",
        )
    if len(workloads) == 1:
        return workloads[0]
    scaled = np.array(weights or [len(each) for each in workloads], dtype=np.float64)
    scaled /= scaled.max()
    parts = tuple(
        WorkloadPart(name=name, share=share, requests=len(each))
        for name, share, each in zip(_names(workloads), scaled / scaled.sum(), workloads, strict=True)
    )
    skipped: Counter[Message] = Counter()
    for each in workloads:
        skipped.update(each.skipped)
    shares = ", ".join(f"{100 * part.share:.3g}% {part.name}" for part in parts)
    how = "" if weights else " (by their lengths; --workload-weights sets the shares)"
    timed = " Their arrival times are not used." * any(each.arrival_seconds is not None for each in workloads)
    note = Message("workload_mix", f"The requests are a mix of {shares}{how}.{timed}")
    ordered = [in_arrival_order(each, seed) for each in workloads]
    whole = _concatenated(ordered)
    return replace(
        whole,
        name=" + ".join(part.name for part in parts),
        coarse=any(each.coarse for each in workloads),
        skipped=dict(skipped),
        credit=" ".join(dict.fromkeys(each.credit for each in workloads if each.credit)),
        notes=(note, *dict.fromkeys(said for each in ordered for said in each.notes)),
        rows=np.arange(len(whole)),
        parts=parts,
    )


def by_share(workload: Workload, max_model_len: int, seed: int) -> Workload:
    """Each part sampled or extended to its share, and dealt into the others in its own order."""
    if not workload.parts:
        return workload
    total, pieces = max(len(workload), ENOUGH_REQUESTS), []
    for part, members in zip(workload.parts, part_members(workload), strict=True):
        if not len(members):
            raise InputError(
                f"No request of the workload {part.name} fits in {max_model_len} tokens.",
                "Raise --max-model-len, or leave that workload out.",
            )
        count = max(round(part.share * total), 1)
        pieces.append(resized(take(workload, members), count, max_model_len, seed))
    rng, whole = np.random.default_rng(abs(seed)), _concatenated(pieces)
    turns = np.concatenate([np.sort(rng.random(len(piece))) for piece in pieces])
    mixed = replace(
        workload,
        prompt_tokens=whole.prompt_tokens,
        output_tokens=whole.output_tokens,
        prefixes=whole.prefixes,
        rows=np.concatenate([piece.rows for piece in pieces]),
    )
    return take(mixed, np.argsort(turns))


def alone(workload: Workload) -> dict[str, Workload]:
    """The workloads of a mix, by name."""
    return {
        part.name: replace(take(workload, members), name=part.name, parts=())
        for part, members in zip(workload.parts, part_members(workload), strict=False)
        if len(members)
    }


def _names(workloads: Sequence[Workload]) -> list[str]:
    counts = Counter(each.name for each in workloads)
    return [
        f"{each.name} ({number})" if counts[each.name] > 1 else each.name
        for number, each in enumerate(workloads, 1)
    ]


def _concatenated(workloads: Sequence[Workload]) -> Workload:
    return Workload(
        name="",
        prompt_tokens=np.concatenate([each.prompt_tokens for each in workloads]),
        output_tokens=np.concatenate([each.output_tokens for each in workloads]),
        prefixes=_prefixes_side_by_side(workloads),
    )


def _prefixes_side_by_side(workloads: Sequence[Workload]) -> Prefixes | None:
    """In one chunk size, with no prefix shared between workloads."""
    sizes = [each.prefixes.chunk_tokens for each in workloads if each.prefixes]
    if not sizes:
        return None
    size, used = min(max(min(sizes), COMMON_CHUNK_TOKENS), max(sizes)), 0
    counts, ids = [], []
    for each in workloads:
        if not (own := each.prefixes):
            counts.append(np.zeros(len(each), dtype=np.int64))
            continue
        count = np.minimum(np.diff(own.offsets) * own.chunk_tokens // size, -(-each.prompt_tokens // size))
        depths, pieces = depths_of(offsets_of(count)), -(-own.chunk_tokens // size)
        holder = np.repeat(own.offsets[:-1], count) + ((depths + 1) * size - 1) // own.chunk_tokens
        ids.append(used + own.ids[holder] * pieces + depths % pieces)
        counts.append(count)
        used = int(ids[-1].max(initial=used)) + 1
    lengths = np.concatenate(counts)
    return take_prefixes(Prefixes(offsets_of(lengths), np.concatenate(ids), size), np.arange(len(lengths)))
