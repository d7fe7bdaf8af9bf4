"""The traffic that a trace stands for, whatever its length and order."""

import math
from dataclasses import replace

import numpy as np

from autotune.core.messages.message import Message
from autotune.core.traffic import Ints, Prefixes, Workload
from autotune.workload.prefixes import take_prefixes
from autotune.workload.select import sample, take

FEWEST_REQUESTS, ENOUGH_REQUESTS = 1000, 2000  # below the first, buckets would fit single requests
_REQUESTS_PER_SLOT = 16  # with fewer, filling and draining the batch outweigh its steady state
_SORTED = 0.9  # rank correlation of neighbours: real arrivals stay below it
_CHANCE = 4  # standard errors of that correlation in a shuffled trace
_WIDEST_JITTER = 0.3  # of a length
_COMMON_PREFIX = 0.25  # of the requests: a system prompt, which later traffic shares too


def steady_stream(
    workload: Workload, slots: int, max_model_len: int, seed: int, *, keep_order: bool = False
) -> Workload:
    """Mixed in order, and long enough to keep `slots` busy. Most real traces are returned as they are."""
    if workload.batch_size:
        return workload
    mixed = workload if keep_order else in_arrival_order(workload, seed)
    wanted = min(max(_REQUESTS_PER_SLOT * slots, FEWEST_REQUESTS), ENOUGH_REQUESTS)
    if len(mixed) >= wanted:
        return mixed
    return _repeated(mixed, math.ceil(2 * wanted / len(mixed)), max_model_len, seed)


def resized(workload: Workload, n: int, max_model_len: int, seed: int) -> Workload:
    return sample(_repeated(workload, math.ceil(n / len(workload)), max_model_len, seed), n, seed)


def is_ordered_by_length(workload: Workload) -> bool:
    """Times or conversations vouch for an order, unless it is plainly sorted."""
    if workload.parts:  # each was looked at before they were mixed
        return False
    vouched = workload.arrival_seconds is not None or workload.prefixes is not None
    limit = _SORTED if vouched else min(_SORTED, _CHANCE / math.sqrt(len(workload)))
    prompts, outputs = workload.prompt_tokens, workload.output_tokens
    return any(_neighbours_alike(lengths) > limit for lengths in (prompts, outputs, prompts + outputs))


def in_arrival_order(workload: Workload, seed: int) -> Workload:
    if not is_ordered_by_length(workload):
        return workload
    text = f"{workload.name} has similar lengths side by side, as if sorted, so it is replayed shuffled."
    shuffled = take(workload, np.random.default_rng(abs(seed)).permutation(len(workload)))
    return replace(shuffled, notes=(*workload.notes, Message("workload_shuffled", text)))


def source_rows(workload: Workload) -> Ints:
    return np.arange(len(workload)) if workload.rows is None else workload.rows


def stretches(workload: Workload, count: int) -> list[Workload]:
    """Successive parts that share no row of the trace, each with every workload of a mix."""
    rows, stretch = source_rows(workload), np.zeros(len(workload), dtype=np.int64)
    for members in part_members(workload):
        distinct, rank = np.unique(rows[members], return_inverse=True)
        stretch[members] = rank * count // len(distinct)
    return [take(workload, np.flatnonzero(stretch == each)) for each in np.unique(stretch)]


def part_members(workload: Workload) -> list[Ints]:
    """The positions of each workload's requests in a mix. Any other workload is one part."""
    ends = np.cumsum([part.requests for part in workload.parts])
    part = np.searchsorted(ends, source_rows(workload), side="right")
    return [np.flatnonzero(part == each) for each in range(max(len(ends), 1))]


def _neighbours_alike(lengths: Ints) -> float:
    ordered = np.sort(lengths)
    ranks = np.searchsorted(ordered, lengths) + np.searchsorted(ordered, lengths, side="right")
    centred = ranks - ranks.mean()
    spread = float(centred @ centred)
    return float(centred[1:] @ centred[:-1]) / spread if spread else 0.0


def _repeated(workload: Workload, copies: int, max_model_len: int, seed: int) -> Workload:
    """The trace, then copies with nearby lengths and conversations of their own: a smoothed bootstrap."""
    if copies == 1:
        return workload
    n, rng = len(workload), np.random.default_rng(abs(seed))
    orders = [np.arange(n) if workload.prefixes or not copy else rng.permutation(n) for copy in range(copies)]
    drawn = np.concatenate(orders)
    given = np.stack([workload.prompt_tokens, workload.output_tokens])
    widths = np.stack([_jitter_widths(lengths) for lengths in given])[:, drawn]
    near = np.rint(given[:, drawn] * (1 + widths * rng.uniform(-1, 1, widths.shape))).astype(np.int64)
    unchanged = (np.arange(len(drawn)) < n) | (near.sum(axis=0) > max_model_len)
    prompts, outputs = np.where(unchanged, given[:, drawn], near)
    if (times := workload.arrival_seconds) is not None:
        period = times[-1] * n / max(n - 1, 1)
        times = (times + period * np.arange(copies)[:, None]).ravel()
    return replace(
        workload,
        prompt_tokens=prompts,
        output_tokens=outputs,
        arrival_seconds=times,
        prefixes=workload.prefixes and _repeated_prefixes(workload.prefixes, drawn, prompts),
        rows=source_rows(workload)[drawn],
    )


def _jitter_widths(lengths: Ints) -> np.ndarray:
    """As far as the nearer of its neighbours some ranks away. A length that recurs is exact, and stays."""
    ordered, reach = np.sort(lengths), math.isqrt(len(lengths))
    first, end = np.searchsorted(ordered, lengths), np.searchsorted(ordered, lengths, side="right")
    padded = np.concatenate([np.full(reach, -np.inf), ordered, np.full(reach, np.inf)])
    gap = np.minimum(lengths - padded[first], padded[end - 1 + 2 * reach] - lengths)
    recurs = end - first >= max(reach, 2)
    return np.where(recurs | np.isinf(gap), 0.0, np.minimum(gap / np.maximum(lengths, 1), _WIDEST_JITTER))


def _repeated_prefixes(prefixes: Prefixes, drawn: Ints, prompts: Ints) -> Prefixes:
    n = len(prefixes.offsets) - 1
    copied = take_prefixes(prefixes, drawn)
    if not len(copied.ids):
        return copied
    copy = np.repeat(np.arange(len(drawn)) // n, np.diff(copied.offsets))
    users = np.bincount(copied.ids[copy == 0])
    common = users[copied.ids] >= max(_COMMON_PREFIX * n, 2)
    apart = replace(copied, ids=np.where(common, copied.ids, copied.ids + copy * len(users)))
    return take_prefixes(apart, np.arange(len(drawn)), -(-prompts // prefixes.chunk_tokens))
