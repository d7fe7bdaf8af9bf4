"""A speed law in stairs, one for each seed.

Real step times (GLM-5.3-Flash on Gaudi 2, in abotsis/vllm-gaudi) have a high floor, stay level over a
range of sizes and then jump, and a larger bucket can be the faster one. This law is invented to look so.
"""

import numpy as np

from tests.standin.law import Law

_OCTAVES = 40


class Stairs:
    """Rounds a size up to whole tiles, and gives each octave a kernel of its own efficiency."""

    def __init__(self, dice, tiles, unevenness):
        self.tile = int(dice.choice(tiles))
        self.factors = np.exp(dice.uniform(-unevenness, unevenness, _OCTAVES))

    def __call__(self, size):
        tiles = np.ceil(np.asarray(size) / self.tile)
        return tiles * self.tile * self.factors[np.ceil(np.log2(np.maximum(tiles, 1))).astype(int)]


class StaircaseLaw(Law):
    """Memory and warm-up are those of `Law`."""

    def __init__(self, model, candidate, seed):
        super().__init__(model, candidate)
        dice = np.random.default_rng(seed)
        self.tokens = Stairs(dice, (256, 512), 0.3)
        self.context = Stairs(dice, (4, 8), 0.2)
        self.batch = Stairs(dice, (8, 16, 32), 0.25)
        self.blocks = Stairs(dice, (64, 128, 256), 0.25)
        self.prompt_floor = dice.uniform(0.012, 0.045) * model.layers / 32
        self.prompt_slowness, self.weights_slowness, self.cache_slowness = dice.uniform(1.2, 2.4, 3)
        self.sequence_seconds = dice.uniform(3e-5, 1.2e-4) * model.layers / 32

    def _seconds(self, phase, batch, query, blocks):
        if phase == "prompt":
            dense = self._dense_seconds(self.tokens(batch * query))
            attention = self._prefill_attention(batch, query, self.context(blocks))
            return self.prompt_floor + self.prompt_slowness * (dense + attention)
        cache = self.blocks(self._cache_blocks(batch, blocks)) * self.block_bytes / (0.6 * self.bandwidth)
        fixed = self.weights_slowness * self._dense_seconds(1)
        return fixed + self.sequence_seconds * self.batch(batch) + self.cache_slowness * cache
