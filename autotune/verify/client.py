"""Greedy requests whose answers are kept."""

import itertools
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp

from autotune.measure.benchmarks.client import Client, RequestFailed, all_of, events_of, greedy_payload
from autotune.measure.benchmarks.prompts import ordinary_tokens
from autotune.measure.benchmarks.server import EngineServer
from autotune.verify.prompts import SENTENCES, Prompt, TokenizedSentences
from autotune.verify.tokens import Output, Scores

_BEST_TOKENS = 5  # the most that OpenAI's completions API lists
_MADE_UP_SENTENCE_TOKENS = 15  # about as long as the real ones


class _Streamed(NamedTuple):
    output: Output
    first_token: float
    last_token: float


class VerifyClient(Client):
    def __init__(self, server: EngineServer, asks_for_ids: bool) -> None:
        super().__init__(server.url, server.headers, server.count_answer)
        self._server = server
        self._asks_for_ids = asks_for_ids  # the fork would refuse the field
        self._got_ids = False

    def sentences(self, vocab: int) -> TokenizedSentences:
        """Prose if the server tokenizes it for us, else ordinary token ids."""
        if found := self._server.run(self._tokenize_sentences()):
            return found
        low, high = ordinary_tokens(vocab)
        ids = (low + turn * 7919 % max(1, high - low) for turn in itertools.count())
        made_up = tuple(tuple(itertools.islice(ids, _MADE_UP_SENTENCE_TOKENS)) for _ in SENTENCES)
        return TokenizedSentences((), made_up)

    def ask(self, prompts: Sequence[Prompt], tokens: int) -> tuple[list[Output], int]:
        """The answers to prompts that are sent together, and the most that were being written at once."""
        streams = self._server.run(self._ask(prompts, tokens))
        moments = [(stream.first_token, 1) for stream in streams] + [(s.last_token, -1) for s in streams]
        moments.sort(key=lambda at: (at[0], -at[1]))
        writing = itertools.accumulate(change for _, change in moments)
        return [stream.output for stream in streams], max(writing, default=0)

    def score(self, prompt: Prompt, tokens: int) -> Scores:
        """Always alone: log-probabilities under load have stopped a server in lazy mode."""
        return self._server.run(self._score(prompt, tokens))

    def _payload(self, prompt: Prompt, tokens: int) -> dict[str, Any]:
        # A model's generation_config.json would set its own penalty.
        return greedy_payload(self._server.model, prompt, tokens) | {"repetition_penalty": 1.0}

    async def _ask(self, prompts: Sequence[Prompt], tokens: int) -> list[_Streamed]:
        extra = {"stream": True, "return_token_ids": True} if self._asks_for_ids else {"stream": True}
        bodies = [json.dumps(self._payload(prompt, tokens) | extra).encode() for prompt in prompts]
        async with self._session() as session:
            return await all_of(self._collect(session, body) for body in bodies)

    async def _collect(self, session: aiohttp.ClientSession, body: bytes) -> _Streamed:
        choices, times = [], []
        async with self._post(session, body) as response:
            async for now, event in events_of(response):
                for choice in event.get("choices") or ():
                    choices.append(choice)
                    times.append(now)
                    self._on_token(now)
        text = "".join(choice.get("text") or "" for choice in choices)
        ids = tuple(token for choice in choices for token in choice.get("token_ids") or ())
        self._got_ids |= bool(ids)
        times = times or [time.perf_counter()]
        return _Streamed(Output(text, ids or None), times[0], times[-1])

    async def _score(self, prompt: Prompt, tokens: int) -> Scores:
        payload = self._payload(prompt, tokens) | {"logprobs": _BEST_TOKENS}
        if self._got_ids:
            payload["return_tokens_as_token_ids"] = True
        answer = await self.whole(payload)
        with suppress(LookupError, TypeError, AttributeError, ValueError):
            logprobs = answer["choices"][0]["logprobs"]
            best = [{token: float(value) for token, value in top.items()} for top in logprobs["top_logprobs"]]
            if best and all(best):
                return Scores([str(token) for token in logprobs["tokens"]], best)
        raise RequestFailed("the server returned no log-probabilities")

    async def _tokenize_sentences(self) -> TokenizedSentences | None:
        async with self._session() as session:
            marked = await self._tokenize(session, SENTENCES[0], special=True)
            if not marked:
                return None
            sentences = [await self._tokenize(session, sentence, special=False) for sentence in SENTENCES]
        if not all(sentences):
            return None
        opening = tuple(itertools.takewhile(lambda token: token != sentences[0][0], marked))
        return TokenizedSentences(opening, tuple(sentences))

    async def _tokenize(self, session: aiohttp.ClientSession, text: str, special: bool) -> Prompt:
        payload = {"model": self._server.model, "prompt": text, "add_special_tokens": special}
        try:
            async with session.post(
                f"{self._server.url}/tokenize", json=payload, allow_redirects=False
            ) as response:
                return tuple(map(int, (await response.json())["tokens"]))
        except (aiohttp.ClientError, OSError, LookupError, TypeError, ValueError):
            return ()
