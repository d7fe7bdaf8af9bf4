"""Layers that are an MLP or experts alone, with neither cache nor state, as in Nemotron-H."""

from typing import Literal

from autotune.core.model.layers import LayerGroup


class FeedForward(LayerGroup):
    kind: Literal["feed_forward"] = "feed_forward"
