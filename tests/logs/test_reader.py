import bz2
import gzip
import io
import lzma
import sys
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.core.errors import InputError
from autotune.logs import reader
from autotune.logs.parsing import scan
from autotune.logs.reader import LogParser, read_log
from autotune.logs.rules import serving as serving_rules
from tests.logs.lines import (
    OOM,
    at,
    banner,
    bar,
    finished,
    generated,
    healthy,
    interleaved,
    memory,
    only_start,
    parse_log,
    prefixed,
    serving,
)

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def test_a_start_gives_its_time_and_memory():
    start = only_start(healthy())
    assert (start.warmup_seconds, start.prompt_warmup_seconds, start.decode_warmup_seconds) == (79, 40, 35)
    assert (start.startup_seconds, start.kv_blocks, start.unwarmed_shapes) == (103, 4000, 0)
    assert (start.memory.weights, start.memory.kv_cache, start.memory.margin) == (15, 64.49, 7.96)
    assert start.serving


@pytest.mark.parametrize(
    "labels",
    [
        ("(Worker_TP0 pid=1) ", "(Worker_TP1 pid=2) "),
        ("", "(RayWorkerWrapper pid=9) "),
        ("0: ", "1: "),
        ("", ""),
    ],
)
def test_ranks_are_one_start_with_the_worst_of_their_figures(labels):
    ranks = [
        memory(blocks=blocks)
        + at(100, f"Warmup finished in {seconds} secs, allocated {used} GiB of device memory")
        for blocks, seconds, used in ((4000, 79, 5), (3990, 80, 4))
    ]
    start = only_start(banner() + interleaved(*map(prefixed, labels, ranks)))
    assert (start.kv_blocks, start.warmup_seconds, start.warmup_memory_gib) == (3990, 80, 5)


def test_a_rank_that_lags_behind_the_first_finish_is_not_a_new_start():
    late = at(400, "Graph/Decode captured:20 used_mem:1 GiB") + at(400, "Warmup finished in 379 secs, all")
    first = memory() + at(100, "Warmup finished in 79 secs, allocated 5 GiB of device memory")
    assert (
        only_start(banner() + prefixed("[rank0]: ", first) + prefixed("[rank1]: ", late)).warmup_seconds
        == 379
    )


def test_pods_whose_lines_interleave_are_separate_starts():
    one, two = healthy(), healthy(7).replace("4000", "3000")
    starts = parse_log(interleaved(prefixed("[pod/a/vllm] ", one), prefixed("[pod/b/vllm] ", two)))
    assert [(start.pod, start.kv_blocks) for start in starts] == [("a/vllm", 4000), ("b/vllm", 3000)]


def test_a_restart_is_a_new_start_with_or_without_a_banner():
    assert len(parse_log(healthy() + healthy(200))) == 2
    cut_off = [prefixed(f"(EngineCore pid={n}) ", memory(n) + bar("Prompt", 3, 10, 30)) for n in (20, 900)]
    assert [start.cut_off_in_warmup for start in parse_log("".join(cut_off))] == [True, True]


@pytest.mark.parametrize(
    "end", ["Skipping warmup...", "Warmup finished in 0 secs, allocated 0 B of device memory"]
)
def test_one_start_may_print_its_buckets_twice(end):
    once = generated("prompt", [(1, 128, 0)]) + generated("decode", [(1, 1, 1), (2, 1, 2)]) + at(21, end)
    start = only_start(banner() + memory() + once + once.replace("10:00:21", "10:00:50") + serving())
    assert (start.prompt_buckets_generated, start.decode_buckets_generated) == (1, 2)


@pytest.mark.parametrize("escape", ["\x1b", "^[", "\\u001b", "#033", "\ufffd", ""])
def test_colour_codes_are_dropped_however_they_were_pasted(escape):
    assert only_start(f"Usable num_blocks: {escape}[0;36m1189{escape}[0m, actual").kv_blocks == 1189


def test_numpy_integers_are_numbers_and_an_elided_list_is_not_a_list():
    line = "Generated 2 prompt buckets [bs, query, num_blocks]: [(1, np.int64(128), 0), (1, 256, 0)]"
    assert only_start(line).bucket_lists.prompt == ((1, 128, 0), (1, 256, 0))
    elided = only_start(line.replace("), (1", "), ..., (1"))
    assert (elided.prompt_buckets_generated, elided.bucket_lists) == (2, None)


