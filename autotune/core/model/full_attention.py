"""Layers in which a token attends to the keys and values of all before it."""

from typing import Literal

from autotune.core.model.layers import LayerGroup


class FullAttention(LayerGroup):
    kind: Literal["full_attention"] = "full_attention"
    heads: int
    kv_heads: int
    head_dim: int

    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """With more cards than KV heads, each card holds a copy of one."""
        return 2 * max(1, self.kv_heads // cards) * self.head_dim * element_bytes

    def state_bytes_per_sequence(self, cards: int) -> int:
        return 0

    def attention_flops(self) -> int:
        """A multiplication and an addition, for the score and again for the value."""
        return 4 * self.heads * self.head_dim

    def divides_over(self, cards: int) -> bool:
        return self.heads % cards == 0 and (self.kv_heads % cards == 0 or cards % self.kv_heads == 0)
