"""Spans, streams, nested runs and pooling traces; and rows or columns that are not what they seem."""

import gzip
import json

import pytest

from autotune.core.errors import InputError
from autotune.logs.reader import read_log
from autotune.workload.readers import source
from autotune.workload.select import within_length
from tests.workload.files import lengths, load

NOW = 1_760_000_000


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def codes(workload):
    return {note.code for note in workload.notes}


def span(name, number, prompt, **more):
    counts = {"gen_ai.usage.prompt_tokens": prompt, "gen_ai.usage.completion_tokens": 7}
    attributes = [{"key": key, "value": {"intValue": str(value)}} for key, value in counts.items()]
    began = str(NOW * 10**9 + number * 5 * 10**8)
    return {
        "name": name,
        "spanId": f"{name}{number}",
        "startTimeUnixNano": began,
        "attributes": attributes,
        **more,
    }


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def test_vllms_spans_are_requests_once_each_with_their_times(tmp_path):
    first, second = span("llm_request", 0, 100), span("llm_request", 3, 200)
    failed = span("llm_request", 4, 9, status={"code": 2})
    batches = [batch(span("gateway", 0, 100)), batch(second, {"name": "load"}), batch(first, second, failed)]
    for text in (jsonl(batches), json.dumps(batch(first, second, failed), indent=1)):
        workload = load(tmp_path, text)
        assert lengths(workload) == [(100, 7), (200, 7)] and sum(workload.skipped.values()) == 1
        assert workload.arrival_seconds.tolist() == pytest.approx([0, 1.5], abs=1e-5)
    assert lengths(load(tmp_path, jsonl(batches[:1]))) == [(100, 7)]
    with pytest.raises(InputError, match="No span"):
        load(tmp_path, jsonl([batch({"name": "load"})]))


@pytest.mark.parametrize("kind", ["chat.completion.chunk", "text_completion"])
def test_interleaved_chunks_are_one_request_for_each_stream(tmp_path, kind):
    chunks = [
        {"id": name, "object": kind, "usage": {"prompt_tokens": prompt, "completion_tokens": count}}
        for count in (1, 2.0, "3")
        for name, prompt in (("a", 10), ("b", 20))
    ]
    for records in (chunks, [{"response": chunk} for chunk in chunks]):
        assert lengths(load(tmp_path, jsonl(records))) == [(10, 3), (20, 3)]


def test_whole_answers_that_share_an_id_stay_apart(tmp_path):
    records = [{"id": "s", "usage": {"prompt_tokens": 5, "completion_tokens": count}} for count in (1, 2)]
    assert len(load(tmp_path, jsonl(records))) == 2


def test_requests_are_found_in_nested_lists(tmp_path):
    good = [{"asked": 10 * n, "prompt_tokens": n, "output_tokens": 2} for n in (1, 2)]
    run = {
        "args": {"prompt_tokens": 99, "output_tokens": 9},
        "requests": {"successful": good, "errored": good[:1]},
    }
    text = json.dumps({"benchmarks": [run]})
    workload = load(tmp_path, text)
    assert lengths(workload) == [(1, 2), (2, 2)] and sum(workload.skipped.values()) == 1
    assert lengths(load(tmp_path, text, prompt="asked")) == [(10, 2), (20, 2)]


@pytest.mark.parametrize(
    "text",
    ["prompt_tokens\n30\n50\n", jsonl({"usage": {"prompt_tokens": n, "total_tokens": n}} for n in (30, 50))],
)
def test_a_trace_without_outputs_is_read_only_as_a_pooling_models(tmp_path, text):
    assert lengths(within_length(load(tmp_path, text, output="none"), 50)) == [(30, 1), (50, 1)]
    with pytest.raises(InputError, match="output=none"):
        load(tmp_path, text)


def test_a_likely_column_is_used_or_named(tmp_path):
    used = load(tmp_path, f"sent_at,isl,osl,cache_hit_tokens\n{NOW},900,1,512\n{NOW + 2},900,1,512\n")
    assert used.arrival_seconds.tolist() == [0, 2] and used.prefixes
    named = load(tmp_path, "wall_time,isl,osl,kv_cache_reuse,queue_time\n1,9,1,5,2\n")
    assert [note.fields["column"] for note in named.notes] == ["wall_time", "kv_cache_reuse"]


@pytest.mark.parametrize(
    "times",
    [
        (NOW, 0, NOW + 4),
        (NOW * 1000, -1, NOW * 1000 + 4000),
        ("2026-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2026-01-01T00:00:04Z"),
    ],
)
def test_a_placeholder_is_no_time(tmp_path, times):
    workload = load(tmp_path, "timestamp,isl,osl\n" + "".join(f"{time},5,5\n" for time in times))
    assert workload.arrival_seconds.tolist() == [0, 2, 4] and "times_interpolated" in codes(workload)


@pytest.mark.parametrize("label", ["Total / Avg", "MAX", "Std. dev.", "p99", "99th percentile", "50%"])
@pytest.mark.parametrize("head", ["time,isl,osl\n1,5,6\n2,8,9\n", "user,isl,osl\nMax,5,6\nqwen-max,8,9\n"])
def test_a_summary_row_is_no_request(tmp_path, head, label):
    workload = load(tmp_path, f"{head}{label},7,7\n")
    assert lengths(workload) == [(5, 6), (8, 9)] and "summary_rows" in codes(workload)


@pytest.mark.parametrize("head", ["isl,osl\n1,2\n", '{"isl": 1, "osl": 2}\n', '[{"isl": 1, "osl": 2},\n'])
def test_endless_blank_lines_are_refused(tmp_path, monkeypatch, head):
    monkeypatch.setattr(source, "MAX_BLANK_LINES", 5000)
    with pytest.raises(InputError, match="blank lines"):
        load(tmp_path, gzip.compress(head.encode() + b"\n" * 2**22, 1))


def test_a_log_of_endless_blank_lines_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b" \r\n" * 2**20, 1) * 10)
    with pytest.raises(InputError, match="blank lines"):
        read_log(tmp_path / "log")
