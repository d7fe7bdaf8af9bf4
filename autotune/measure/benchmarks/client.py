"""Requests to a server's OpenAI API."""

import asyncio
import contextlib
import json
import resource
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import numpy as np

from autotune.core.traffic import Floats

COMPLETIONS = "/v1/completions"
_EMBEDDINGS = "/v1/embeddings"
_POOLING = "/pooling"  # serves classifiers and rerankers too
_REFUSALS = (400, 404, 405, 422, 501)
_SPARE_FILES = 256  # for logs, pipes and the study's files
_MOST_FILES = 65536  # there are no more ports to connect from


class RequestFailed(Exception):
    """One request was refused, cut off or answered with the wrong number of tokens."""


class RequestRefused(RequestFailed):
    """The server is well, but does not take this kind of request."""


@dataclass(frozen=True)
class CompletionRequest:
    body: bytes
    output_tokens: int  # 0 asks a pooling model for its vector


@dataclass(frozen=True)
class Answer:
    """Times on the performance counter."""

    sent: float
    first_token: float
    last_token: float
    output_tokens: int


def greedy_payload(model: str, prompt: Sequence[int], tokens: int) -> dict[str, Any]:
    """Only fields that every release knows: the fork rejects any other."""
    return {"model": model, "prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "temperature": 0.0}


def streaming_request(model: str, prompt: list[int], output_tokens: int) -> CompletionRequest:
    body = greedy_payload(model, prompt, output_tokens)
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    return CompletionRequest(json.dumps(body, separators=(",", ":")).encode(), output_tokens)


def embedding_request(model: str, prompt: list[int]) -> CompletionRequest:
    """In base64, as OpenAI's client asks, so that printing numbers is not what gets timed."""
    body = {"model": model, "input": prompt, "encoding_format": "base64"}
    return CompletionRequest(json.dumps(body, separators=(",", ":")).encode(), 0)


class Client:
    """`on_token` is told the time of every chunk that arrives. Nothing here times out: callers do."""

    def __init__(
        self, url: str, headers: Mapping[str, str], on_token: Callable[[float], None] = lambda now: None
    ) -> None:
        self._url = url
        self._headers = {**headers, "Content-Type": "application/json"}
        self._on_token = on_token
        self._pooling_path = _EMBEDDINGS
        self.answers: list[Answer] = []

    async def in_turn(self, requests: Sequence[CompletionRequest], concurrency: int) -> None:
        """Keep this many requests in flight."""
        waiting = iter(requests)

        async def user(session: aiohttp.ClientSession) -> None:
            for request in waiting:
                await self._send(session, request)

        async with self._session() as session:
            await all_of(user(session) for _ in range(min(concurrency, len(requests))))

    async def on_schedule(self, requests: Sequence[CompletionRequest], arrivals: Sequence[float]) -> None:
        """Send each request at its time, however far the server has fallen behind."""
        began = time.perf_counter()

        async def arrive(session: aiohttp.ClientSession, request: CompletionRequest, at: float) -> None:
            await asyncio.sleep(began + at - time.perf_counter())
            await self._send(session, request)

        async with self._session() as session:
            await all_of(arrive(session, *pair) for pair in zip(requests, arrivals, strict=True))

    async def whole(self, payload: Mapping[str, Any], path: str = COMPLETIONS) -> dict[str, Any]:
        """One request, without streaming."""
        body = json.dumps(payload).encode()
        async with self._session() as session, self._post(session, body, path) as response:
            document = _decode(await response.read())
        self._on_token(time.perf_counter())
        return document

    async def vector(self, model: str, prompt: str | Sequence[int]) -> Floats:
        """What a pooling model makes of one prompt."""
        async with self._session() as session:
            values = await self._pool(session, json.dumps({"model": model, "input": prompt}).encode())
        try:
            return np.array(values, dtype=np.float64).ravel()
        except (TypeError, ValueError) as error:
            raise RequestFailed("its vector is not a list of numbers") from error

    def _session(self) -> aiohttp.ClientSession:
        # A kept-alive connection can be closed by the server just as it is reused.
        connector = aiohttp.TCPConnector(limit=_most_connections(), force_close=True)
        no_timeout = aiohttp.ClientTimeout()
        return aiohttp.ClientSession(
            connector=connector, headers=self._headers, timeout=no_timeout, trust_env=False
        )

    @contextlib.asynccontextmanager
    async def _post(
        self, session: aiohttp.ClientSession, body: bytes, path: str = COMPLETIONS
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with session.post(
                self._url + path, data=aiohttp.BytesPayload(body), allow_redirects=False
            ) as response:
                if response.status != 200:
                    kind = RequestRefused if response.status in _REFUSALS else RequestFailed
                    raise kind(f"HTTP {response.status}: {await response.text(errors='replace')}")
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise RequestFailed(f"the connection failed ({type(error).__name__}: {error})") from error

    async def _send(self, session: aiohttp.ClientSession, request: CompletionRequest) -> None:
        if request.output_tokens:
            return await self._stream(session, request)
        sent = time.perf_counter()
        await self._pool(session, request.body)
        now = time.perf_counter()
        return self.answers.append(Answer(sent, now, now, 1))  # a vector counts as one token

    async def _pool(self, session: aiohttp.ClientSession, body: bytes) -> object:
        path = self._pooling_path
        try:
            async with self._post(session, body, path) as response:
                text = await response.read()
        except RequestRefused:
            if path == _POOLING:
                raise
            self._pooling_path = _POOLING
            return await self._pool(session, body)
        self._on_token(time.perf_counter())
        with contextlib.suppress(LookupError, TypeError):
            if values := _decode(text)["data"][0]["data" if path == _POOLING else "embedding"]:
                return values
        raise RequestFailed("the server returned no vector")

    async def _stream(self, session: aiohttp.ClientSession, request: CompletionRequest) -> None:
        sent = first = last = time.perf_counter()
        chunks, counted, finish = 0, None, None
        async with self._post(session, request.body) as response:
            async for now, event in events_of(response):
                if choices := event.get("choices"):
                    first, last, chunks = first if chunks else now, now, chunks + 1
                    finish = choices[0].get("finish_reason") or finish
                    self._on_token(now)
                if usage := event.get("usage"):
                    counted = usage.get("completion_tokens")
        if counted is None:  # a chunk can hold several tokens, so chunks are only the last resort
            counted = request.output_tokens if finish == "length" else chunks
        if counted != request.output_tokens or not chunks:
            raise RequestFailed(
                f"it got {counted if chunks else 0} of its {request.output_tokens} output tokens"
            )
        self.answers.append(Answer(sent, first, last, counted))


async def events_of(response: aiohttp.ClientResponse) -> AsyncIterator[tuple[float, dict[str, Any]]]:
    pending = b""
    async for data in response.content.iter_any():
        now = time.perf_counter()
        *lines, pending = (pending + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (text := line[5:].strip()) != b"[DONE]":
                yield now, _decode(text)


def _decode(text: bytes) -> dict[str, Any]:
    """An error can follow a status of 200."""
    try:
        document = json.loads(text)
    except ValueError:
        document = None
    if not isinstance(document, dict) or not _is_completion(document):
        raise RequestFailed(f"the server answered {text.decode(errors='replace')}")
    return document


def _is_completion(document: dict[str, Any]) -> bool:
    choices, usage = document.get("choices") or [], document.get("usage") or {}
    well_formed = isinstance(choices, list) and all(isinstance(part, dict) for part in (*choices, usage))
    return well_formed and not document.get("error") and document.get("object") != "error"


async def all_of(work: Iterable[Awaitable[Any]]) -> list[Any]:
    """Like gather, but the first failure ends the rest."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _most_connections() -> int:
    """A full queue holds a connection per request, and the usual soft limit is 1024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(1, min(soft, wanted) - _SPARE_FILES)
