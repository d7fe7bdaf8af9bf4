import asyncio
import random

import numpy as np
import pytest

from autotune.verify.vectors import NEAR, VectorReply, check_neighbours, check_vectors
from tests.standin.language import embed, tokenize


class Embedder:
    def __init__(self, flaw=None, change=lambda vector: vector):
        self.flaw, self.change, self.dice = flaw, change, random.Random(0)

    async def vector(self, model, prompt):
        return self.change(np.array(embed(tokenize(prompt), self.flaw, 0.06, self.dice)))


@pytest.mark.parametrize(
    ("client", "status"),
    [
        (Embedder(), "passed"),
        (Embedder("wrong_words"), "failed"),
        (Embedder(change=lambda vector: np.zeros(1)), "failed"),
        (Embedder(change=lambda vector: vector * np.nan), "failed"),
        (Embedder(change=lambda vector: vector[:1]), "skipped"),
    ],
)
def test_like_texts_must_lie_close(client, status):
    assert asyncio.run(check_neighbours(client, "model")).status == status


@pytest.mark.parametrize(
    ("in_a_batch", "status"),
    [([0.61, 0.79], "passed"), ([0.8, 0.6], "failed"), ([np.nan, 0.8], "failed"), ([0.6], "failed")],
)
def test_a_vector_may_differ_from_the_references_only_by_rounding(in_a_batch, status):
    alone = [VectorReply("slots", (1, 2), np.array([0.6, 0.8]), 1)]
    checks = check_vectors([VectorReply("slots", (1, 2), np.array(in_a_batch), 8)], alone, "its", NEAR)
    assert {check.code: check.status for check in checks}["batch_slots"] == status
