"""The recurrent layers of Granite 4.0-H and Nemotron-H. Sizes follow vLLM's `mamba2_state_shape`."""

from typing import Literal

from autotune.core.model.layers import LayerGroup


class Mamba2(LayerGroup):
    kind: Literal["mamba2"] = "mamba2"
    heads: int
    head_dim: int
    groups: int
    state_size: int
    conv_kernel: int
    chunk_size: int
    state_element_bytes: int = 2

    def conv_width(self, cards: int = 1) -> int:
        """On one card. Groups that do not divide over the cards are copied."""
        return self.heads * self.head_dim // cards + 2 * -(-self.groups // cards) * self.state_size

    def state_bytes_per_sequence(self, cards: int) -> int:
        matrix = (self.heads // cards) * self.head_dim * self.state_size
        return 2 * (self.conv_kernel - 1) * self.conv_width(cards) + self.state_element_bytes * matrix

    def scan_flops(self) -> int:
        """Two products with the state, and one within the chunk."""
        return 2 * self.heads * self.head_dim * (2 * self.state_size + self.chunk_size)

    def divides_over(self, cards: int) -> bool:
        return self.heads % cards == 0 and (self.groups % cards == 0 or self.groups == 1)
