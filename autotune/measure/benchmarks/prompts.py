"""Token ids with a workload's lengths and prefix sharing."""

from collections.abc import Iterator

import numpy as np

from autotune.core.traffic import Ints, Workload

_SHARED, _OWN = 0, 1


def ordinary_tokens(vocab: int) -> tuple[int, int]:
    """A half-open range of ids. Special tokens sit at both ends, and a config's vocabulary is often
    padded past the tokenizer's, which makes vLLM reject the last ids."""
    return min(1000, vocab // 10), max(1, vocab * 9 // 10)


def prompts_for(workload: Workload, vocab: int, seed: int, salt: int = 0) -> Iterator[list[int]]:
    """The same for the same arguments. Another `salt` shares no prefix, so it finds nothing cached."""
    low, high = ordinary_tokens(vocab)

    def draw(kind: int, number: int, count: int) -> Ints:
        return np.random.default_rng([seed % 2**63, salt, kind, number]).integers(low, high, count)

    prefixes = workload.prefixes
    for request, length in enumerate(np.maximum(workload.prompt_tokens, 1).tolist()):
        parts = []
        if prefixes is not None:
            chunks = prefixes.ids[prefixes.offsets[request] : prefixes.offsets[request + 1]]
            needed = -(-length // prefixes.chunk_tokens)
            parts = [draw(_SHARED, chunk, prefixes.chunk_tokens) for chunk in chunks[:needed].tolist()]
        parts.append(draw(_OWN, request, max(0, length - sum(map(len, parts)))))
        yield np.concatenate(parts)[:length].tolist()
