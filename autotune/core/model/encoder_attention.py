"""Layers that see a whole input at once and cache nothing, as in BERT."""

from typing import Literal

from autotune.core.model.head_attention import HeadAttention


class EncoderAttention(HeadAttention):
    kind: Literal["encoder_attention"] = "encoder_attention"

    def read_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        return 0
