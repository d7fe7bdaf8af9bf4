"""Everything that the engine's bucket generator reads, in one flat record."""

from collections.abc import Mapping
from dataclasses import dataclass

from autotune.core.candidate import Candidate, Strategy
from autotune.core.errors import InputError
from autotune.engine import variables
from autotune.engine.bucketing.limits import MAX_VALUE
from autotune.engine.bucketing.spacing import ceil_div
from autotune.engine.layout import ModelLayout, layout_of, runs_prompts_whole
from autotune.engine.releases import Release, get_release

# (min, step, max), then the limit under exp, or PAD_MAX and PAD_PERCENT under pad.
Range = tuple[int, ...]
Ranges = dict[str, Range]
Axes = dict[str, list[int]]  # each dimension's values

LONG_CONTEXT = 8192  # the engine's own threshold, in tokens of model length


@dataclass(frozen=True)
class BucketInputs:
    release: Release
    strategy: Strategy
    env: Mapping[str, str]
    max_num_seqs: int
    max_model_len: int
    max_num_batched_tokens: int
    layout: ModelLayout
    kv_blocks: int  # the scheduler's; the engine's ranges take it as it is, also for a hybrid
    prompt_batch: int
    contiguous_pa: bool
    prefix_caching: bool
    whole_prompts: bool = False  # none has a context

    @property
    def block_size(self) -> int:
        """Of prompt buckets. Only a hybrid's decode buckets can have another."""
        return self.layout.prompt_block_size

    @property
    def blocks_per_seq(self) -> int:
        """In a decode bucket."""
        return ceil_div(self.max_model_len, self.layout.decode_block_size)

    @property
    def cache_blocks(self) -> int:
        """The whole cache, in the blocks that a decode bucket counts."""
        return self.kv_blocks * self.layout.kernel_blocks

    @property
    def most_seqs(self) -> int:
        """That the limit and the cache let run at once."""
        return max(1, min(self.max_num_seqs, self.kv_blocks // self.layout.blocks_held(1)))

    @property
    def prompts_per_forward(self) -> int:
        alone = self.layout.pooling or (self.layout.hybrid and self.release.hybrids_run_alone)
        return 1 if alone else self.prompt_batch

    @property
    def full_batch_blocks(self) -> int:
        """Every sequence at the model length, as the engine's default ranges count it."""
        size = self.layout.decode_block_size
        return max(size, self.max_num_seqs * self.max_model_len // size)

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

    def source_of(self, dimension: str, field: str) -> str:
        """The variable that sets a field. PROMPT_SEQ is the older name of PROMPT_QUERY."""
        name, older = (variables.range_variable(each, field) for each in (dimension, "PROMPT_SEQ"))
        return older if dimension == "PROMPT_QUERY" and name not in self.env and older in self.env else name

    def valid_prompt_batch(self) -> int:
        if not 1 <= self.prompt_batch <= MAX_VALUE:
            by_flag = self.release.prompt_batch == "flag"
            raise InputError(
                f"{'--max-num-prefill-seqs' if by_flag else variables.PROMPT_BATCH} is {self.prompt_batch}, "
                "so the engine would not start.",
                f"Set it between 1 and {self.max_num_seqs}.",
            )
        return self.prompt_batch

    def query_within_budget(self, tokens: int) -> int:
        """The longest query of whole blocks that is above neither `tokens` nor the token budget."""
        unit = self.layout.query_unit
        return max(1, min(tokens, self.max_num_batched_tokens) // unit) * unit

    def with_whole_cache(self, axes: Axes) -> Axes:
        """Under contiguous PA the highest block id can be the last, so the cache size is listed too."""
        short = self.contiguous_pa and max(axes["DECODE_BLOCK"], default=0) < self.kv_blocks
        return axes | {"DECODE_BLOCK": [*axes["DECODE_BLOCK"], self.kv_blocks]} if short else axes


def inputs_of(candidate: Candidate, kv_blocks: int) -> BucketInputs:
    settings = candidate.settings
    return BucketInputs(
        release=get_release(settings.engine),
        strategy=variables.strategy_of(candidate),
        env=candidate.env,
        max_num_seqs=settings.max_num_seqs,
        max_model_len=settings.max_model_len,
        max_num_batched_tokens=settings.max_num_batched_tokens,
        layout=layout_of(candidate),
        kv_blocks=kv_blocks,
        prompt_batch=variables.max_prompt_batch(candidate),
        contiguous_pa=variables.uses_contiguous_pa(candidate),
        prefix_caching=variables.uses_prefix_caching(candidate),
        whole_prompts=runs_prompts_whole(candidate),
    )
