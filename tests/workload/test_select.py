import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.core.traffic import Prefixes, Workload
from autotune.workload.fixed import fixed_workload
from autotune.workload.load import load_workload
from autotune.workload.select import representative_shape, sample, take, within_length
from autotune.workload.stored import read_stored_workload, workload_bytes
from autotune.workload.summary import summarize
from tests.workload.files import chunks, lengths


def conversations(count=500, turns=4):
    """One system prompt; each turn repeats the one before. A conversation's turns are far apart."""
    ids = [
        [0, *range(1 + talk * turns, 2 + talk * turns + turn)]
        for turn in range(turns)
        for talk in range(count)
    ]
    sizes = np.array([len(row) for row in ids])
    return Workload(
        name="talk",
        prompt_tokens=sizes * 128,
        output_tokens=np.full(len(ids), 10),
        arrival_seconds=np.arange(len(ids)) / 5,
        prefixes=Prefixes(np.append(0, sizes.cumsum()), np.concatenate(ids), 128),
    )


def test_a_sample_keeps_the_prefix_sharing_and_the_rate():
    whole = conversations()
    part = summarize(sample(whole, 100, seed=1))
    assert part.requests == 100
    assert part.shared_prefix_share == pytest.approx(summarize(whole).shared_prefix_share, abs=0.01)
    assert part.requests_per_second == pytest.approx(5, rel=0.02)


def test_a_sample_keeps_the_mean_lengths_and_follows_its_seed():
    chat = load_workload("chat")
    part = sample(chat, 100, seed=1)
    assert representative_shape(part) == pytest.approx(representative_shape(chat), rel=0.03)
    assert lengths(part) == lengths(sample(chat, 100, seed=1)) != lengths(sample(chat, 100, seed=2))


@given(st.lists(st.integers(0, 19), min_size=1, unique=True))
def test_taken_requests_share_what_they_shared_before(indices):
    whole = conversations(5)
    before = [chunk for index in indices for chunk in chunks(whole)[index]]
    part = take(whole, indices)
    after = part.prefixes.ids.tolist()
    assert len(set(zip(before, after, strict=True))) == len(set(before)) == len(set(after)) == max(after) + 1
    assert part.arrival_seconds[0] == 0


def test_over_long_requests_are_counted_not_dropped_silently():
    kept = within_length(replace(conversations(5), skipped={"failed": 1}), 3 * 128 + 10)
    assert len(kept) == 10
    assert kept.skipped == {"failed": 1, "longer than 394 tokens": 10}
    with pytest.raises(InputError, match="Raise --max-model-len"):
        within_length(kept, 100)


@pytest.mark.parametrize("shape", [(0, 1, 1), (1, -1, 1), (1, 1, 10**9)])
def test_an_impossible_fixed_shape_is_refused(shape):
    with pytest.raises(InputError, match="Give a whole number"):
        fixed_workload(*shape)


@pytest.mark.parametrize(
    "workload", [fixed_workload(128, 16, 4), replace(conversations(5), skipped={"failed": 2}, notes=("a",))]
)
def test_a_stored_workload_comes_back_the_same(tmp_path, workload):
    path = tmp_path / "workload.npz"
    path.write_bytes(workload_bytes(workload))
    assert summarize(read_stored_workload(path)) == summarize(workload)
    path.write_bytes(workload_bytes(workload)[:-40])
    with pytest.raises(InputError, match="damaged"):
        read_stored_workload(path)


def test_the_digest_follows_the_requests_and_not_the_name():
    workload = conversations(5)
    changes = [
        {},
        {"output_tokens": workload.output_tokens + 1},
        {"prefixes": None},
        {"arrival_seconds": None},
    ]
    assert len({summarize(replace(workload, **change)).digest for change in changes}) == 4
    assert summarize(replace(workload, name="other")).digest == summarize(workload).digest


def test_notes_and_reasons_keep_their_codes_when_stored(tmp_path):
    (tmp_path / "trace.csv").write_text("time,prompt_tokens,output_tokens\n0,5,5\n1,500,5\n2,5,0\n")
    (tmp_path / "w.npz").write_bytes(workload_bytes(within_length(load_workload(tmp_path / "trace.csv"), 99)))
    stored = read_stored_workload(tmp_path / "w.npz")
    assert [(note.code, note.fields["unit"]) for note in stored.notes] == [("time_unit_assumed", "s")]
    assert {reason.code: count for reason, count in stored.skipped.items()} == {"no_output": 1, "too_long": 1}


def test_a_stored_workload_of_format_1_opens_whole(tmp_path):
    skipped = {"failed": 2, "longer than 99 tokens": 3}
    header = {"version": 1, "name": "old", "batch_size": None, "coarse": False, "skipped": skipped}
    header |= {"credit": "", "notes": ["A note."], "chunk_tokens": None}
    raw = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "w.npz", header=raw, prompt_tokens=[7], output_tokens=[4])
    stored = read_stored_workload(tmp_path / "w.npz")
    assert (stored.name, len(stored), stored.skipped, stored.notes) == ("old", 1, skipped, ("A note.",))
    assert [reason.fields for reason in stored.skipped if reason.code == "too_long"] == [
        {"max_model_len": 99}
    ]