def test_a_missed_shape_counts_once_in_any_of_its_spellings():
    start = only_start(
        "Prompt bucket for (2, 300, 3) was not prepared. Adding new bucket: (2, 448, 3)\n"
        "Configuration: ('prompt', 2, 448, 6) was not warmed-up!\n"
        "Decode bucket for (70, 1, 900) was not prepared. Adding new bucket: (70, 1, 960)\n"
        "Configuration: ('decode', 70, 1, 960) was not warmed-up!\n"
        "Configuration: (decode, 70, 960) was not warmed-up!\n"
        "Configuration: (<PhaseType.PREFILL: 'prefill'>, 1, 4096, 0) was not warmed-up!\n"
    )
    assert [miss.bucket for miss in start.unwarmed] == [(2, 448, 3), (70, 1, 960), (1, 4096, 0)]
    assert start.unwarmed_under_traffic == 3


TRACEBACK = 'Traceback (most recent call last):\n  File "x.py", line 1, in f\n'
SERVED = 'INFO:     10.0.0.1:5 - "POST /v1/completions HTTP/1.1" 200 OK\n'


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (OOM, "out_of_memory"),
        ("torch.OutOfMemoryError: HPU out of memory", "out_of_memory"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=1.0", "out_of_memory"),
        ("RuntimeError: [Rank:0] FATAL ERROR :: MODULE:PT_BRIDGE Exception in Lowering thread...", "other"),
        (
            "RuntimeError: FATAL ERROR :: MODULE:PT_BRIDGE Exception in Launch thread...\n" + OOM,
            "out_of_memory",
        ),
        ("RuntimeError: synStatus=26 [Generic failure] Device acquire failed.", "device_unavailable"),
        ("ValueError: No available memory for the cache blocks. Try increasing", "kv_cache_too_small"),
        (
            "RuntimeError: Generated 0 decode buckets. Please adjust the bucketing configuration",
            "bad_buckets",
        ),
        ("AssertionError: Min. batch size cannot be greater than max. batch size.", "bad_buckets"),
        ("AssertionError: pad_percent must be between 0 and 50 percentage points", "bad_buckets"),
        (TRACEBACK.replace("in f", "in read_bucket_settings") + "ValueError: invalid literal", "bad_buckets"),
        (TRACEBACK.replace("in f", "in read_bucket_settings") + TRACEBACK + "ValueError: x", "other"),
        (
            "RuntimeError: FATAL ERROR :: MODULE:PT_DEVMEM Workspace Allocation of size ::9 failed!",
            "out_of_memory",
        ),
        ("RuntimeError: synDeviceMalloc gave synOutOfDeviceMemory", "out_of_memory"),
        ("AssertionError: There is not enough devices available for training.", "device_unavailable"),
        ("AttributeError: 'HPUBucketingManager' object has no attribute 'buckets'", "other"),
        (banner() + TRACEBACK + "AssertionError\nexit", "other"),
        (healthy() + at(200, "RuntimeError('boom')", "ERROR", "engine.py:135"), "other"),
        (
            healthy() + at(200, "EngineCore encountered a fatal error.", "ERROR") + OOM + "\n" + SERVED,
            "out_of_memory",
        ),
        (healthy() + "vllm.v1.engine.exceptions.EngineDeadError: see above\n" + SERVED, "other"),
        (banner() + at(1, "Failed to import a kernel. ImportError: no triton", "ERROR"), None),
        (TRACEBACK + "ImportError: optional\n" + healthy(), None),
        (banner() + at(1, "ValueError: tried and recovered", "WARNING") + memory(), None),
        (healthy() + TRACEBACK + "ValueError: one bad request\n" + SERVED, None),
        (healthy() + at(200, "ValueError: prompt is too long", "ERROR", "serving_chat.py:200"), None),
        (healthy() + "Exception ignored in: <function>\n" + TRACEBACK + "TypeError: at exit", None),
        (healthy() + "INFO:     Shutting down\n" + TRACEBACK + "RuntimeError: loop is closed", None),
        (healthy() + at(200, f"Received request 1: prompt: {'why ' * 200 + OOM!r}, params"), None),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_an_error_is_a_failure_only_if_the_engine_does_not_carry_on(text, failure):
    assert only_start(text).failure == failure


def test_advice_that_names_a_variable_does_not_set_it():
    text = banner() + "If you want to skip warmup, set VLLM_SKIP_WARMUP=true\nexport VLLM_DEFRAG=true\nend"
    assert only_start(text).env == {"VLLM_DEFRAG": "true"}


def test_weights_staged_on_the_host_are_not_a_run_on_the_cpu():
    line = "Pre-loading model weights on cpu took 0 B of device memory (5 MiB/94.62 GiB used)"
    assert not only_start(line).on_cpu


def test_a_start_over_new_year_is_timed():
    text = banner().replace("03-14 10:00", "12-31 23:59") + finished().replace("03-14 10", "01-01 00")
    assert only_start(text).startup_seconds == 160


def test_a_live_parser_says_what_the_engine_is_doing():
    parser, phases = LogParser(), []
    for text in (banner(), at(1, "Starting to load model x..."), bar("Prompt", 12, 48, 30), finished()):
        parser.feed(text)
        phases.append(parser.phase)
    assert phases == ["starting", "loading weights", "prompt warm-up 12/48", "ready"]


@quick
@given(st.integers(1, 400))
def test_where_chunks_end_makes_no_difference(size):
    text, parser = prefixed("\x1b[36m(EngineCore pid=1)\x1b[0m ", healthy()), LogParser()
    with mock.patch.object(scan, "SMALLEST_PIECE", 1):
        parser.feed_all(text[index : index + size] for index in range(0, len(text), size))
    assert parser.starts() == parse_log(text)


@quick
@given(st.integers(0, len(healthy())))
def test_a_cut_log_gives_a_figure_whole_or_not_at_all(cut):
    whole = only_start(healthy())
    for start in parse_log(healthy()[:cut]) + parse_log(healthy()[cut:]):
        for name in ("kv_blocks", "kv_cache_gib", "weights_gib", "warmup_seconds", "warmup_memory_gib"):
            assert getattr(start, name) in (None, getattr(whole, name))


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, bytes])
def test_standard_input_may_be_packed(pack, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(healthy().encode()))))
    assert read_log("-") == parse_log(healthy())


