import random
from itertools import product

import numpy as np
import pytest

from autotune.core.candidate import PHASES
from autotune.core.errors import InputError
from autotune.engine.bucketing.plan import as_array, as_buckets, plan_buckets
from autotune.engine.coverage.configure import range_dimensions, with_bucket_list, with_ranges
from autotune.engine.coverage.cover import gaps, reachable_corners, uncovered
from autotune.engine.coverage.guards import can_warm, complete_bucket_list, guard_buckets
from autotune.engine.coverage.reach import coverable
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.releases import RELEASES
from tests.engine.helpers import candidate, errors, plan
from tests.engine.slow_engine import SlowEngine

WITH_FILE = [release.id for release in RELEASES.values() if release.reads_bucket_file]
THOROUGH = [3, pytest.param(120, marks=pytest.mark.slow)]


def tiny_base(engine, rng):
    length = rng.choice([16, 24, 26, 32])
    v1 = RELEASES[engine].v1
    env = rng.choice([{}, {"VLLM_CONTIGUOUS_PA": "true"}, {"VLLM_CONTIGUOUS_PA": "false"}])
    if v1 and rng.random() < 0.4:
        env["VLLM_PROMPT_BS_BUCKET_MAX"] = rng.choice([2, 4])
    base = candidate(
        engine,
        env,
        length=length,
        block_size=4,
        max_num_seqs=rng.choice([1, 3, 4, 6]),
        max_num_batched_tokens=rng.choice([8, 12, 14, 32] if v1 else [length, 64]),
        enable_prefix_caching=rng.random() < 0.4 and engine != "fork-1.21",
    )
    return base, rng.choice([13, 16, 21])


def random_buckets(rng):
    prompts = [
        (rng.choice([1, 1, 1, 2, 4]), rng.randint(2, 16), rng.choice([0, rng.randint(0, 8)]))
        for _ in range(8)
    ]
    return prompts + [(rng.randint(1, 6), 1, rng.randint(1, 24)) for _ in range(5)]


def random_ranges(engine, rng, fields=("MIN", "STEP", "MAX")):
    choices = {
        "BS": ([1, 1, 2], [1, 2, 3, 4], [2, 4, 6, 8]),
        "CTX": ([0, 0, 1], [1, 2, 3, 8], [3, 8, 9]),
        "": ([1, 2, 4, 4], [2, 4, 8, 12], [8, 16, 24, 32]),
    }
    return {
        f"VLLM_{name}_BUCKET_{field}": rng.choice(values)
        for names in range_dimensions(RELEASES[engine], "lin").values()
        for name in names
        for field, values in zip(fields, choices.get(name.partition("_")[2], choices[""]), strict=False)
    }


def tiny_plans(engine, count):
    rng = random.Random(engine)
    while count:
        base, cache = tiny_base(engine, rng)
        strategy = rng.choice([*RELEASES[engine].strategies, "lin"])
        if strategy == "file":
            config = base.but(bucket_list=tuple(random_buckets(rng)))
        else:
            config = with_ranges(base, strategy, {} if strategy == "exp" else random_ranges(engine, rng))
        try:
            yield plan_buckets(config, cache)
            count -= 1
        except InputError:
            continue


@pytest.mark.parametrize("count", THOROUGH)
@pytest.mark.parametrize("engine", RELEASES)
def test_gaps_agree_with_trying_every_reachable_step(engine, count):
    for tiny, phase in product(tiny_plans(engine, count), PHASES):
        missed, found = SlowEngine(tiny).missed(phase), as_buckets(gaps(tiny, phase).shapes)
        assert set(found) <= missed, (tiny.candidate, tiny.kv_blocks)
        assert bool(found) == bool(missed), (tiny.candidate, tiny.kv_blocks)
        avoidable = coverable(tiny, phase, as_array(sorted(missed))).any()
        assert bool(len(uncovered(tiny, phase))) == avoidable, (tiny.candidate, tiny.kv_blocks)


