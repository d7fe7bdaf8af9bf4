"""Multi-head latent attention (MLA): one compressed vector a token serves as keys and values."""

from typing import Literal

from autotune.core.model.layers import LayerGroup


class LatentAttention(LayerGroup):
    kind: Literal["latent_attention"] = "latent_attention"
    heads: int
    kv_lora_rank: int
    qk_nope_head_dim: int
    qk_rope_head_dim: int
    v_head_dim: int
    index_topk: int = 0  # a sparse-attention model attends to this many tokens at most

    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """Every card holds all of it."""
        return (self.kv_lora_rank + self.qk_rope_head_dim) * element_bytes

    def attention_flops(self) -> int:
        return 2 * self.heads * (self.qk_nope_head_dim + self.qk_rope_head_dim + self.v_head_dim)

    def divides_over(self, cards: int) -> bool:
        return self.heads % cards == 0
