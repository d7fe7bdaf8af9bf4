"""A model on its cards: all that prices depend on, and nothing that picks buckets."""

from dataclasses import dataclass

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.model.chunked_attention import ChunkedAttention
from autotune.core.model.shape import ModelShape
from autotune.core.model.window_attention import WindowAttention
from autotune.core.traffic import Ints
from autotune.engine.layout import ModelLayout, layout_of
from autotune.engine.memory import BlockPool, block_pool, graph_token_limit
from autotune.engine.releases import Release, get_release
from autotune.engine.variables import enforces_eager, is_lazy, truthy
from autotune.predict.calibration.factors import Mode, Scope
from autotune.predict.cost.devices import DeviceSpec, card_for
from autotune.predict.cost.tower import loads_tower, tower_warmups
from autotune.predict.cost.weights import Weights, activation_bytes, weights_of

_FP32_SOFTMAX = ("qwen2", "qwen2_5_vl")  # the plugin's default, by model type


@dataclass(frozen=True)
class ServedModel:
    """Bytes are those of one card."""

    model: ModelShape
    device: str
    engine: str
    cards: int
    mode: Mode
    weights: Weights
    layout: ModelLayout
    pool: BlockPool
    read_bytes: int  # of one token's KV, in the layers that read a decode's block list
    local_read_bytes: int  # and in those that read its second list
    layer_token_bytes: int  # of one token's KV, in the layer where that is largest
    state_bytes: int  # of one sequence's recurrent state
    loads_tower: bool
    tower_warmups: int
    fp32_softmax: bool
    graph_token_limit: int | None  # a larger prompt gets no graph in lazy mode

    @property
    def card(self) -> DeviceSpec:
        return card_for(self.device)

    @property
    def release(self) -> Release:
        return get_release(self.engine)

    @property
    def fp8(self) -> bool:
        return self.weights.bits == 8

    @property
    def block_size(self) -> int:
        """What a prompt bucket's context counts."""
        return self.layout.prompt_block_size

    @property
    def block_bytes(self) -> int:
        return self.pool.block_bytes

    @property
    def lazy_plugin(self) -> bool:
        return self.mode == "lazy" and self.release.v1

    @property
    def scope(self) -> Scope:
        return Scope(
            device=self.device,
            engine=self.engine,
            model=self.model.name,
            parameters=self.model.parameters,
            tensor_parallel_size=self.cards,
            mode=self.mode,
            precision={8: "fp8", 16: "bf16", 32: "fp32"}.get(
                int(self.weights.bits), f"{int(self.weights.bits)}-bit"
            ),
        )

    def decode_tokens(self, buckets: Ints) -> Ints:
        """The KV tokens that each decode bucket reads, over its whole batch."""
        return buckets[:, 2] * (
            buckets[:, 0] if self.release.decode_in_tokens else self.layout.decode_block_size
        )

    def local_tokens(self, buckets: Ints) -> Ints:
        """The same for the second block list: a shape's fourth number, or else the most that it can need."""
        most = np.minimum(buckets[:, 2], buckets[:, 0] * self.layout.window_blocks)
        blocks: Ints = buckets[:, 3] if buckets.shape[1] > 3 else most
        return blocks * self.layout.decode_block_size


def served_model(candidate: Candidate, model: ModelShape) -> ServedModel:
    candidate = with_model(candidate, model)
    settings, layout = candidate.settings, layout_of(candidate)
    cards = settings.tensor_parallel_size
    element_bytes = 1 if settings.kv_cache_dtype.startswith("fp8") else activation_bytes(candidate)
    reads = [(group, group.read_bytes_per_token(cards, element_bytes)) for group in model.layer_groups]
    local_kinds = (WindowAttention, ChunkedAttention) if layout.window_blocks else ()
    local = sum(group.count * size for group, size in reads if isinstance(group, local_kinds))
    softmax = candidate.env.get("VLLM_FP32_SOFTMAX")
    return ServedModel(
        model=model,
        device=settings.device,
        engine=settings.engine,
        cards=cards,
        mode=_mode(candidate),
        weights=weights_of(candidate, model),
        layout=layout,
        pool=block_pool(candidate, model, element_bytes),
        read_bytes=sum(group.count * size for group, size in reads) - local,
        local_read_bytes=local,
        layer_token_bytes=max(size for _, size in reads),
        state_bytes=model.state_bytes_per_sequence(cards),
        loads_tower=loads_tower(candidate, model),
        tower_warmups=tower_warmups(candidate, model),
        fp32_softmax=truthy(softmax) if softmax else model.model_type in _FP32_SOFTMAX,
        graph_token_limit=graph_token_limit(candidate),
    )


def with_model(candidate: Candidate, model: ModelShape) -> Candidate:
    """A candidate of format 1 does not know its model."""
    if candidate.settings.model_shape is model:
        return candidate
    return candidate.but(settings=candidate.settings.but(model_shape=model))


def _mode(candidate: Candidate) -> Mode:
    if enforces_eager(candidate):
        return "eager"
    return "lazy" if is_lazy(candidate) else "compiled"
