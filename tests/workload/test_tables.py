import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.workload.load import load_workload
from autotune.workload.readers import rows, table
from tests.workload.files import lengths, load

CLEAN = "time,prompt_tokens,output_tokens\n0,374,44\n2.5,1020,109\n4,12000,7\n"
LENGTHS = [(374, 44), (1020, 109), (12000, 7)]

SPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "european": "sep=;\nTime;Prompt Tokens;Output Tokens\n0;374;44\n2,5;1.020;109\n4;12.000;7\n;;\n",
    "thousands": CLEAN.replace("1020", '"1,020"').replace("12000", "12\u00a0000"),
    "floats": "time,prompt_tokens,output_tokens\n0,374.0,44.000\n2.5,1.02e3,109.000\n4,12000.0,7.000\n",
    "title and total": "Prompt and output lengths\n\n" + CLEAN + "Total,13394,160\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "markdown": "| time | prompt_tokens | output_tokens |\n|---|--:|--:|\n| 0 | 374 | 44 |\n"
    "| 2.5 | 1020 | 109 |\n| 4 | 12000 | 7 |\n",
    "aligned": " time  prompt_tokens  output_tokens\n 0  374  44\n 2.5  1020  109\n 4  12000  7\n",
    "units row": "time,prompt_tokens,output_tokens\nms,tokens,tokens\n"
    "0,374,44\n2500,1020,109\n4000,12000,7\n",
    "unit in the name": "Arrival (ms),ISL,OSL\n0,374,44\n2500,1020,109\n4000,12000,7\n",
    "joined with cat": CLEAN.replace("4,12000", "\ufefftime,prompt_tokens,output_tokens\n4,12000"),
    "row names, as R writes them": '"time" "prompt_tokens" "output_tokens"\n'
    '"1" 0 374 44\n"2" 2.5 1020 109\n"3" 4 12000 7\n',
    "a database's box": "+--+\n| time | isl | osl |\n+--+\n| 0 | 374 | 44 |\n| 2.5 | 1020 | 109 |\n"
    "| 4 | 12000 | 7 |\n+--+\n3 rows in set (0.00 sec)\n",
    "numbered with #": "id,time,isl,osl\n#1,0,374,44\n#2,2.5,1020,109\n# a remark\n#3,4,12000,7\n",
    "the model's context length": "context_length,time,isl,osl\n9,0,374,44\n9,2.5,1020,109\n9,4,12000,7\n",
    "filler words": CLEAN.replace("prompt_", "usage_prompt_").replace("output_tokens", "expected_output_len"),
    "total in place of output": "time,prompt_tokens,total_tokens\n0,374,418\n2.5,1020,1129\n4,12000,12007\n",
    "clock past midnight": "time,isl,osl\n23:59:57,374,44\n23:59:59.5,1020,109\n00:00:01,12000,7\n",
    "date beside the clock": "date,time,isl,osl\n2025-01-02,00:00:01,12000,7\n"
    "2025-01-01,23:59:57,374,44\n2025-01-01,23:59:59.5,1020,109\n",
    "out of order": "output_len,input_len,ts\n7,12000,14\n44,374,10\n109,1020,12.5\n",
    "trailing separators": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "a text column": "time,prompt,prompt_tokens,output_tokens\n"
    '0,"a,\n""b""",374,44\n2.5,c,1020,109\n4,,12000,7\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, spelling):
    workload = load(tmp_path, SPELLINGS[spelling])
    assert lengths(workload) == LENGTHS
    assert workload.arrival_seconds.tolist() == [0, 2.5, 4]
    assert workload.skipped == {}


