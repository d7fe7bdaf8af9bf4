import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.candidate import Candidate
from autotune.core.traffic import Load, Prefixes, TrialLoad, Workload
from autotune.engine.settings import default_settings
from tests.standin.models import model_shape
from tests.standin.scheduler import Request, Rules, Scheduler
from tests.standin.truth import Truth
from tests.support import LLAMA_8B, SHARED, needs_shared

MODEL = model_shape(LLAMA_8B)
DICE = np.random.default_rng(0)
TRAFFIC = Workload("mixed", DICE.integers(20, 3500, 200), DICE.integers(1, 300, 200))
LINEAR = {"VLLM_BUCKETING_STRATEGY": "lin"}


def candidate(engine="plugin-0.26", max_model_len=4096, **env):
    return Candidate(settings=default_settings(engine, max_model_len=max_model_len), env=env)


@needs_shared
@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("conv_seqs64_budget2048_blocks160", {}),
        ("other_versions/v0.17.1_code_seqs64_budget2048_blocks160", {"whole_prompt_must_fit": False}),
        ("other_versions/v0.26.0_conv_seqs128_budget8192_blocks4096", {"reuse": "newest"}),
    ],
)
def test_the_scheduler_takes_the_steps_of_real_vllm(name, rules):
    golden = json.loads(gzip.decompress((SHARED / f"vllm-cpu/steps/{name}.json.gz").read_bytes()))
    sizes = [golden["settings"][key] for key in ("max_num_seqs", "max_num_batched_tokens", "kv_blocks")]
    scheduler = Scheduler(Rules(*sizes, **rules))
    for prompt, output in golden["requests"]:
        scheduler.add(Request(prompt, output))
    for expected in golden["steps"]:
        step = scheduler.step()
        chunks = [[chunk.tokens, chunk.context] for _, batch in step.prompts for chunk in batch]
        assert chunks == expected["prefills"]
        assert (step.decode or (0, 1, 0)) == (expected["decodes"], 1, expected["decode_blocks"])
    assert not scheduler.busy


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(1, 20), st.integers(0, 2)), min_size=1, max_size=12),
    st.sampled_from(["oldest", "newest", "lowest", "highest"]),
    st.booleans(),
    st.booleans(),
)
def test_every_request_ends_and_gives_back_its_blocks_in_a_tight_cache(shapes, reuse, chunked, caching):
    rules = Rules(4, 16 if chunked else 64, 18, 4, chunked=chunked, prefix_caching=caching, reuse=reuse)
    scheduler = Scheduler(rules)
    requests = [Request(size, output, [(kin, at) for at in range(size // 4)]) for size, output, kin in shapes]
    for request in requests:
        scheduler.add(request)
    for _ in range(2000):
        if scheduler.busy:
            scheduler.step()
    assert [request.generated for request in requests] == [output for _, output, _ in shapes]
    assert scheduler.pool.free == 17


def test_finer_buckets_pad_less_and_warm_longer():
    truth = Truth(MODEL, TRAFFIC)
    coarse, fine = candidate(), candidate(**LINEAR)
    assert truth.padding_share(fine) < truth.padding_share(coarse)
    assert truth.warmup_seconds(fine) > truth.warmup_seconds(coarse)
    assert truth.throughput(coarse) < truth.throughput(fine) < truth.zero_padding_throughput(fine)


@pytest.mark.parametrize("engine", ["plugin-0.26", "fork-1.22", "fork-1.20", "fork-1.17"])
def test_pricing_a_recording_equals_running_step_by_step(engine):
    at_once = Workload("at once", TRAFFIC.prompt_tokens[:40], TRAFFIC.output_tokens[:40], np.zeros(40))
    truth = Truth(MODEL, at_once)
    recorded, live = truth.point(candidate(engine)), truth.point(candidate(engine), Load(kind="trace"))
    assert recorded.output_tokens_per_second == pytest.approx(live.output_tokens_per_second)
    assert recorded.ttft_ms.p99 == pytest.approx(live.ttft_ms.p99)
    assert recorded.unwarmed_shapes == live.unwarmed_shapes


def test_a_shared_prefix_is_computed_once():
    lengths = np.full(50, 2100), np.full(50, 4)
    prefixes = Prefixes(np.arange(0, 201, 4), np.tile(np.arange(4), 50), 512)
    shared, apart = (Truth(MODEL, Workload("w", *lengths, prefixes=each)) for each in (prefixes, None))
    assert shared.throughput(candidate()) > 3 * apart.throughput(candidate())


def test_starts_differ_by_their_noise_and_fewer_users_wait_less():
    truth, light = Truth(MODEL, TRAFFIC), Load(kind="concurrency", value=4)
    trial_loads = (TrialLoad(Load(), TRAFFIC), TrialLoad(light, TRAFFIC))
    results = [truth.result(candidate(), trial_loads, noise=0.02, seed=seed) for seed in range(20)]
    assert 0.01 < np.std(np.log([result.output_tokens_per_second for result in results])) < 0.03
    assert results[0].loads[1].tpot_ms.p50 < results[0].loads[0].tpot_ms.p50


def test_the_default_decode_buckets_run_out_of_memory_at_long_context():
    assert Truth(MODEL, TRAFFIC).result(candidate(max_model_len=131072)).status == "out_of_memory"


def test_a_coarse_context_step_corrupts_only_while_slicing_is_on():
    coarse = {"VLLM_BUCKETING_STRATEGY": "pad", "VLLM_PROMPT_CTX_BUCKET_STEP": "32"}
    coarse |= {"VLLM_PROMPT_CTX_BUCKET_MIN": "31", "VLLM_PROMPT_CTX_BUCKET_PAD_MAX": "0"}
    truth = Truth(MODEL, TRAFFIC)
    assert truth.corrupts(candidate(**coarse))
    assert not truth.corrupts(candidate(**coarse, VLLM_HPU_FSDPA_SLICE_ENABLED="false"))
    assert not truth.corrupts(candidate(VLLM_BUCKETING_STRATEGY="pad"))
