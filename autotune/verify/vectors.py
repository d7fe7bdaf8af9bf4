"""A pooling model's answers, which are vectors: collecting them, and the verdict on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autotune.core.messages.check import Check
from autotune.core.traffic import Floats
from autotune.measure.benchmarks.client import Client, RequestRefused, all_of
from autotune.measure.benchmarks.server import EngineServer
from autotune.measure.checks import failed, passed, skipped
from autotune.verify import copying
from autotune.verify.answers import Part, counted
from autotune.verify.comparison import DO_NOT_DEPLOY
from autotune.verify.prompts import Prompt, PromptSet

# Between unit vectors these are cosines of 0.995 and 0.98. Rounding stays well inside.
NEAR = 0.1
NEAR_FP8 = 0.2
_LEAST_DIMENSIONS = 32  # below this they are the scores of a classifier
_LEAST_MATCHED = 5  # of six; chance gives that less than once in a thousand
_MOST_EXAMPLES = 3


class VectorReply(NamedTuple):
    part: Part
    prompt: Prompt
    vector: Floats
    batch: int


def collect_vectors(server: EngineServer, client: Client, prompt_set: PromptSet) -> list[VectorReply]:
    replies: list[VectorReply] = []

    def ask(part: Part, prompts: Sequence[Prompt]) -> None:
        vectors = server.run(all_of(client.vector(server.model, prompt) for prompt in prompts))
        for prompt, vector in zip(prompts, vectors, strict=True):
            replies.append(VectorReply(part, prompt, vector, len(prompts)))

    for prompt in counted(server, "bucket edges", prompt_set.edge_prompts):
        for _ in range(2):  # the second may find the first in the prefix cache
            ask("edges", [prompt])
    ask("edges", prompt_set.mixed_prompts)
    for prompt in prompt_set.mixed_prompts:
        ask("edges", [prompt])
    short = prompt_set.slot_prompts
    ask("slots", [short[slot % len(short)] for slot in range(prompt_set.batch_sizes[-1])])
    for prompt in counted(server, "the batch's prompts alone", short):
        ask("slots", [prompt])
    return replies


def distance(one: Floats, other: Floats) -> float:
    """Relative to their length, if that is above 1. Infinite unless both are finite and of one size."""
    if one.shape != other.shape or not (np.isfinite(one).all() and np.isfinite(other).all()):
        return np.inf
    apart, *lengths = (float(np.linalg.norm(vector)) for vector in (one - other, one, other))
    return apart / max(1.0, *lengths)


def check_vectors(
    replies: Sequence[VectorReply], reference: Sequence[VectorReply], whose: str, tolerance: float
) -> list[Check]:
    """Each vector against the first that `reference` gave to the same prompt, sent alone."""
    alone = {reply.prompt: reply.vector for reply in reversed(reference) if reply.batch == 1}
    checks = []
    for name, part in (("bucket_edges", "edges"), ("batch_slots", "slots")):
        gaps = [
            (reply, distance(reply.vector, alone[reply.prompt])) for reply in replies if reply.part == part
        ]
        wrong = [
            f"a prompt of {len(reply.prompt):,} tokens in a batch of {reply.batch} ({gap:.2g} away)"
            for reply, gap in gaps
            if gap > tolerance
        ]
        if wrong:
            examples = "; ".join(list(dict.fromkeys(wrong))[:_MOST_EXAMPLES])
            detail = f"{len(wrong)} of {len(gaps)} vectors are over {tolerance} from {whose}: {examples}."
            checks.append(failed(name, detail, DO_NOT_DEPLOY, answers=len(gaps), wrong=len(wrong)))
        else:
            furthest = max((gap for _, gap in gaps), default=0.0)
            detail = f"All {len(gaps)} vectors are within {furthest:.2g} of {whose} ({tolerance} is allowed)."
            checks.append(passed(name, detail, answers=len(gaps)))
    return checks


async def check_neighbours(client: Client, model: str) -> Check:
    """What `check_copying` is to text: a list of words must lie nearest to itself less one word."""
    shortened = [" ".join(np.delete(passage.split(), 5)) for passage in copying.PASSAGES]
    try:
        vectors = [await client.vector(model, f"{text}.") for text in (*copying.PASSAGES, *shortened)]
    except RequestRefused as refusal:
        return skipped(copying.NAME, "refused", f"the server refuses text prompts ({refusal})")
    if not all(np.isfinite(vector).all() for vector in vectors):
        return failed(copying.NAME, "Its vectors hold values that are not numbers.", copying.FIX)
    if not any(vector.any() for vector in vectors):
        return failed(copying.NAME, "It answers every text with zeros.", copying.FIX)
    if len(vectors[0]) < _LEAST_DIMENSIONS or len({len(vector) for vector in vectors}) > 1:
        return skipped(
            copying.NAME, "scores", "the model gives no embeddings, and no score is known to be right"
        )
    total = len(shortened)
    gaps = np.array([[distance(short, whole) for whole in vectors[:total]] for short in vectors[total:]])
    right = sum(bool(row[place] < np.delete(row, place).min()) for place, row in enumerate(gaps))
    detail = f"{right} of {total} lists of words lie nearest to themselves less one word"
    if right >= _LEAST_MATCHED:
        return passed(copying.NAME, f"{detail}.", right=right, asked=total)
    return failed(
        copying.NAME, f"{detail}, as all do in a working model.", copying.FIX, right=right, asked=total
    )
