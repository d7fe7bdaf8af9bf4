"""A window of a fleet's traffic from Prometheus's HTTP API.

It reads every raw sample of one counter, which shows the restarts and the rate. The histograms are then
read only at the two ends of each process's lifetime, so a week of many pods stays small.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.units import parse_seconds
from autotune.server.endpoint import PROMETHEUS, AnswerTooLargeError, Endpoint, EndpointError
from autotune.workload.lifetimes import Lifetime, lifetimes_in
from autotune.workload.readers.series import NEEDED_METRICS, Series, joined, series_in

DEFAULT_SINCE = "7d"
MAX_DAYS = 400
MAX_SAMPLES = 40_000_000  # a week of 480 pods that are scraped every 15 s
MAX_LIFETIMES = 10_000
_COUNTS = "vllm[:_]request_prompt_tokens_(count|created)"
_LONGEST_PAGE, _SHORTEST_PAGE = 12 * 3600, 60  # seconds
_LOOKBACK_SECONDS = 300  # for the last scrape before the window; Prometheus's own is as long
_TOO_MANY_SAMPLES = 422
_LABEL_NAME = r"[A-Za-z_]\w*"
_VALUE = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,"'{}=]+"""
_MATCHER = re.compile(rf"\s*({_LABEL_NAME})\s*(=~|!~|!=|=)\s*({_VALUE})\s*(?:,|$)", re.ASCII)


@dataclass
class Window:
    lifetimes: list[Lifetime]
    notes: list[Message]


def read_window(address: str, selector: str | None = None, since: str | None = None) -> Window:
    since, matchers = since or DEFAULT_SINCE, _matchers(selector or "")
    seconds = parse_seconds(re.sub(r"^(\d{1,3})w$", lambda weeks: f"{7 * int(weeks[1])}d", since), "--since")
    if not 1 <= seconds <= MAX_DAYS * 86_400:
        raise InputError(f"--since {since} is out of range.", f"Give from 1s to {MAX_DAYS}d.")
    api = _Api(Endpoint(address, PROMETHEUS))
    end = api.now()
    start = end - seconds
    series = joined(api.samples(_COUNTS, matchers, start - _LOOKBACK_SECONDS, end))
    if not (lifetimes := _bounded(lifetimes_in(series, start))):
        chosen = f" with {{{','.join(matchers)}}}" if matchers else ""
        raise InputError(
            f"{api.endpoint.url} has no vllm:request_prompt_tokens_count{chosen} in the last {since}.",
            "Check --selector and --since, and that it scrapes a vLLM that runs without --disable-log-stats.",
        )
    if unborn := {dict(life.labels).get("instance", "") for life in lifetimes if life.born is None} - {""}:
        for names in (sorted(unborn)[at : at + 50] for at in range(0, len(unborn), 50)):  # for a short URL
            pattern = json.dumps("|".join(map(re.escape, names)))
            first = min(life.times[0] for life in lifetimes) - 1
            series += api.samples("process_start_time_seconds", [f"instance=~{pattern}"], first, end)
        lifetimes = _bounded(lifetimes_in(series := joined(series), start))
    for target, moment in sorted({(life.target, at) for life in lifetimes for at in _ends(life)}):
        named = [
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in target if _is_plain(name)
        ]
        wanted = NEEDED_METRICS.removesuffix("|process_start_time_seconds")
        series += api.samples(wanted, named, moment - 0.5, moment + 0.001)
    # Those pages also hold other models of a pod, which the selector may have left out.
    chosen_labels = {life.labels for life in lifetimes}
    lifetimes = [life for life in lifetimes_in(joined(series), start) if life.labels in chosen_labels]
    return Window(lifetimes, list(api.warnings.values()))


def _is_plain(label: str) -> bool:
    return bool(re.fullmatch(_LABEL_NAME, label, re.ASCII))


def _ends(life: Lifetime) -> list[float]:
    return [float(life.times[-1])] + ([] if life.whole or not life.requests else [float(life.times[0])])


def _bounded(lifetimes: list[Lifetime]) -> list[Lifetime]:
    if len(lifetimes) > MAX_LIFETIMES:
        raise _too_much(f"{MAX_LIFETIMES:,} server processes")
    return lifetimes


def _too_much(limit: str) -> InputError:
    return InputError(f"The window holds more than {limit}.", "Give a shorter --since, or a --selector.")


def _matchers(selector: str) -> list[str]:
    """Also as a shell leaves them, without their quotes."""
    text, found, at = selector.strip().removeprefix("{").removesuffix("}").strip(), [], 0
    while at < len(text):
        if not (matcher := _MATCHER.match(text, at)):
            raise InputError(
                f"--selector {selector!r} is not a list of labels.",
                """Write it like 'namespace="prod",pod=~"llama-.*"'.""",
            )
        name, relation, value = matcher.groups()
        found.append(
            name + relation + (value if value[0] in "\"'" else json.dumps(value, ensure_ascii=False))
        )
        at = matcher.end()
    return found


class _Api:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.warnings: dict[str, Message] = {}
        self._page_seconds, self._samples_read = _LONGEST_PAGE, 0

    def now(self) -> float:
        """By Prometheus's clock, which need not agree with this machine's."""
        answer = self.endpoint.get_json("/api/v1/query", {"query": "time()"})
        try:
            first = answer["data"]["result"][0]  # of a scalar, or of a vector where another store answers
            return int(1000 * float(first["value"][0] if isinstance(first, dict) else first)) / 1000
        except (LookupError, TypeError, ValueError, OverflowError):
            said = self.endpoint.quoted(str(answer.get("error", "something else")))
            raise self.endpoint.other_service(f"it answers a query with {said}") from None

    def samples(self, names: str, matchers: list[str], start: float, end: float) -> Iterator[Series]:
        """Raw, in pages that shrink until they fit. query_range's limit of 11,000 points does not apply."""
        selector = "{" + ",".join([f'__name__=~"{names}"', *matchers]) + "}"
        while end > start:
            seconds = min(self._page_seconds, math.ceil(end - start))
            try:
                yield from self._query(f"{selector}[{seconds}s]", end)
                end -= seconds
            except EndpointError as error:
                if not (isinstance(error, AnswerTooLargeError) or error.status == _TOO_MANY_SAMPLES):
                    raise
                if seconds <= _SHORTEST_PAGE:
                    raise EndpointError(error.cause, "Choose fewer pods with --selector.") from error
                self._page_seconds = seconds // 4

    def _query(self, query: str, moment: float) -> list[Series]:
        try:
            answer = self.endpoint.get_json("/api/v1/query", {"query": query, "time": f"{moment:.3f}"})
        except EndpointError as error:
            if error.status != 400:
                raise
            raise EndpointError(error.cause, "Check --selector.", error.status) from error
        if answer.get("warnings"):
            said = self.endpoint.quoted(str(answer["warnings"]))
            self.warnings[said] = Message("prometheus_warning", f"Prometheus may have left data out: {said}")
        found = series_in(answer, self.endpoint.url)
        self._samples_read += sum(len(each.times) for each in found)
        if self._samples_read > MAX_SAMPLES:
            raise _too_much(f"{MAX_SAMPLES:,} samples")
        return found
