"""Small random engines and workloads, on every release."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.traffic import Load
from autotune.engine.releases import RELEASES
from autotune.predict.replay.journal import run_to_end
from autotune.predict.replay.run import replay
from autotune.predict.replay.setup import start_engine
from tests.engine import model_shapes
from tests.replay.cases import LAW, plan_for, steps_of, workload_of
from tests.replay.reference import Reference, figures_of

BLOCK, LENGTH = 16, 256
LOADS = [
    Load(),
    Load(kind="concurrency", value=1),
    Load(kind="concurrency", value=5),
    Load(kind="rate", value=4),
    Load(kind="rate", value=60),
    Load(kind="trace"),
]
SPARSE = {
    "VLLM_EXPONENTIAL_BUCKETING": "false",
    "VLLM_DECODE_BS_BUCKET_MIN": "1",
    "VLLM_DECODE_BS_BUCKET_MAX": "2",
    "VLLM_DECODE_BLOCK_BUCKET_MIN": "4",
    "VLLM_DECODE_BLOCK_BUCKET_STEP": "4",
    "VLLM_DECODE_BLOCK_BUCKET_MAX": "12",
    "VLLM_PROMPT_SEQ_BUCKET_MAX": "32",
    "VLLM_PROMPT_CTX_BUCKET_MAX": "2",
}

HYBRID = model_shapes.gated_delta_net(width=32, chunk_size=16)  # blocks of 48 tokens
MODELS = [None, None, None, model_shapes.window(48), model_shapes.chunked(64), HYBRID, model_shapes.EMBEDDER]


def random_workload(rng):
    count, chunk_tokens = rng.integers(1, 30), int(rng.choice([8, 16, 24, 64]))
    prompts = rng.integers(1, 200, count)
    names = {}
    chunks = [
        [
            names.setdefault((family * (depth >= 2), depth), len(names))
            for depth in range(min(rng.integers(0, 30), -(-prompt // chunk_tokens)))
        ]
        for prompt, family in zip(prompts, rng.integers(1, 4, count), strict=True)
    ]
    requests = np.column_stack([prompts, rng.integers(1, LENGTH - 200, count)])
    times = np.sort(rng.integers(0, 8, count)) * 0.1
    return workload_of(requests, times=times - times[0], chunks=chunks, chunk_tokens=chunk_tokens)


@st.composite
def cases(draw, models=(None,)):
    # Choices come from a seed, since hypothesis would favour the smallest and dullest of each.
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    release = list(RELEASES.values())[rng.integers(len(RELEASES))]
    caching = bool(rng.integers(2)) and (release.bucketing != "per_dimension" or release.id == "fork-1.21")
    env = dict(SPARSE) if rng.integers(2) else {}
    model = models[rng.integers(len(models))] if release.v1 else None
    if model is HYBRID:
        caching, env = False, env | {"VLLM_CONTIGUOUS_PA": "false"}
    elif not caching:
        env |= {"VLLM_CONTIGUOUS_PA": str(rng.choice(["true", "false"]))}
    if rng.integers(2):
        env |= {"VLLM_PROMPT_BS_BUCKET_MAX": "4"}
    plan = plan_for(
        release.id,
        env=env,
        kv_blocks=int(rng.choice([20, 40, 150])),
        block_size=BLOCK,
        max_model_len=LENGTH,
        max_num_seqs=int(rng.choice([2, 7, 32])),
        max_num_batched_tokens=int(rng.choice([32, 64, 512] if release.v1 else [256, 512])),
        enable_prefix_caching=caching,
        model_shape=model,
        extra_args=("--no-async-scheduling",) if rng.integers(4) == 0 else (),
    )
    return random_workload(rng), plan, LOADS[rng.integers(len(LOADS))]


def check_against_reference(workload, plan, load):
    law = LAW._replace(compile=0.05)
    result = replay(workload, plan, law, load, seed=3, keep_steps=True)
    reference = Reference(workload, plan, law, load, seed=3).run(keep_steps=True)
    assert steps_of(result) == reference.steps
    assert figures_of(result) == reference.figures()


@settings(max_examples=200)
@given(cases(MODELS))
def test_the_replay_equals_the_plain_reference_to_the_nanosecond(case):
    check_against_reference(*case)


@pytest.mark.slow
@settings(max_examples=2000)
@given(cases(MODELS))
def test_the_replay_equals_the_plain_reference_on_many_more_cases(case):
    check_against_reference(*case)


@given(cases())
def test_no_step_exceeds_the_token_sequence_or_block_limit(case):
    workload, plan, load = case
    limits = plan.candidate.settings
    for step in steps_of(replay(workload, plan, LAW, load, keep_steps=True)):
        sequences = len(step["prefills"]) + step["decodes"]
        assert 0 < sequences <= min(limits.max_num_seqs, load.value if load.kind == "concurrency" else 99)
        assert sum(query for query, _ in step["prefills"]) + step["decodes"] <= limits.max_num_batched_tokens
        assert step["decode_max_block_id"] < plan.kv_blocks
        if not plan.prefix_caching:
            held = sum(-(-(query + context) // BLOCK) for query, context in step["prefills"])
            assert held + step["decode_blocks"] < plan.kv_blocks


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_hybrid_with_prefix_caching_ends_with_every_block_free(seed):
    rng = np.random.default_rng(seed)
    plan = plan_for(
        model_shape=(HYBRID, model_shapes.mamba2(width=32, chunk_size=16))[rng.integers(2)],
        kv_blocks=int(rng.choice([13, 25, 150])),
        block_size=BLOCK,
        max_model_len=LENGTH,
        max_num_seqs=int(rng.choice([2, 7])),
        max_num_batched_tokens=int(rng.choice([48, 112, 512])),
        enable_prefix_caching=True,
    )
    engine = start_engine(random_workload(rng), plan, LAW, Load(), 0, False)
    run_to_end(engine, is_v1=True)
    assert engine.queue.now["free_blocks"] == plan.kv_blocks - 1
    assert not engine.pool.blocks["users"].any()
    assert engine.queue.requests["finished_at"].all()


@given(cases())
def test_tokens_are_conserved(case):
    workload, plan, load = case
    result = replay(workload, plan, LAW, load, keep_steps=True)
    steps = steps_of(result)
    computed = sum(step["decodes"] + sum(query for query, _ in step["prefills"]) for step in steps)
    needed = (workload.prompt_tokens + workload.output_tokens - 1).sum()
    assert result.output_tokens == workload.output_tokens.sum()
    assert (result.steps, result.preemptions) == (len(steps), sum(step["preempted"] for step in steps))
    if not plan.prefix_caching:
        # A request that is preempted with its last token under way computes nothing again.
        assert computed >= needed
    if not result.preemptions:
        assert computed <= needed
        assert sum(step["decodes"] for step in steps) == result.output_tokens - len(workload)
