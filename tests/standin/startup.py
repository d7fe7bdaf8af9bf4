"""The start-up of the stand-in engine, line by line in its release's own format."""

import os
import time
from pathlib import Path

from autotune.core.candidate import PHASES
from tests.standin.law import GIB
from tests.standin.log import size

_RANGE_FIELDS = ("MIN", "STEP", "MAX", "PAD_MAX", "PAD_PERCENT")
_MORE_FIELDS = {"lin": "", "exp": ", limit", "pad": ", pad_max, pad_percent"}
_HOST_MEMORY = "and 180.9 MiB of host memory (75.86 GiB/1007 GiB used)"


class Startup:
    """`trouble(stage)` lets scripted faults strike; `sleep` is real seconds, spread over the buckets."""

    def __init__(self, launch, log, slowness, sleep, trouble):
        self.launch, self.log, self.slowness, self.trouble = launch, log, slowness, trouble
        self.law, self.plan = launch.law, launch.plan
        self.old_names = not launch.is_plugin and launch.minor <= 18
        self.runner = "habana_model_runner.py" if self.old_names else "hpu_model_runner.py"
        self.worker = "habana_worker.py" if self.old_names else "hpu_worker.py"
        self.pause = sleep / (1 + sum(len(launch.warmup_order(phase)) for phase in PHASES))
        self.recipes = RecipeCache(os.environ.get("PT_HPU_RECIPE_CACHE_CONFIG", ""))
        self.used_gib = 0.0

    def run(self):
        if self.old_names:
            self._list_buckets()
        self._load_weights()
        self.trouble("loading")
        began = self.log.now
        self._size_cache()
        if not self.old_names:
            self._list_buckets()
        time.sleep(self.pause)
        self._warm_up()
        if not self.old_names:
            took = f"took {self.log.now - began:.2f} seconds"
            self.log.info("core.py:272", f"init engine (profile, create kv cache, warmup model) {took}")

    def report_compile(self, phase, shape, padded):
        launch = self.launch
        if launch.bucketing != "per_dimension" and not self.plan.lookup(phase, shape).warmed:
            missed = f"{phase.title()} bucket for {shape} was not prepared."
            self.log.warning("common.py:288", f"{missed} Adding new bucket: {padded}")
        if self.law.blocks_are_tokens or launch.family.pooling:
            return  # these compile silently
        quoted = launch.minor != 10 if launch.is_plugin else launch.minor >= 21
        numbers = ", ".join(map(str, self._shown(phase, padded)))
        message = f"Configuration: ({repr(phase) if quoted else phase}, {numbers}) was not warmed-up!"
        self.log.warning(f"{self.runner}:3588", message)

    def _shown(self, phase, bucket):
        return (
            (bucket[0], bucket[1 if phase == "prompt" else 2])
            if self.launch.bucketing == "per_dimension"
            else bucket
        )

    def _took(self, gib):
        used = f"{size(self.used_gib)}/{size(self.law.total_gib)} used"
        return f"{size(gib)} of device memory ({used}) {_HOST_MEMORY}"

    def _load_weights(self):
        log, weights = self.log, self.law.weights_gib
        log.now += self.law.load_seconds * self.slowness
        self.used_gib = weights
        if self.launch.is_plugin:
            log.info(f"{self.runner}:4118", f"Loading model weights took {weights:.4f} GB")
            if self.launch.family.state_groups:
                page = f"Setting attention block size to {self.launch.family.page} tokens"
                log.info(
                    "interface.py:905", f"{page} to ensure that attention page size is >= mamba page size."
                )
        else:
            log.info(f"{self.runner}:430", f"Pre-loading model weights on hpu:0 took {self._took(weights)}")
            log.info(f"{self.runner}:442", f"Loading model weights took in total {self._took(weights)}")

    def _size_cache(self):
        launch, log, blocks = self.launch, self.log, self.launch.kv_blocks
        self.used_gib += launch.profile_gib
        log.info(f"{self.worker}:134", f"Model profiling run took {self._took(launch.profile_gib)}")
        cache = f"{size(launch.kv_gib)} reserved for {'usable ' if launch.is_plugin else ''}KV cache"
        if launch.is_plugin:
            cache = f"{size(self.law.block_bytes / GIB)} reserved for KV cache dummy block {cache}"
        log.info(
            f"{self.worker}:158",
            f"Free device memory: {size(launch.free_gib)}, {size(launch.usable_gib)} usable "
            f"(gpu_memory_utilization={launch.settings.gpu_memory_utilization}), {size(launch.reserve_gib)} "
            f"reserved for HPUGraphs (VLLM_GRAPH_RESERVED_MEM={launch.reserve_share}), {cache}",
        )
        tokens = blocks * launch.family.unit
        if launch.is_plugin:
            self._report_capacity()
            allocated = f"actual allocated num_blocks: {tokens + launch.settings.block_size}"
            pads = f"(_PAD_BLOCK_ID={blocks}, _PAD_SLOT_ID={tokens})"
            log.info(f"{self.worker}:367", f"Usable num_blocks: {blocks}, {allocated} {pads}")
        else:
            place = "habana_executor.py:85" if self.old_names else "executor_base.py:96"
            log.info(place, f"# {'hpu' if launch.minor >= 22 else 'HPU'} blocks: {blocks}, # CPU blocks: 0")
        taken = launch.kv_gib + launch.state_gib
        self.used_gib += taken
        log.info(f"{self.worker}:190", f"Initializing cache engine took {self._took(taken)}")

    def _report_capacity(self):
        launch, log, family = self.launch, self.log, self.launch.family
        if family.encoder:
            return
        length = launch.settings.max_model_len
        requests = launch.kv_blocks / family.pages_for(length)
        tokens = int(requests * length) if family.state_groups else launch.kv_blocks * family.page
        concurrency = f"Maximum concurrency for {length:,} tokens per request: {requests:.2f}x"
        if launch.minor >= 30:
            log.info("kv_cache_utils.py:2235", f"HPU KV cache size: {tokens:,} tokens, {concurrency}")
        else:
            log.info("kv_cache_utils.py:1307", f"GPU KV cache size: {tokens:,} tokens")
            log.info("kv_cache_utils.py:1312", concurrency)
        if family.compact:
            slots = f"{family.state_groups} groups, {launch.settings.max_num_seqs} base_slots"
            log.info(f"{self.runner}:6886", f"GDN compact: {slots}")

    def _bucket_line(self, message):
        if not self.launch.is_plugin and self.launch.minor in (19, 20):
            self.log.bare(message)
        else:
            self.log.info(f"{self.runner}:493" if self.old_names else "common.py:222", message)

    def _list_buckets(self):
        for phase in PHASES[:1] if self.launch.family.pooling else PHASES:
            self._list_ranges(phase)
            buckets = [self._shown(phase, bucket) for bucket in getattr(self.plan, phase)]
            legend = " [bs, query, num_blocks]"
            if self.launch.bucketing == "per_dimension":
                pair = " [bs, seq]" if phase == "prompt" else " [bs, total_blocks]"
                legend = "" if self.law.blocks_are_tokens else pair
            self._bucket_line(f"Generated {len(buckets)} {phase} buckets{legend}: {buckets}")

    def _list_ranges(self, phase):
        strategy = self.plan.strategy
        if strategy == "file":
            return
        ranges = {name: values for name, values in self.plan.ranges.items() if name.startswith(phase.upper())}
        if strategy != "exp" and not self.law.blocks_are_tokens:
            for name, values in ranges.items():
                for field, value in zip(_RANGE_FIELDS, values, strict=False):
                    self._bucket_line(f"VLLM_{name}_BUCKET_{field}={value} (default:{value})")
        block = "block" if strategy == "exp" or self.launch.bucketing == "per_dimension" else "blocks"
        words = {"BS": "bs", "SEQ": "seq", "QUERY": "query", "CTX": "blocks", "BLOCK": block}
        listed = ", ".join(
            f"{words[name.partition('_')[2]]}:{list(values)}" for name, values in ranges.items()
        )
        self._bucket_line(
            f"{phase.title()} bucket config (min, step, max_warmup{_MORE_FIELDS[strategy]}) {listed}"
        )

    def _warm_up(self):
        launch, log = self.launch, self.log
        if launch.skips_warmup:
            log.info(f"{self.runner}:1133", "Skipping warmup...")
            self.trouble("warm-up")
            return
        began = log.now
        self._prepare()
        for phase in PHASES:
            launch.check_warmup(phase)
            self._compile(phase)
            self.trouble("warm-up")
        if launch.bucketing == "per_dimension" and self.law.lazy and not launch.eager:
            self._capture_within_budget()
        self.recipes.save()
        allocated = f"allocated {size(sum(launch.kept_gib.values()))} of device memory"
        log.info(f"{self.runner}:1206", f"Warmup finished in {log.now - began:.0f} secs, {allocated}")

    def _prepare(self):
        if self.launch.family.tower:
            self.log.info(f"{self.runner}:6101", "Multimodal bucket : [1, 2, 4, 8]")
        for done, images in enumerate(self.launch.image_buckets, 1):
            tag = f"[Warmup][Graph/Multimodal(image)][{done}/{len(self.launch.image_buckets)}]"
            free = f"free_mem:{size(self.law.total_gib - self.used_gib)}"
            self.log.info(
                f"{self.runner}:5160", f"{tag} batch_size:{images} seq_len:0 resolution:896X896 {free}"
            )
        samples = self.launch.bucketing == "chunked" and not self.launch.family.pooling
        if samples:
            sizes = sorted({bucket[0] for bucket in self.plan.decode})
            message = f"Warming up sampler with batch sizes: {sizes} and following configs:"
            self.log.info(f"{self.runner}:4439", message)
        self.log.now += self.launch.preparing_seconds * self.slowness
        if samples:
            self.log.info(f"{self.runner}:4531", "Sampler warmup completed successfully")

    def _compile(self, phase):
        launch, log, began = self.launch, self.log, self.log.now
        buckets, graphed = (
            launch.warmup_order(phase),
            launch.bucketing != "per_dimension" and bool(launch.graphs[phase]),
        )
        for done, bucket in enumerate(buckets, 1):
            if launch.bucketing != "chunked":
                tag = phase.title() if launch.bucketing == "per_dimension" else f"Graph/{phase}"
                self._progress(tag, done, len(buckets), phase, bucket)
            seconds = self.law.compile_seconds(phase, *bucket)
            seconds *= self.law.cached_recipe_share if self.recipes.has(phase, bucket) else 1
            log.now += (seconds + (launch.capture_seconds(phase, bucket) if graphed else 0)) * self.slowness
            self.used_gib += self.law.graph_gib(phase, *bucket) if graphed else 0
            if self.pause:
                time.sleep(self.pause)
            if launch.bucketing == "chunked":
                log.bar(f"{phase.title()} warmup processing", done, len(buckets), log.now - began, "item")
        if launch.bucketing != "per_dimension" and buckets:
            self.used_gib += launch.kept_gib[phase] - launch.graph_gib[phase]
            head = f"Graph/{phase.title()}" if launch.is_plugin else phase.title()
            share = "" if launch.is_plugin else " (100.0%)"
            used = f"used_mem:{size(launch.kept_gib[phase])}"
            log.info(f"{self.runner}:4285", f"{head} captured:{len(buckets)}{share} {used}")

    def _progress(self, tag, done, total, phase, bucket):
        if self.launch.bucketing != "per_dimension":
            shape = f"query_len:{bucket[1]} num_blocks:{bucket[2]}"
        else:
            name = "seq_len" if phase == "prompt" or self.law.blocks_are_tokens else "num_blocks"
            shape = f"{name}:{self._shown(phase, bucket)[1]}"
        free = f"free_mem:{size(self.law.total_gib - self.used_gib)}"
        self.log.info(
            f"{self.runner}:1066", f"[Warmup][{tag}][{done}/{total}] batch_size:{bucket[0]} {shape} {free}"
        )

    def _capture_within_budget(self):
        launch, share, budget = self.launch, self.launch.prompt_graph_share, self.launch.reserve_gib
        self.log.info(
            f"{self.runner}:1159",
            f"Using {size(budget)}/{size(self.law.total_gib - self.used_gib)} of free device memory for "
            f"HPUGraphs, {size(budget * share)} for prompt and {size(budget * (1 - share))} for decode "
            f"(VLLM_GRAPH_PROMPT_RATIO={share})",
        )
        for phase in PHASES:
            for done, bucket in enumerate(launch.graphs[phase], 1):
                self._progress(f"Graph/{phase.title()}", done, len(getattr(self.plan, phase)), phase, bucket)
                self.log.now += launch.capture_seconds(phase, bucket) * self.slowness
                self.used_gib += self.law.graph_gib(phase, *bucket)
        for phase in PHASES:
            shown = sorted(self._shown(phase, bucket) for bucket in launch.graphs[phase])
            count = f"{len(shown)} ({len(shown) / max(1, len(getattr(self.plan, phase))):.1%})"
            used = f"used_mem:{size(launch.graph_gib[phase])}"
            self.log.info(
                f"{self.runner}:1128", f"Graph/{phase.title()} captured:{count} {used} buckets:{shown}"
            )


class RecipeCache:
    """Remembers compiled buckets in the folder that PT_HPU_RECIPE_CACHE_CONFIG names."""

    def __init__(self, config):
        folder, _, rest = config.partition(",")
        self.path = Path(folder) / "recipes" if folder else None
        kept = self.path and self.path.is_file() and not rest.lower().startswith(("true", "1"))
        self.recipes = set(self.path.read_text().splitlines()) if kept else set()

    def has(self, phase, bucket):
        """Whether the bucket was there. It is from now on."""
        recipe = f"{phase} {bucket}"
        found = recipe in self.recipes
        self.recipes.add(recipe)
        return found

    def save(self):
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text("\n".join(self.recipes))
