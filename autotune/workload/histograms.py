"""Requests drawn from the histograms of one or more pods."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.wording import plural
from autotune.core.traffic import Floats, Ints, Prefixes, Workload
from autotune.workload.limits import MAX_TOKENS
from autotune.workload.prefixes import COMMON_CHUNK_TOKENS, common_prefix
from autotune.workload.readers.scrapes import Scrape

MOST_DRAWN = 20_000  # more requests would add nothing to a dozen bins
# A tilt of n puts the mean 1/n of a bin from its edge. The second is for lengths that sit on an edge.
_STEEPEST_TILTS = (12.0, 700.0)

Bins = Counter[tuple[int, float]]


class NoTrafficError(InputError):
    pass


def workload_from_scrapes(
    name: str, scrapes: Sequence[Scrape], seed: int, max_model_len: int | None = None
) -> Workload:
    """The servers accepted every request that they counted, so none is drawn beyond their length."""
    pods = _latest_of_each_pod(scrapes)
    longest = max_model_len or max((pod.max_model_len or MAX_TOKENS for pod in pods), default=MAX_TOKENS)
    prompt_bins = sum((pod.bins("prompt") for pod in pods), Bins())
    output_bins = sum((pod.bins("output") for pod in pods), Bins())
    counted = prompt_bins.total()
    failed = min(counted, round(_total(pods, "failed")))
    if counted == failed or not output_bins:
        raise NoTrafficError(
            f"The /metrics scrape {name} counts no finished request.",
            "Scrape a server that has served traffic.",
        )
    rng = np.random.default_rng(abs(seed))
    size = min(counted - failed, MOST_DRAWN)
    prompts = _draw(prompt_bins, _total(pods, "prompt_sum") / counted, size, longest, rng)
    outputs = _draw(output_bins, _total(pods, "output_sum") / output_bins.total(), size, longest, rng)
    if longest < MAX_TOKENS and (prompts + outputs).max() > longest:
        prompt_sum, output_sum = prompts.sum(), outputs.sum()
        prompts, outputs = _paired_within(longest, prompts, outputs, rng)
        prompts = _topped_up(prompts, prompt_sum, prompt_bins, longest - outputs)
        outputs = _topped_up(outputs, output_sum, output_bins, longest - prompts)
    hit_rate = _hit_rate(pods)
    return Workload(
        name=name,
        prompt_tokens=prompts,
        output_tokens=outputs,
        prefixes=_sharing(prompts, hit_rate, rng),
        coarse=True,
        counted=counted - failed,
        skipped={Message("failed", "failed or aborted"): failed} if failed else {},
        notes=tuple(_notes(pods, len(scrapes), size, counted, hit_rate)),
    )


def _notes(pods: Sequence[Scrape], pages: int, size: int, counted: int, hit_rate: float) -> Iterator[Message]:
    yield Message(
        "drawn_from_histograms",
        f"{size:,} requests were drawn from histograms of {counted:,}, in {plural(len(pods), 'scrape')}. "
        "Bin counts and means are the server's; lengths inside a bin, and their pairing, are not.",
    )
    if pages > len(pods):
        text = "Some scrapes are of the same server process; only its latest was counted."
        yield Message("repeated_scrapes", text)
    if len(models := set().union(*(pod.models for pod in pods))) > 1:
        yield Message("mixed_models", f"The scrapes mix {len(models)} models: {', '.join(sorted(models))}.")
    if hit_rate:
        text = f"The prefix hit rate of {hit_rate:.0%} is replayed as one common prefix."
        yield Message("common_prefix", text, hit_rate=hit_rate)


def _total(pods: Sequence[Scrape], counter: str) -> float:
    return sum(pod.totals.get(counter, 0.0) for pod in pods)


def _latest_of_each_pod(scrapes: Sequence[Scrape]) -> list[Scrape]:
    """Counters only grow, so a later scrape of a process holds all of an earlier one."""
    pods: list[Scrape] = []
    for scrape in sorted(scrapes, key=lambda page: -page.bins("prompt").total()):
        if not (scrape.births and any(_came_before(scrape, pod) for pod in pods)):
            pods.append(scrape)
    return pods


def _came_before(scrape: Scrape, later: Scrape) -> bool:
    sides = ("prompt", "output")
    return scrape.births == later.births and all(scrape.bins(side) <= later.bins(side) for side in sides)


def _hit_rate(pods: Sequence[Scrape]) -> float:
    """Each pod's own rate, weighted by its prompt tokens."""
    weighted = 0.0
    for pod in pods:
        queries = pod.totals.get("queries")
        rate = pod.totals.get("hits", 0.0) / queries if queries else pod.totals.get("hit_rate", 0.0)
        weighted += min(rate, 1.0) * pod.totals.get("prompt_sum", 1.0)
    return weighted / (sum(pod.totals.get("prompt_sum", 1.0) for pod in pods) or 1.0)


