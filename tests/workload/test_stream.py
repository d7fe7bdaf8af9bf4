from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.core.traffic import Prefixes, Workload
from autotune.workload.fixed import fixed_workload
from autotune.workload.mix import alone, by_share, joined
from autotune.workload.prefixes import shared_share
from autotune.workload.profiles import profile_workload
from autotune.workload.select import take, within_length
from autotune.workload.stored import read_stored_workload, workload_bytes
from autotune.workload.stream import is_ordered_by_length, steady_stream, stretches

CHAT = profile_workload("chat", 0)


def trace(prompts, outputs=None, name="trace", **fields):
    return Workload(name, np.array(prompts), np.array(outputs or [10] * len(prompts)), **fields)


def pairs(name, chunk_tokens):
    """Twenty conversations of two equal requests."""
    chunks = 1024 // chunk_tokens
    ids = (np.arange(40)[:, None] // 2 * chunks + np.arange(chunks)).ravel()
    return trace([1024] * 40, name=name, prefixes=Prefixes(np.arange(41) * chunks, ids, chunk_tokens))


def test_a_long_trace_in_arrival_order_and_a_fixed_shape_stay_as_they_are():
    for workload in (CHAT, fixed_workload(128, 128, 8)):
        assert steady_stream(workload, 256, 32768, 0) is workload


def test_a_short_trace_is_extended_with_nearby_lengths():
    short = take(CHAT, np.arange(40))
    stream = steady_stream(short, 128, 32768, 0)
    assert len(stream) >= 16 * 128
    assert len(set(stream.prompt_tokens)) > 400
    assert stream.prompt_tokens.mean() == pytest.approx(short.prompt_tokens.mean(), rel=0.02)


def test_lengths_that_recur_stay_exact():
    stream = steady_stream(trace([500, 2000] * 20), 8, 4096, 0)
    assert (set(stream.prompt_tokens), set(stream.output_tokens)) == ({500, 2000}, {10})


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 900), st.integers(1, 124)), min_size=1, max_size=30))
def test_an_extended_trace_fits_the_model_length_and_its_stretches_share_no_row(requests):
    stream = steady_stream(trace(*map(list, zip(*requests, strict=True))), 8, 1024, 0)
    assert min(stream.prompt_tokens.min(), stream.output_tokens.min()) >= 1
    assert (stream.prompt_tokens + stream.output_tokens).max() <= 1024
    assert sorted(row for part in stretches(stream, 5) for row in set(part.rows)) == [*range(len(requests))]


@pytest.mark.parametrize("column", ["prompt_tokens", "output_tokens"])
@pytest.mark.parametrize("times", [None, np.arange(len(CHAT), dtype=float)])
def test_a_sorted_trace_is_shuffled_and_says_so(column, times):
    ordered = replace(take(CHAT, np.argsort(-getattr(CHAT, column))), arrival_seconds=times)
    stream = steady_stream(ordered, 128, 32768, 0)
    assert not is_ordered_by_length(stream)
    assert sorted(stream.prompt_tokens) == sorted(CHAT.prompt_tokens)
    assert [note.code for note in stream.notes] == ["workload_shuffled"]


def test_copies_add_no_cache_hits_but_keep_a_system_prompt():
    assert shared_share(steady_stream(pairs("a", 512), 8, 4096, 0)) == pytest.approx(0.5)
    system = trace([1024] * 10, prefixes=Prefixes(np.arange(11), np.zeros(10, dtype=np.int64), 512))
    assert shared_share(steady_stream(system, 8, 4096, 0)) == pytest.approx(0.5, abs=0.001)


def test_a_mix_has_its_shares_among_the_requests_that_fit(tmp_path):
    few, many = trace([100] * 30 + [9000] * 30, name="few"), trace([700] * 3000, name="many")
    mix = by_share(within_length(joined([few, many], [3, 1], 0), 1024), 1024, 0)
    assert np.mean(mix.prompt_tokens == 100) == pytest.approx(0.75, abs=0.001)
    assert np.mean(mix.prompt_tokens[:500] == 100) == pytest.approx(0.75, abs=0.06)
    (path := tmp_path / "mix.npz").write_bytes(workload_bytes(mix))
    parts = alone(read_stored_workload(path))
    assert {name: set(part.prompt_tokens) for name, part in parts.items()} == {"few": {100}, "many": {700}}


def test_a_mix_keeps_the_sharing_of_each_whatever_its_chunk_size():
    mix = joined([pairs("a", 512), pairs("a", 128), pairs("b", 16), trace([50] * 5)], [], 0)
    shares = {name: shared_share(part) for name, part in alone(mix).items()}
    assert shares == {"a (1)": 0.5, "a (2)": 0.5, "b": 0.5, "trace": 0}


@pytest.mark.parametrize("weights", [[1], [1, 0], [1, -2], [1, float("nan")], [1, float("inf")]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="--workload-weights"):
        joined([CHAT, CHAT], weights, 0)


def test_a_workload_that_is_skipped_whole_is_not_dropped_from_the_mix():
    with pytest.raises(InputError, match="long"):
        by_share(within_length(joined([trace([10]), trace([5000], name="long")], [], 0), 1024), 1024, 0)
