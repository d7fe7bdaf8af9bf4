import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.engine.bucketing.bucket_file import format_bucket_file, parse_bucket_file, skipped_lines
from tests.engine.helpers import buckets

LENIENT, STRICT = "plugin-0.16", "plugin-0.17"
TEXT = "# comment\n(1, [128, 256], range(0, 8, 4))  # prompts\n\n8, 1, 64\n"
PROMPT = [[1, 128, 0], [1, 128, 4], [1, 256, 0], [1, 256, 4]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", " \r\n", "\r"])
def test_a_line_is_a_cross_product_however_the_file_was_saved(encoding, line_end, tmp_path):
    (tmp_path / "file").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    document = buckets(env={"VLLM_BUCKETING_FROM_FILE": tmp_path / "file"}).json
    assert (document["prompt"], document["decode"]) == (PROMPT, [[8, 1, 64]])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(1, 512), st.integers(1, 10**5), st.integers(0, 10**6))))
def test_a_written_file_reads_back_in_every_release(listed):
    for engine in (LENIENT, STRICT):
        assert parse_bucket_file(format_bucket_file(listed), engine) == tuple(sorted(listed))


@pytest.mark.parametrize(
    ("line", "lenient"),
    [
        ("(1, 128*5, 0)", ((1, 640, 0),)),
        ("(1, 2, range(2))", ((1, 2, 0), (1, 2, 1))),
        ("(1, 2)", ()),
        ("x", ()),
    ],
)
def test_what_older_releases_work_out_or_skip_stops_newer_ones(line, lenient):
    assert parse_bucket_file(line, LENIENT) == lenient
    assert skipped_lines(line, LENIENT) == ([] if lenient else [1])
    with pytest.raises(InputError, match=f"Line 1 .* stops {STRICT}"):
        parse_bucket_file(line, STRICT)


def test_a_line_is_never_run(tmp_path):
    with pytest.raises(InputError, match="Line 1"):
        parse_bucket_file(f"(1, 128, open('{tmp_path}/ran', 'w').write('x'))", LENIENT)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("line", ["(1, 9**9**9, 0)", "(1, [2] * 10**10, 0)", "(1, range(10**12), 0)"])
def test_a_line_that_would_exhaust_the_machine_is_refused(line):
    with pytest.raises(InputError):
        parse_bucket_file(line, LENIENT)