@pytest.mark.parametrize(
    ("first", "second", "gap"),
    [
        ("2023-11-16 23:59:59.5000000", "2023-11-17 00:00:01.0000000", 1.5),
        ("2024-10-27T02:59:00+02:00", "2024-10-27T02:01:00+01:00", 120),
        ("2024-10-27T02:59:00Z", "2024-10-27T03:00:00.25Z", 60.25),
        ("2024-10-27 02:59:00 UTC", "2024-10-27 03:00:00 UTC", 60),
        ("16/11/2023 23:59", "17/11/2023 00:01", 120),
        ("11/16/2023 11:59:00 PM", "11/17/2023 12:01:00 AM", 120),
        ("01/02/2024 10:00", "01/02/2024 10:01", 60),
        ("01.02.2024 10:00", "02.02.2024 10:00", 86400),
        ("Nov 16, 2023 @ 18:15:46.680", "Nov 16, 2023 @ 18:15:47.680", 1),
        ("16/Nov/2023:18:15:46 +0000", "16/Nov/2023:19:15:47 +0100", 1),
        ("1700000000", "1700000002", 2),
        ("1700000000000", "1700000002000", 2),
        ("1700000000000000000", "1700000002000000000", 2),
        ("45246.5", "45246.5009765625", 84.375),
        ("560", "1.234", 674),
        ("0.5", "1.234", 0.734),
    ],
)
def test_times_are_read_in_their_own_spelling(tmp_path, first, second, gap):
    workload = load(tmp_path, f"timestamp;prompt_tokens;output_tokens\n{first};1;1\n{second};2;2\n")
    assert workload.arrival_seconds.tolist() == pytest.approx([0, gap], abs=1e-5)
    assert lengths(workload) == [(1, 1), (2, 2)]


def test_dates_with_two_meanings_stop_until_the_user_chooses(tmp_path):
    text = "time,prompt_tokens,output_tokens\n01/02/2024 10:00,1,1\n01/03/2024 10:00,2,2\n"
    with pytest.raises(InputError, match="time-format=day-first"):
        load(tmp_path, text)
    assert load(tmp_path, text, **{"time-format": "month-first"}).arrival_seconds[1] == 86400
    assert load(tmp_path, text, **{"time-format": "day-first"}).arrival_seconds[1] == 29 * 86400
    assert load(tmp_path, text, time="none").arrival_seconds is None


def test_a_request_without_a_time_is_kept_between_its_neighbours(tmp_path):
    workload = load(tmp_path, CLEAN.replace("2.5", "n/a"))
    assert workload.arrival_seconds.tolist() == [0, 2, 4]
    assert any("neighbours: 1" in note for note in workload.notes)


def test_unusable_requests_are_counted_by_reason(tmp_path):
    bad = ["5,0,200", "0,5,200", "-1,5,200", ",5,200", "#N/A,5,200", "5.5,5,200", "1e9,5,200", "5,5,503"]
    workload = load(
        tmp_path, "\n".join(["prompt_tokens,output_tokens,status", "9,9,200", *bad, "1,020,5,200"])
    )
    assert lengths(workload) == [(9, 9)]
    assert workload.skipped == {
        "failed": 1,
        "more fields than the header has": 1,
        "token count missing or not a number": 2,
        "negative token count": 1,
        "token count not a whole number": 1,
        "no output tokens (failed)": 1,
        "no prompt tokens": 1,
        "more than 10,000,000 tokens": 1,
    }


def test_a_totals_row_with_no_label_is_not_a_request(tmp_path):
    workload = load(tmp_path, "prompt_tokens,output_tokens\n374,44\n1020,109\n12000,7\n13394,160\n")
    assert lengths(workload) == LENGTHS