def test_a_packed_log_that_was_cut_gives_its_beginning(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(healthy().encode())[:-30])
    assert read_log(tmp_path / "log.gz")[0].kv_blocks == 4000


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"PK\x03\x04...", "zip"),
        (b"\x1f\x8b" + b"x" * 50, "damaged"),
    ],
)
def test_a_file_that_is_no_log_is_refused_with_the_reason(content, said, tmp_path):
    if content is not None:
        (tmp_path / "log").write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_log(tmp_path / "log")


def test_a_log_without_line_ends_is_read_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(scan, "LONGEST_MESSAGE", 2000)
    monkeypatch.setattr(scan, "SMALLEST_PIECE", 1)
    chunks = (
        f"{'x' * 3000} Configuration: (prompt, 1, {128 * n}) was not warmed-up! " for n in range(1, 1001)
    )
    parser = LogParser()
    parse_log(healthy())
    tracemalloc.start()
    parser.feed_all(chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert parser.starts()[0].unwarmed_shapes == 1000
    assert peak < 2**20  # the log is 3 MB


def test_endless_restarts_and_warnings_keep_only_so_many(monkeypatch):
    monkeypatch.setattr(reader, "MOST_STARTS", 6)
    monkeypatch.setattr(serving_rules, "MOST_COUNTED", 300)
    misses = "".join(f"Configuration: (decode, 1, {n}) was not warmed-up!\n" for n in range(1, 500))
    starts = parse_log(healthy() * 20 + misses)
    assert [start.number for start in starts] == [1, 2, 3, 18, 19, 20]
    assert starts[-1].unwarmed_shapes == 300
    assert len(starts[-1].unwarmed) <= serving_rules.MOST_LISTED + 6
    assert max(miss.bucket for miss in starts[-1].unwarmed) == (1, 1, 300)
