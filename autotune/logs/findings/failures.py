"""Why a start died, or ran without a card."""

import math
import re
from collections.abc import Iterator

from autotune.core.messages.finding import Finding, finding
from autotune.core.units import format_gib
from autotune.engine.bucketing.effects import linear_switch
from autotune.engine.variables import FROM_FILE, GRAPH_RESERVE, SKIP_WARMUP, SLICING, range_variable
from autotune.logs.config import logged_kv_blocks
from autotune.logs.findings.context import USUAL_BLOCK, CheckContext
from autotune.logs.findings.known_errors import BRIDGE_LOGS, known_error

_WHILE = {
    "loading": " while loading the model",
    "profiling": " in the profiling run",
    "warmup": " in warm-up",
    "serving": " under traffic",
    None: "",
}
_MORE_ROOM = "Use more cards (--tensor-parallel-size) or FP8 weights"
_ROUNDING_GIB = 0.005  # vLLM prints the two sizes to two decimals
_FIRST_GENERATION_GIB = (28, 32)  # it has 32, and the driver shows a little less
_OF_THE_HOST = re.compile(r"(?i)OOMKilled|oom[-_]kill|host ?memory|bad_alloc|\bMemoryError|Errno 12\b")


def failure(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    if start.failure is None:
        return
    explain = {
        "out_of_memory": _out_of_memory,
        "kv_cache_too_small": _cache_too_small,
        "device_unavailable": _no_device,
        "bad_buckets": _bad_buckets,
        "other": _crash,
    }[start.failure]
    code, message, fix = explain(context)
    last_step = start.evidence("progress") if start.cut_off_in_warmup else ()
    figures = [
        line
        for line in start.evidence("shortfall", "shapes_differ")
        if line[:25] not in (start.failure_line or "")
    ]
    yield finding(code, message, fix, (*last_step, start.failure_line or "", *figures), weight=1)


def _where(context: CheckContext) -> str:
    start, progress = context.start, context.start.progress
    if not (progress and start.cut_off_in_warmup and progress.done < progress.total):
        return _WHILE[start.failed_while]
    place = f" in warm-up, at bucket {progress.done + 1} of {progress.total}"
    if progress.phase and progress.bucket:
        return f"{place}: {context.show(progress.phase, progress.bucket)}"
    return f"{place} of the {progress.label.lower()} pass"


def _more_reserve(context: CheckContext) -> str:
    share = context.start.env.get(GRAPH_RESERVE, "")
    if not re.fullmatch(r"0\.\d+", share):
        return f"raise {GRAPH_RESERVE}"
    return f"raise {GRAPH_RESERVE} from {share} to {min(0.9, float(share) + 0.1):.2g}"


def _out_of_memory(context: CheckContext) -> tuple[str, str, str]:
    start, progress = context.start, context.start.progress
    if _OF_THE_HOST.search(start.failure_line or ""):
        message = f"The host, not the card, ran out of memory{_where(context)}."
        return "out_of_memory", message, "Raise the memory limit of the container or the job."
    message = f"The card ran out of memory{_where(context)}."
    if start.failed_while == "loading" and not (start.weights_gib or progress):
        return "out_of_memory", f"{message} No bucket setting matters this early.", f"{_MORE_ROOM}."
    if start.failed_while in ("loading", "profiling") and not progress:
        fix = "Lower --max-num-batched-tokens or --max-model-len, which size the profiling run."
        return "out_of_memory", message, f"{fix} {_MORE_ROOM}."
    blocks = logged_kv_blocks(start, context.release)
    bucket = progress.bucket if progress and start.cut_off_in_warmup else None
    if progress and progress.phase == "decode" and bucket and blocks and bucket[2] > blocks:
        message += f" It asks for {bucket[2]:,} blocks, and the KV cache has {blocks:,}."
        cap = f"Set {range_variable('DECODE_BLOCK', 'MAX')}={blocks}, or lower --max-model-len."
        if not (context.release and context.release.decode_in_tokens):
            return "out_of_memory", message, context.through_ranges(cap)
    if start.free_gib and start.kv_cache_gib:
        left = format_gib(start.free_gib - start.kv_cache_gib)
        message += f" The KV cache left {left} for graphs and the compile peak."
    fix = f"Leave more room beside the KV cache: {_more_reserve(context)}, or lower --gpu-memory-utilization."
    if progress and progress.phase and start.cut_off_in_warmup:
        smaller = f"Or warm fewer and smaller buckets: lower {context.variables(progress.phase, 'MAX')}."
        fix += " " + context.through_ranges(smaller)
    elif start.failed_while == "serving" and _graphs_pile_up(context):
        message += " In lazy mode each shape that was not warmed keeps a new graph, until memory runs out."
        fix = f"Unset {SKIP_WARMUP}, and warm buckets that cover the traffic: {context.sweep}. {fix}"
    elif start.failed_while == "serving":
        message += " Warm-up compiles without running, so a good start does not prove that memory fits."
        fix += " Or lower --max-num-seqs or --max-num-batched-tokens."
    return "out_of_memory", message, fix


def _graphs_pile_up(context: CheckContext) -> bool:
    start = context.start
    return start.env.get("PT_HPU_LAZY_MODE") == "1" and bool(
        start.warmup_skipped or start.unwarmed_under_traffic
    )


def _cache_too_small(context: CheckContext) -> tuple[str, str, str]:
    numbers, length = context.start.numbers, context.start.stated.get("max_model_len")
    needed, available = numbers.get("kv_needed_gib"), numbers.get("kv_available_gib")
    fits = int(numbers.get("length_that_fits", 0))
    message = "The KV cache cannot hold one request" + (f" of {length:,} tokens" if length else "")
    if needed and available is not None:
        message += f": it needs {needed:g} GiB and has {available:g}, short by {needed - available:.2f} GiB"
        if length and not fits:
            share = (available - _ROUNDING_GIB) / (needed + _ROUNDING_GIB)
            fits = max(0, math.floor(length * share / USUAL_BLOCK) * USUAL_BLOCK)
    shorter = f"Pass --max-model-len {fits} or less" if fits else "Lower --max-model-len"
    larger = (
        "raise VLLM_CPU_KVCACHE_SPACE"
        if context.start.on_cpu
        else f"raise --gpu-memory-utilization, lower {GRAPH_RESERVE}, or use more cards"
    )
    message += f". A length of {fits:,} would fit." if fits else "."
    return "kv_cache_too_small", message, f"{shorter}. To keep the length, {larger}."


def _no_device(context: CheckContext) -> tuple[str, str, str]:
    if "mismatch" in (context.start.failure_line or "").lower():
        fix = "Check with hl-smi that the card's generation and driver match the container's Gaudi software."
        return "device_unavailable", "The engine could not acquire a card of the type that it expects.", fix
    return (
        "device_unavailable",
        "The engine could not acquire a card: none is visible to it, or all are busy.",
        "Run hl-smi in the same container to see the cards and who holds them. Stop that process, or name "
        "free cards in HABANA_VISIBLE_MODULES. "
        "Docker needs --runtime=habana; a pod must request habana.ai/gaudi.",
    )


def _bad_buckets(context: CheckContext) -> tuple[str, str, str]:
    fix = (
        "Check the env with `autotune buckets --env-file FILE`: "
        "each range needs MIN <= MAX, and a bucket within the token budget."
    )
    line = (context.start.failure_line or "").lower()
    if "fusedsdpa" in line or "query padding" in line:
        fix = f"The pad strategy turns on attention slicing, which refused them. Set {SLICING}=false."
    elif "filenotfound" in line:
        fix = f"Mount the file that {FROM_FILE} names where the engine runs, and give its absolute path."
    elif "strategy" in line and context.release:
        fix = f"Unset VLLM_BUCKETING_STRATEGY. For linear buckets: {linear_switch(context.release)}"
    return "bad_buckets", "The engine refused its bucket settings.", fix


def _crash(context: CheckContext) -> tuple[str, str, str]:
    start, line = context.start, context.start.failure_line or ""
    sent, allowed = (int(start.numbers.get(name, 0)) for name in ("tokens_sent", "tokens_allowed"))
    if start.failed_while == "warmup" and sent > allowed:
        return (
            "bucket_over_token_budget",
            f"Warm-up built a prompt bucket of {sent:,} tokens, above the token budget of {allowed:,}.",
            f"Pass --max-num-batched-tokens {sent}, or lower {context.variables('prompt', 'MAX')} until "
            f"batch size x length is at most {allowed}.",
        )
    if "Finished profiling" in line:
        return (
            "profiling_exit",
            "The engine exited on purpose, after recording a profile.",
            "To serve, unset VLLM_PROFILE_PROMPT, VLLM_PROFILE_DECODE and VLLM_PT_PROFILE.",
        )
    if re.search(r"TimeoutError|timed out", line) and start.failed_while == "serving":
        return (
            "engine_timeout",
            "A step outlasted one of the engine's own timeouts, as a compile under traffic can.",
            "Warm the shapes that occur. Until then raise VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS, "
            "VLLM_ENGINE_ITERATION_TIMEOUT_S and VLLM_RPC_TIMEOUT.",
        )
    if known := known_error(start, line):
        return "crash", f"The engine died{_where(context)}. {known.cause}", known.fix
    return (
        "crash",
        f"The engine died{_where(context)}, of an error that autotune does not know.",
        "Read the traceback at this line, and check that vLLM, its Gaudi plugin and the Gaudi software "
        f"are a matching set. {BRIDGE_LOGS}",
    )


def rank_out_of_step(context: CheckContext) -> Iterator[Finding]:
    start = context.start
    if start.failure or not (evidence := start.evidence("rank_failed", "rank_error")):
        return
    known = known_error(start, evidence[-1])
    message = (
        "A worker raised an error, and the server carried on. On several cards its ranks are then out of "
        "step: every later answer may be garbage, while /health still gives 200."
    )
    yield finding(
        "worker_exception_corrupts",
        f"{message} {known.cause}" if known else message,
        f"Restart the server. {known.fix if known else BRIDGE_LOGS}",
        evidence,
        severity="warning" if start.stated.get("tensor_parallel_size") == 1 else "error",
        weight=1,
    )


def other_hardware(context: CheckContext) -> Iterator[Finding]:
    start, (least, most) = context.start, _FIRST_GENERATION_GIB
    if start.other_platform:
        yield finding(
            "not_on_gaudi",
            f"This start ran on {start.other_platform}, not on Gaudi. Its times and sizes do not apply.",
            "Give a Gaudi server's log. `--from-log` can still take this one's arguments.",
            start.evidence("platform"),
            severity="warning",
            weight=1,
        )
    elif "first_generation" in start.lines or least < (start.device_total_gib or 0) <= most:
        yield finding(
            "card_unsupported",
            "The card is a first-generation Gaudi, of 32 GB, which vLLM does not support.",
            "Use Gaudi 2 or Gaudi 3. hl-smi names the card: HL-205 is the first generation.",
            start.evidence("first_generation", "weights"),
            severity="error",
            weight=2,  # it explains any failure beside it
        )


def on_cpu(context: CheckContext) -> Iterator[Finding]:
    if context.start.on_cpu:
        yield finding(
            "ran_on_cpu",
            "The engine ran on the CPU. None of its times or sizes says anything about Gaudi.",
            "Unless that was meant: "
            "install vllm-gaudi, check that hl-smi lists a card in the same container, "
            "and unset VLLM_USE_FAKE_HPU.",
            context.start.evidence("cpu"),
        )


CHECKS = (failure, rank_out_of_step, other_hardware, on_cpu)
