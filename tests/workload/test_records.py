import io
import json
import zipfile

import pytest

from autotune.core.errors import InputError
from autotune.workload.load import load_workload
from autotune.workload.stored import workload_bytes
from autotune.workload.summary import summarize
from tests.workload.files import chunks, lengths, load

MOONCAKE = [
    {"timestamp": 0, "input_length": 1100, "output_length": 50, "hash_ids": [70, 71, 72]},
    {"timestamp": 1500, "input_length": 1500, "output_length": 9, "hash_ids": [70, 71, 90]},
    {"timestamp": 3000, "input_length": 400, "output_length": 20, "hash_ids": [5]},
]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


CLEAN = jsonl(MOONCAKE)
SPELLINGS = {
    "clean": CLEAN,
    "utf-16 and crlf": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "array": json.dumps(MOONCAKE),
    "pretty array": json.dumps(MOONCAKE, indent=2),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in MOONCAKE),
    "under a key": json.dumps({"count": 3, "data": MOONCAKE}),
    "by column": json.dumps(
        {key: {str(n): row[key] for n, row in enumerate(MOONCAKE)} for key in MOONCAKE[0]}
    ),
    "split by pandas": json.dumps(
        {"columns": list(MOONCAKE[0]), "data": [list(record.values()) for record in MOONCAKE]}
    ),
    "fence and comment": f"```json\n// exported\n{CLEAN}\n  \n```\n",
    "trailing commas": CLEAN.replace("]}", "],},"),
    "log prefixes": CLEAN.replace("{", "[pod/a] 2024-01-01T00:00:00Z INFO {"),
    "no line ends": CLEAN.replace("\n", ""),
    "numbers as text": jsonl({key: str(value) for key, value in record.items()} for record in MOONCAKE),
    "as a table": "timestamp,input_length,output_length,hash_ids\n"
    + "".join('{},{},{},"{}"\n'.format(*record.values()) for record in MOONCAKE),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_mooncake_trace_reads_the_same_however_it_was_saved(tmp_path, spelling):
    workload = load(tmp_path, SPELLINGS[spelling])
    assert lengths(workload) == [(1100, 50), (1500, 9), (400, 20)]
    assert workload.arrival_seconds.tolist() == [0, 1.5, 3]
    assert chunks(workload) == [[0, 1, 2], [0, 1, 3], [4]]
    assert workload.prefixes.chunk_tokens == 512
    assert summarize(workload).shared_prefix_share == 1024 / 3000
    assert workload.skipped == {}


def test_an_equal_chunk_after_different_ones_is_not_a_shared_prefix(tmp_path):
    records = [{"isl": 32, "osl": 1, "hash_ids": ids} for ids in (["a", "x"], ["b", "x"], ["a", "x"])]
    workload = load(tmp_path, jsonl(records))
    assert chunks(workload) == [[0, 1], [2, 3], [0, 1]]
    assert workload.prefixes.chunk_tokens == 16


def test_a_usage_log_may_mix_apis_and_failures_and_its_text_is_never_stored(tmp_path):
    usage = {"prompt_tokens": 300, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 256}}
    records = [
        {"created": 1700000000, "prompt": "private words", "usage": usage},
        {"created": 1700000001, "error": {"message": "private words"}},
        {"created": 1700000002, "usage": {"input_tokens": 20, "output_tokens": 2}, "error": None},
        {"created": 1700000004, "response": {"status_code": 200, "body": {"usage": usage}}},
    ]
    workload = load(tmp_path, jsonl(records) + '{"created": 17000')
    assert lengths(workload) == [(300, 7), (20, 2), (300, 7)]
    assert workload.arrival_seconds.tolist() == [0, 2, 4]
    assert chunks(workload) == [[0, 1], [], [0, 1]]
    assert workload.skipped == {"failed": 1, "line is not a JSON object": 1}
    with zipfile.ZipFile(io.BytesIO(workload_bytes(workload))) as stored:
        assert not any(b"private" in stored.read(name) for name in stored.namelist())


def test_nested_keys_can_be_named(tmp_path):
    workload = load(tmp_path, jsonl([{"a": {"n": 5}, "b": {"n": 6}}]), prompt="b.n", output="a.n")
    assert lengths(workload) == [(6, 5)]


