"""Everything that the engine's bucket generator reads, in one flat record."""

from collections.abc import Mapping
from dataclasses import dataclass

from autotune.core.candidate import Candidate, Strategy
from autotune.engine import variables
from autotune.engine.bucketing.spacing import ceil_div
from autotune.engine.releases import Release, get_release

LONG_CONTEXT = 8192


@dataclass(frozen=True)
class BucketInputs:
    release: Release
    strategy: Strategy
    env: Mapping[str, str]
    max_num_seqs: int
    max_model_len: int
    max_num_batched_tokens: int
    block_size: int
    kv_blocks: int
    prompt_batch: int
    contiguous_pa: bool
    prefix_caching: bool

    @property
    def blocks_per_seq(self) -> int:
        return ceil_div(self.max_model_len, self.block_size)

    @property
    def most_context(self) -> int:
        """The largest prompt context, in blocks, that a release with overhang lists."""
        return ceil_div(self.max_model_len - 1, self.block_size)

    @property
    def has_edge(self) -> bool:
        """Whether each query's largest context is replaced by what fits the model length."""
        return (
            self.release.long_context_edge and self.max_model_len >= LONG_CONTEXT and self.strategy != "file"
        )


def inputs_of(candidate: Candidate, kv_blocks: int) -> BucketInputs:
    settings = candidate.settings
    return BucketInputs(
        release=get_release(settings.engine),
        strategy=variables.strategy_of(candidate),
        env=candidate.env,
        max_num_seqs=settings.max_num_seqs,
        max_model_len=settings.max_model_len,
        max_num_batched_tokens=settings.max_num_batched_tokens,
        block_size=settings.block_size,
        kv_blocks=kv_blocks,
        prompt_batch=variables.max_prompt_batch(candidate),
        contiguous_pa=variables.uses_contiguous_pa(candidate),
        prefix_caching=variables.uses_prefix_caching(candidate),
    )
