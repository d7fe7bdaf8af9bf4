"""The rules that call a config unsafe."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.messages.finding import finding
from autotune.core.messages.finding_kinds import KIND_OF
from autotune.core.result import Result
from autotune.engine.checks.probe import probe_seconds
from autotune.safety.verdict import SafetyChecker, decide, decode_block_bound
from tests.engine.helpers import linear, plan

NO_ROOM = finding("warmup_may_not_fit", "x")
UNAVOIDABLE = finding("prompt_shapes_uncoverable", "x")
GAP = finding("prompt_shapes_uncovered", "x")
CRASH = Result(source="measured", status="crash")


def start(source="measured", misses=0):
    return Result(source=source, unwarmed_shapes=misses)


def reasons(verdict):
    return [found.code for found in verdict.unsafe]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.sampled_from(sorted(KIND_OF)), max_size=5))
def test_without_traffic_exactly_the_errors_are_unsafe(codes):
    assert reasons(decide(finding(code, "x") for code in codes)) == [
        code for code in codes if KIND_OF[code].severity == "error"
    ]


@pytest.mark.parametrize("code", ["warmup_may_not_fit", "warmup_out_of_memory"])
def test_a_predicted_lack_of_memory_is_a_failure_under_either_code(code):
    verdict = decide([finding(code, "x")])
    assert (reasons(verdict), verdict.fails) == ([code], True)


def test_only_a_good_start_on_a_card_disproves_it():
    assert decide([NO_ROOM], seen=start()) == decide([])
    assert reasons(decide([NO_ROOM], seen=start("cpu"))) == [NO_ROOM.code]
    assert reasons(decide([NO_ROOM], seen=CRASH)) == [NO_ROOM.code]


def test_a_good_start_disproves_no_gap():
    verdict = decide([GAP], seen=start())
    assert (reasons(verdict), verdict.fails) == ([GAP.code], False)


def test_one_failed_start_is_unsafe_even_beside_good_ones():
    alone, flaky = decide([], seen=CRASH, failure=CRASH), decide([], seen=start(), failure=CRASH)
    assert reasons(alone) == reasons(flaky) == ["crash"]
    assert (alone.fails, flaky.fails) == (True, False)


@pytest.mark.parametrize(
    ("findings", "misses", "seen", "expected"),
    [
        ([], 2, None, ["traffic_unwarmed"]),
        ([finding("buckets_dropped", "x")], 2, None, ["traffic_unwarmed"]),
        ([UNAVOIDABLE], 2, None, []),
        ([UNAVOIDABLE], 2, start(misses=2), []),
        ([UNAVOIDABLE], 2, start(misses=3), ["traffic_unwarmed"]),
        ([UNAVOIDABLE, GAP], 2, None, ["traffic_unwarmed", GAP.code]),
        ([], 0, start(misses=1), ["traffic_unwarmed"]),
    ],
)
def test_misses_are_forgiven_only_where_no_config_avoids_them(findings, misses, seen, expected):
    assert reasons(decide(findings, misses, seen)) == expected


def test_the_reasons_come_in_the_order_failure_stalls_the_rest():
    assert reasons(decide([GAP], 1, failure=CRASH)) == ["crash", "traffic_unwarmed", GAP.code]


def test_a_config_that_is_predicted_not_to_start_fails():
    verdict = SafetyChecker(None).verdict(None, Result(source="predicted", status="kv_cache_too_small"))
    assert (reasons(verdict), verdict.fails) == (["kv_cache_too_small"], True)


def test_shared_blocks_get_headroom_over_the_replays_peak():
    shared, private = (
        plan(cache=1000),
        plan(cache=1000, enable_prefix_caching=False, env={"VLLM_CONTIGUOUS_PA": "false"}),
    )
    assert [decode_block_bound(shared, peak) for peak in (100, 1000)] == [1000, 1500]
    assert decode_block_bound(shared, 100, headroom=1.1) == 1100
    assert decode_block_bound(private, 1000) == 1000


@pytest.mark.parametrize(("peak", "unsafe"), [(500, False), (1000, True)])
def test_decode_buckets_must_cover_that_headroom(peak, unsafe):
    listed = plan(env=linear(decode_block=(128, 128, 1024)), cache=1024, max_num_seqs=128)
    predictor = SimpleNamespace(
        plan=lambda _: listed, replay=lambda _: SimpleNamespace(peak_decode_blocks=peak)
    )
    verdict = SafetyChecker(predictor).verdict(listed.candidate, start("predicted"))
    assert ("decode_blocks_above_top" in reasons(verdict)) == unsafe


def test_a_probe_allows_half_as_much_again_in_whole_minutes():
    assert [probe_seconds(400), probe_seconds(401), probe_seconds(400, download=120)] == [600, 660, 720]
