"""The replay in plain Python: every step is taken, with lists and dicts.

It leaves out hybrids with prefix caching, which only the real plugin's recordings check.
"""

import bisect
import math
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from autotune.core.traffic import is_one_batch
from autotune.engine.layout import schedules_async
from autotune.engine.variables import is_padding_aware, uses_defragmenter
from autotune.predict.cost.law import decode_seconds, prompt_seconds
from autotune.workload.arrivals import arrival_times


def nanoseconds(seconds):
    return int(seconds * 1e9 + 0.5)


def ceil_div(a, b):
    return -(-a // b)


@dataclass(eq=False)
class Request:
    number: int
    prompt: int
    output: int
    chunks: list
    sent_at: int
    generated: int = 0
    computed: int = 0
    table: list = field(default_factory=list)
    states: list = field(default_factory=list)
    unknown: int = 0  # tokens that the running step has yet to report
    done: bool = False
    first_token_at: int = 0
    finished_at: int = 0

    @property
    def tokens(self):
        return self.prompt + self.generated


class Cache:
    def __init__(self, plan, chunk_tokens):
        self.size, self.chunk_tokens = plan.layout.scheduler_block_size, chunk_tokens
        self.groups = plan.layout.state_groups
        self.caching, self.allocation = plan.prefix_caching, plan.release.allocation
        if self.caching and not plan.release.v1:
            self.allocation = "queue_front"
        if not self.caching and plan.release.frees_to_back_without_caching:
            self.allocation = "queue_back"
        ids = range(1, plan.kv_blocks)
        self.free = OrderedDict.fromkeys(reversed(ids) if plan.release.allocation == "stack" else ids)
        self.users, self.content, self.holder = Counter(), {}, defaultdict(list)
        self.place = {block: block for block in ids}

    def name(self, request, index):
        end = (index + 1) * self.size
        if end <= min(request.prompt, len(request.chunks) * self.chunk_tokens):
            return "shared", request.chunks[(end - 1) // self.chunk_tokens], index
        return "own", request.number, index

    def hits(self, request):
        found = []
        for index in range((request.tokens - 1) // self.size if self.caching else 0):
            name = self.name(request, index)
            if not self.holder[name]:
                break
            found.append(self.holder[name][0])
        return found

    def missing(self, request, tokens):
        return ceil_div(request.computed + tokens, self.size) - len(request.table)

    def use(self, request, block):
        self.free.pop(block, None)
        self.users[block] += 1
        request.table.append(block)

    def grow(self, request, tokens):
        for _ in range(self.missing(request, tokens)):
            block = min(self.free) if self.allocation == "lowest" else next(iter(self.free))
            self.forget(block)
            self.use(request, block)

    def forget(self, block):
        if block in self.content:
            self.holder[self.content.pop(block)].remove(block)

    def take_states(self, request):
        request.states = [self.free.popitem(last=False)[0] for _ in range(self.groups)]
        self.users.update(request.states)

    def publish(self, request, tokens):
        if self.caching:
            for index in range(request.computed // self.size, (request.computed + tokens) // self.size):
                name = self.content[request.table[index]] = self.name(request, index)
                for stale in self.holder[name][:] if name[0] == "own" else []:
                    self.holder[name].remove(stale)  # a request finds only its latest copy
                    self.holder["stale"].append(stale)
                    self.content[stale] = "stale"
                self.holder[name].append(request.table[index])

    def release(self, request):
        for block in request.states:
            self.users[block] -= 1
            self.free[block] = None
            self.free.move_to_end(block, last=self.allocation == "queue_back")
        if request.unknown and request.computed % self.size == 0 and request.table:
            self.forget(request.table[-1])
        self.users.subtract(request.table)
        freed = [block for block in reversed(request.table) if not self.users[block]]
        self.free.update(dict.fromkeys(freed))
        if self.allocation != "queue_back":
            for block in reversed(freed):
                if block not in self.content:
                    self.free.move_to_end(block, last=False)
        request.table, request.states, request.computed, request.unknown = [], [], 0, 0

    def defragment(self):
        tenant = {place: block for block, place in self.place.items()}
        used = sorted((self.place[block] for block in +self.users), reverse=True)
        if not used or used[0] - 32 <= len(used):
            return 0
        holes = sorted(self.place[block] for block in self.free)
        moves = [(high, low) for high, low in zip(used, holes, strict=False) if low < high][:512]
        for high, low in moves:
            self.place[tenant[high]], self.place[tenant[low]] = low, high
        return len(moves)


class Lookup:
    def __init__(self, plan):
        self.plan, self.settings, self.release = plan, plan.candidate.settings, plan.release
        self.lists = {"prompt": list(plan.prompt), "decode": list(plan.decode)}

    def listed(self, phase, shape):
        buckets = self.lists[phase]
        for index in range(bisect.bisect_left(buckets, shape), len(buckets)):
            if buckets[index][1] >= shape[1] and buckets[index][2] >= shape[2]:
                return buckets[index]
        return None

    def find(self, phase, shape):
        if self.release.bucketing == "per_dimension":
            return self.plan.lookup(phase, shape).bucket
        if phase == "decode" and self.release.fallback_blocks == "by_phase":
            shape = (shape[0], 1, min(shape[2], self.plan.top_decode_blocks))
        if bucket := self.listed(phase, shape):
            return bucket
        bucket = self.plan.lookup(phase, shape).bucket
        if bucket not in self.lists[phase]:
            bisect.insort(self.lists[phase], bucket)
        return bucket


class Reference:
    def __init__(self, workload, plan, law, load, seed=0):
        self.plan, self.law, self.settings, self.release = plan, law, plan.candidate.settings, plan.release
        prefixes = workload.prefixes
        self.cache, self.lookup = Cache(plan, prefixes.chunk_tokens if prefixes else 0), Lookup(plan)
        self.defragments = plan.contiguous_pa and uses_defragmenter(plan.candidate)
        self.layout, self.is_async = plan.layout, schedules_async(self.settings)
        self.first_alone = self.release.v1 and is_one_batch(workload, load)
        self.ready = {
            (phase, *shape)
            for phase in ("prompt", "decode")
            for shape in plan.compiled_shapes(phase).tolist()
        }
        self.requests = [
            Request(
                i,
                int(workload.prompt_tokens[i]),
                1 if plan.layout.pooling else int(workload.output_tokens[i]),
                prefixes.ids[prefixes.offsets[i] : prefixes.offsets[i + 1]].tolist() if prefixes else [],
                round(float(sent) * 1e9),
            )
            for i, sent in enumerate(arrival_times(workload, load, seed))
        ]
        in_flight = int(load.value) if load.kind == "concurrency" else len(workload)
        self.waiting, self.unsent = deque(self.requests[:in_flight]), deque(self.requests[in_flight:])
        self.running, self.steps, self.forwards, self.rows, self.seen = [], [], [], [], set()
        self.clock = self.began = self.seen_until = self.preemptions = self.unwarmed = 0

    def run(self, keep_steps=False):
        while self.waiting or self.running:
            if not self.running:
                self.clock = max(self.clock, self.waiting[0].sent_at)
            self.seen_until = self.began if self.is_async and self.running else self.clock
            self.began, finished = self.clock, [request for request in self.running if request.done]
            earlier, running = self.preemptions, len(self.running)
            batch = self.schedule_v1() if self.release.v1 else self.schedule_fork()
            only_prompts = not self.release.v1 and len(self.running) > running
            decodes, chunks = [], []
            for request, tokens in batch:
                if tokens == 1 and request.computed >= request.prompt and not only_prompts:
                    decodes.append(request)
                else:
                    chunks.append([tokens, request.computed])
            self.forwards, self.first_alone = [], False
            if batch and self.layout.pooling:
                self.pool(batch)
            elif batch:
                batches_prompts = self.release.v1 and self.plan.max_prompt_batch > 1
                self.execute(self.in_runner_order(batch, decodes) if batches_prompts else chunks, decodes)
            if batch and keep_steps:
                self.note(chunks, decodes, self.preemptions - earlier)
            self.advance(batch)
            for request in finished if self.is_async else [each for each in self.running if each.done]:
                request.unknown = 0
                self.cache.release(request)
                (self.running if request in self.running else self.waiting).remove(request)
        return self

    def in_runner_order(self, batch, decodes):
        tokens = dict(batch)
        rows = [request if request in tokens else None for request in self.rows]
        for request in sorted((r for r in tokens if r not in rows), key=lambda r: r in self.seen):
            rows.append(None)
            rows[rows.index(None)] = request
        while None in rows:
            if (last := rows.pop()) is not None:
                rows[rows.index(None)] = last
        early = [i for i in range(len(decodes)) if rows[i] not in decodes]
        late = [i for i in range(len(decodes), len(rows)) if rows[i] in decodes]
        for i, j in zip(early, reversed(late), strict=True):
            rows[i], rows[j] = rows[j], rows[i]
        self.rows = rows
        self.seen.update(rows)
        return [[tokens[request], request.computed] for request in rows[len(decodes) :]]

    def can_admit(self):
        has_slot = len(self.running) < (1 if self.first_alone else self.settings.max_num_seqs)
        return has_slot and self.waiting and self.waiting[0].sent_at <= self.seen_until

    def admit(self, hits, tokens):
        request = self.waiting.popleft()
        for block in hits:
            self.cache.use(request, block)
        request.computed = len(hits) * self.cache.size
        self.cache.take_states(request)
        self.cache.grow(request, tokens)
        self.running.append(request)
        return request, tokens

    def make_room(self, request, blocks):
        while blocks > len(self.cache.free):
            victim = self.running.pop()
            self.cache.release(victim)
            self.waiting.appendleft(victim)
            self.preemptions += 1
            if victim is request:
                return False
        return True

    def schedule_v1(self):
        cache, batch, budget, earlier = self.cache, [], self.settings.max_num_batched_tokens, self.preemptions
        for request in self.running:
            if request.done:
                continue
            tokens = min(request.tokens - request.computed, budget)
            if not tokens or not self.make_room(request, cache.missing(request, tokens)):
                break
            cache.grow(request, tokens)
            cache.publish(request, tokens)
            batch.append((request, tokens))
            budget -= tokens
        while self.preemptions == earlier and budget and self.can_admit():
            request = self.waiting[0]
            hits = cache.hits(request)
            tokens = min(request.tokens - len(hits) * cache.size, budget)
            must_fit = (
                request.tokens if self.release.reserves_whole_prompt else len(hits) * cache.size + tokens
            )
            in_use = sum(block not in cache.free for block in hits)
            if ceil_div(must_fit, cache.size) + cache.groups - in_use > len(cache.free):
                break
            batch.append(self.admit(hits, tokens))
            cache.publish(request, tokens)
            budget -= tokens
        return batch

    def schedule_fork(self):
        cache, batch = self.cache, []
        while self.can_admit():
            request = self.waiting[0]
            if len(cache.free) - ceil_div(request.tokens, cache.size) < int(0.01 * self.plan.kv_blocks):
                break
            hits = cache.hits(request)
            tokens = request.tokens - len(hits) * cache.size
            if not self.fork_batch_fits([*batch, (request, tokens)]) and batch:
                break
            batch.append(self.admit(hits, tokens))
        for request in [] if batch else self.running:
            if not self.make_room(request, 1):
                break
            cache.grow(request, 1)
            batch.append((request, 1))
        for request, tokens in batch:
            cache.publish(request, tokens)
        return batch

    def fork_batch_fits(self, batch):
        budget = self.settings.max_num_batched_tokens
        if sum(tokens for _, tokens in batch) > budget:
            return False
        if not is_padding_aware(self.plan.candidate):
            return True
        if len(batch) > self.plan.max_prompt_batch:
            return False
        find = self.lookup.listed if self.release.batch_needs_bucket and len(batch) > 1 else self.lookup.find
        bucket = find("prompt", (len(batch), max(request.tokens for request, _ in batch), 0))
        return bucket is not None and bucket[0] * bucket[1] <= budget

    def execute(self, chunks, decodes):
        moved = self.cache.defragment() if self.defragments else 0
        batch = []
        for chunk in chunks:
            if self.release.v1 and not self.joins(batch, chunk) and batch:
                self.prefill(batch)
                batch = []
            batch.append(chunk)
        if batch:
            self.prefill(batch)
        if decodes:
            self.decode(decodes)
        self.end_step(moved)

    def end_step(self, moved):
        self.clock += nanoseconds(self.law.step) + nanoseconds(
            2 * moved * self.cache.size * (self.law.kv_token + self.law.local_kv_token)
        )

    def pool(self, batch):
        moved = self.cache.defragment() if self.defragments else 0
        for request, tokens in batch:
            size, query, context = self.lookup.find("prompt", (1, tokens, 0))
            query = max(query, request.prompt)
            self.forward(
                ("prompt", size, query, context),
                prompt_seconds(self.law, size, query, context * self.cache.size),
            )
        self.end_step(moved)

    def joins(self, batch, chunk):
        merged, most = [*batch, chunk], self.plan.max_prompt_batch
        if batch and self.release.context_runs_alone and any(context for _, context in merged):
            return False
        if len(merged) > most:
            return False
        size, query, _ = self.lookup.find("prompt", (len(merged), max(query for query, _ in merged), 0))
        return size <= most and size * query <= self.settings.max_num_batched_tokens

    def prefill(self, batch):
        context = (
            0
            if self.release.bucketing == "per_dimension"
            else ceil_div(max(c for _, c in batch), self.layout.prompt_block_size)
        )
        shape = (len(batch), max(query for query, _ in batch), context)
        size, query, context = map(max, self.lookup.find("prompt", shape), shape)
        if not self.release.v1:
            query = max(query, self.cache.size)
        self.forward(
            ("prompt", size, query, context),
            prompt_seconds(self.law, size, query, context * self.layout.prompt_block_size),
        )

    def window(self, decodes, size):
        """The padded length of the second block list, if there is one."""
        if not (span := self.layout.window_blocks):
            return ()
        tables = [request.table for request in decodes]
        if self.layout.chunked_attention:
            blocks = [block for table in tables for block in table[(len(table) - 1) // span * span :]]
        else:
            blocks = [block for table in tables for block in table[-span:]]
        needed = len(blocks)
        if self.plan.window_list_by_highest_id:
            needed = 1 + max(self.cache.place[block] for block in blocks)
        return (max(needed, self.lookup.find("decode", (size, 1, needed))[2]),)

    def decode(self, decodes):
        kernel = self.layout.decode_block_size
        needed = summed = sum(ceil_div(request.computed + 1, kernel) for request in decodes)
        if self.release.decode_in_tokens:
            needed = max(request.tokens for request in decodes)
        elif self.plan.contiguous_pa:
            needed = 1 + max(self.cache.place[block] for request in decodes for block in request.table)
            needed = max(needed, summed) if self.release.contiguous_at_least_sum else needed
        first = summed if self.release.v1 or self.plan.prefix_caching else 0
        size = max(self.lookup.find("decode", (len(decodes), 1, first))[0], len(decodes))
        blocks = self.lookup.find("decode", (size, 1, needed))[2]
        if blocks < needed and self.release.decode_overflow == "rounded":
            step = 32 * math.ceil(needed ** (1 / 3))
            blocks = min(
                ceil_div(needed, step) * step, self.plan.kv_blocks if self.plan.contiguous_pa else 2**62
            )
        blocks = max(blocks, needed)
        kv_tokens = blocks * (size if self.release.decode_in_tokens else kernel)
        window = self.window(decodes, size)
        seconds = decode_seconds(self.law, size, kv_tokens, sum(window) * kernel)
        self.forward(("decode", size, 1, blocks, *window), seconds)

    def forward(self, shape, seconds):
        self.forwards.append(list(shape[1:]))
        if shape not in self.ready:
            self.ready.add(shape)
            self.unwarmed += 1
            self.clock += nanoseconds(self.law.compile)
        self.clock += nanoseconds(seconds)

    def advance(self, batch):
        for request, tokens in batch:
            request.unknown = self.is_async and tokens == 1 and request.computed >= request.prompt
            request.computed += tokens
            if request.computed < request.tokens and not self.layout.pooling:
                continue
            request.generated += 1
            if request.generated == 1:
                request.first_token_at = self.clock
            if request.generated == request.output or request.tokens == self.settings.max_model_len:
                request.finished_at, request.done = self.clock, True
                if self.unsent:
                    self.unsent[0].sent_at = self.clock
                    self.waiting.append(self.unsent.popleft())

    def note(self, chunks, decodes, preempted):
        blocks = [block for request in decodes for block in request.table]
        self.steps.append(
            {
                "prefills": chunks,
                "decodes": len(decodes),
                "decode_blocks": len(blocks),
                "decode_max_block_id": max(blocks, default=0),
                "preempted": preempted,
                "forwards": self.forwards,
            }
        )

    def figures(self):
        ttft = [(r.first_token_at - r.sent_at) / 1e6 for r in self.requests]
        tpot = [
            (r.finished_at - r.first_token_at) / (r.generated - 1) / 1e6
            for r in self.requests
            if r.generated > 1
        ]
        spreads = [
            np.percentile(values, (50, 90, 99)).tolist() if values else None for values in (ttft, tpot)
        ]
        return self.clock / 1e9, self.unwarmed, self.preemptions, *spreads


def figures_of(result):
    """A replay's figures, in the order of `Reference.figures`."""
    spreads = [p and [p.p50, p.p90, p.p99] for p in (result.point.ttft_ms, result.point.tpot_ms)]
    return result.seconds, result.unwarmed, result.preemptions, *spreads
