"""Warm-up, from its first bucket until the engine is ready."""

import re

from autotune.logs.parsing.builder import MOST_NAMES, Stage, StartBuilder
from autotune.logs.parsing.passes import Passes, phase_of
from autotune.logs.parsing.scan import Hit, quotable
from autotune.logs.rules.buckets import triple
from autotune.logs.rules.rule import INT, NUMBER, SIZE, gib, integers, rule

_DIMENSION = re.compile(rf"(?:batch_size|seq_len|query_len|num_blocks|ctx):({INT})\s")
_SOURCE_LINE = re.compile(r"_model_runner\.py:(\d{1,6})\] $")
_MODEL_KINDS = {"multimodal": "multimodal", "pool": "pooling"}


def _passes(builder: StartBuilder, hit: Hit) -> Passes:
    process = hit.process if len(builder.passes) < MOST_NAMES else ""
    return builder.passes.setdefault(process, Passes())


@rule(
    "[Warmup][",
    rf"([\w/()\x20]{{1,40}})\]\[({INT})/({INT})\](?:([^\n\[]{{1,200}}?)free_mem: ?({SIZE}))?",
    Stage.WARMUP,
)
def bucket_line(builder: StartBuilder, hit: Hit) -> None:
    label, phase = hit[1], phase_of(hit[1])
    numbers = tuple(map(int, _DIMENSION.findall(hit[4])))
    bucket = triple(phase, numbers) if phase and len(numbers) > 1 else None
    free = gib(hit[5]) if hit[5] else None
    _passes(builder, hit).enter(label, max(1, int(hit[2])), int(hit[3]), hit.time, bucket, free)
    builder.model_kinds.update({name: None for word, name in _MODEL_KINDS.items() if word in label.lower()})
    if "unified" in label.lower():
        builder.features["unified attention"] = None
    builder.lines["progress"] = hit.quote()
    if bucket:
        builder.clues.add("triples" if "query_len" in hit[4] else "pairs")
        if phase == "decode" and "num_blocks" not in hit[4]:
            builder.clues.add("DECODE_SEQ")
    if hit[5] and gib(hit[5]) < builder.facts.get("least_free_gib", float("inf")):
        builder.facts["least_free_gib"] = gib(hit[5])
        builder.lines["least_free"] = builder.lines["progress"]


@rule(
    ("Prompt warmup processing:", "Decode warmup processing:"),
    rf"[:\s]{{0,8}}\d{{1,3}}%\|[^|\n]{{0,400}}\| ?({INT})/({INT}) \[((?:\d{{1,4}}:){{1,2}}\d\d)<",
    Stage.WARMUP,
)
def progress_bar(builder: StartBuilder, hit: Hit) -> None:
    label, done, total = hit.anchor.split()[0], int(hit[1]), int(hit[2])
    seconds = sum(part * 60**place for place, part in enumerate(reversed(integers(hit[3]))))
    bars, now = builder.bars, builder.bars.current
    builder.clues.add("bars")
    if now is not None and now.label != label:
        if label == "Prompt":
            return  # a slower rank
        bars.close(now.latest)
    if now is None or now.label != label:
        bars.enter(label, 1, total, 0, None)  # a bar's clock starts at its first bucket
    elif done + 1 < now.last or seconds < (now.latest or 0):
        return
    bars.enter(label, done + 1, total, seconds, None)
    builder.lines["progress"] = f"{hit.anchor} {done}/{total} [{hit[3]}]"


@rule(
    ("Prompt captured:", "Decode captured:"),
    rf" ?({INT}) (?=[(u])(?:\(({NUMBER})%\) ?)?(?:used_mem: ?({SIZE}))?",
    Stage.WARMUP,
)
def captured(builder: StartBuilder, hit: Hit) -> None:
    phase = phase_of(hit.anchor.split()[0])
    if phase is None or hit.prefix.endswith("Multimodal/") or hit.text.startswith("buckets", hit.match.end()):
        return  # multimodal graphs are reported under the same label, without their memory
    builder.least(f"{phase}_graphs_captured", int(hit[1]))
    if hit[2]:
        builder.captured_share[phase] = min(float(hit[2]) / 100, builder.captured_share.get(phase, 1.0))
    if hit[3]:
        builder.most(f"{phase}_graph_memory_gib", gib(hit[3]))
    builder.lines.setdefault(f"{phase}_captured", quotable(hit.anchor + hit[0]))
    _passes(builder, hit).close(hit.time)


@rule("(VLLM_GRAPH_PROMPT_RATIO=", rf"({NUMBER})\)")
def graph_budget(builder: StartBuilder, hit: Hit) -> None:
    builder.env["VLLM_GRAPH_PROMPT_RATIO"] = hit[1]


@rule("Warmup finished", rf" in ({NUMBER}) secs(?:, allocated ({SIZE}))?", Stage.FINISHED)
def finished(builder: StartBuilder, hit: Hit) -> None:
    builder.most("warmup_seconds", float(hit[1]))
    if hit[2]:
        builder.most("warmup_memory_gib", gib(hit[2]))
    _passes(builder, hit).close(hit.time)
    builder.mark("finished", hit)
    builder.cite("finished", hit)
    if source := _SOURCE_LINE.search(hit.prefix[-50:]):
        builder.numbers["finished_at_line"] = int(source[1])


@rule("Skipping warmup", r"\.", Stage.FINISHED)
def skipped(builder: StartBuilder, hit: Hit) -> None:
    builder.facts["warmup_skipped"] = True
    builder.env["VLLM_SKIP_WARMUP"] = "true"
    builder.mark("finished", hit)
    builder.cite("skipped", hit)


@rule(("init engine (profile", "init_cache_engine took"), stage=Stage.READY)
def engine_ready(builder: StartBuilder, hit: Hit) -> None:
    builder.facts["ready"] = True
    builder.mark("ready", hit)


@rule(("Starting vLLM API server", "Starting vLLM server on", "Available routes are"), telling=False)
def server_starting(builder: StartBuilder, hit: Hit) -> None:
    """The web server's own lines carry no time."""
    if builder.stage >= Stage.FINISHED and not builder.facts.get("serving"):
        builder.mark("ready", hit)


@rule("Application startup complete", telling=False)
def server_ready(builder: StartBuilder, hit: Hit) -> None:
    # Another web server in the same log, such as a gateway, may be up long before the engine.
    if builder.stage >= Stage.FINISHED:
        builder.facts.update(ready=True, serving=True)
        builder.advance(Stage.READY, hit.process, None)
