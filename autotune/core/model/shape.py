"""What the cost model needs of a model's config.json."""

from autotune.core.model.chunked_attention import ChunkedAttention
from autotune.core.model.encoder_attention import EncoderAttention
from autotune.core.model.feed_forward import FeedForward
from autotune.core.model.full_attention import FullAttention
from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.latent_attention import LatentAttention
from autotune.core.model.layers import LayerGroup
from autotune.core.model.mamba2 import Mamba2
from autotune.core.model.quantization import Quantization
from autotune.core.model.tower import Tower
from autotune.core.model.window_attention import WindowAttention
from autotune.core.record import Record

# Stored members are told apart by `kind`.
LayerKind = (
    FullAttention
    | WindowAttention
    | ChunkedAttention
    | LatentAttention
    | EncoderAttention
    | GatedDeltaNet
    | Mamba2
    | FeedForward
)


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
    unmodelled: tuple[str, ...] = ()  # what no layer kind describes, such as "encoder-decoder model"
    other_layers: tuple[LayerKind, ...] = ()
    model_type: str = ""  # the config's own; some of the engine's rules and faults go by it
    pooling: bool = False  # by its architecture; `--runner pooling` makes any model one
    uniform_window: int | None = None  # a sliding window on every layer, which are priced as full ones
    tower: Tower | None = None
    quantization: Quantization | None = None
    attention_parameters: int = 0  # those of `parameters` in attention and recurrent layers
    replicated_parameters: int = 0  # those that every card holds whole: routers, and MLA's down projections
    lookup_parameters: int = 0  # those in tables beside the token embeddings, which cost no work

    @property
    def layer_groups(self) -> tuple[LayerGroup, ...]:
        count = self.layers - sum(group.count for group in self.other_layers)
        usual = FullAttention(count=count, heads=self.heads, kv_heads=self.kv_heads, head_dim=self.head_dim)
        return (usual, *self.other_layers) if count else self.other_layers

    @property
    def expert_parameters(self) -> int:
        """Those of the routed experts."""
        idle = self.experts - self.active_experts
        return (self.parameters - self.active_parameters) * self.experts // idle if idle else 0

    @property
    def dense_parameters(self) -> int:
        """Those of the decoder layers that every token uses."""
        tables = self.vocab * self.hidden * (1 if self.tied_embeddings else 2) + self.lookup_parameters
        return self.parameters - tables - self.expert_parameters

    @property
    def recurrent(self) -> GatedDeltaNet | Mamba2 | None:
        """The layers that make it a hybrid."""
        return next((group for group in self.other_layers if isinstance(group, GatedDeltaNet | Mamba2)), None)

    @property
    def local_attention(self) -> WindowAttention | ChunkedAttention | None:
        """Layers for which a decode builds a second block list."""
        kinds = (WindowAttention, ChunkedAttention)
        return next((group for group in self.other_layers if isinstance(group, kinds)), None)

    @property
    def cached_layers(self) -> int:
        """The layers with a KV cache of their own."""
        return sum(group.count for group in self.layer_groups if group.kv_bytes_per_token(1, 1))

    def kv_bytes_per_token(self, cards: int, element_bytes: int) -> int:
        """On one card, in all layers."""
        return sum(g.count * g.kv_bytes_per_token(cards, element_bytes) for g in self.layer_groups)

    def state_bytes_per_sequence(self, cards: int) -> int:
        """On one card, in all layers."""
        return sum(group.count * group.state_bytes_per_sequence(cards) for group in self.layer_groups)
