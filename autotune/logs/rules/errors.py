"""Errors. Healthy runs print some too, so one counts only if the engine does not carry on."""

import re

from autotune.logs.parsing.builder import LoggedError, Stage, StartBuilder
from autotune.logs.parsing.prefix import is_quiet
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.rule import INT, NUMBER, rule
from autotune.logs.start import Activity, Failure

SIGN_OF_LIFE = re.compile(r'"POST [^"\n]{1,200}" 200|Avg generation throughput: [1-9]')
_KINDS: dict[Failure, str] = {
    "kv_cache_too_small": (
        r"To serve at least one request|No available memory for the cache|stored in KV cache"
        r"|KV cache is needed"
    ),
    "out_of_memory": (
        r"Allocation failed|out of (?:device |host )?memory|OutOfMemory|\bOOM\b|OOMKilled|oom[-_]kill"
        r"|failed to allocate|Not? enough (?:free |device )?memory|\bMemoryError|bad_alloc"
        r"|Allocation of size[\s:\d]{1,30}failed|OutOf(?:Device|Host)Memory|Cannot allocate memory"
    ),
    "device_unavailable": (
        r"Device acquire failed|Device not found|Device-type mismatch|Device already acquired"
        r"|\bno (?:\w+ )?(?:HPU|Habana|Gaudi)s? (?:\w+ ){0,2}(?:found|available)"
        r"|Failed to infer device type|No available (?:Habana|HPU) modules|HPU is not available"
        r"|not enough devices|synDeviceAcquire\w* failed"
    ),
    "bad_buckets": (
        r"^(?:Assertion|Value|Runtime)Error: .*"
        r"(?:\bbucket(?:s|ing|_\w+)?\b|_BUCKET(?:_|ING)|Min\. batch size cannot"
        r"|pad_percent must|FusedSDPA slic|max query padding)"
    ),
}
_SECONDARY = re.compile(
    r"EngineDead|root cause|Engine core init|Engine process failed|MQEngineDead|Cancelled"
)
_NAME = re.compile(r"(?:^|(?<=[\s\]\":|)>]))(?:[a-z_][\w]*\.)*([A-Z]\w*)$")
_LAST_NAME = re.compile(r"(?:\w+(?:Error|Exception)[:(] ?|\[Rank:\d+\] )[^\n]*$")
# An exception that an ERROR line names in passing, as in "Failed to import x. ImportError: ...".
_MENTIONED = re.compile(r"\bERROR [\d:. -]+\[?[\w./]+:\d+\] +(?!Traceback|File )[A-Z][^\]]* [\w.]+$")
_OF_A_REQUEST = re.compile(r"(?:serving\w*|chat_utils|protocol)\.py:\d+\]")
_BUCKET_READER = re.compile(
    r'[^"\n]*(?:bucketing/file_strategy\.py"|", line \d+, in (?:read_bucket_settings|warmup_range))'
)
_OF_A_RANK = re.compile(r"Worker\S* pid=|\[rank ?\d+\]|multiproc_executor\.py")
_AFTER_A_WORD = re.compile(r"[a-z,] +[\w.]*$")
_OF_A_LOG = re.compile(r'\b(?:ERROR|CRITICAL|Traceback)\b|File "')
_LONGEST_FRAME = 800  # characters: a traceback's path, source and caret lines, with their prefixes
_FRAMES: dict[str, Activity] = {
    "load_model": "loading",
    "profile_run": "profiling",
    "warmup_model": "warmup",
}
_STAGES: dict[Stage, Activity] = {
    Stage.LOAD: "loading",
    Stage.WARMUP: "warmup",
    Stage.FINISHED: "serving",
    Stage.READY: "serving",
}


def _kind_of(message: str) -> Failure:
    return next((kind for kind, words in _KINDS.items() if re.search(words, message, re.IGNORECASE)), "other")


def _raised_in_bucketing(hit: Hit) -> bool:
    """A number or a file that cannot be read fails with Python's words, so only the last frame tells."""
    _, found, frame = hit.text[max(0, hit.at - _LONGEST_FRAME) : hit.at].rpartition('File "')
    return bool(found and _BUCKET_READER.match(frame)) and "Error" not in frame.rpartition("\n")[0]


def _is_prose(builder: StartBuilder, hit: Hit, back: int) -> bool:
    """An error that a sentence names, as a commit's subject may, in a text that shows no engine."""
    if builder.number or not _AFTER_A_WORD.search(hit.prefix[: len(hit.prefix) - back]):
        return False
    return not _OF_A_LOG.search(hit.text, max(0, hit.at - _LONGEST_FRAME), hit.at)


def _report(builder: StartBuilder, hit: Hit, back: int) -> None:
    """Keep the first error, unless a later one says more."""
    known = builder.fault
    if builder.closing or (known and known.kind != "other") or _is_prose(builder, hit, back):
        return
    if builder.stage >= Stage.FINISHED and (_OF_A_RANK.search(hit.prefix) or hit.anchor == "FATAL ERROR"):
        builder.cite("rank_error", hit, back)
    message = hit.message(back)
    kind = _kind_of(message)
    if kind == "other" and _raised_in_bucketing(hit):
        kind = "bad_buckets"
    secondary = kind == "other" and bool(_SECONDARY.search(message))
    if known is None or kind != "other" or (known.secondary and not secondary):
        builder.fault = LoggedError(
            kind, hit.quote(back), builder.frame or _STAGES.get(builder.stage), secondary
        )


