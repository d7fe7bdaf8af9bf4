"""What `verify` sends: prompts at the lengths where buckets change, and batches that fill every slot."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.core.traffic import Ints
from autotune.engine.bucketing.lookup import Mask
from autotune.engine.bucketing.plan import BucketPlan
from autotune.engine.layout import chunks_prefill

Prompt = tuple[int, ...]
DEFAULT_EDGES = 24  # each takes three prompts, sent twice
ANSWER_TOKENS = 16  # enough text to tell prose from garbage
_MOST_PROMPT_TOKENS = 1_000_000  # in all edge prompts together, so that a long context stays affordable
_MOST_BATCH_EDGES = 6  # each takes three batches
_SLOT_PROMPT_LENGTHS = (21, 26, 32, 37, 43, 48, 55)  # below a block, so the prefix cache never serves them
_MIXED_PROMPTS = 8  # enough to share steps, and few enough to fit the cache

# Plain prose, because a model is sure of its next token there, and garbage stands out.
_WHO = ("The ferry captain", "A young chemist", "Our neighbour", "The night nurse", "An old carpenter")
_DID = (
    "counted the boats in the harbour",
    "wrote a long letter to the council",
    "repaired the roof of the school",
    "carried two baskets of apples to the market",
    "explained how the tides follow the moon",
    "found a map in the library",
    "planted beans behind the station",
)
_WHEN = (
    "before the rain began",
    "on the first day of winter",
    "while the children were asleep",
    "because nobody else would do it",
    "and then walked home along the river",
    "although it took all afternoon",
)
SENTENCES = tuple(f" {_WHO[i % 5]} {_DID[i % 7]} {_WHEN[i % 6]}." for i in range(42))


@dataclass(frozen=True)
class TokenizedSentences:
    """Sentences in the model's own tokens."""

    opening: Prompt  # what its tokenizer puts first, such as a start token
    sentences: tuple[Prompt, ...]

    def prompt(self, length: int, name: str) -> Prompt:
        """The same for the same arguments. Prompts of other lengths or names begin differently."""
        dice = random.Random(f"{name} {length}")
        endless = itertools.chain.from_iterable(dice.choice(self.sentences) for _ in itertools.count())
        return tuple(itertools.islice(itertools.chain(self.opening, endless), length))


@dataclass(frozen=True)
class PromptSet:
    edge_prompts: tuple[Prompt, ...]  # sent one at a time
    mixed_prompts: tuple[Prompt, ...]  # sent together, so that they are cut at odd places
    slot_prompts: tuple[Prompt, ...]  # dealt out over the slots of each batch
    batch_sizes: tuple[int, ...]
    edges: int
    all_edges: int
    max_model_len: int

    def room(self, prompt: Prompt) -> int:
        return self.max_model_len - len(prompt)


def choose_prompts(
    plan: BucketPlan, sentences: TokenizedSentences, most_edges: int = DEFAULT_EDGES
) -> PromptSet:
    settings = plan.candidate.settings
    limit = settings.max_model_len
    longest = max(1, min(limit - min(ANSWER_TOKENS, limit // 2), _longest_whole_prompt(plan)))
    edges = length_edges(plan, longest)
    chosen = _affordable(edges, most_edges, settings.max_num_batched_tokens)
    lengths = sorted({edge + step for edge in chosen for step in (-1, 0, 1) if 1 <= edge + step <= longest})
    # Whole-prompt schedulers would pad every prompt of such a batch to the longest, which may not fit.
    mixed = spread(lengths, _MIXED_PROMPTS) if plan.release.v1 else []
    short = sorted({min(length, max(1, limit // 4)) for length in _SLOT_PROMPT_LENGTHS})
    return PromptSet(
        edge_prompts=tuple(sentences.prompt(length, "edge") for length in lengths),
        mixed_prompts=tuple(sentences.prompt(length, "mixed") for length in mixed),
        slot_prompts=tuple(sentences.prompt(length, "slot") for length in short),
        batch_sizes=_batch_sizes(plan),
        edges=len(chosen),
        all_edges=len(edges),
        max_model_len=limit,
    )


def length_edges(plan: BucketPlan, longest: int) -> list[int]:
    """The prompt lengths after which a lone request lands in another bucket, and the longest one."""
    settings, lengths = plan.candidate.settings, np.arange(1, longest + 1, dtype=np.int64)
    layout = plan.layout
    chunk = settings.max_num_batched_tokens if plan.release.v1 and not layout.pooling else longest
    before, ones = (lengths - 1) // chunk * chunk, np.ones_like(lengths)
    last_chunks = np.column_stack([ones, lengths - before, -(-before // layout.prompt_block_size)])
    changes = _changes(plan.pad("prompt", last_chunks)[0])
    # Where the cache begins a new page of state, or attention stops seeing the first block.
    for tokens in (
        layout.scheduler_block_size * layout.hybrid,
        layout.window_blocks * layout.decode_block_size,
    ):
        changes |= lengths[:-1] == tokens
    if (
        plan.decode and not plan.contiguous_pa
    ):  # with it, a decode's bucket follows block ids and not the length
        held = lengths if plan.release.decode_in_tokens else -(-lengths // layout.decode_block_size)
        padded, warmed = plan.pad("decode", np.column_stack([ones, ones, held]))
        changes |= _changes(padded) & warmed[:-1]
    return [*lengths[:-1][changes].tolist(), longest]


def spread(values: Sequence[int], count: int) -> list[int]:
    """At most `count` values, evenly spaced by rank, the last one first of all."""
    places = np.linspace(len(values) - 1, 0, min(count, len(values))).round().astype(int)
    return [values[place] for place in reversed(places.tolist())]


def _changes(buckets: Ints) -> Mask:
    return np.asarray((buckets[1:] != buckets[:-1]).any(axis=1))


def _longest_whole_prompt(plan: BucketPlan) -> int:
    settings = plan.candidate.settings
    return settings.max_model_len if chunks_prefill(settings) else settings.max_num_batched_tokens


def _affordable(edges: list[int], most: int, budget: int) -> list[int]:
    """Half among the prompts of one chunk, and half among those that bring a context."""
    single, chunked = [edge for edge in edges if edge <= budget], [edge for edge in edges if edge > budget]
    count = min(len(chunked), max(most - len(single), -(-most // 2)))
    short = spread(single, most - count)
    while count > 2 and 3 * sum(spread(chunked, count)) > _MOST_PROMPT_TOKENS * most / DEFAULT_EDGES:
        count -= 1
    return short + spread(chunked, count)


def _batch_sizes(plan: BucketPlan) -> tuple[int, ...]:
    """Below, on and above the decode buckets' batch sizes, and the full batch."""
    full = plan.candidate.settings.max_num_seqs
    edges = spread(sorted({min(batch, full) for batch, _, _ in plan.decode}), _MOST_BATCH_EDGES)
    return tuple(
        sorted({full, *(edge + step for edge in edges for step in (-1, 0, 1) if 1 < edge + step <= full)})
    )
