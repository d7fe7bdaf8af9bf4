"""A model on its cards: all that prices depend on, and nothing that picks buckets."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate, ModelShape
from autotune.core.traffic import Ints
from autotune.engine.memory import block_bytes
from autotune.engine.releases import Release, get_release
from autotune.engine.variables import enforces_eager, is_fp8, is_lazy
from autotune.predict.calibration.factors import Mode, Scope
from autotune.predict.cost.devices import DeviceSpec, card_for

_LARGE_GRAPHS = "fork-1.17"  # until September 2024, every graph kept its activations


@dataclass(frozen=True)
class Deployment:
    model: ModelShape
    device: str
    engine: str
    cards: int
    mode: Mode
    weight_bytes: int  # per parameter of the decoder layers
    block_size: int
    block_bytes: int  # of one KV block on one card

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
    def graphs_keep_activations(self) -> bool:
        return self.release.id == _LARGE_GRAPHS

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


def deployment_of(candidate: Candidate, model: ModelShape) -> Deployment:
    settings = candidate.settings
    full_precision = settings.dtype in ("float32", "float")
    return Deployment(
        model=model,
        device=settings.device,
        engine=settings.engine,
        cards=settings.tensor_parallel_size,
        mode=_mode(candidate),
        weight_bytes=1 if is_fp8(candidate) or model.fp8_checkpoint else 4 if full_precision else 2,
        block_size=settings.block_size,
        block_bytes=block_bytes(candidate, model),
    )


def _mode(candidate: Candidate) -> Mode:
    if enforces_eager(candidate):
        return "eager"
    return "lazy" if is_lazy(candidate) else "compiled"
