"""Layers in which a token attends to the keys and values of all before it."""

from typing import Literal

from autotune.core.model.head_attention import HeadAttention


class FullAttention(HeadAttention):
    kind: Literal["full_attention"] = "full_attention"
