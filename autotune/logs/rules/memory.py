"""Weights, the memory split and the KV cache."""

from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.rule import INT, NUMBER, SIZE, gib, rule

_GROUPED = r"\d[\d,]{0,18}"


@rule(("Starting to load model", "Loading weights on "), stage=Stage.LOAD)
def loading(builder: StartBuilder, hit: Hit) -> None:
    if "loading" not in builder.times:
        builder.mark("loading", hit)


@rule("Pre-loading model weights", rf" on \S{{1,20}} took ({SIZE})", Stage.LOAD)
def preloaded(builder: StartBuilder, hit: Hit) -> None:
    builder.most("preloaded_gib", gib(hit[1]))
    builder.mark("loaded", hit)


@rule(("Loading model weights took", "Model loading took"), rf"(?: in total)? ({SIZE})", Stage.LOAD)
def weights(builder: StartBuilder, hit: Hit) -> None:
    builder.most("weights_gib", gib(hit[1]))
    builder.mark("loaded", hit)
    builder.cite("weights", hit)


@rule("Loading weights took", stage=Stage.LOAD)
def weights_read(builder: StartBuilder, hit: Hit) -> None:
    builder.mark("loaded", hit)


@rule("of device memory (", rf"{SIZE}/({SIZE}) used")
def device_total(builder: StartBuilder, hit: Hit) -> None:
    builder.most("device_total_gib", gib(hit[1]))
    if not gib(hit[1]):
        builder.saw_cpu(hit)


@rule("Model profiling run took", rf" ({SIZE})", Stage.MEMORY)
def profiled(builder: StartBuilder, hit: Hit) -> None:
    builder.most("profile_gib", gib(hit[1]))


@rule(
    "Free device memory:",
    rf" (?P<free_gib>{SIZE})(?:, (?P<usable_gib>{SIZE}) usable \(gpu_memory_utilization=(?P<u>{NUMBER})\)"
    rf"(?:, (?P<graph_reserved_gib>{SIZE}) reserved for HPUGraphs"
    rf"(?: \(VLLM_GRAPH_RESERVED_MEM=(?P<g>{NUMBER})\)"
    rf"(?:, (?:(?P<dummy>{SIZE}) reserved for KV cache dummy block,? )?"
    rf"(?P<planned_kv_gib>{SIZE}) reserved for (?:usable )?KV cache(?!\x20d))?)?)?)?",
    Stage.MEMORY,
)
def split(builder: StartBuilder, hit: Hit) -> None:
    for name in ("free_gib", "usable_gib", "graph_reserved_gib"):
        if hit[name]:
            builder.most(name, gib(hit[name]))
    if hit["planned_kv_gib"] and _is_cache(hit):
        builder.most("planned_kv_gib", gib(hit["planned_kv_gib"]))
    if hit["u"]:
        builder.stated["gpu_memory_utilization"] = float(hit["u"])
    if hit["g"] and not builder.arguments.get("enforce_eager"):
        builder.env["VLLM_GRAPH_RESERVED_MEM"] = hit["g"]
    builder.cite("split", hit)


def _is_cache(hit: Hit) -> bool:
    """A line cut after the dummy block's "reserved for KV cache" looks whole, but its parts do not add up."""
    rest = gib(hit["usable_gib"]) - gib(hit["graph_reserved_gib"])
    return bool(hit["dummy"]) or gib(hit["planned_kv_gib"]) >= rest / 4


@rule(
    ("# HPU blocks:", "# hpu blocks:", "# GPU blocks:", "# gpu blocks:", "Usable num_blocks:"),
    rf" ({INT})(?:,|\x20\(|\x20{{0,3}}\n)",
    Stage.MEMORY,
)
def blocks(builder: StartBuilder, hit: Hit) -> None:
    builder.least("kv_blocks", int(hit[1]))
    builder.clues.add("plugin" if hit.anchor.startswith("Usable") else "v0")
    builder.cite("blocks", hit)


@rule("Setting attention block size to", rf" ({INT}) tokens", telling=False)
def hybrid_block(builder: StartBuilder, hit: Hit) -> None:
    builder.facts["kv_block_tokens"] = int(hit[1])


@rule("KV cache size:", rf" ({_GROUPED}) tokens", Stage.MEMORY)
def cache_tokens(builder: StartBuilder, hit: Hit) -> None:
    builder.least("kv_tokens", int(hit[1].replace(",", "")))


@rule(("Maximum concurrency for", "Using max model len"), rf" ({_GROUPED})(?: tokens|\n)", telling=False)
def model_length(builder: StartBuilder, hit: Hit) -> None:
    known = builder.successor() if builder.stage >= Stage.WARMUP and "Using" in hit.anchor else builder
    known.stated.setdefault("max_model_len", int(hit[1].replace(",", "")))


@rule("Initializing cache engine took", rf" ({SIZE})", Stage.MEMORY)
def cache(builder: StartBuilder, hit: Hit) -> None:
    builder.most("kv_cache_gib", gib(hit[1]))
    builder.mark("cache", hit)
