"""One small model of each family. With 2-byte elements, a token takes 64 bytes of a layer's cache."""

from autotune.core.model.chunked_attention import ChunkedAttention
from autotune.core.model.encoder_attention import EncoderAttention
from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.mamba2 import Mamba2
from autotune.core.model.shape import ModelShape
from autotune.core.model.window_attention import WindowAttention

HEADS = {"heads": 2, "kv_heads": 1, "head_dim": 16}


def shape(*other_layers, **fields):
    sizes = {"hidden": 32, "intermediate": 64, "vocab": 100, "parameters": 10**6, "active_parameters": 10**6}
    return ModelShape(
        name="small", layers=4, max_positions=2**17, other_layers=other_layers, **HEADS, **sizes, **fields
    )


def window(tokens=1024, **fields):
    return shape(WindowAttention(count=3, window=tokens, **HEADS), **fields)


def chunked(tokens=1024):
    return shape(ChunkedAttention(count=3, chunk=tokens, **HEADS))


def gated_delta_net(width=96, chunk_size=128):
    """The state takes 2 x width x (width + 9) bytes: that of 315 tokens by default."""
    sizes = {"key_heads": 1, "key_dim": width, "value_heads": 1, "value_dim": width, "conv_kernel": 4}
    return shape(GatedDeltaNet(count=3, chunk_size=chunk_size, **sizes), model_type="qwen3_next")


def mamba2(width=126, chunk_size=256):
    """By default the state takes as much as 528 tokens, as Granite's does."""
    sizes = {"heads": 1, "head_dim": width, "groups": 1, "state_size": width - 1, "conv_kernel": 4}
    return shape(Mamba2(count=3, chunk_size=chunk_size, **sizes), model_type="granitemoehybrid")


EMBEDDER = shape(pooling=True)
ENCODER = shape(EncoderAttention(count=4, **HEADS), pooling=True)