def test_a_benchmark_result_gives_its_successful_requests(tmp_path):
    result = {"completed": 2, "total_input_tokens": 30, "date": "20260101-000000"}
    details = {"input_lens": [10, 99, 20], "output_lens": [1, 0, 2], "start_times": [50.0, 0.0, 50.5]}
    workload = load(tmp_path, json.dumps({**result, **details, "errors": ["", "Bad Request", ""]}))
    assert lengths(workload) == [(10, 1), (20, 2)]
    assert workload.arrival_seconds.tolist() == [0, 0.5]
    assert workload.skipped == {"failed": 1}
    with pytest.raises(InputError, match="--save-detailed"):
        load(tmp_path, json.dumps(result))


def test_totals_from_a_usage_dashboard_are_not_taken_for_requests(tmp_path):
    with pytest.raises(InputError, match="totals over many requests"):
        load(tmp_path, jsonl([{"input_tokens": 9000, "output_tokens": 900, "num_model_requests": 30}]))


def test_a_cut_document_names_its_line(tmp_path):
    with pytest.raises(InputError, match="not valid JSON at line 4"):
        load(tmp_path, json.dumps(MOONCAKE, indent=2)[:48])


def test_parquet_with_structs_timestamps_and_nulls_is_read(tmp_path):
    import pyarrow
    import pyarrow.parquet

    usage = [
        {"prompt_tokens": 600, "completion_tokens": 5},
        None,
        {"prompt_tokens": 700, "completion_tokens": 6},
    ]
    times = pyarrow.array([1000, 2000, 3500], pyarrow.timestamp("ms", tz="UTC"))
    path = tmp_path / "trace.parquet"
    columns = {"created_at": times, "usage": usage, "hash_ids": [[1, 2], None, [1, 3]]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    workload = load_workload(path)
    assert lengths(workload) == [(600, 5), (700, 6)]
    assert workload.arrival_seconds.tolist() == [0, 2.5]
    assert chunks(workload) == [[0, 1], [0, 2]]
    assert sum(workload.skipped.values()) == 1
    with pytest.raises(InputError, match="cut off"):
        load(tmp_path, path.read_bytes()[:100])


RECORD_SHAPES = {
    "LLMPerf": lambda p, o: {"number_input_tokens": p, "number_output_tokens": o, "number_total_tokens": 1},
    "counts beside text": lambda p, o: {"input": "a", "output": "b", "usage": {"input": p, "output": o}},
    "values with units": lambda p, o: {
        "input_sequence_length": {"value": p, "unit": "tokens"},
        "output_sequence_length": {"value": o, "unit": "tokens"},
    },
    "token ids": lambda p, o: {"prompt_token_ids": [7] * p, "output_tokens": [7] * o},
    "cached tokens apart": lambda p, o: {
        "usage": {
            "input_tokens": p - 30,
            "cache_read_input_tokens": 20,
            "cache_creation_input_tokens": 10,
            "output_tokens": o,
        }
    },
    "cached tokens included": lambda p, o: {
        "usage": {"prompt_tokens": p, "cache_read_input_tokens": 20, "completion_tokens": o}
    },
    "totals": lambda p, o: {"usage": {"prompt_tokens": p, "total_tokens": p + o}},
    "Docker's log": lambda p, o: {"log": "INFO " + json.dumps({"isl": p, "osl": o}) + "\n"},
}


@pytest.mark.parametrize("shape", RECORD_SHAPES)
def test_other_tools_records_give_their_true_lengths(tmp_path, shape):
    expected = [(50, 50), (374, 44)]
    assert lengths(load(tmp_path, jsonl(RECORD_SHAPES[shape](*pair) for pair in expected))) == expected


def test_a_total_is_not_used_once_any_record_has_an_output_count(tmp_path):
    embeddings = [{"usage": {"prompt_tokens": 5, "total_tokens": 5}}] * 1500
    chat = {"usage": {"prompt_tokens": 5, "completion_tokens": 30, "total_tokens": 35}}
    workload = load(tmp_path, jsonl([*embeddings, chat]))
    assert (lengths(workload), sum(workload.skipped.values())) == ([(5, 30)], 1500)


def test_token_ids_in_parquet_are_counted(tmp_path):
    import pandas

    frame = pandas.DataFrame({"prompt_token_ids": [[1, 2, 3], [4]], "output_token_ids": [[1], [2, 3]]})
    assert lengths(load(tmp_path, frame.to_parquet())) == [(3, 1), (1, 2)]
