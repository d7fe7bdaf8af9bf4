"""What a model's family changes in the engine: block sizes, recurrent state, windows and pooling."""

from dataclasses import dataclass

from autotune.core.candidate import Candidate, EngineSettings
from autotune.core.model.chunked_attention import ChunkedAttention
from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.mamba2 import Mamba2
from autotune.core.model.shape import ModelShape
from autotune.engine.bucketing.spacing import ceil_div, round_up
from autotune.engine.flags import flag_value, flags, switched_on
from autotune.engine.releases import get_release
from autotune.engine.variables import COMPACT_GDN, uses_prefix_caching

USUAL_BLOCK_SIZE = 128
_KERNEL_BLOCK_SIZES = (768, 528, 128, 16)  # those that the plugin's attention accepts
_GRANITE_ALIGNMENT = 16
_POOLING = ("pooling", "embed", "embedding", "classify", "score", "reward")


@dataclass(frozen=True)
class ModelLayout:
    """For a plain model the three block sizes are --block-size, and all else is off."""

    scheduler_block_size: int  # what `kv_blocks` counts
    prompt_block_size: int  # what a prompt bucket's context counts
    decode_block_size: int  # the kernel's, which a decode bucket counts
    state_groups: int = 0  # blocks that a hybrid's sequence holds for its recurrent state
    chunk_size: int = 0  # of a hybrid's scan: no query may be shorter, and the token budget is a multiple
    rounds_queries: bool = False  # the engine rounds a range's queries up to the chunk size
    window_blocks: int = 0  # the most that one sequence adds to a decode's second block list
    chunked_attention: bool = False  # that list starts again at each multiple of `window_blocks`
    pooling: bool = False

    @property
    def hybrid(self) -> bool:
        return self.chunk_size > 0

    @property
    def query_alignment(self) -> int:
        """What a bucket file's queries should be multiples of."""
        return self.chunk_size or 1

    @property
    def query_unit(self) -> int:
        """What a range's queries should be multiples of."""
        return self.chunk_size if self.rounds_queries else self.prompt_block_size

    @property
    def kernel_blocks(self) -> int:
        """In one of the scheduler's."""
        return self.scheduler_block_size // self.decode_block_size

    def blocks_held(self, tokens: int) -> int:
        """Of `kv_blocks`, by one sequence."""
        return ceil_div(tokens, self.scheduler_block_size) + self.state_groups


def layout_of(candidate: Candidate) -> ModelLayout:
    settings, model = candidate.settings, candidate.settings.model_shape
    size, pooling = settings.block_size, is_pooling(settings)
    if model is None or not get_release(settings.engine).v1:
        return ModelLayout(size, size, size, pooling=pooling)
    if model.recurrent and model.cached_layers:
        return _hybrid_layout(candidate, model, model.recurrent)
    local = None if pooling else model.local_attention
    if isinstance(local, ChunkedAttention):
        return ModelLayout(size, size, size, window_blocks=local.chunk // size, chunked_attention=True)
    window = local.window // size + (model.model_type == "gpt_oss") if local else 0
    return ModelLayout(size, size, size, window_blocks=window, pooling=pooling)


def _hybrid_layout(candidate: Candidate, model: ModelShape, layers: GatedDeltaNet | Mamba2) -> ModelLayout:
    """One pool serves both kinds of layer, so a block of attention grows until it holds a state."""
    settings, granite = candidate.settings, model.model_type == "granitemoehybrid"
    cards, element_bytes = settings.tensor_parallel_size, 1 if settings.kv_cache_dtype[:3] == "fp8" else 2
    token_bytes = model.kv_bytes_per_token(cards, element_bytes) // model.cached_layers
    if granite:
        unit = layers.chunk_size if uses_prefix_caching(candidate) else _GRANITE_ALIGNMENT
    else:
        unit = USUAL_BLOCK_SIZE if model.model_type.startswith("qwen3_5") else settings.block_size
    size = round_up(ceil_div(layers.state_bytes_per_sequence(cards), token_bytes), unit)
    return ModelLayout(
        scheduler_block_size=size,
        prompt_block_size=size if granite else unit,
        decode_block_size=next((each for each in _KERNEL_BLOCK_SIZES if size % each == 0), size),
        state_groups=ceil_div(layers.count, model.cached_layers),
        chunk_size=layers.chunk_size,
        rounds_queries=isinstance(layers, Mamba2),
        pooling=is_pooling(settings),
    )


def is_pooling(settings: EngineSettings) -> bool:
    stated = [
        value for name, value, _ in flags(settings.extra_args) if name in ("--runner", "--task", "--convert")
    ]
    by_model = settings.model_shape is not None and settings.model_shape.pooling
    return any(value in _POOLING for value in stated) or (by_model and "generate" not in stated)


def is_encoder(settings: EngineSettings) -> bool:
    """It sees each input whole, and has no KV cache."""
    model = settings.model_shape
    return model is not None and not model.cached_layers and not model.recurrent


def chunks_prefill(settings: EngineSettings) -> bool:
    usual = get_release(settings.engine).v1 and not is_encoder(settings)
    return switched_on(settings.extra_args, "--enable-chunked-prefill", usual)


def runs_prompts_whole(candidate: Candidate) -> bool:
    """Nothing cuts a prompt, and no cache holds its beginning, so no prompt step has a context."""
    settings = candidate.settings
    if not get_release(settings.engine).obeys_no_chunking or chunks_prefill(settings):
        return False
    others = ("--kv-transfer-config", "--kv-offloading-size", "--long-prefill-token-threshold")
    return not uses_prefix_caching(candidate) and all(
        flag_value(settings.extra_args, f) is None for f in others
    )


def schedules_async(settings: EngineSettings) -> bool:
    release = get_release(settings.engine)
    usual = release.async_scheduling and not is_pooling(settings)
    wanted = switched_on(settings.extra_args, "--async-scheduling", usual)
    return wanted and release.v1 and settings.device != "cpu"


def compact_gdn(candidate: Candidate) -> bool:
    """Whether Gated DeltaNet's state is kept for each running sequence, beside the cache, and not in it."""
    settings, model = candidate.settings, candidate.settings.model_shape
    release = get_release(settings.engine)
    if model is None or not isinstance(model.recurrent, GatedDeltaNet) or not release.compact_gdn:
        return False
    if stated := candidate.env.get(COMPACT_GDN):
        return stated.strip().lower() in ("1", "true")
    cached = release.caches_hybrid_prefixes and uses_prefix_caching(candidate)
    return not cached and flag_value(settings.extra_args, "--kv-transfer-config") is None
