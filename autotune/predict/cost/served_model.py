"""A model on its cards: all that prices depend on, and nothing that picks buckets."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate
from autotune.core.model.shape import ModelShape
from autotune.core.traffic import Ints
from autotune.engine.releases import Release, get_release
from autotune.engine.variables import enforces_eager, is_fp8, is_lazy
from autotune.predict.calibration.factors import Mode, Scope
from autotune.predict.cost.devices import DeviceSpec, card_for


@dataclass(frozen=True)
class ServedModel:
    model: ModelShape
    device: str
    engine: str
    cards: int
    mode: Mode
    weight_bytes: int  # per parameter of the decoder layers
    block_size: int
    block_bytes: int  # of one KV block on one card
    layer_token_bytes: int  # of one token's KV on one card, in the layer where that is largest
    state_bytes: int  # of one sequence on one card, beside the KV cache
    attention_flops: int  # of one pair of tokens, in all layers

    @property
    def card(self) -> DeviceSpec:
        return card_for(self.device)

    @property
    def release(self) -> Release:
        return get_release(self.engine)

    @property
    def fp8(self) -> bool:
        return self.weight_bytes == 1

    @property
    def embedding_parameters(self) -> int:
        return self.model.vocab * self.model.hidden * (1 if self.model.tied_embeddings else 2)

    @property
    def scope(self) -> Scope:
        return Scope(
            device=self.device,
            engine=self.engine,
            model=self.model.name,
            parameters=self.model.parameters,
            tensor_parallel_size=self.cards,
            mode=self.mode,
            precision={1: "fp8", 2: "bf16", 4: "fp32"}[self.weight_bytes],
        )

    def decode_tokens(self, buckets: Ints) -> Ints:
        """The KV tokens that each decode bucket reads, over its whole batch."""
        return buckets[:, 2] * (buckets[:, 0] if self.release.decode_in_tokens else self.block_size)


def served_model(candidate: Candidate, model: ModelShape) -> ServedModel:
    settings, groups = candidate.settings, model.layer_groups
    cards, dtype_bytes = settings.tensor_parallel_size, 4 if settings.dtype in ("float32", "float") else 2
    kv_element_bytes = 1 if settings.kv_cache_dtype.startswith("fp8") else dtype_bytes
    kv = [group.kv_bytes_per_token(cards, kv_element_bytes) for group in groups]
    return ServedModel(
        model=model,
        device=settings.device,
        engine=settings.engine,
        cards=cards,
        mode=_mode(candidate),
        weight_bytes=1 if is_fp8(candidate) or model.fp8_checkpoint else dtype_bytes,
        block_size=settings.block_size,
        block_bytes=settings.block_size * sum(g.count * size for g, size in zip(groups, kv, strict=True)),
        layer_token_bytes=max(kv),
        state_bytes=sum(group.count * group.state_bytes_per_sequence(cards) for group in groups),
        attention_flops=sum(group.count * group.attention_flops() for group in groups),
    )


def _mode(candidate: Candidate) -> Mode:
    if enforces_eager(candidate):
        return "eager"
    return "lazy" if is_lazy(candidate) else "compiled"
