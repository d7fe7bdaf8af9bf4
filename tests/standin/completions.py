"""Completion requests in flight, and the loop that steps the engine for them on a scaled clock."""

import asyncio
import itertools
import random
import time

from tests.standin.language import Writer
from tests.standin.launch import EngineFailure
from tests.standin.scheduler import Request

_TURN_SECONDS = 0.004  # real; tokens made within one turn go out as one chunk, as a busy vLLM's do
_STATS_SECONDS = 10
_ALWAYS_FLAWED = {
    "garbage": "garbage",
    "wrong_words": "wrong_words",
    "empty_output": "empty",
    "repeating_output": "repeating",
}


class Completion:
    """`written` yields lists of (token, ranked candidates)."""

    def __init__(self, prompt, max_tokens, logprobs, block_size, writer):
        blocks = (
            tuple(prompt[end - block_size : end]) for end in range(block_size, len(prompt) + 1, block_size)
        )
        keys = list(itertools.accumulate(blocks, lambda key, block: hash((key, block)), initial=0))[1:]
        self.request = Request(len(prompt), max_tokens, keys, owner=self)
        self.prompt, self.logprobs, self.writer = prompt, logprobs, writer
        self.written = asyncio.Queue()
        self.count, self.slot = 0, None
        self.sent_at, self.scheduled_at, self.first_at, self.last_at = time.monotonic(), None, None, None

    def catch_up(self, generated, metrics):
        if generated > self.count:
            now = time.monotonic()
            metrics.count_tokens(self, generated - self.count, now)
            self.first_at, self.last_at = self.first_at or now, now
            wanted = self.logprobs is not None
            self.written.put_nowait([self.writer.write(wanted) for _ in range(generated - self.count)])
            self.count = generated


class Completions:
    def __init__(self, engine, metrics):
        self.engine, self.scheduler, self.metrics = engine, engine.card.scheduler, metrics
        self.dice = random.Random(engine.process.seed)
        self.open, self.slots = set(), {}
        self.arrived = asyncio.Event()
        self.stats_due = engine.log.now + _STATS_SECONDS

    def submit(self, prompt, max_tokens, logprobs):
        engine = self.engine
        writer = Writer(prompt, engine.options.token_noise, self.dice)
        writer.flaw = next((flaw for kind, flaw in _ALWAYS_FLAWED.items() if kind in engine.faults), None)
        completion = Completion(prompt, max_tokens, logprobs, engine.launch.rules.block_size, writer)
        self.open.add(completion)
        self.scheduler.add(completion.request)
        self.arrived.set()
        return completion

    def cancel(self, completion):
        if completion in self.open:
            self.scheduler.abort(completion.request)
            self._close(completion)

    async def run(self):
        while not self.engine.hangs:
            await self.arrived.wait()
            due = time.monotonic()
            while self.scheduler.busy and not self.engine.hangs:
                due = await self._turn(due)
            self.arrived.clear()
        await asyncio.Future()

    async def _turn(self, due):
        """Run steps until one starts or ends a request or the turn is over, then hand out their tokens."""
        began, first_due = time.monotonic(), due
        self._check_logprobs()
        while True:
            step, seconds = self.engine.step()
            due += seconds * self.engine.options.time_scale
            self._spoil(step)
            over = max(due - first_due, time.monotonic() - began) > _TURN_SECONDS
            if over or step.started or step.finished or self.engine.hangs:
                break
        finished = [request.owner for request in step.finished]
        self.open.difference_update(finished)
        await asyncio.sleep(max(0.0, due - time.monotonic()))
        for completion in [*finished, *self.slots.values()]:
            completion.catch_up(self.scheduler.generated(completion.request), self.metrics)
        for completion in finished:
            self.metrics.count_request(completion)
            self._close(completion)
        self._log_stats()
        return due

    def _close(self, completion):
        self.open.discard(completion)
        self.slots.pop(completion.slot, None)

    def _spoil(self, step):
        engine, faults = self.engine, self.engine.faults
        for shape, chunks in step.prompts:
            padded = engine.card.padded("prompt", shape)
            for chunk in chunks:
                completion = chunk.request.owner
                if completion.slot is None:
                    completion.scheduled_at = time.monotonic()
                    completion.slot = next(slot for slot in itertools.count() if slot not in self.slots)
                    self.slots[completion.slot] = completion
                if (
                    ("garbage_padded" in faults and padded[1] > chunk.tokens)
                    or ("garbage_slots" in faults and completion.slot > 0)
                    or ("garbage_last_slot" in faults and completion.slot == engine.settings.max_num_seqs - 1)
                ):
                    completion.writer.flaw = "garbage"
                elif engine.slicing.corrupts(shape, padded):
                    completion.writer.flaw = "wrong_words"

    def _check_logprobs(self):
        fragile = self.engine.options.engine == "plugin-0.26" and self.engine.launch.law.lazy
        if fragile and len(self.open) > 1 and any(each.logprobs is not None for each in self.open):
            raise EngineFailure("crash", "RuntimeError: synNodeCreateWithId failed in gather_logprobs")

    def _log_stats(self):
        log = self.engine.log
        if log.now >= self.stats_due:
            self.stats_due = log.now + _STATS_SECONDS
            counts = f"Running: {len(self.slots)} reqs, Waiting: {len(self.scheduler.waiting)} reqs"
            usage = 1 - self.scheduler.pool.free / self.scheduler.pool.size
            log.info("loggers.py:310", f"Engine 000: {counts}, GPU KV cache usage: {usage:.1%}")
