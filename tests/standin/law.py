"""The stand-in card's speed, warm-up and memory.

The law is invented, of a plausible size, and deliberately shares no code or constant with the product's
cost model: a test that passes here shows that the product copes with a card that it predicts wrongly.
Shapes are (batch size, query tokens, blocks), as numbers or as arrays.
"""

from autotune.engine.variables import is_fp8, is_lazy
from tests.standin.family import Family

GIB = 2**30
_CARDS = {  # usable GiB, bytes a second, operations a second
    "gaudi2": (94.62, 2.46e12, 432e12),
    "gaudi3": (126.5, 3.7e12, 1300e12),
}
_TILE_ROWS = 32
_OVERLAP = 2.5  # the norm that joins computing and reading: between a sum (1) and a maximum


class Law:
    def __init__(self, model, candidate, contiguous_pa=False):
        settings = candidate.settings
        self.model = model
        self.cards = settings.tensor_parallel_size
        self.family = family = Family(model, candidate)
        self.block_size = family.unit
        self.contiguous_pa = contiguous_pa
        self.lazy = is_lazy(candidate)
        self.blocks_are_tokens = settings.engine == "fork-1.17"
        self.heavy_graphs = settings.engine in ("fork-1.17", "fork-1.18")
        self.total_gib, self.bandwidth, self.peak = _CARDS.get(settings.device, _CARDS["gaudi3"])
        fp8 = is_fp8(candidate) or model.fp8_checkpoint
        self.matmul_rate = self.peak * (1.1 if fp8 else 0.68)
        self.weight_bytes = model.parameters * (1.07 if fp8 else 2) / self.cards
        self.block_bytes = family.token_bytes * self.block_size
        self.local_share = model.local_attention.count / model.layers if model.local_attention else 0

    # Speed

    def forward_seconds(self, phase, batch, query, blocks, local_blocks=None):
        """`local_blocks` is the padded second list of a decode, which is all that some layers read."""
        if local_blocks is not None:
            blocks = blocks + self.local_share * (local_blocks - blocks)
        states = 2.0 * batch * self.family.state_bytes / (0.5 * self.bandwidth)
        return self._seconds(phase, batch, query, blocks) + states

    def _seconds(self, phase, batch, query, blocks):
        if phase == "prompt":
            return self._dense_seconds(batch * query) + self._prefill_attention(batch, query, blocks) + 2.5e-3
        gather_rate = self.bandwidth * (0.66 if self.contiguous_pa else 0.47)
        attention = self._cache_blocks(batch, blocks) * self.block_bytes / gather_rate
        return self._dense_seconds(batch) + attention + 1.4e-5 * batch

    @property
    def step_seconds(self):
        """The host's share of a step."""
        return 0.9e-3 if self.lazy else 1.6e-3

    @property
    def ungraphed_seconds(self):
        """What a forward costs the host in lazy mode without a graph."""
        return 3.5e-4 * self.model.layers

    def _dense_seconds(self, tokens):
        rows = -(-tokens // _TILE_ROWS) * _TILE_ROWS
        compute = 2 * self.model.active_parameters / self.cards * (rows + 90) / self.matmul_rate
        read = self.weight_bytes / (0.8 * self.bandwidth)
        exchange = (self.cards > 1) * self.model.layers * (4e-5 + tokens * self.model.hidden * 2.5e-11)
        return (compute**_OVERLAP + read**_OVERLAP) ** (1 / _OVERLAP) + exchange

    def _prefill_attention(self, batch, query, blocks):
        # With a context the kernel takes a mask, and so cannot skip the upper triangle.
        keys = query * (0.55 + 0.45 * (blocks > 0)) + blocks * self.block_size
        width = self.model.heads * self.model.head_dim / self.cards
        return 4.0 * self.model.layers * width * batch * query * keys / (0.27 * self.peak)

    def _cache_blocks(self, batch, blocks):
        return batch * blocks / self.block_size if self.blocks_are_tokens else blocks

    # Warm-up

    fixed_warmup_seconds = 7.0
    sampler_warmup_seconds = 0.35  # for each decode batch size
    tower_warmup_seconds = 9.0  # for each image bucket
    cached_recipe_share = 0.14

    def compile_seconds(self, phase, batch, query, blocks):
        depth = (self.model.layers / 32) ** (0.9 if self.lazy else 0.45)
        if phase == "prompt":
            return depth * (0.85 + 0.016 * (batch * (query + blocks * self.block_size / 4)) ** 0.5)
        return depth * ((0.5 if self.lazy else 0.95) + 0.004 * self._cache_blocks(batch, blocks) ** 0.5)

    def stall_seconds(self, phase, batch, query, blocks):
        """Compiling under load is slower than in warm-up."""
        return 1.4 * self.compile_seconds(phase, batch, query, blocks)

    @property
    def load_seconds(self):
        return 14 + self.weight_bytes / 2.2e9

    # Memory, in GiB

    @property
    def weights_gib(self):
        return self.weight_bytes / GIB

    def workspace_gib(self, phase, batch, query, blocks):
        model = self.model
        if phase == "prompt":
            per_token = 2 * (
                10 * model.hidden + 3 * model.intermediate * max(1, model.active_experts) / self.cards
            )
            return batch * query * (per_token + 7.0 * (query + blocks * self.block_size)) / GIB
        gathered = self._cache_blocks(batch, blocks) * self.block_bytes / model.layers
        return (gathered * (0.2 if self.contiguous_pa else 1.05) + 8.0 * batch * model.vocab) / GIB

    def graph_gib(self, phase, batch, query, blocks):
        """What one captured graph keeps, in lazy mode."""
        size = self.model.layers * self.model.hidden / self.cards
        if phase == "prompt":
            return batch * query * size * (10.5 if self.heavy_graphs else 0.12) / GIB
        return (batch * size * (11 if self.heavy_graphs else 2.5) + 2e6) / GIB

    running_workspace_share = 1.12  # warm-up only compiles; really running a shape takes more
