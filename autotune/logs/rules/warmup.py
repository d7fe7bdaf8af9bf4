"""Warm-up, from its first bucket until the engine is ready."""

import re

from autotune.logs.parsing.builder import MOST_NAMES, Stage, StartBuilder
from autotune.logs.parsing.passes import Passes, phase_of
from autotune.logs.parsing.scan import Hit, quotable
from autotune.logs.rules.buckets import triple
from autotune.logs.rules.rule import INT, NUMBER, SIZE, gib, integers, rule

_DIMENSION = re.compile(rf"(?:batch_size|seq_len|query_len|num_blocks|ctx):({INT})\s")
_SOURCE_LINE = re.compile(r"_model_runner\.py:(\d{1,6})\] $")
_FEATURES = {"multimodal": "multimodal", "unified": "unified attention", "pool": "pooling"}


def _passes(draft: StartBuilder, hit: Hit) -> Passes:
    process = hit.process if len(draft.passes) < MOST_NAMES else ""
    return draft.passes.setdefault(process, Passes())


@rule(
    "[Warmup][",
    rf"([\w/()\x20]{{1,40}})\]\[({INT})/({INT})\](?:([^\n\[]{{1,200}}?)free_mem: ?({SIZE}))?",
    Stage.WARMUP,
)
def bucket_line(draft: StartBuilder, hit: Hit) -> None:
    label, phase = hit[1], phase_of(hit[1])
    numbers = tuple(map(int, _DIMENSION.findall(hit[4])))
    bucket = triple(phase, numbers) if phase and len(numbers) > 1 else None
    free = gib(hit[5]) if hit[5] else None
    _passes(draft, hit).enter(label, max(1, int(hit[2])), int(hit[3]), hit.time, bucket, free)
    draft.features.update({name: None for word, name in _FEATURES.items() if word in label.lower()})
    draft.lines["progress"] = hit.quote()
    if bucket:
        draft.clues.add("triples" if "query_len" in hit[4] else "pairs")
        if phase == "decode" and "num_blocks" not in hit[4]:
            draft.clues.add("DECODE_SEQ")
    if hit[5] and gib(hit[5]) < draft.facts.get("least_free_gib", float("inf")):
        draft.facts["least_free_gib"] = gib(hit[5])
        draft.lines["least_free"] = draft.lines["progress"]


@rule(
    ("Prompt warmup processing:", "Decode warmup processing:"),
    rf"[:\s]{{0,8}}\d{{1,3}}%\|[^|\n]{{0,400}}\| ?({INT})/({INT}) \[((?:\d{{1,4}}:){{1,2}}\d\d)<",
    Stage.WARMUP,
)
def progress_bar(draft: StartBuilder, hit: Hit) -> None:
    label, done, total = hit.anchor.split()[0], int(hit[1]), int(hit[2])
    seconds = sum(part * 60**place for place, part in enumerate(reversed(integers(hit[3]))))
    bars, now = draft.bars, draft.bars.current
    draft.clues.add("bars")
    if now is not None and now.label != label:
        if label == "Prompt":
            return  # a slower rank
        bars.close(now.latest)
    if now is None or now.label != label:
        bars.enter(label, 1, total, 0, None)  # a bar's clock starts at its first bucket
    elif done + 1 < now.last or seconds < (now.latest or 0):
        return
    bars.enter(label, done + 1, total, seconds, None)
    draft.lines["progress"] = f"{hit.anchor} {done}/{total} [{hit[3]}]"


@rule(
    ("Prompt captured:", "Decode captured:"),
    rf" ?({INT}) (?=[(u])(?:\(({NUMBER})%\) ?)?(?:used_mem: ?({SIZE}))?",
    Stage.WARMUP,
)
def captured(draft: StartBuilder, hit: Hit) -> None:
    phase = phase_of(hit.anchor.split()[0])
    if phase is None or hit.prefix.endswith("Multimodal/") or hit.text.startswith("buckets", hit.match.end()):
        return  # multimodal graphs are reported under the same label, without their memory
    draft.least(f"{phase}_graphs_captured", int(hit[1]))
    if hit[2]:
        draft.captured_share[phase] = min(float(hit[2]) / 100, draft.captured_share.get(phase, 1.0))
    if hit[3]:
        draft.most(f"{phase}_graph_memory_gib", gib(hit[3]))
    draft.lines.setdefault(f"{phase}_captured", quotable(hit.anchor + hit[0]))
    _passes(draft, hit).close(hit.time)


@rule("(VLLM_GRAPH_PROMPT_RATIO=", rf"({NUMBER})\)")
def graph_budget(draft: StartBuilder, hit: Hit) -> None:
    draft.env["VLLM_GRAPH_PROMPT_RATIO"] = hit[1]


@rule("Warmup finished", rf" in ({NUMBER}) secs(?:, allocated ({SIZE}))?", Stage.FINISHED)
def finished(draft: StartBuilder, hit: Hit) -> None:
    draft.most("warmup_seconds", float(hit[1]))
    if hit[2]:
        draft.most("warmup_memory_gib", gib(hit[2]))
    _passes(draft, hit).close(hit.time)
    draft.mark("finished", hit)
    draft.cite("finished", hit)
    if source := _SOURCE_LINE.search(hit.prefix[-50:]):
        draft.numbers["finished_at_line"] = int(source[1])


@rule("Skipping warmup", r"\.", Stage.FINISHED)
def skipped(draft: StartBuilder, hit: Hit) -> None:
    draft.facts["warmup_skipped"] = True
    draft.env["VLLM_SKIP_WARMUP"] = "true"
    draft.mark("finished", hit)
    draft.cite("skipped", hit)


@rule(("init engine (profile", "init_cache_engine took"), stage=Stage.READY)
def engine_ready(draft: StartBuilder, hit: Hit) -> None:
    draft.facts["ready"] = True
    draft.mark("ready", hit)


@rule(("Starting vLLM API server", "Starting vLLM server on", "Available routes are"), telling=False)
def server_starting(draft: StartBuilder, hit: Hit) -> None:
    """The web server's own lines carry no time."""
    if draft.stage >= Stage.FINISHED and not draft.facts.get("serving"):
        draft.mark("ready", hit)


@rule("Application startup complete", telling=False)
def server_ready(draft: StartBuilder, hit: Hit) -> None:
    # Another web server in the same log, such as a gateway, may be up long before the engine.
    if draft.stage >= Stage.FINISHED:
        draft.facts.update(ready=True, serving=True)
        draft.advance(Stage.READY, hit.process, None)


RULES = (
    bucket_line,
    progress_bar,
    captured,
    graph_budget,
    finished,
    skipped,
    engine_ready,
    server_starting,
    server_ready,
)
