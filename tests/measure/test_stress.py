"""The stress requests, replayed through the scheduler."""

import pytest

from autotune.core.traffic import Load
from autotune.engine.bucketing.plan import plan_buckets
from autotune.measure.benchmarks.stress import stress_waves
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from tests.measure.support import candidate


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fork-1.20", "plugin-0.26"])
@pytest.mark.parametrize("caching", [False, True])
@pytest.mark.parametrize(
    ("length", "seqs", "kv_blocks"),
    [(8192, 128, 5000), (2048, 256, 900), (1024, 8, 5000), (131072, 32, 6000)],
)
def test_the_waves_reach_the_full_batch_with_as_many_blocks_as_can_be_held(
    engine, caching, length, seqs, kv_blocks
):
    config = candidate(
        engine, max_model_len=length, max_num_seqs=seqs, kv_blocks=kv_blocks, enable_prefix_caching=caching
    )
    plan, model = plan_buckets(config, kv_blocks), load_model(config.settings.model)
    waves = stress_waves(plan)
    assert all((wave.prompt_tokens + wave.output_tokens).max() <= length for wave in waves)
    assert max(wave.prompt_tokens.max() for wave in waves) == length - 1
    decodes = [Predictor(model, wave, Load()).replay(config).traffic.decode.shapes for wave in waves]
    at_full_batch = max(shapes[shapes[:, 0] == seqs, 2].max(initial=0) for shapes in decodes)
    most = min(kv_blocks, seqs * length // 128)
    if plan.prefix_caching:
        most = max(most, min(plan.top_decode_blocks, seqs * length // 128))
    assert at_full_batch >= 0.95 * most
