"""Parts of a workload."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.traffic import Floats, Ints, Prefixes, Workload
from autotune.workload.prefixes import shared_share, take_prefixes

_DRAWS = 16  # a small sample is the most typical of this many
_FAMILIES_PER_SAMPLE = 8  # at least, so that no one conversation makes up the sample


def take(workload: Workload, indices: Ints | Sequence[int]) -> Workload:
    """These requests, in this order. Their times start from 0 again."""
    chosen = np.asarray(indices, dtype=np.int64)
    times = workload.arrival_seconds
    if times is not None:
        times = np.sort(times[chosen])
        times = times - times[:1]
    return replace(
        workload,
        prompt_tokens=workload.prompt_tokens[chosen],
        output_tokens=workload.output_tokens[chosen],
        arrival_seconds=times,
        prefixes=workload.prefixes and take_prefixes(workload.prefixes, chosen),
        rows=None if workload.rows is None else workload.rows[chosen],
    )


def too_long(max_model_len: int) -> Message:
    return Message("too_long", f"longer than {max_model_len} tokens", max_model_len=max_model_len)


def within_length(workload: Workload, max_model_len: int) -> Workload:
    """The requests that the engine would accept. The others are counted in `skipped`."""
    no_output = any(note.code == "no_output" for note in workload.notes)  # its one token takes no place
    totals = workload.prompt_tokens + (0 if no_output else workload.output_tokens)
    fitting = np.flatnonzero(totals <= max_model_len)
    if len(fitting) == len(workload):
        return workload
    if not len(fitting):
        raise InputError(
            f"No request of the workload {workload.name} fits in {max_model_len} tokens: "
            f"the shortest has {totals.min()}, prompt and output together.",
            f"Raise --max-model-len ({totals.max()} holds them all), or use shorter requests.",
        )
    skipped = Counter(workload.skipped)
    skipped[too_long(max_model_len)] += len(workload) - len(fitting)
    return replace(take(workload, fitting), skipped=dict(skipped))


def representative_shape(workload: Workload) -> tuple[int, int]:
    """The mean prompt and output length, which keep the workload's ratio of prefill to decode."""
    prompt = round(float(workload.prompt_tokens.mean()))
    longest = int((workload.prompt_tokens + workload.output_tokens).max())
    return prompt, max(1, min(round(float(workload.output_tokens.mean())), longest - prompt))


def sample(workload: Workload, n: int, seed: int) -> Workload:
    """At most `n` requests with the whole workload's lengths, prefix sharing, rate and bursts."""
    if n >= len(workload):
        return workload
    n = max(n, 1)
    rng = np.random.default_rng(abs(seed))
    if workload.prefixes is None:
        by_length = np.argsort(workload.prompt_tokens, kind="stable")
        draws = [_one_per_stratum(by_length, n, rng) for _ in range(_DRAWS)]
    else:
        families = _families(workload.prefixes, max(n // _FAMILIES_PER_SAMPLE, 4))
        draws = [_whole_families(families, n, rng) for _ in range(_DRAWS)]
    whole = _traits(workload)
    samples = (take(workload, np.sort(draw)) for draw in draws)
    best = min(samples, key=lambda part: float(np.abs(_traits(part) - whole).sum()))
    if workload.arrival_seconds is None:
        return best
    return replace(best, arrival_seconds=_typical_window(workload.arrival_seconds, n, rng))


def _traits(workload: Workload) -> Floats:
    means = np.log([workload.prompt_tokens.mean(), workload.output_tokens.mean()])
    return np.append(means, 2 * (shared_share(workload) or 0.0))


def _one_per_stratum(order: Ints, n: int, rng: np.random.Generator) -> Ints:
    edges = np.arange(n + 1) * len(order) // n
    return order[rng.integers(edges[:-1], edges[1:])]


def _families(prefixes: Prefixes, largest: int) -> Ints:
    """A number for each request, equal within a conversation.

    A chunk that more than `largest` requests use, such as a system prompt, does not make a family:
    any sample shares it anyway.
    """
    users = np.bincount(prefixes.ids)
    families = len(users) + np.arange(len(prefixes.offsets) - 1)
    rare = np.append(np.flatnonzero(users[prefixes.ids] <= largest), len(prefixes.ids))
    first_rare = rare[np.searchsorted(rare, prefixes.offsets[:-1])]
    found = first_rare < prefixes.offsets[1:]
    families[found] = prefixes.ids[first_rare[found]]
    return families


def _whole_families(families: Ints, n: int, rng: np.random.Generator) -> Ints:
    turns = rng.random(int(families.max()) + 1)[families]
    early = np.flatnonzero(turns <= np.partition(turns, n - 1)[n - 1])
    return early[np.argsort(turns[early], kind="stable")[:n]]


def _typical_window(times: Floats, n: int, rng: np.random.Generator) -> Floats:
    """Consecutive arrivals at about the mean rate. Scattered ones would thin the rate and the bursts."""
    starts = rng.integers(0, len(times) - n + 1, _DRAWS)
    wanted = times[-1] * (n - 1) / (len(times) - 1)
    start = int(starts[np.abs(times[starts + n - 1] - times[starts] - wanted).argmin()])
    window: Floats = times[start : start + n] - times[start]
    return window
