"""What every kind of layer says of itself. A new kind is a subclass, named in `shape.LayerKind`."""

from autotune.core.record import Record


class LayerGroup(Record):
    """`count` layers that are alike. Every figure is for one of them, and is 0 unless its kind says more."""

    count: int

    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """What a token takes of one card's KV cache."""
        return 0

    def read_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """What one card reads of the KV cache for each token that is attended to."""
        return self.kv_bytes_per_token(cards, element_bytes)

    def state_bytes_per_sequence(self, cards: int) -> int:
        """What a sequence holds on one card beside the KV cache, whatever its length."""
        return 0

    def attention_flops(self) -> int:
        """For one query token and one token that it attends to, over all cards."""
        return 0

    def scan_flops(self) -> int:
        """To carry the recurrent state over one prompt token, over all cards."""
        return 0

    def divides_over(self, cards: int) -> bool:
        """Whether vLLM accepts this tensor-parallel size."""
        return True