@pytest.mark.parametrize("engine", RELEASES)
def test_every_reachable_step_lies_under_a_corner(engine):
    for tiny in tiny_plans(engine, 4):
        slow = SlowEngine(tiny)
        steps = {"prompt": slow.prompt_steps(), "decode": {(n, 1, k) for n, _, k in slow.decode_steps()}}
        for phase in PHASES:
            corners = reachable_corners(tiny, phase)
            assert set(as_buckets(corners)) <= steps[phase], tiny.candidate
            assert (as_array(list(steps[phase]))[:, None] <= corners).all(axis=2).any(axis=1).all()


def any_file_covers(tiny, shape):
    """Tries every bucket at or above the shape, each in a file of its own."""
    for query, context in product(range(max(shape[1], 2), 33), range(shape[2], 10)):
        alone = tiny.candidate.but(bucket_list=((shape[0], query, context), (1, 1, 2)))
        try:
            slow = SlowEngine(plan_buckets(alone, tiny.kv_blocks))
        except InputError:
            continue
        if slow.run_prompt(*shape) == slow.warm_prompt(shape[0], query, context):
            return True
    return False


@pytest.mark.parametrize("count", [3, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("engine", WITH_FILE)
def test_a_completed_file_misses_only_what_no_file_could_cover(engine, count):
    rng = random.Random(engine)
    for turn in range(count):
        base, cache = tiny_base(engine, rng)
        buckets = complete_bucket_list(plan_buckets(base, cache), random_buckets(rng) if turn else [])
        tiny = plan_buckets(with_bucket_list(base, buckets), cache)
        slow = SlowEngine(tiny)
        assert not slow.missed("decode"), tiny.candidate
        assert not [shape for shape in slow.missed("prompt") if any_file_covers(tiny, shape)], tiny.candidate
        assert {bucket for phase in PHASES for bucket in as_buckets(tiny.warmed(phase))} == set(buckets)


@pytest.mark.parametrize("engine", WITH_FILE)
def test_no_guard_can_be_spared(engine):
    base = candidate(engine, length=32, block_size=4, max_num_seqs=4, max_num_batched_tokens=12)
    guards = guard_buckets(plan_buckets(base, 20))
    assert len(guards) == (2 if RELEASES[engine].prompt_overhang else 4)
    missed = SlowEngine(plan_buckets(with_bucket_list(base, guards), 20)).missed
    for spared, phase in ((guard, "decode" if guard[1] == 1 else "prompt") for guard in guards):
        rest = [*(guard for guard in guards if guard != spared), (1, 2, 0), (1, 1, 1)]
        assert SlowEngine(plan_buckets(with_bucket_list(base, rest), 20)).missed(phase) > missed(phase)


@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("engine", RELEASES)
def test_each_release_has_safe_ranges_and_files_at_real_sizes(engine, count):
    rng, release = random.Random(engine), RELEASES[engine]
    for turn in range(count):
        length = rng.choice([1152, 2048, 4096, 5000, 8192, 16384])
        base = candidate(
            engine,
            rng.choice([{}, {"VLLM_CONTIGUOUS_PA": "true"}, {"VLLM_PROMPT_BS_BUCKET_MAX": 4}]),
            length=length,
            max_num_seqs=rng.choice([1, 21, 64, 256]),
            max_num_batched_tokens=rng.choice([1024, 2048, 3000, 8192] if release.v1 else [None, 2 * length]),
            enable_prefix_caching=rng.random() < 0.5 and length % 128 == 0 and engine != "fork-1.21",
        )
        default = plan_buckets(base, rng.choice([300, 1001, 4127, 7593]))
        wishes = {
            name: value * (1 if "_BS_" in name or "_CTX_" in name else 32)
            for name, value in random_ranges(engine, rng, ("MIN", "STEP")).items()
        }
        configs = [with_ranges(base, "lin", covering_ranges(default, wishes if turn % 2 else None))]
        if release.reads_bucket_file:
            configs.append(with_bucket_list(base, guard_buckets(default)))
            configs.append(
                with_bucket_list(base, complete_bucket_list(default, default.prompt + default.decode))
            )
        for config in configs:
            found = {each.code for each in errors(plan_buckets(config, default.kv_blocks))}
            # That fault comes with contiguous PA, whatever the buckets.
            assert not found - {"contiguous_pa_corrupts_chunks"}, (config, default.kv_blocks)


@pytest.mark.parametrize("engine", ["plugin-0.14", "plugin-0.17", "plugin-0.26"])
def test_at_long_context_safe_ranges_miss_only_chunks_that_pad_past_the_model_length(engine):
    default = plan(engine, length=8192)
    safe = plan_buckets(with_ranges(default.candidate, "lin", covering_ranges(default)), 4096)
    query, context = (grid.ravel() for grid in np.meshgrid(np.arange(1, 2049), np.arange(65)))
    shapes = np.column_stack([np.ones_like(query), query, context])[query + context * 128 - 127 < 8192]
    assert (safe.pad("prompt", shapes)[1] == (shapes[:, 1] + shapes[:, 2] * 128 <= 8192)).all()
    assert not default.pad("prompt", np.array([[1, 2046, 49]]))[1][0]


def test_a_bucket_that_just_fits_hides_the_one_above_it_from_warm_up():
    both = plan(buckets=[(1, 2048, 48), (1, 2048, 64), (256, 1, 4096)], length=8192)
    assert as_buckets(both.warmed("prompt")) == [(1, 2048, 48)]
    assert both.lookup("prompt", (1, 2046, 49)) == ((1, 2048, 64), True)
    assert not both.pad("prompt", np.array([[1, 2046, 49]]))[1][0]
    assert complete_bucket_list(both, both.prompt) == [(1, 2048, 64), (256, 1, 4096)]


def test_under_contiguous_pa_every_batch_size_needs_the_whole_cache():
    file = plan(env={"VLLM_CONTIGUOUS_PA": 1}, buckets=[(1, 2048, 32), (8, 1, 64), (256, 1, 4096)])
    runs, warmed = file.pad("decode", np.array([[4, 1, 3000]]), held=np.array([40]))
    assert (as_buckets(runs), warmed.tolist()) == ([(8, 1, 4096)], [False])
    assert len(uncovered(file, "decode"))
    assert (8, 1, 4096) in complete_bucket_list(file, file.decode)


def test_the_decode_bound_sets_how_many_blocks_must_be_covered():
    file = plan(buckets=[(1, 2048, 32), (256, 1, 4096)])
    assert not len(uncovered(file, "decode"))
    assert len(uncovered(file, "decode", 5000))
    assert (256, 1, 5000) in guard_buckets(file, 5000)


def test_prompt_batches_can_be_warmed_only_within_the_limit_and_without_context():
    buckets = as_array([(2, 512, 0), (2, 512, 4), (4, 512, 0), (2, 2048, 0), (1, 2048, 32)])
    limit = {"VLLM_PROMPT_BS_BUCKET_MAX": 2}
    assert can_warm(plan("plugin-0.26", limit), "prompt", buckets).tolist() == [
        True,
        False,
        False,
        False,
        True,
    ]
    assert can_warm(plan("plugin-0.13", limit), "prompt", buckets).tolist() == [
        True,
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("engine", "caching", "args", "has_gaps"),
    [
        ("plugin-0.26", False, (), False),
        ("plugin-0.26", True, (), True),
        ("plugin-0.26", False, ("--kv-transfer-config", "{}"), True),
        ("plugin-0.26", False, ("--long-prefill-token-threshold", "512"), True),
        ("plugin-0.11", False, (), True),
    ],
)
def test_a_prompt_that_nothing_cuts_or_caches_has_no_context(engine, caching, args, has_gaps):
    sizes = {"length": 8192, "max_num_batched_tokens": 8192, "enable_prefix_caching": caching}
    whole = plan(engine, args=("--no-enable-chunked-prefill", *args), **sizes)
    assert bool(len(uncovered(whole, "prompt"))) == has_gaps
    if not has_gaps:
        ranged = plan_buckets(with_ranges(whole.candidate, "lin", covering_ranges(whole)), whole.kv_blocks)
        assert not len(uncovered(ranged, "prompt")) and len(ranged.prompt) < 50