def _solve(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    """The least value that reaches the target. The functions rise in steps, so they may have no root."""
    step = (high - low) / 2**30
    return low + step * bisect_left(range(2**30), target, lo=1, key=lambda at: rising(low + step * at))


def _top_edge(lower: int, upper: float, longest: int) -> float:
    """vLLM's edges are every 1, 2, 5 up to the model length, so the open bin ends before the next."""
    if math.isinf(upper):
        upper = max(lower, 1) * (2.5 if str(lower).startswith("2") else 2)
    return min(max(min(upper, longest), lower + 1), MAX_TOKENS)


def _shares(counts: Floats, size: int) -> Ints:
    """`size` draws split in proportion. A rare bin keeps one, since the longest requests set the length."""
    edges = np.rint(np.cumsum(counts) * size / counts.sum()).astype(np.int64)
    shares: Ints = np.diff(edges, prepend=0)
    for empty in np.flatnonzero(shares == 0):
        if shares.max() > 1:
            shares[shares.argmax()] -= 1
            shares[empty] = 1
    return shares


def _draw(bins: Bins, mean: float, size: int, longest: int, rng: np.random.Generator) -> Ints:
    """Lengths spread smoothly over each bin, tilted towards one end until their mean is the server's."""
    ordered = sorted(bins)
    shares = _shares(np.array([bins[edges] for edges in ordered], dtype=np.float64), size)
    lower = np.repeat([min(edges[0], MAX_TOKENS - 1) for edges in ordered], shares)
    upper = np.repeat([_top_edge(*edges, longest) for edges in ordered], shares)
    places = np.concatenate([(np.arange(share) + rng.random(share)) / max(share, 1) for share in shares])

    def lengths(tilt: float) -> Floats:
        tilted = np.log1p(places * math.expm1(tilt)) / tilt if abs(tilt) > 1e-9 else places
        return np.asarray(np.clip(np.ceil(lower + tilted * (upper - lower)), lower + 1, upper))

    usual, extreme = _STEEPEST_TILTS
    steepest = usual if lengths(-usual).mean() <= mean <= lengths(usual).mean() else extreme
    tilt = _solve(lambda tilt: lengths(tilt).mean(), mean, -steepest, steepest) if mean else 0.0
    return rng.permutation(lengths(tilt)).astype(np.int64)


def _paired_within(longest: int, prompts: Ints, outputs: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """From the longest prompt down, each takes any output that fits. If none does, the larger side is cut."""
    waiting, paired = sorted(outputs.tolist(), reverse=True), np.empty_like(outputs)
    fitting: list[int] = []
    for index in np.argsort(-prompts, kind="stable"):
        while waiting and (waiting[-1] + prompts[index] <= longest or not fitting):
            fitting.append(waiting.pop())
        paired[index] = fitting.pop(int(rng.integers(len(fitting))))
    excess = np.clip(prompts + paired - longest, 0, np.maximum(prompts, paired) - 1)
    return prompts - excess * (prompts >= paired), paired - excess * (prompts < paired)


def _topped_up(lengths: Ints, total: int, bins: Bins, most: Ints) -> Ints:
    """What was cut goes to the requests that have room in their own bin, so that the mean holds."""
    edges = np.unique([*(upper for _, upper in bins), math.inf])
    room = np.maximum(np.minimum(edges[np.searchsorted(edges, lengths)], most) - lengths, 0)
    share = min((total - lengths.sum()) / max(room.sum(), 1), 1)
    added: Ints = np.diff(np.rint(room.cumsum() * share), prepend=0).astype(np.int64)
    return lengths + added


def _sharing(prompts: Ints, hit_rate: float, rng: np.random.Generator) -> Prefixes | None:
    """Every prompt starts with about the same share of a common prefix, in whole blocks."""
    if not hit_rate:
        return None
    rounding = rng.random(len(prompts))
    most = (prompts - 1) // COMMON_CHUNK_TOKENS  # the engine always computes the last token

    def cached(share: float) -> Ints:
        blocks = np.minimum(prompts * share / COMMON_CHUNK_TOKENS + rounding, most).astype(np.int64)
        return blocks * COMMON_CHUNK_TOKENS

    def hits(share: float) -> float:
        tokens = cached(share)
        return float(tokens.sum() - tokens.max())  # whoever sends a block first misses

    return common_prefix(prompts, cached(_solve(hits, hit_rate * prompts.sum(), 0.0, 1.0)))
