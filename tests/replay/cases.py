"""Plans, laws and workloads for the replay's tests and benchmark."""

import json

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.traffic import Prefixes, Workload
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.settings import default_settings
from autotune.predict.cost.law import SpeedLaw

# Roughly an 8B model on one card. No test depends on these being true.
LAW = SpeedLaw(
    step=1e-3,
    forward=2e-3,
    weights=5.1e-3,
    token=2.3e-5,
    link_token=0.0,
    sequence=1.1e-5,
    attention=7e-10,
    kv_token=5.3e-8,
    compile=1.5,
    local_kv_token=2e-8,
)


def plan_for(engine="plugin-0.26", *, kv_blocks=4096, env=None, bucket_list=None, **stated):
    settings = default_settings(engine, **{"max_model_len": 8192, **stated})
    return plan_buckets(Candidate(settings=settings, env=env or {}, bucket_list=bucket_list), kv_blocks)


def workload_of(requests, *, times=None, chunks=None, chunk_tokens=128):
    """`chunks` lists each request's prefix ids."""
    prompts, outputs = np.array(requests, dtype=np.int64).T
    prefixes = chunks and Prefixes(
        np.cumsum([0, *map(len, chunks)]),
        np.array([i for ids in chunks for i in ids], np.int64),
        chunk_tokens,
    )
    return Workload("test", prompts, outputs, None if times is None else np.array(times, float), prefixes)


def chatty(count, seed=0, longest=3000):
    rng = np.random.default_rng(seed)
    prompts = np.clip(rng.lognormal(6.3, 0.9, count), 1, longest)
    return workload_of(np.column_stack([prompts, np.clip(rng.lognormal(4.5, 0.8, count), 1, 600)]))


def steps_of(result):
    return [json.loads(line) for line in result.journal.step_lines()]
