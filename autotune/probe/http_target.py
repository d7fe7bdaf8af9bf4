"""A probe's requests, over the OpenAI API."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import aiohttp
import numpy as np

from autotune.core.errors import RunError
from autotune.core.step_times import IdleServer
from autotune.measure.benchmarks.client import (
    Client,
    RequestFailed,
    embedding_request,
    events_of,
    greedy_payload,
)
from autotune.measure.benchmarks.prompts import ordinary_tokens
from autotune.probe.target import SequencesEnded, Token

_BUFFERED = 0.8  # headers that take this share of the wait came with the first token, as through some proxies
_IDLE_TRIES, _IDLE_SECONDS = 8, 0.3
_FEW_TOKENS = 8
_LEAST_PATIENCE_SECONDS = 5.0  # at the time limit, a shorter silence is only a request that it cut off


class HttpTarget(Client):
    """`is_busy` is asked once the probe's own requests are gone."""

    def __init__(
        self, server: IdleServer, vocab: int, pooling: bool, is_busy: Callable[[], bool] = bool
    ) -> None:
        super().__init__(server.url, server.headers, server.on_token)
        self._last_answer = self.now()
        self._model, self._ids, self._pooling = server.served_name, ordinary_tokens(vocab), pooling
        self._is_busy = is_busy
        self._dice = np.random.default_rng()  # unseeded, or a second probe would find the first one's prompts
        self._round_trip: float | None = None
        self._streams: list[asyncio.Task[None]] = []
        self._offsets: list[int] = []  # each sequence's length, less the tokens that the first has written
        self._latest, self._news = Token(0.0, 0), asyncio.Event()

    def now(self) -> float:
        return time.perf_counter()

    async def time_prompt(self, tokens: int) -> float:
        """vLLM sends a stream's headers once it has read the request, so the network is not timed."""
        if self._round_trip is None:
            self._round_trip = min([await self._ping() for _ in range(5)])
        if self._pooling:
            await self.in_turn([embedding_request(self._model, self._prompt(tokens))], 1)
            answer = self.answers.pop()
            began = accepted = answer.sent
            first = answer.first_token
        else:
            body = self._body(tokens, 1)
            async with self._session() as session:
                began = self.now()
                async with self._post(session, body) as response:
                    accepted = self.now()
                    times = [now async for now, event in events_of(response) if event.get("choices")]
            if not times:
                raise RequestFailed("its answer ended without a token")
            first = times[0]
        self._heard(first)
        whole = first - began
        if 0 < accepted - began < _BUFFERED * whole:
            return first - accepted
        return max(whole - self._round_trip, (1 - _BUFFERED) * whole)

    async def start(self, prompts: Sequence[int], output_tokens: int) -> None:
        wanted = len(self._offsets) + len(prompts)
        for tokens in prompts:
            watched = not self._streams
            self._streams.append(asyncio.ensure_future(self._decode(tokens, output_tokens, watched)))
            self._streams[-1].add_done_callback(lambda _: self._news.set())
            await self._until(lambda: bool(self._offsets))  # the watched one must be the oldest
        await self._until(lambda: len(self._offsets) >= wanted)

    def lengths(self) -> list[int]:
        return [offset + self._latest.written for offset in self._offsets]

    async def next_token(self) -> Token:
        seen = self._latest.written
        await self._until(lambda: self._latest.written > seen)
        return self._latest

    async def release(self) -> None:
        for _ in range(_IDLE_TRIES):
            await self.drop()
            if not await asyncio.to_thread(self._is_busy):
                return
            await asyncio.sleep(_IDLE_SECONDS)
        raise RunError(
            f"{self._url} became busy with other requests, which would spoil the times.",
            "Take it out of the load balancer, or give --allow-busy.",
        )

    async def drop(self) -> None:
        """vLLM aborts a request whose connection closes, but updates its gauges only in a later step."""
        if await self.close():
            await asyncio.sleep(_IDLE_SECONDS / 3)
        await self.time_prompt(_FEW_TOKENS)

    async def close(self) -> bool:
        """Whether any sequence was running."""
        streams, self._streams = self._streams, []
        for stream in streams:
            stream.cancel()
        await asyncio.gather(*streams, return_exceptions=True)
        self._offsets, self._latest = [], Token(0.0, 0)
        return bool(streams)

    async def _until(self, reached: Callable[[], bool]) -> None:
        while not reached():
            if ended := [stream for stream in self._streams if stream.done()]:
                await asyncio.gather(*ended)
                raise SequencesEnded
            self._news.clear()
            await self._news.wait()

    async def _decode(self, tokens: int, output_tokens: int, watched: bool) -> None:
        """All sequences advance together, so only the first one's events are parsed."""
        async with (
            self._session() as session,
            self._post(session, self._body(tokens, output_tokens)) as response,
        ):
            written = 0
            async for now, event in events_of(response):
                if not (choices := event.get("choices")):
                    continue
                counted = (event.get("usage") or {}).get("completion_tokens")  # a chunk can hold several
                first, written = not written, counted if isinstance(counted, int) and counted else written + 1
                if watched:
                    self._latest = Token(now, written)
                if first:
                    self._offsets.append(tokens + written - self._latest.written)
                self._heard(now)
                self._news.set()
                if choices[0].get("finish_reason"):
                    return
                if not watched:
                    break
            async for _ in response.content.iter_any():
                pass
        if not written:
            raise RequestFailed("its answer ended without a token")

    async def _ping(self) -> float:
        async with self._session() as session:
            began = self.now()
            try:
                async with session.get(f"{self._url}/version", allow_redirects=False):
                    return self.now() - began
            except (aiohttp.ClientError, OSError) as error:
                raise RequestFailed(f"the connection failed ({error})") from error

    def _heard(self, now: float) -> None:
        self._last_answer = now
        self._on_token(now)

    def _prompt(self, tokens: int) -> list[int]:
        ids: list[int] = self._dice.integers(*self._ids, tokens).tolist()
        return ids

    def _body(self, tokens: int, output_tokens: int) -> bytes:
        usage = {"include_usage": True, "continuous_usage_stats": True}
        body = greedy_payload(self._model, self._prompt(tokens), output_tokens)
        return json.dumps(body | {"stream": True, "stream_options": usage}, separators=(",", ":")).encode()

    async def within(self, work: Awaitable[Any], seconds: float, patience: float) -> None:
        """Run `work` until it ends or the time is over. A server that stays silent ends it with an error."""
        self._last_answer = self.now()
        task, deadline = asyncio.ensure_future(work), self._last_answer + seconds
        try:
            while (left := deadline - self.now()) > 0:
                if (await asyncio.wait([task], timeout=min(left, 1.0)))[0]:
                    task.result()
                    return
                self._require_answer_within(patience)
            self._require_answer_within(max(patience / 3, _LEAST_PATIENCE_SECONDS))
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            await self.close()

    def _require_answer_within(self, seconds: float) -> None:
        if (silent := self.now() - self._last_answer) > seconds:
            raise RunError(
                f"{self._url} is too slow: it sent nothing for {silent:.0f} s.",
                "Look at its log. If it is compiling, give a longer --time-limit.",
            )
