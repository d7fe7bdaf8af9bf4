"""What the cost model needs of a model's config.json."""

from autotune.core.model.full_attention import FullAttention
from autotune.core.model.layers import LayerGroup
from autotune.core.record import Record

LayerKind = FullAttention  # a union, whose stored members are told apart by `kind`


class ModelShape(Record):
    """Its layers are full attention with these heads, but for `other_layers`. Price `layer_groups`."""

    name: str
    layers: int  # of every kind
    hidden: int
    heads: int
    kv_heads: int
    head_dim: int
    intermediate: int  # per expert
    vocab: int
    max_positions: int
    parameters: int
    active_parameters: int
    experts: int = 0
    active_experts: int = 0
    tied_embeddings: bool = False
    fp8_checkpoint: bool = False
    unmodelled: tuple[str, ...] = ()  # features that change buckets, such as "multimodal"
    other_layers: tuple[LayerKind, ...] = ()
    model_type: str = ""  # the config's own; some of the engine's rules and faults go by it

    @property
    def layer_groups(self) -> tuple[LayerGroup, ...]:
        count = self.layers - sum(group.count for group in self.other_layers)
        usual = FullAttention(count=count, heads=self.heads, kv_heads=self.kv_heads, head_dim=self.head_dim)
        return (usual, *self.other_layers) if count else self.other_layers
