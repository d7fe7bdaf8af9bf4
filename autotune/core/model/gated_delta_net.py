"""The recurrent layers of Qwen3-Next and Qwen3.5. Sizes follow vLLM's `gated_delta_net_state_shape`."""

from typing import Literal

from autotune.core.model.layers import LayerGroup


class GatedDeltaNet(LayerGroup):
    kind: Literal["gated_delta_net"] = "gated_delta_net"
    key_heads: int
    key_dim: int
    value_heads: int
    value_dim: int
    conv_kernel: int
    state_element_bytes: int = 2
    chunk_size: int = 128  # the plugin's own; the config names none

    @property
    def conv_width(self) -> int:
        return 2 * self.key_heads * self.key_dim + self.value_heads * self.value_dim

    def state_bytes_per_sequence(self, cards: int) -> int:
        convolution = 2 * (self.conv_kernel - 1) * (self.conv_width // cards)
        matrix = (self.value_heads // cards) * self.value_dim * self.key_dim
        return convolution + self.state_element_bytes * matrix

    def scan_flops(self) -> int:
        """Three products with the state, and about four within the chunk."""
        within = 2 * self.chunk_size * (self.key_dim + self.value_dim)
        return 2 * self.value_heads * (3 * self.key_dim * self.value_dim + within)

    def divides_over(self, cards: int) -> bool:
        return self.key_heads % cards == 0 and self.value_heads % cards == 0