def test_columns_can_be_named_or_numbered(tmp_path):
    assert lengths(load(tmp_path, "a,b c,prompt_tokens\n1,2,3\n", prompt="B C", output="a")) == [(2, 1)]
    assert lengths(load(tmp_path, "10,20\n30,40\n", prompt="2", output="1")) == [(20, 10), (40, 30)]


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("", {}, "is empty"),
        ("\ufeff \r\n", {}, "is empty"),
        ("prompt_tokens,output_tokens\n", {}, "no requests"),
        ("prompt_tokens,latency\n1,2\n", {}, "'latency'.*--column output=NAME"),
        ("10,20\n30,40\n", {}, "no header row"),
        (CLEAN, {"prompt": "size"}, "named 'size'"),
        (CLEAN, {"colour": "x"}, "no role 'colour'"),
        ("prompt_tokens,prompt_tokens,output_tokens\n1,2,3\n", {}, "more than one column"),
        ("prompt_tokens,output_tokens\n1.000,5\n2.000,5\n", {}, "1 or 1000"),
        ('prompt_tokens,output_tokens,note\n1,2,"open\n3,4,x\n', {}, "quotes"),
        ("prompt,output\nmy secret question,an answer\n", {}, "None of the 1 requests"),
        (b"PK\x03\x04rest", {}, "Save the sheet as CSV"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], {}, "cut off"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, columns, message):
    with pytest.raises(InputError, match=message) as raised:
        load(tmp_path, content, **columns)
    assert raised.value.fix
    assert "secret" not in str(raised.value)


def test_a_separator_is_settled_by_the_whole_column_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 2)
    workload = load(tmp_path, "prompt_tokens;output_tokens\n1.000;1\n2.000;1\n300;1\n")
    assert workload.prompt_tokens.tolist() == [1000, 2000, 300]


def test_too_many_requests_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_REQUESTS", 2)
    with pytest.raises(InputError, match="limit of 2 requests"):
        load(tmp_path, CLEAN)


def test_rotated_files_are_merged_by_time(tmp_path):
    (tmp_path / "a.csv").write_text("time,prompt_tokens,output_tokens\n10,1,1\n30,3,3\n")
    (tmp_path / "b.jsonl").write_text('{"time": 20, "prompt_tokens": 2, "output_tokens": 2}\n')
    for spelling in (tmp_path, tmp_path / "*", f"{tmp_path}/b.jsonl,{tmp_path}/a.csv"):
        assert load_workload(spelling).prompt_tokens.tolist() == [1, 2, 3]


@given(
    pairs=st.lists(st.tuples(st.integers(1, 10**6), st.integers(1, 10**4)), min_size=1, max_size=3),
    mark=st.sampled_from(["", ",", ".", " ", "'"]),
)
def test_any_counts_survive_any_thousands_separator(tmp_path_factory, pairs, mark):
    pairs = [(7, 7), *pairs][::-1]
    lines = [";".join(f"{count:,}".replace(",", mark) for count in pair) for pair in pairs]
    assert lengths(load(tmp_path_factory.getbasetemp(), "\n".join(["isl;osl", *lines]))) == pairs


@given(st.binary(max_size=60), st.sampled_from([b"", CLEAN.encode(), b'{"input_length": 1, ', b"[{"]))
def test_any_bytes_give_requests_or_a_message(tmp_path_factory, noise, start):
    try:
        workload = load(tmp_path_factory.getbasetemp(), start + noise)
    except InputError as error:
        assert error.fix
    else:
        assert np.all(workload.prompt_tokens > 0)


@pytest.mark.parametrize(("name", "kept"), [("success", [(3, 4)]), ("status", [(1, 2), (3, 4)])])
def test_zero_is_a_failure_as_a_success_and_none_as_a_status(tmp_path, name, kept):
    assert lengths(load(tmp_path, f"isl,osl,{name}\n1,2,0\n3,4,1\n")) == kept


def test_sizes_in_bytes_are_not_taken_for_tokens(tmp_path):
    with pytest.raises(InputError, match="no column of prompt tokens"):
        load(tmp_path, "request_size,response_size\n900,300\n")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("isl,osl,count\n1,2,500\n", "'count' was not used"),
        ("input_tokens,output_tokens,cache_read_input_tokens\n9,2,5\n", "taken to include the cached"),
        ("isl,osl,time\n" + "".join(f"1,2,{n % 2}\n" for n in range(12)), "--column time=none"),
    ],
)
def test_a_column_that_may_change_the_meaning_is_named(tmp_path, content, said):
    assert any(said in note for note in load(tmp_path, content).notes)
