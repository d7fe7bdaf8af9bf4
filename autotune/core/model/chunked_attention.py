"""Layers in which a token attends to those since the last multiple of `chunk`, as in Llama 4."""

from typing import Literal

from autotune.core.model.head_attention import HeadAttention


class ChunkedAttention(HeadAttention):
    """The plugin caches every token all the same. Only a decode's reads shrink."""

    kind: Literal["chunked_attention"] = "chunked_attention"
    chunk: int
