"""A plain, one-step-at-a-time scheduler and runner, against which the vectorised cover is checked."""

import math
from functools import cache

from autotune.engine.variables import is_padding_aware


def up(value, step):
    return math.ceil(value / step) * step


def fallback(value, base):
    return value if value <= 1 else up(value, math.ceil(value ** (1 / 3)) * base)


class SlowEngine:
    def __init__(self, plan):
        self.plan, self.release, self.settings = plan, plan.release, plan.candidate.settings
        self.block, self.length = self.settings.block_size, self.settings.max_model_len
        self.budget, self.seqs = self.settings.max_num_batched_tokens, self.settings.max_num_seqs
        self.find = cache(self._find)

    def _find(self, phase, *shape):
        if self.release.bucketing == "per_dimension":
            return self.plan.lookup(phase, shape)
        listed = getattr(self.plan, phase)
        top = max(bucket[2] for bucket in self.plan.decode)
        batch, query, blocks = shape
        if phase == "decode" and self.release.fallback_blocks == "by_phase":
            blocks = min(blocks, top)
        for bucket in listed:
            if bucket[0] >= batch and bucket[1] >= query and bucket[2] >= blocks:
                return bucket, True
        return self.plan.lookup(phase, shape).bucket, False

    def joins(self, count, query):
        """Whether the scheduler puts that many prompts in one forward."""
        limit = self.plan.max_prompt_batch
        if not self.release.v1 and not is_padding_aware(self.plan.candidate):
            return True
        (batch, padded, _), listed = self.find("prompt", count, query, 0)
        if self.release.batch_needs_bucket and not listed:
            return False
        return count <= limit and batch * padded <= self.budget and (batch <= limit or not self.release.v1)

    def run_prompt(self, *shape):
        batch, query, context = map(max, self.find("prompt", *shape)[0], shape)
        return batch, query if self.release.v1 else max(query, self.block), context

    def run_decode(self, count, held, blocks):
        if self.release.bucketing == "per_dimension":
            batch, _, padded = self.find("decode", count, 1, blocks)[0]
            return batch, 1, max(padded, blocks)
        first = held if self.release.v1 or self.plan.prefix_caching else 0
        batch = max(count, self.find("decode", count, 1, first)[0][0])
        padded = self.find("decode", batch, 1, blocks)[0][2]
        if padded < blocks and self.release.decode_overflow == "rounded":
            padded = min(fallback(blocks, 32), self.plan.kv_blocks if self.plan.contiguous_pa else math.inf)
        return batch, 1, max(padded, blocks)

    def warm_prompt(self, batch, query, context):
        if self.release.bucketing != "chunked":
            return self.run_prompt(batch, query, context)
        if self.release.prompt_overhang and query + context * self.block > self.length:
            context = (self.length - query) // self.block
        count, alone = 1, context and self.release.context_runs_alone
        while count < batch and not alone and self.joins(count + 1, query):
            count += 1
        return self.run_prompt(count, query, context)

    def warm_decode(self, batch, _, blocks):
        if self.release.bucketing != "chunked" or not self.plan.contiguous_pa:
            return self.run_decode(batch, blocks, blocks)
        floor = 2 * batch if self.release.contiguous_at_least_sum else 0
        return self.run_decode(batch, 2 * batch, max(min(blocks, self.plan.kv_blocks), floor))

    def prompt_steps(self):
        """Every prompt, split at every token, alone and with every number of shorter ones."""
        longest = self.length - 1 if self.release.v1 else self.length
        cached = self.release.bucketing == "whole_prompt" and self.plan.prefix_caching
        starts = range(0, longest, 1 if self.release.v1 else self.block if cached else longest)
        chunks = {
            (query, math.ceil(start / self.block))
            for start in starts
            for query in range(1, min(self.budget, longest - start) + 1)
        }
        return {
            (count, query, context)
            for query, context in chunks
            for count in range(1, min(self.seqs, self.budget - query + 1) + 1)
            if count == 1 or (self.joins(count, query) and not (context and self.release.context_runs_alone))
        }

    def decode_steps(self):
        """(requests, blocks held, the shape's third number)"""
        blocks, per_seq = self.plan.kv_blocks, math.ceil(self.length / self.block)
        if self.release.allocation == "lowest" and self.plan.contiguous_pa and not self.plan.prefix_caching:
            blocks = min(blocks, self.seqs * per_seq + 1)
        for count in range(1, self.seqs + 1):
            if self.release.decode_in_tokens:
                yield from ((count, 0, tokens) for tokens in range(1, self.length + 1))
                continue
            for held in range(count, min(count * per_seq, blocks) + 1):
                thirds = range(held + 1, blocks + 1) if self.plan.contiguous_pa else [held]
                yield from ((count, held, third) for third in thirds)

    def missed(self, phase):
        """Each reachable shape that compiles under traffic."""
        if phase == "prompt":
            warmed = {self.warm_prompt(*bucket) for bucket in self.plan.prompt}
            return {step for step in self.prompt_steps() if self.run_prompt(*step) not in warmed}
        warmed = {self.warm_decode(*bucket) for bucket in self.plan.decode}
        return {(step[0], 1, step[2]) for step in self.decode_steps() if self.run_decode(*step) not in warmed}
