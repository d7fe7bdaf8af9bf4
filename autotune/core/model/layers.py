"""What every kind of layer says of itself. A new kind is a subclass, named in `shape.LayerKind`."""

from abc import abstractmethod

from autotune.core.record import Record


class LayerGroup(Record):
    """`count` layers that are alike. Every figure is for one of them."""

    count: int

    @abstractmethod
    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """What a token takes of one card's KV cache."""

    @abstractmethod
    def state_bytes_per_sequence(self, cards: int) -> int:
        """What a sequence holds on one card beside the KV cache, whatever its length."""

    @abstractmethod
    def attention_flops(self) -> int:
        """For one query token and one token that it attends to, over all cards."""

    @abstractmethod
    def divides_over(self, cards: int) -> bool:
        """Whether vLLM accepts this tensor-parallel size."""
