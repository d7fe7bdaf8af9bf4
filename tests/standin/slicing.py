"""Attention slicing, which the `pad` strategy turns on, and which masks only so much padding."""

from autotune.engine.variables import truthy
from tests.standin.launch import EngineFailure


class Slicing:
    def __init__(self, launch):
        env, settings = launch.env, launch.settings
        budget, self.block_size = settings.max_num_batched_tokens, settings.block_size
        chosen = launch.is_plugin and launch.minor >= 21 and env.get("VLLM_BUCKETING_STRATEGY") == "pad"
        self.enabled = chosen and truthy(env.get("VLLM_HPU_FSDPA_SLICE_ENABLED", "true"))
        self.overridden = "VLLM_EXPONENTIAL_BUCKETING" in env
        self.threshold = min(budget, 8192)
        self.chunk = max(1024, _round_up(self.threshold // 2, 1024))
        self.query_pad = int(env.get("VLLM_PROMPT_QUERY_BUCKET_PAD_MAX", -(-budget // 4)))
        context_blocks = int(env.get("VLLM_PROMPT_CTX_BUCKET_PAD_MAX", -(-budget // self.block_size)))
        self.context_pad = context_blocks * self.block_size

    def check_start(self):
        if self.enabled and (self.overridden or self.threshold < 1024 or self.query_pad < self.block_size):
            raise EngineFailure("bad_buckets", "AssertionError: Invalid FusedSDPA slicing settings.")

    def corrupts(self, shape, padded):
        """Whether this prompt forward attends to padding."""
        batch, query, context = padded
        if not self.enabled or batch > 1 or not context or query + context * self.block_size < self.threshold:
            return False
        unmasked_query = query - shape[1] > _round_up(self.query_pad, self.chunk)
        return unmasked_query or (context - shape[2]) * self.block_size > _round_up(
            self.context_pad, self.chunk
        )


def _round_up(value, step):
    return -(-value // step) * step
