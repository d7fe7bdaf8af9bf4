"""Everything that the engine's bucket generator reads, in one flat record."""

from collections.abc import Mapping
from dataclasses import dataclass

from autotune.core.candidate import Candidate, Strategy
from autotune.engine import variables
from autotune.engine.releases import Release, get_release
from autotune.engine.spacing import ceil_div

LONG_CONTEXT = 8192


@dataclass(frozen=True)
class Inputs:
    release: Release
    strategy: Strategy
    env: Mapping[str, str]
    seqs: int  # max_num_seqs
    length: int  # max_model_len
    budget: int  # max_num_batched_tokens
    block: int  # block_size
    cache: int  # KV blocks
    prompt_batch: int
    contiguous: bool
    prefix_caching: bool

    @property
    def blocks_per_seq(self) -> int:
        return ceil_div(self.length, self.block)

    @property
    def most_context(self) -> int:
        """The largest prompt context, in blocks, that a release with overhang lists."""
        return ceil_div(self.length - 1, self.block)

    @property
    def has_edge(self) -> bool:
        """Whether each query's largest context is replaced by what fits the model length."""
        return self.release.long_context_edge and self.length >= LONG_CONTEXT and self.strategy != "file"


def inputs_of(candidate: Candidate, kv_blocks: int) -> Inputs:
    settings = candidate.settings
    return Inputs(
        release=get_release(settings.engine),
        strategy=variables.strategy_of(candidate),
        env=candidate.env,
        seqs=settings.max_num_seqs,
        length=settings.max_model_len,
        budget=settings.max_num_batched_tokens,
        block=settings.block_size,
        cache=kv_blocks,
        prompt_batch=variables.max_prompt_batch(candidate),
        contiguous=variables.uses_contiguous_pa(candidate),
        prefix_caching=variables.uses_prefix_caching(candidate),
    )
