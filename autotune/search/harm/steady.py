"""Steady traffic that dwells on a given shape, and the extremes that a server's limits allow."""

from collections.abc import Iterator

import numpy as np

from autotune.core.candidate import Bucket, Phase
from autotune.core.outcome import SteadyTraffic
from autotune.core.traffic import Load, Prefixes, TrialLoad, Workload
from autotune.engine.bucketing.plan import BucketPlan

_WAVES = 2  # of requests: equal ones run in step, so more would only repeat
_SHARERS = 128  # requests, so that the one that computes the shared prefix counts for little
_SHORT = 64  # tokens


def trial_load(traffic: SteadyTraffic) -> TrialLoad:
    shared = traffic.shared_prefix_tokens
    count = max(_WAVES * traffic.concurrency, _SHARERS if shared and traffic.output_tokens <= 1 else 1)
    prefixes = Prefixes(np.arange(count + 1), np.zeros(count, dtype=np.int64), shared) if shared else None
    lengths = (np.full(count, tokens) for tokens in (traffic.prompt_tokens, traffic.output_tokens))
    workload = Workload(str(traffic), next(lengths), next(lengths), prefixes=prefixes)
    return TrialLoad(Load(kind="concurrency", value=traffic.concurrency), workload)


def dwelling_on(plan: BucketPlan, phase: Phase, shape: Bucket) -> SteadyTraffic:
    (count, query, blocks), block = shape, plan.inputs.block_size
    if phase == "prompt":
        return _within_limits(plan, count, blocks * block + query, 1, shared=blocks * block)
    block = plan.layout.decode_block_size
    held = -(-blocks // (block if plan.release.decode_in_tokens else count))
    before = (held - 1) * block
    if plan.prefix_caching or not before:
        return _within_limits(plan, count, before + 2, block - 2, shared=before)
    # Each prompt has to be computed, so only a long answer keeps the time in the decodes.
    answer = max(block, before // 4)
    return _within_limits(plan, count, max(2, before + block - answer), answer)


def extremes(plan: BucketPlan) -> Iterator[SteadyTraffic]:
    """Where other settings show: slots with short requests, the budget and the cache with long ones."""
    inputs, cache = plan.inputs, plan.kv_blocks * plan.layout.scheduler_block_size
    longest = min(inputs.max_model_len, cache // 2)
    filling = min(longest, cache // inputs.max_num_seqs)
    for users in (1, inputs.max_num_seqs):
        yield _within_limits(plan, users, _SHORT, 1)
        yield _within_limits(plan, users, _SHORT, 4 * _SHORT)
    yield _within_limits(plan, 1, longest, 1)
    yield _within_limits(plan, inputs.max_num_seqs, filling // 2, filling // 2)
    if plan.prefix_caching:
        yield _within_limits(plan, inputs.max_num_seqs, filling, _SHORT, shared=filling - _SHORT)


def _within_limits(plan: BucketPlan, users: int, prompt: int, output: int, shared: int = 0) -> SteadyTraffic:
    block = plan.layout.scheduler_block_size
    length = min(plan.inputs.max_model_len, (plan.kv_blocks - 1 - plan.layout.state_groups) * block)
    prompt = max(1, min(prompt, length - 1))
    shared = max(0, min(shared, prompt - 1)) // block * block
    return SteadyTraffic(
        concurrency=users,
        prompt_tokens=prompt,
        output_tokens=0 if plan.layout.pooling else max(1, min(output, length - prompt)),
        shared_prefix_tokens=shared if plan.prefix_caching else 0,
    )
