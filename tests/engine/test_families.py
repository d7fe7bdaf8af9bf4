"""Hybrid, window and pooling models: their defaults, lists and cover."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.candidate import PHASES
from autotune.core.model.tower import Tower
from autotune.core.traffic import Load
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.coverage.configure import with_bucket_list, with_ranges
from autotune.engine.coverage.cover import uncovered
from autotune.engine.coverage.guards import complete_bucket_list
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.coverage.windows import unwarmed_window_buckets, window_gaps
from autotune.engine.features import unmodelled_features
from autotune.engine.layout import compact_gdn, layout_of
from autotune.engine.settings import engine_args
from autotune.predict.replay.run import replay
from tests.engine import model_shapes
from tests.engine.helpers import candidate, plan
from tests.replay.cases import LAW, workload_of

GDN, MAMBA2 = model_shapes.gated_delta_net(), model_shapes.mamba2()
GEMMA_4 = model_shapes.window(model_type="gemma4", tower=Tower(parameters=1, layers=1))
MODELS = [GDN, MAMBA2, model_shapes.window(), model_shapes.window(128, model_type="gpt_oss"),
          model_shapes.chunked(), model_shapes.EMBEDDER]  # fmt: skip


@pytest.mark.parametrize(
    ("engine", "model", "caching", "budget"),
    [("plugin-0.26", GDN, False, 2048), ("plugin-0.30", GDN, True, 2048),
     ("plugin-0.26", GEMMA_4, True, 2496),
     ("plugin-0.26", model_shapes.ENCODER, False, 4096), ("plugin-0.26", model_shapes.EMBEDDER, True, 2048)],
)  # fmt: skip
def test_defaults_are_the_engines_own_for_the_model_and_release(engine, model, caching, budget):
    filled = candidate(engine, model_shape=model).settings
    assert (filled.enable_prefix_caching, filled.max_num_batched_tokens) == (caching, budget)
    args = engine_args(filled)
    assert ("--enable-prefix-caching" in args, "--block-size" in args) == (caching, model is not GDN)


@pytest.mark.parametrize(
    ("model", "caching", "sizes"),
    [(GDN, False, (384, 128, 128)), (MAMBA2, False, (528, 528, 528)), (MAMBA2, True, (768, 768, 768))],
)
def test_a_hybrids_block_grows_until_it_holds_a_state(model, caching, sizes):
    layout = layout_of(candidate(model_shape=model, enable_prefix_caching=caching))
    assert (layout.scheduler_block_size, layout.prompt_block_size, layout.decode_block_size) == sizes
    assert layout.blocks_held(sizes[0] + 1) == 2 + 3


def test_prefix_caching_turns_the_compact_state_off_from_0_30():
    caching = {"model_shape": GDN, "enable_prefix_caching": True}
    assert [compact_gdn(candidate(name, **caching)) for name in ("plugin-0.26", "plugin-0.30")] == [
        True,
        False,
    ]
    assert compact_gdn(candidate("plugin-0.30", {"VLLM_COMPACT_GDN": 1}, **caching))


def test_mamba2_rounds_a_ranges_queries_to_its_chunk_and_a_fallback_too():
    assert {query % 256 for _, query, _ in plan(model_shape=MAMBA2).prompt} == {0}
    sparse = plan(buckets=[(1, 128, 0), (1, 1, 8)], model_shape=GDN)
    assert sparse.lookup("prompt", (1, 200, 0)).bucket == (1, 768, 0)


@pytest.mark.parametrize(("model", "top"), [(None, 300), (GDN, 8192), (model_shapes.window(), 8192)])
def test_the_cap_of_0_30_spares_hybrids_and_windows(model, top):
    assert plan("plugin-0.30", cache=100, model_shape=model).top_decode_blocks == top


def test_the_families_are_modelled_on_the_plugin_only():
    for model in (GDN, GEMMA_4, model_shapes.EMBEDDER):
        assert not unmodelled_features(candidate(model_shape=model), model)
        assert unmodelled_features(candidate("fork-1.22", model_shape=model), model)


def test_the_floor_closes_the_window_gaps_that_traffic_meets():
    listed = [(1, 2048, 32), (4, 1, 8), (4, 1, 128)]
    before = plan(buckets=listed, max_num_seqs=4, model_shape=model_shapes.window())
    traffic = replay(workload_of([(2000, 3)]), before, LAW, Load()).traffic
    assert window_gaps(before).tolist() == [[4, 1, 128, 8]]
    assert unwarmed_window_buckets(before, traffic.windows.shapes) == [(4, 1, 8)]
    assert complete_bucket_list(before, listed) == [(1, 2048, 32), (4, 1, 32), (4, 1, 128)]


def random_case(seed):
    rng = np.random.default_rng(seed)
    length, seqs = int(rng.choice([1024, 3072, 9216])), int(rng.choice([3, 8, 37]))
    base = plan(
        str(rng.choice(["plugin-0.26", "plugin-0.33"])),
        cache=int(rng.choice([90, 700])),
        model_shape=MODELS[rng.integers(len(MODELS))],
        length=length,
        max_num_seqs=seqs,
        max_num_batched_tokens=int(rng.choice([1024, 4096])),
        enable_prefix_caching=False,
    )
    prompts = np.minimum(rng.lognormal(6, 1.3, 40).astype(int) + 1, length - 200)
    return rng, base, workload_of(np.column_stack([prompts, rng.integers(1, 200, 40)]))


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_completed_list_and_covering_ranges_leave_no_gap_that_could_be_closed(seed):
    rng, base, _ = random_case(seed)
    wished = [(1, int(rng.integers(2, 1024)), int(rng.integers(3))) for _ in range(3)]
    wished += [(int(rng.integers(1, 9)), 1, int(rng.integers(8, 99))) for _ in range(4)]
    by_file = with_bucket_list(base.candidate, complete_bucket_list(base, wished, window_floor=True))
    for config in (by_file, with_ranges(base.candidate, "lin", covering_ranges(base))):
        covered = plan_buckets(config, base.kv_blocks)
        assert [uncovered(covered, phase).tolist() for phase in PHASES] == [[], []]
        assert not (covered.buckets("prompt")[:, 1] % base.layout.query_alignment).any()
        if base.layout.hybrid:
            assert covered.decode[-1][0] <= base.inputs.max_num_seqs
        if config is by_file or not base.layout.chunked_attention:
            assert window_gaps(covered).tolist() == []


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_no_replay_meets_a_window_that_was_not_foreseen(seed):
    _, base, workload = random_case(seed)
    warmed, foreseen = base.warmed("decode").tolist(), window_gaps(base).tolist()
    for shape in map(list, replay(workload, base, LAW, Load()).unwarmed_list):
        assert len(shape) == 3 or shape[:3] not in warmed or shape in foreseen
