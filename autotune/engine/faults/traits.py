"""What the triggers of faults ask of a candidate."""

from autotune.core.candidate import Candidate
from autotune.core.model.gated_delta_net import GatedDeltaNet
from autotune.core.model.window_attention import WindowAttention
from autotune.engine import variables as names
from autotune.engine.flags import flag_value
from autotune.engine.layout import ModelLayout, chunks_prefill, is_pooling, layout_of, schedules_async
from autotune.engine.releases import get_release

INPUT_REUSE = "PT_HPU_ENABLE_SYNAPSE_INPUT_REUSE"
READY_TIMEOUT = "VLLM_ENGINE_READY_TIMEOUT_S"
_FP32_SOFTMAX_TYPES = ("qwen2", "qwen2_5_vl")


class Traits:
    def __init__(self, candidate: Candidate) -> None:
        settings, env, model = candidate.settings, candidate.env, candidate.settings.model_shape
        args = settings.extra_args
        self.candidate, self.settings, self.env = candidate, settings, env
        self.release = get_release(settings.engine)
        self.on_card = settings.device != "cpu"
        self.length, self.budget = settings.max_model_len, settings.max_num_batched_tokens
        self.lazy = names.is_lazy(candidate)
        self.prefix_caching = names.uses_prefix_caching(candidate)
        self.contiguous_pa = names.uses_contiguous_pa(candidate)
        self.fp8_cache = settings.kv_cache_dtype == "fp8_inc"
        self.several_cards = settings.tensor_parallel_size > 1
        self.data_parallel = (flag_value(args, "--data-parallel-size") or env.get("VLLM_DP_SIZE", "1")) != "1"
        self.pooling = is_pooling(settings)
        self.batches_decodes = settings.max_num_seqs > 1 and not self.pooling
        self.is_async, self.chunked_prefill = schedules_async(settings), chunks_prefill(settings)
        # The budget is shared, so it also cuts prompts that are shorter than it.
        self.cuts_prompts = self.chunked_prefill and settings.max_num_seqs * self.length > self.budget

        self.model_type = model.model_type if model else ""
        self.moe = bool(model and model.experts)
        self.hybrid = bool(model and model.recurrent)
        self.gdn = bool(model and isinstance(model.recurrent, GatedDeltaNet))
        local = model.local_attention if model else None
        self.interleaved_windows = isinstance(local, WindowAttention)
        self.uniform_window = model.uniform_window if model else None

    @property
    def layout(self) -> ModelLayout:
        return layout_of(self.candidate)

    @property
    def kernel_block_too_large(self) -> bool:
        return self.hybrid and self.layout.decode_block_size > self.layout.prompt_block_size

    @property
    def fp32_softmax(self) -> bool:
        stated = self.env.get("VLLM_FP32_SOFTMAX")
        return self.model_type in _FP32_SOFTMAX_TYPES if stated is None else names.truthy(stated)

    @property
    def slices_attention(self) -> bool:
        """It follows the strategy variable alone, even where a file or the older variable picks buckets."""
        wanted = self.env.get(names.STRATEGY) == "pad" and names.truthy(self.env.get(names.SLICING, "true"))
        return self.release.attention_slicing and wanted


def least_token_budget(candidate: Candidate) -> tuple[int, str]:
    """The smallest that vLLM starts with, and what asks for it."""
    settings, layout = candidate.settings, layout_of(candidate)
    floors = [(settings.max_num_seqs, "--max-num-seqs")]
    if not chunks_prefill(settings):
        floors.append((settings.max_model_len, "--max-model-len"))
    if layout.hybrid and names.uses_prefix_caching(candidate):
        floors.append((layout.scheduler_block_size, "this hybrid model's block size under prefix caching"))
    return max(floors, key=lambda floor: floor[0])
