"""OpenTelemetry's spans, as the collector's file exporter and OTLP over HTTP write them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autotune.core.errors import InputError

_LEVELS = (
    ("resourceSpans", "resource_spans", "batches"),
    ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    ("spans",),
)
_OF_VLLM = "llm_request"  # begins at the request's arrival
_ATTRIBUTES = {
    "gen_ai.usage.prompt_tokens": "prompt_tokens",
    "gen_ai.usage.input_tokens": "prompt_tokens",
    "llm.token_count.prompt": "prompt_tokens",
    "gen_ai.usage.completion_tokens": "output_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "llm.token_count.completion": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cached_tokens",
}
_FAILED = (2, "STATUS_CODE_ERROR")


def holds_spans(value: Any) -> bool:
    return any(key in each for each in _below([value], _LEVELS[0]) for key in _LEVELS[1])


def span_records(values: Callable[[], Iterable[Any]], source: str) -> Iterator[Any]:
    """A gateway's span repeats the counts of vLLM's, so where vLLM's are there, only they count."""
    of_vllm = any(span.get("name") == _OF_VLLM for value in values() for span in _spans(value))
    seen: set[int] = set()
    found = False
    for value in values():
        if not isinstance(value, dict):
            yield value  # to be counted as unreadable
        for span in _spans(value):
            counts = _counts(span)
            identity = hash((str(span.get("traceId")), str(span.get("spanId"))))
            sent_again = bool(span.get("spanId")) and identity in seen
            if (span.get("name") == _OF_VLLM if of_vllm else counts) and not sent_again:
                seen.add(identity)
                found, status = True, span.get("status")
                yield counts | {
                    "start_time_ns": _number(span.get("startTimeUnixNano", span.get("start_time_unix_nano"))),
                    "error": isinstance(status, dict) and status.get("code") in _FAILED,
                }
    if not found:
        raise InputError(
            f"No span of {source} has token counts (gen_ai.usage.prompt_tokens).",
            "Start vLLM with --otlp-traces-endpoint and without --disable-log-stats.",
        )


def _below(parents: Iterable[Any], keys: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for parent in parents:
        for key in keys:
            if isinstance(parent, dict) and isinstance(parent.get(key), list):
                yield from (child for child in parent[key] if isinstance(child, dict))


def _spans(value: Any) -> Iterator[dict[str, Any]]:
    return _below(_below(_below([value], _LEVELS[0]), _LEVELS[1]), _LEVELS[2])


def _counts(span: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _number(next(iter(attribute["value"].values()), None))
        for attribute in _below([span], ("attributes",))
        if (name := _ATTRIBUTES.get(str(attribute.get("key")))) and isinstance(attribute.get("value"), dict)
    }


def _number(value: Any) -> Any:
    """OTLP writes 64-bit integers as strings."""
    return int(value) if isinstance(value, str) and value.isdecimal() and len(value) <= 20 else value
