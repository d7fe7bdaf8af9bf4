"""The stand-in's scheduler: first come, first served, with preemption by recomputing.

All decoding requests advance together, so each is filed under the decode steps at which it needs a block
and at which it ends. A step then costs only as much as the requests that change in it.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tests.standin.blocks import BlockPool

_DEFRAG_THRESHOLD = 32


@dataclass(frozen=True)
class Rules:
    max_seqs: int
    max_tokens: int
    kv_blocks: int
    block_size: int = 128
    chunked: bool = True  # prompts are cut to share a step with decodes; else they are whole and go first
    whole_prompt_must_fit: bool = True
    prefix_caching: bool = False
    context_dimension: bool = True
    max_prompt_batch: int = 1
    reuse: str = "oldest"
    decode_size: Literal["sum", "tokens", "highest", "compacted"] = "sum"
    bucket_block_size: int | None = None  # where a hybrid's blocks are split for the kernel
    state_blocks: int = 0  # held by each sequence of a hybrid, beside those of its tokens
    cuts_prompts: bool = True
    cuts_at_blocks: bool = False  # so that a recurrent state can be cached
    window: int = 0  # in blocks, as is the next
    attention_chunk: int = 0


class Request:
    __slots__ = ("computed", "generated", "keys", "offset", "output", "owner", "prompt", "table")

    def __init__(self, prompt, output, keys=(), owner=None):
        self.prompt, self.output = prompt, output
        self.keys = keys  # one for each full block of the prompt; equal keys mean an equal prefix
        self.owner = owner
        self.computed = self.generated = 0
        self.table = []
        self.offset = None  # while decoding: computed tokens less the scheduler's tick


class Chunk(NamedTuple):
    request: Request
    tokens: int
    context: int


class Step(NamedTuple):
    prompts: list  # (shape, chunks) for each forward
    decode: tuple | None  # the shape, then perhaps the blocks held, then perhaps the second block list
    started: list  # requests that got their first token
    finished: list


class Scheduler:
    """`may_batch(count, longest)` says whether that many prompts may share one forward."""

    def __init__(self, rules, may_batch=lambda count, longest: True):
        self.rules, self.may_batch = rules, may_batch
        self.pool = BlockPool(rules.kv_blocks, rules.reuse)
        self.waiting, self.prefilling, self.decoding = deque(), [], {}
        self.tick = self.decode_blocks = self.preemptions = 0
        self.queried = self.hit = 0  # tokens, in the prefix cache
        self._growing = [{} for _ in range(rules.block_size)]
        self._ending = defaultdict(dict)
        self._longest_offset = None

    @property
    def busy(self):
        return bool(self.decoding or self.waiting or self.prefilling)

    def add(self, request):
        self.waiting.append(request)

    def generated(self, request):
        return (
            request.generated if request.offset is None else request.offset + self.tick + 1 - request.prompt
        )

    def abort(self, request):
        if request in self.waiting:
            self.waiting.remove(request)
        else:
            self._release(request)

    def step(self):
        if self.rules.chunked:
            before = self.preemptions
            self._grow_decodes()
            chunks = self._continue_prompts()
            if self.waiting and self.preemptions == before and not self._is_cut(chunks):
                chunks += self._admit_chunks(sum(chunk.tokens for chunk in chunks))
            batches, decodes = self._group(chunks) if chunks else [], True
        else:
            chunks = self._admit_whole_prompts() if self.waiting else []
            batches, decodes = [chunks] if chunks else [], not chunks
            if decodes:
                self._grow_decodes()
        decode = self._decode_shape() if decodes and self.decoding else None
        step = Step([(self._prompt_shape(batch), batch) for batch in batches], decode, [], [])
        if decode:
            self._finish_decodes(step)
        for chunk in chunks:
            self._finish_chunk(chunk, step)
        return step

    def _blocks(self, tokens):
        return -(-tokens // self.rules.block_size)

    @property
    def _free(self):
        return self.pool.free - self.rules.state_blocks * (len(self.decoding) + len(self.prefilling))

    def _is_cut(self, chunks):
        return any(
            each.context + each.tokens < each.request.prompt + each.request.generated for each in chunks
        )

    def _cut(self, context, left, budget):
        """How many of the tokens that are left run in this step."""
        rules, tokens = self.rules, min(left, budget)
        if not rules.cuts_prompts:
            return left if left <= budget else 0
        last_edge = (context + left) // rules.block_size * rules.block_size
        if rules.cuts_at_blocks and context < last_edge and rules.max_tokens >= rules.block_size:
            return (context + tokens) // rules.block_size * rules.block_size - context
        return tokens

    def _grow_decodes(self):
        for request in list(self._growing[self.tick % self.rules.block_size]):
            needs_block = request.offset is not None and request.offset + self.tick >= self._room(request)
            if needs_block and self._make_room(request, 1):
                request.table.append(self.pool.take())
                self.decode_blocks += 1

    def _room(self, request):
        return len(request.table) * self.rules.block_size

    def _make_room(self, request, blocks):
        """Preempt the latest requests until the blocks are free. False if that took this one too."""
        while self._free < blocks:
            victim = self.prefilling[-1] if self.prefilling else next(reversed(self.decoding))
            self._release(victim)
            self.waiting.appendleft(victim)
            self.preemptions += 1
            if victim is request:
                return False
        return True

    def _continue_prompts(self):
        chunks = []
        for request in self.prefilling[:1]:  # only the last chunk of a step can be cut short
            budget = self.rules.max_tokens - len(self.decoding)
            tokens = self._cut(
                request.computed, request.prompt + request.generated - request.computed, budget
            )
            if tokens > 0 and self._make_room(
                request, self._blocks(request.computed + tokens) - len(request.table)
            ):
                chunks.append(self._allocate(request, tokens))
        return chunks

    def _admit_chunks(self, spent):
        chunks, budget = [], self.rules.max_tokens - len(self.decoding) - spent
        while self.waiting and budget > 0 and self._has_slot():
            request = self.waiting[0]
            hits, left = self._lookup(request)
            tokens = self._cut(len(hits) * self.rules.block_size, left, budget)
            if tokens <= 0 or not self._fits(hits, left if self.rules.whole_prompt_must_fit else tokens):
                break
            chunks.append(self._admit(hits, tokens))
            budget = budget - tokens if tokens == left else 0
        return chunks

    def _admit_whole_prompts(self):
        chunks, budget, longest = [], self.rules.max_tokens, 0
        while self.waiting and self._has_slot() and len(chunks) < self.rules.max_prompt_batch:
            hits, left = self._lookup(self.waiting[0])
            watermark = self.rules.kv_blocks // 100 if self.decoding or chunks else 0
            longest = max(longest, left)
            if not self._fits(hits, left, watermark):
                break
            if chunks and (left > budget or not self.may_batch(len(chunks) + 1, longest)):
                break
            chunks.append(self._admit(hits, left))
            budget -= left
        return chunks

    def _has_slot(self):
        return len(self.decoding) + len(self.prefilling) < self.rules.max_seqs

    def _lookup(self, request):
        """The cached blocks of a request, and the tokens left to compute, of which there is always one."""
        total, size = request.prompt + request.generated, self.rules.block_size
        hits = self.pool.cached(request.keys[: (total - 1) // size]) if self.rules.prefix_caching else []
        return hits, total - len(hits) * size

    def _fits(self, hits, tokens, spare=0):
        revived = sum(not self.pool.users[block] for block in hits)
        return self._blocks(tokens) + revived + spare + self.rules.state_blocks <= self._free

    def _admit(self, hits, tokens):
        request = self.waiting.popleft()
        self.pool.share(hits)
        request.table, request.computed = hits, len(hits) * self.rules.block_size
        if self.rules.prefix_caching and not request.generated:
            self.queried += request.prompt
            self.hit += request.computed
        self.prefilling.append(request)
        return self._allocate(request, tokens)

    def _allocate(self, request, tokens):
        end, size = request.computed + tokens, self.rules.block_size
        request.table += [self.pool.take() for _ in range(self._blocks(end) - len(request.table))]
        if self.rules.prefix_caching:
            filled = slice(request.computed // size, end // size)
            self.pool.remember(request.keys[filled], request.table[filled])
        return Chunk(request, tokens, request.computed)

    def _group(self, chunks):
        batches = [[chunks[0]]]
        for chunk in chunks[1:]:
            batch = [*batches[-1], chunk]
            fresh = len(batch) <= self.rules.max_prompt_batch and not any(each.context for each in batch)
            if fresh and self.may_batch(len(batch), max(each.tokens for each in batch)):
                batches[-1] = batch
            else:
                batches.append([chunk])
        return batches

    def _prompt_shape(self, batch):
        context = (
            self._bucket_blocks(max(chunk.context for chunk in batch)) if self.rules.context_dimension else 0
        )
        return len(batch), max(chunk.tokens for chunk in batch), context

    def _bucket_blocks(self, tokens):
        return -(-tokens // (self.rules.bucket_block_size or self.rules.block_size))

    def _decode_shape(self):
        rules, shape = self.rules, self._plain_decode_shape()
        if not (rules.state_blocks or rules.window or rules.attention_chunk):
            return shape
        held = [self._bucket_blocks(request.offset + self.tick + 1) for request in self.decoding]
        if rules.state_blocks:
            return len(held), 1, sum(held)
        if rules.window:
            local = sum(min(blocks, rules.window) for blocks in held)
        else:
            local = sum((blocks - 1) % rules.attention_chunk + 1 for blocks in held)
        return *shape[:3], self.decode_blocks, local

    def _plain_decode_shape(self):
        kind, size = self.rules.decode_size, self.decode_blocks
        if kind == "tokens":
            if self._longest_offset is None:
                self._longest_offset = max(request.offset for request in self.decoding)
            size = self._longest_offset + self.tick + 1
        elif kind != "sum":
            size = self.pool.highest + 1
            if kind == "compacted":
                size = min(size, self.pool.size - self.pool.free + _DEFRAG_THRESHOLD)
            return len(self.decoding), 1, size, self.decode_blocks
        return len(self.decoding), 1, size

    def _finish_decodes(self, step):
        self.tick += 1
        if self.tick in self._ending:
            step.finished.extend(self._ending[self.tick])
            for request in step.finished:
                self._release(request)
            del self._ending[self.tick]

    def _finish_chunk(self, chunk, step):
        request = chunk.request
        request.computed += chunk.tokens
        if request.computed < request.prompt + request.generated:
            return
        request.generated += 1
        if request.generated == 1:
            step.started.append(request)
        if request.generated >= request.output:
            self._release(request)
            step.finished.append(request)
            return
        self.prefilling.remove(request)
        request.offset = request.computed - self.tick
        self.decoding[request] = None
        self.decode_blocks += len(request.table)
        self._longest_offset = None
        for calendar in self._calendars(request):
            calendar[request] = None

    def _calendars(self, request):
        last_tick = request.prompt + request.output - 1 - request.offset
        return self._growing[-request.offset % self.rules.block_size], self._ending[last_tick]

    def _release(self, request):
        if request.offset is None:
            self.prefilling.remove(request)
        else:
            for calendar in (self.decoding, *self._calendars(request)):
                del calendar[request]
            request.generated, request.offset = self.generated(request), None
            self.decode_blocks -= len(request.table)
            self._longest_offset = None
        self.pool.give_back(request.table)
        request.table, request.computed = [], 0