@rule(("Error: ", "Exception: ", "Error\n", "Error("), telling=False)
def exception(builder: StartBuilder, hit: Hit) -> None:
    name = _NAME.search(hit.prefix[-100:])
    if name is None or is_quiet(hit.prefix):
        return
    # Only the fork's engine loop logs an exception as a call. Elsewhere that is quoted source.
    if hit.anchor == "Error(" and not re.search(r"engine\.py:\d+\] \w+$", hit.prefix[-100:]):
        return
    if _MENTIONED.search(hit.prefix) and _kind_of(hit.message(len(name[1]))) == "other":
        return
    excused, builder.excused = builder.excused, False
    if not excused and not _OF_A_REQUEST.search(hit.prefix):
        _report(builder, hit, len(name[1]))
        builder.dead |= hit.anchor == "Error(" and not builder.closing


@rule(
    (
        "FATAL ERROR",
        "Allocation failed",
        "Device acquire failed",
        "To serve at least one request",
        "No available memory for the cache",
        "OOMKilled",
        "oom-kill",
        "oom_kill",
        "Segmentation fault",
    ),
    telling=False,
)
def known_error(builder: StartBuilder, hit: Hit) -> None:
    if not is_quiet(hit.prefix):
        before = _LAST_NAME.search(hit.prefix)
        _report(builder, hit, len(before[0]) if before else 0)


@rule(
    (
        "Engine core initialization failed",
        "EngineCore failed to start",
        "EngineCore encountered a fatal",
        "EngineCore hit an exception",
        "WorkerProc failed to start",
        "Engine process failed to start",
        "Engine background task failed",
        "MQLLMEngine is already dead",
        "EngineDeadError",
        "Got fatal signal",
        "died unexpectedly",
    )
)
def death(builder: StartBuilder, hit: Hit) -> None:
    if builder.closing:
        return
    builder.dead, builder.excused = True, False
    if builder.fault is None:
        builder.fault = LoggedError("other", hit.quote(), _STAGES.get(builder.stage), secondary=True)


@rule("WorkerProc hit an exception")
def rank_failed(builder: StartBuilder, hit: Hit) -> None:
    if not builder.closing:
        builder.cite("rank_failed", hit)


@rule(
    (
        *("allgather_out", "exponential_", "gated repo"),
        *("% self.mamba_chunk_size", "req_ids) == 1", "padded_batch == 1", "hpu_input_batch.py"),
    ),
    r"\b",
    telling=False,
)
def error_sign(builder: StartBuilder, hit: Hit) -> None:
    """Words near an error that narrow its cause."""
    if not is_quiet(hit.prefix):
        builder.cite("error_sign", hit)


@rule(tuple(_FRAMES), r"\s", telling=False)
def frame(builder: StartBuilder, hit: Hit) -> None:
    in_traceback = hit.text[max(0, hit.at - 4) : hit.at].split() == ["in"]
    if in_traceback and not is_quiet(hit.prefix) and not builder.closing:
        builder.frame = _FRAMES[hit.anchor]


@rule(("Exception ignored", "Exception in ASGI application"), telling=False)
def excuse(builder: StartBuilder, hit: Hit) -> None:
    builder.excused = True


@rule(
    ("shutdown triggered", "signal=SIGTERM", "KeyboardInterrupt", "Shutting down", "CANCELLED AT"),
    telling=False,
)
def stopping(builder: StartBuilder, hit: Hit) -> None:
    if builder.fault is None and builder.stage:
        builder.closing = builder.facts["stopped"] = True
        builder.cite("stopped", hit)


@rule("max seq len (", rf"({INT})\)", telling=False)
def length_wanted(builder: StartBuilder, hit: Hit) -> None:
    builder.stated.setdefault("max_model_len", int(hit[1]))


@rule("KV cache is needed", rf"[^(]{{1,80}}\(({NUMBER}) GiB")
def cache_shortfall(builder: StartBuilder, hit: Hit) -> None:
    if needed := re.search(rf"[\s(]({NUMBER}) GiB $", hit.text[max(0, hit.at - 40) : hit.at]):
        builder.numbers.update(kv_needed_gib=float(needed[1]), kv_available_gib=float(hit[1]))
        builder.cite("shortfall", hit, len(needed[0]) - 1)


@rule(("estimated maximum model length is ", "stored in KV cache ("), rf"({INT})[.)]")
def length_that_fits(builder: StartBuilder, hit: Hit) -> None:
    builder.numbers["length_that_fits"] = int(hit[1])


@rule("together with shapes", rf" \(({INT}),\)(?: \({INT},\))? \(({INT}),\)", telling=False)
def shapes_differ(builder: StartBuilder, hit: Hit) -> None:
    builder.numbers.update(tokens_sent=int(hit[1]), tokens_allowed=int(hit[2]))
    builder.cite("shapes_differ", hit)
