"""Layers in which a token attends to the last `window` tokens, between layers of full attention."""

from typing import Literal

from autotune.core.model.head_attention import HeadAttention


class WindowAttention(HeadAttention):
    """The plugin caches every token all the same. Only a decode's reads shrink."""

    kind: Literal["window_attention"] = "window_attention"
    window: int
