"""Weights, the memory split and the KV cache."""

from autotune.logs.parsing.builder import Stage, StartBuilder
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.rule import INT, NUMBER, SIZE, gib, rule

_GROUPED = r"\d[\d,]{0,18}"


@rule(("Starting to load model", "Loading weights on "), stage=Stage.LOAD)
def loading(draft: StartBuilder, hit: Hit) -> None:
    if "loading" not in draft.times:
        draft.mark("loading", hit)


@rule("Pre-loading model weights", rf" on \S{{1,20}} took ({SIZE})", Stage.LOAD)
def preloaded(draft: StartBuilder, hit: Hit) -> None:
    draft.most("preloaded_gib", gib(hit[1]))
    draft.mark("loaded", hit)


@rule(("Loading model weights took", "Model loading took"), rf"(?: in total)? ({SIZE})", Stage.LOAD)
def weights(draft: StartBuilder, hit: Hit) -> None:
    draft.most("weights_gib", gib(hit[1]))
    draft.mark("loaded", hit)
    draft.cite("weights", hit)


@rule("Loading weights took", stage=Stage.LOAD)
def weights_read(draft: StartBuilder, hit: Hit) -> None:
    draft.mark("loaded", hit)


@rule("of device memory (", rf"{SIZE}/({SIZE}) used")
def device_total(draft: StartBuilder, hit: Hit) -> None:
    draft.most("device_total_gib", gib(hit[1]))
    if not gib(hit[1]):
        draft.facts["on_cpu"] = True
        draft.cite("cpu", hit)


@rule("Model profiling run took", rf" ({SIZE})", Stage.MEMORY)
def profiled(draft: StartBuilder, hit: Hit) -> None:
    draft.most("profile_gib", gib(hit[1]))


@rule(
    "Free device memory:",
    rf" (?P<free_gib>{SIZE})(?:, (?P<usable_gib>{SIZE}) usable \(gpu_memory_utilization=(?P<u>{NUMBER})\)"
    rf"(?:, (?P<graph_reserved_gib>{SIZE}) reserved for HPUGraphs"
    rf"(?: \(VLLM_GRAPH_RESERVED_MEM=(?P<g>{NUMBER})\)"
    rf"(?:, (?:(?P<dummy>{SIZE}) reserved for KV cache dummy block,? )?"
    rf"(?P<planned_kv_gib>{SIZE}) reserved for (?:usable )?KV cache(?!\x20d))?)?)?)?",
    Stage.MEMORY,
)
def split(draft: StartBuilder, hit: Hit) -> None:
    for name in ("free_gib", "usable_gib", "graph_reserved_gib"):
        if hit[name]:
            draft.most(name, gib(hit[name]))
    if hit["planned_kv_gib"] and _is_cache(hit):
        draft.most("planned_kv_gib", gib(hit["planned_kv_gib"]))
    if hit["u"]:
        draft.stated["gpu_memory_utilization"] = float(hit["u"])
    if hit["g"] and not draft.arguments.get("enforce_eager"):
        draft.env["VLLM_GRAPH_RESERVED_MEM"] = hit["g"]
    draft.cite("split", hit)


def _is_cache(hit: Hit) -> bool:
    """A line cut after the dummy block's "reserved for KV cache" looks whole, but its parts do not add up."""
    rest = gib(hit["usable_gib"]) - gib(hit["graph_reserved_gib"])
    return bool(hit["dummy"]) or gib(hit["planned_kv_gib"]) >= rest / 4


@rule(
    ("# HPU blocks:", "# hpu blocks:", "# GPU blocks:", "# gpu blocks:", "Usable num_blocks:"),
    rf" ({INT})(?:,|\x20\(|\x20{{0,3}}\n)",
    Stage.MEMORY,
)
def blocks(draft: StartBuilder, hit: Hit) -> None:
    draft.least("kv_blocks", int(hit[1]))
    draft.clues.add("plugin" if hit.anchor.startswith("Usable") else "v0")
    draft.cite("blocks", hit)


@rule("KV cache size:", rf" ({_GROUPED}) tokens", Stage.MEMORY)
def cache_tokens(draft: StartBuilder, hit: Hit) -> None:
    draft.least("kv_tokens", int(hit[1].replace(",", "")))


@rule(("Maximum concurrency for", "Using max model len"), rf" ({_GROUPED})(?: tokens|\n)", telling=False)
def model_length(draft: StartBuilder, hit: Hit) -> None:
    known = draft.successor() if draft.stage >= Stage.WARMUP and "Using" in hit.anchor else draft
    known.stated.setdefault("max_model_len", int(hit[1].replace(",", "")))


@rule("Initializing cache engine took", rf" ({SIZE})", Stage.MEMORY)
def cache(draft: StartBuilder, hit: Hit) -> None:
    draft.most("kv_cache_gib", gib(hit[1]))
    draft.mark("cache", hit)


RULES = (
    loading,
    preloaded,
    weights,
    weights_read,
    device_total,
    profiled,
    split,
    blocks,
    cache_tokens,
    model_length,
    cache,
)
