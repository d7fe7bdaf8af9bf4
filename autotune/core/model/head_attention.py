"""What the kinds of attention that keep keys and values for each head have in common."""

from autotune.core.model.layers import LayerGroup


class HeadAttention(LayerGroup):
    heads: int
    kv_heads: int
    head_dim: int
    shares_kv: bool = False  # it reads an earlier layer's cache, and has none of its own

    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        return 0 if self.shares_kv else self.read_bytes_per_token(cards, element_bytes)

    def read_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """With more cards than KV heads, each card holds a copy of one."""
        return 2 * max(1, self.kv_heads // cards) * self.head_dim * element_bytes

    def attention_flops(self) -> int:
        """A multiplication and an addition, for the score and again for the value."""
        return 4 * self.heads * self.head_dim

    def divides_over(self, cards: int) -> bool:
        return self.heads % cards == 0 and (self.kv_heads % cards == 0 or cards % self.kv_heads == 0)
