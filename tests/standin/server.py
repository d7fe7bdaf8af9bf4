"""The stand-in's OpenAI-compatible server. Sampling is always greedy, and no text ends before max_tokens."""

import asyncio
import base64
import itertools
import os
import signal
import struct
import time

from tests.standin.completions import Completions
from tests.standin.language import embed, token_text, tokenize
from tests.standin.launch import EngineFailure
from tests.standin.metrics import Metrics
from tests.standin.options import versions
from tests.standin.wire import Refusal, listen

_OLDEST_FIELDS = (  # of fork-1.17; up to 1.19 any other field is refused
    "model prompt echo logprobs max_tokens min_tokens n seed stop stream stream_options temperature top_p "
    "top_k min_p user ignore_eos skip_special_tokens add_special_tokens repetition_penalty stop_token_ids "
    "frequency_penalty presence_penalty"
)


def serve(engine):
    asyncio.run(Server(engine).run())


class Server:
    def __init__(self, engine):
        self.engine, self.log, self.options = engine, engine.log, engine.options
        self.names = engine.args.served_model_name or [engine.args.model]
        self.api_key = engine.args.api_key or os.environ.get("VLLM_API_KEY")
        self.ids = itertools.count(1)
        self.routes = {
            ("GET", "/health"): self._health,
            ("GET", "/version"): self._version,
            ("GET", "/metrics"): self._metrics,
            ("GET", "/v1/models"): self._models,
            ("POST", "/tokenize"): self._tokenize,
        }
        if engine.launch.family.pooling:
            self.routes["POST", "/pooling"] = self._embed
            if "rerank" not in engine.args.model:
                self.routes["POST", "/v1/embeddings"] = self._embed
        else:
            self.routes["POST", "/v1/completions"] = self._complete

    async def run(self):
        args = self.engine.args
        self.completions = Completions(self.engine, Metrics(self.engine, self.names[0]))
        try:
            self.listener = await listen(self._handle, args.host, args.port)
        except OSError as error:
            raise EngineFailure("crash", f"OSError: [Errno {error.errno}] Address already in use") from error
        if "ignore_sigterm" not in self.engine.faults:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.engine.process.exit, 0)
        self.log.speak_as("APIServer")
        self.log.info("api_server.py:682", f"Starting vLLM server on http://{args.host}:{args.port}")
        self.log.bare("INFO:     Application startup complete.")
        try:
            await self.completions.run()
        except EngineFailure as failure:
            self.engine.die(str(failure))

    async def _handle(self, exchange):
        faults = {} if exchange.path == "/health" else self.engine.faults
        if "slow_answers" in faults:
            await asyncio.sleep(faults["slow_answers"].seconds)
        try:
            authorised = exchange.headers.get("authorization") == f"Bearer {self.api_key}"
            if self.api_key and exchange.path.startswith("/v1") and not authorised:
                exchange.answer({"error": "Unauthorized"}, 401)
            elif "server_error" in faults:
                raise Refusal(500, "Internal Server Error")
            elif route := self.routes.get((exchange.method, exchange.path)):
                await route(exchange)
            else:
                exchange.answer({"detail": "Not Found"}, 404)
        except Refusal as refusal:
            error = {
                "message": str(refusal),
                "type": "BadRequestError",
                "param": None,
                "code": refusal.status,
            }
            exchange.answer({"error": error} if self.log.v1 else {"object": "error", **error}, refusal.status)
        status = f"{exchange.status.value} {exchange.status.phrase}"
        self.log.bare(f'INFO:     127.0.0.1:40000 - "{exchange.method} {exchange.path} HTTP/1.1" {status}')

    async def _health(self, exchange):
        exchange.answer()

    async def _version(self, exchange):
        exchange.answer({"version": versions(self.options)["vllm"]})

    async def _metrics(self, exchange):
        exchange.answer_text(self.completions.metrics.page(), "text/plain; version=0.0.4; charset=utf-8")

    async def _models(self, exchange):
        settings = self.engine.settings
        facts = {"object": "model", "created": int(time.time()), "owned_by": "vllm", "root": settings.model}
        facts |= {"parent": None, "max_model_len": settings.max_model_len, "permission": []}
        exchange.answer({"object": "list", "data": [{"id": name, **facts} for name in self.names]})

    async def _tokenize(self, exchange):
        tokens = tokenize(exchange.json()["prompt"])
        limit = self.engine.settings.max_model_len
        exchange.answer({"count": len(tokens), "max_model_len": limit, "tokens": tokens})

    async def _complete(self, exchange):
        body = exchange.json()
        prompt, max_tokens = self._validate(body)
        completion = self.completions.submit(prompt, max_tokens, body.get("logprobs"))
        head = {"id": f"cmpl-{next(self.ids):016x}", "object": "text_completion", "created": int(time.time())}
        head["model"] = self.names[0]
        try:
            await (self._stream if body.get("stream") else self._answer)(exchange, body, completion, head)
        finally:
            self.completions.cancel(completion)

    async def _embed(self, exchange):
        body = exchange.json()
        prompt, _ = self._validate(
            {"model": body.get("model", self.names[0]), "prompt": body.get("input")}, 0
        )
        completion = self.completions.submit(prompt, 1, None)
        await completion.written.get()
        vector = embed(prompt, completion.writer.flaw, self.options.token_noise, self.completions.dice)
        vector = vector[:1] if "rerank" in self.engine.args.model else vector
        if body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        data = {"index": 0, "data" if exchange.path == "/pooling" else "embedding": vector}
        exchange.answer({"object": "list", "data": [data], "usage": _usage(completion, 0)})

    def _validate(self, body, usual_tokens=16):
        strict = not self.log.v1 and self.options.minor <= 19
        if strict and (unknown := set(body) - set(_OLDEST_FIELDS.split())):
            raise Refusal(400, f"Extra inputs are not permitted: {sorted(unknown)}")
        if body.get("model", self.names[0]) not in self.names:
            raise Refusal(404, f"The model `{body['model']}` does not exist.")
        prompt, max_tokens = body.get("prompt"), body.get("max_tokens", usual_tokens)
        prompt = tokenize(prompt) if isinstance(prompt, str) else prompt
        if (
            not prompt
            or not all(isinstance(token, int) for token in prompt)
            or max_tokens < min(1, usual_tokens)
        ):
            raise Refusal(400, "The prompt cannot be empty, and max_tokens must be at least 1.")
        if max(prompt) >= self.engine.model.vocab:
            raise Refusal(400, f"Token id {max(prompt)} is out of vocabulary")
        limit, asked = self.engine.settings.max_model_len, len(prompt) + max_tokens
        if asked > limit or "reject_requests" in self.engine.faults:
            context = f"This model's maximum context length is {min(limit, asked - 1)} tokens."
            raise Refusal(400, f"{context} However, you requested {asked} tokens.")
        return prompt, max_tokens

    async def _answer(self, exchange, body, completion, head):
        written = []
        while len(written) < completion.request.output:
            written += await completion.written.get()
        choice = self._choice(body, written, last=True)
        exchange.answer({**head, "choices": [choice], "usage": _usage(completion, len(written))})

    async def _stream(self, exchange, body, completion, head):
        wanted, sent, total = body.get("stream_options") or {}, 0, completion.request.output
        exchange.begin_events()
        while sent < total:
            written = await completion.written.get()
            sent += len(written)
            continuous = wanted.get("include_usage") and wanted.get("continuous_usage_stats")
            usage = _usage(completion, sent) if continuous else None
            exchange.event({**head, "choices": [self._choice(body, written, sent == total)], "usage": usage})
        if wanted.get("include_usage"):
            exchange.event({**head, "choices": [], "usage": _usage(completion, sent)})
        exchange.end_events()

    def _choice(self, body, written, last):
        tokens = [token for token, _ in written]
        choice = {"index": 0, "text": "".join(map(token_text, tokens)), "logprobs": None}
        choice |= {"finish_reason": "length" if last else None, "stop_reason": None}
        if self.log.v1 and self.options.minor >= 11:
            choice["token_ids"] = tokens if body.get("return_token_ids") else None
        if body.get("logprobs") is not None:
            as_ids = body.get("return_tokens_as_token_ids") and (self.log.v1 or self.options.minor >= 22)
            name = "token_id:{}".format if as_ids else token_text
            shown = max(1, body["logprobs"])
            choice["logprobs"] = {
                "tokens": [name(token) for token in tokens],
                "token_logprobs": [ranked[0][1] for _, ranked in written],
                "top_logprobs": [
                    {name(token): value for token, value in ranked[:shown]} for _, ranked in written
                ],
                "text_offset": [0, *itertools.accumulate(len(token_text(token)) for token in tokens[:-1])],
            }
        return choice


def _usage(completion, generated):
    prompt = len(completion.prompt)
    return {"prompt_tokens": prompt, "total_tokens": prompt + generated, "completion_tokens": generated}
