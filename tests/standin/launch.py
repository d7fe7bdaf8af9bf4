"""What one start of the stand-in engine comes to: its cache, its buckets, its warm-up, or its failure."""

from functools import cached_property

import numpy as np

from autotune.core.candidate import PHASES
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.bucketing.windows import run_windows
from autotune.engine.memory import blocks_override
from autotune.engine.variables import graph_reserve_share, truthy
from tests.standin.law import GIB, Law
from tests.standin.scheduler import Rules
from tests.standin.staircase import StaircaseLaw

_ROOMY_CACHE = 4096  # blocks; prompt buckets are needed to size the cache, and do not depend on it


class EngineFailure(Exception):
    """`status` is the kind that the product should give it."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def out_of_memory(gib):
    size = int(gib * GIB)
    cause = f"FATAL ERROR :: MODULE:PT_DEVMEM Allocation failed for size::{size} ({size / 2**20:g})MB"
    return EngineFailure("out_of_memory", f"RuntimeError: [Rank:0] {cause}")


class Launch:
    """Raises InputError where the release refuses the buckets, and EngineFailure where nothing fits."""

    def __init__(self, model, candidate, staircase=None):
        self.candidate, self.settings, self.env = candidate, candidate.settings, candidate.env
        self.is_plugin = self.settings.engine.startswith("plugin")
        self.minor = int(self.settings.engine.rpartition(".")[2])
        self.eager = "--enforce-eager" in self.settings.extra_args
        self.skips_warmup = truthy(self.env.get("VLLM_SKIP_WARMUP", ""))
        self.law = Law(model, candidate) if staircase is None else StaircaseLaw(model, candidate, staircase)
        self.family = self.law.family
        self._split_memory()
        self.plan = plan_buckets(candidate.but(settings=self.settings.but(model_shape=model)), self.kv_blocks)
        self.law.contiguous_pa = self.plan.contiguous_pa
        self.bucketing = self.plan.release.bucketing

    def _split_memory(self):
        law = self.law
        self.profile_gib = 0.0 if self.is_plugin else law.workspace_gib("prompt", *self._profile_shape())
        self.free_gib = law.total_gib - law.weights_gib - self.profile_gib - 0.04
        if self.free_gib <= 0:
            raise out_of_memory(0.125)
        self.usable_gib = self.free_gib * self.settings.gpu_memory_utilization
        self.reserve_share = graph_reserve_share(self.candidate)
        self.reserve_gib = self.usable_gib * self.reserve_share
        family = self.family
        if family.encoder:
            self.kv_blocks, self.kv_gib, self.state_gib = 1, 0.0, 0.0
            return
        self.kv_blocks = int((self.usable_gib - self.reserve_gib) * GIB / family.page_bytes) - self.is_plugin
        self.kv_blocks = blocks_override(self.settings) or self.kv_blocks
        self.kv_gib = self.kv_blocks * family.page_bytes / GIB
        self.state_gib = family.compact * self.settings.max_num_seqs * family.state_bytes / GIB
        if (self.kv_blocks - family.state_groups) * family.page <= self.settings.max_model_len:
            raise self.cache_too_small(self.kv_blocks)
        if self.room_gib <= 0:
            raise out_of_memory(self.state_gib)

    def _profile_shape(self):
        prompts = plan_buckets(self.candidate, _ROOMY_CACHE).prompt
        batch, query = max(bucket[0] for bucket in prompts), max(bucket[1] for bucket in prompts)
        if self.minor > 17:
            batch = max(1, min(self.settings.max_num_seqs, self.settings.max_num_batched_tokens // query))
        return batch, query, 0

    def cache_too_small(self, blocks):
        length, size = self.settings.max_model_len, self.settings.block_size
        if self.is_plugin:
            needed, found = (count * self.law.block_bytes / GIB for count in (length / size, blocks))
            cause = (
                f"To serve at least one request with the model's max seq len ({length}), ({needed:.2f} GiB "
                "KV cache is needed, which is larger than the available KV cache memory "
                f"({found:.2f} GiB)."
            )
        else:
            cause = (
                f"The model's max seq len ({length}) is larger than the maximum number of tokens that can be "
                f"stored in KV cache ({blocks * size})."
            )
        return EngineFailure("kv_cache_too_small", f"ValueError: {cause}")

    # Warm-up

    def warmup_order(self, phase):
        if self.family.pooling and self.minor < 33:
            return []
        if self.skips_warmup or (self.eager and self.bucketing != "per_dimension"):
            return []
        order = _by_tokens(phase) if self.bucketing == "per_dimension" else None
        return sorted(getattr(self.plan, phase), key=order, reverse=True)

    def phase_seconds(self, phase):
        buckets = np.array(self.warmup_order(phase)).reshape(-1, 3)
        compiling = self.law.compile_seconds(phase, *buckets.T).sum()
        return float(compiling) + sum(self.capture_seconds(phase, bucket) for bucket in self.graphs[phase])

    def capture_seconds(self, phase, bucket):
        return 0.08 + 3 * self.law.forward_seconds(phase, *bucket)

    @property
    def image_buckets(self):
        """Those that are warmed, which takes a stated limit."""
        return (
            (1, 2, 4, 8) if self.family.tower and "--limit-mm-per-prompt" in self.settings.extra_args else ()
        )

    @property
    def preparing_seconds(self):
        """The part of the warm-up that comes before the buckets."""
        if self.bucketing != "chunked":
            return 1.0
        batch_sizes = {bucket[0] for bucket in self.plan.decode}
        tower = self.law.tower_warmup_seconds * len(self.image_buckets)
        return tower + self.law.fixed_warmup_seconds + self.law.sampler_warmup_seconds * len(batch_sizes)

    @property
    def warmup_seconds(self):
        return 0.0 if self.skips_warmup else self.preparing_seconds + sum(map(self.phase_seconds, PHASES))

    # Memory

    @property
    def room_gib(self):
        """What is left beside the weights and the cache."""
        return self.free_gib + self.profile_gib - self.kv_gib - self.state_gib

    @property
    def prompt_graph_share(self):
        return float(self.env.get("VLLM_GRAPH_PROMPT_RATIO", 0.5 if self.minor <= 18 else 0.3))

    @cached_property
    def graphs(self):
        """The buckets that get an HPU graph, in the order of capture."""
        if not self.law.lazy or self.eager:
            return {phase: [] for phase in PHASES}
        if self.bucketing != "per_dimension":
            return {phase: self.warmup_order(phase) for phase in PHASES}
        orders = {
            "prompt": self.warmup_order("prompt")[::-1],
            "decode": sorted(self.warmup_order("decode"), key=lambda bucket: (-bucket[0], bucket[2])),
        }
        decode = self._capture("decode", orders, self.reserve_gib * (1 - self.prompt_graph_share))
        prompt = self._capture("prompt", orders, self.reserve_gib - self._graphs_gib("decode", decode))
        decode = self._capture("decode", orders, self.reserve_gib - self._graphs_gib("prompt", prompt))
        return {"prompt": prompt, "decode": decode}

    def _capture(self, phase, orders, budget_gib):
        captured = []
        for bucket in orders[phase]:
            if (size := self.law.graph_gib(phase, *bucket)) <= budget_gib + 1e-9:
                captured.append(bucket)
                budget_gib -= size
        return captured

    def _graphs_gib(self, phase, buckets):
        return sum(self.law.graph_gib(phase, *bucket) for bucket in buckets)

    @cached_property
    def graph_gib(self):
        return {phase: self._graphs_gib(phase, self.graphs[phase]) for phase in PHASES}

    def _workspace_gib(self, phase):
        return max(
            (self.law.workspace_gib(phase, *bucket) for bucket in self.warmup_order(phase)), default=0.0
        )

    @cached_property
    def kept_gib(self):
        """What each phase's warm-up leaves allocated. The phases share one workspace, which only grows."""
        if self.bucketing == "per_dimension":
            return self.graph_gib
        prompt, decode = map(self._workspace_gib, PHASES)
        growth = {"prompt": max(0.0, prompt - self.profile_gib), "decode": max(0.0, decode - prompt)}
        return {phase: self.graph_gib[phase] + growth[phase] for phase in PHASES}

    def check_warmup(self, phase):
        graphs = self.graph_gib["prompt"] + (self.graph_gib["decode"] if phase == "decode" else 0)
        needed = self._workspace_gib(phase)
        if needed + (0 if self.bucketing == "per_dimension" else graphs) > self.room_gib:
            raise out_of_memory(needed)

    def check_running(self, workspace_gib):
        needed = workspace_gib * self.law.running_workspace_share
        if needed + sum(self.graph_gib.values()) > self.room_gib:
            raise out_of_memory(needed)

    # Serving

    @cached_property
    def rules(self):
        settings, plan, family = self.settings, self.plan, self.family
        padding_aware = self.is_plugin or self.minor >= 20
        return Rules(
            max_seqs=settings.max_num_seqs,
            max_tokens=settings.max_num_batched_tokens,
            kv_blocks=settings.max_num_seqs + settings.max_num_batched_tokens
            if family.encoder
            else self.kv_blocks,
            block_size=family.page,
            bucket_block_size=family.unit,
            state_blocks=family.state_groups,
            cuts_at_blocks=family.delta_net and plan.prefix_caching,
            cuts_prompts=not family.whole_prompts,
            window=family.window,
            attention_chunk=family.chunk,
            chunked=self.is_plugin,
            whole_prompt_must_fit=self.minor >= 19,
            prefix_caching=plan.prefix_caching,
            context_dimension=self.bucketing != "per_dimension" and not family.pooling,
            max_prompt_batch=plan.max_prompt_batch if padding_aware else settings.max_num_seqs,
            reuse=self._reuse(),
            decode_size=self._decode_size(),
        )

    def _reuse(self):
        if self.is_plugin:
            return "newest" if self.minor >= 24 and self.plan.prefix_caching else "oldest"
        return "highest" if self.minor <= 18 else "lowest"

    def _decode_size(self):
        if not self.plan.contiguous_pa:
            return "tokens" if self.law.blocks_are_tokens else "sum"
        defragments = truthy(self.env.get("VLLM_DEFRAG", str(self.minor >= 19)))
        return "compacted" if self.is_plugin and defragments else "highest"

    def pad(self, phase, shapes):
        """The shapes that run in place of the scheduler's, and whether each was warmed."""
        padded, warmed = self.plan.pad(phase, shapes[:, :3], shapes[:, 3] if shapes.shape[1] > 3 else None)
        if shapes.shape[1] < 5:
            return padded, warmed
        local = shapes[:, 2 if self.plan.window_list_by_highest_id else 4]
        padded = run_windows(self.plan, padded, local)
        return padded, self.plan.holds_windows(padded)

    def may_batch(self, counts, lengths):
        """Whether each of these prompt batches may share a forward, once padded."""
        if not self.is_plugin and self.minor < 20:
            return np.ones(len(counts), dtype=bool)
        padded, _ = self.plan.pad("prompt", np.column_stack([counts, lengths, np.zeros(len(counts), int)]))
        allowed = padded[:, 0] * padded[:, 1] <= self.settings.max_num_batched_tokens
        return allowed & (padded[:, 0] <= self.plan.max_prompt_batch) if self.is_plugin else allowed


def _by_tokens(phase):
    second = 1 if phase == "prompt" else 2
    return lambda bucket: (bucket[0] * bucket[second], bucket[second], bucket[0])
