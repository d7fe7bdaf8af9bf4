"""Which requests start with the same tokens."""

import numpy as np

from autotune.core.traffic import Ints, Prefixes, Workload

MOONCAKE_CHUNK_TOKENS = 512  # the block of its traces' hash_ids
COMMON_CHUNK_TOKENS = 128  # Gaudi's KV block
_CHUNK_SIZES = (512, 256, 128, 64, 32, 16, 1024, 2048, 8, 4, 2, 1)  # the likeliest first


def offsets_of(lengths: Ints) -> Ints:
    return np.concatenate(([0], np.cumsum(lengths))).astype(np.int64)


def depths_of(offsets: Ints) -> Ints:
    """Each chunk's position in its request."""
    return np.arange(offsets[-1], dtype=np.int64) - np.repeat(offsets[:-1], np.diff(offsets))


def take_prefixes(prefixes: Prefixes, indices: Ints, most: Ints | None = None) -> Prefixes:
    """The chosen requests' chunks (at most `most` of each), numbered densely again."""
    lengths = np.diff(prefixes.offsets)[indices]
    if most is not None:
        lengths = np.minimum(lengths, most)
    offsets = offsets_of(lengths)
    ids = prefixes.ids[np.repeat(prefixes.offsets[indices], lengths) + depths_of(offsets)]
    return Prefixes(offsets, _numbered_by_first_use(ids), prefixes.chunk_tokens)


def _numbered_by_first_use(ids: Ints) -> Ints:
    if not len(ids):
        return ids
    first = _first_uses(ids)
    return np.asarray((np.cumsum(first == np.arange(len(ids))) - 1)[first], dtype=np.int64)


def _first_uses(ids: Ints) -> Ints:
    """For each position, the first position that holds the same id."""
    first = np.full(int(ids.max()) + 1, len(ids), dtype=np.int64)
    np.minimum.at(first, ids, np.arange(len(ids)))
    return first[ids]


def chained(offsets: Ints, ids: Ints) -> Ints:
    """Ids that stand for a chunk and all before it, from ids that may stand for the chunk alone."""
    parents = np.where(depths_of(offsets) == 0, -1, np.roll(ids, 1))
    if np.array_equal(parents, parents[_first_uses(ids)]):
        return ids
    result = np.empty_like(ids)
    at, end = offsets[:-1], offsets[1:]
    parent = np.zeros(len(at), dtype=np.int64)
    width, used = int(ids.max()) + 1, 0
    while (going := at < end).any():
        at, end = at[going], end[going]
        distinct, parent = np.unique(parent[going] * width + ids[at], return_inverse=True)
        result[at] = parent + used
        used += len(distinct)
        at = at + 1
    return result


def infer_chunk_tokens(prompt_tokens: Ints, chunks: Ints) -> int:
    """The tokens that one id stands for: traces do not say, but their prompts' lengths do."""
    prompts, counts = prompt_tokens[chunks > 0], chunks[chunks > 0]
    for size in _CHUNK_SIZES:
        if np.mean(np.abs(prompts - counts * size) < size) > 0.9:
            return size
    # The ids cover only the start of each prompt: take the largest usual size that fits inside.
    size = MOONCAKE_CHUNK_TOKENS
    while size > 1 and np.mean((counts - 1) * size < prompts) <= 0.9:
        size //= 2
    return size


def common_prefix(prompt_tokens: Ints, cached_tokens: Ints) -> Prefixes | None:
    """Sharing that gives these cache hits, for sources that do not say with whom a prefix is shared."""
    chunks = np.minimum(cached_tokens, prompt_tokens) // COMMON_CHUNK_TOKENS
    if not chunks.any():
        return None
    offsets = offsets_of(chunks)
    return Prefixes(offsets, depths_of(offsets), COMMON_CHUNK_TOKENS)


def shared_share(workload: Workload) -> float | None:
    """The share of prompt tokens that an earlier request already sent: an unbounded cache's hit rate."""
    prefixes = workload.prefixes
    if prefixes is None:
        return None
    if not len(prefixes.ids):
        return 0.0
    repeats = offsets_of((_first_uses(prefixes.ids) < np.arange(len(prefixes.ids))).astype(np.int64))
    hits = np.diff(repeats[prefixes.offsets]) * prefixes.chunk_tokens
    return float(np.minimum(hits, workload.prompt_tokens).sum() / workload.prompt_tokens.sum())
