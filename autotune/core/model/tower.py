"""The encoder that turns a multimodal model's images into prompt tokens."""

from autotune.core.record import Record


class Tower(Record):
    parameters: int  # with its projector; not among the model's `parameters`
    layers: int
