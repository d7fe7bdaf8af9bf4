"""Public logs with their expected figures, in the forms that logs reach people."""

import gzip
import json
import random

import pytest

from autotune.logs.reader import LogParser, read_log
from tests.logs.lines import parse_log, prefixed
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
LOGS = sorted((SHARED / "logs").glob("*.log"))
RUNS = SHARED / "vllm-cpu" / "runs"
PREFIXES = (
    "[pod/vllm-7d9f-x2k/vllm] ",
    "2026-03-14T10:00:00.123456789Z stdout F ",
    " 12: ",
    "\x1b[36m(RayWorkerWrapper pid=4242, ip=10.0.0.7)\x1b[0m ",
    "^[[0;36m(Worker_TP0 pid=77)^[[0;0m ",
    "vllm-1  | ",
    "Mar 14 10:00:00 node7 vllm[812]: ",
    "[rank0]: ",
    "> ",
)
FORMS = {
    "as it is": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.replace("\u200b", "").encode("cp1252", "replace"),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
    "no line ends": lambda text: text.replace("\n", " ").replace("\r", " ").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "Docker's JSON file": lambda text: "".join(
        json.dumps({"log": line + "\n", "stream": "stdout"}) + "\n" for line in text.split("\n")
    ).encode(),
    **{prefix: lambda text, prefix=prefix: prefixed(prefix, text).encode() for prefix in PREFIXES},
}
COUNTS = ("kv_blocks", "prompt_buckets_generated", "decode_buckets_generated", "warmup_seconds")
SIZES = ("warmup_memory_gib", "graph_reserved_gib", "device_total_gib", "prompt_graph_memory_gib")


def text_of(log):
    return log.read_bytes().decode()


def assert_expected(log, starts, form):
    expected = json.loads(log.with_suffix(".json").read_text())["expect"]
    expected = expected if isinstance(expected, list) else [expected]
    assert len(starts) == len(expected), form
    for start, figures in zip(starts, expected, strict=True):
        assert start.failure == figures.pop("failure", None), form
        assert {name: getattr(start, name) for name in figures} == pytest.approx(figures, rel=1e-4), form


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_every_expected_figure_is_read_in_every_form(log, tmp_path):
    for form, save in FORMS.items():
        (tmp_path / "saved").write_bytes(save(text_of(log)))
        assert_expected(log, read_log(tmp_path / "saved"), form)


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_feeding_a_line_at_a_time_reads_the_same(log):
    parser = LogParser()
    for line in text_of(log).splitlines():
        parser.feed(line)
    assert_expected(log, parser.starts(), "live")


def numbers_in(start):
    """Every figure that is read straight from the text."""
    names = (*COUNTS, *SIZES, "prompt_graphs_captured", "decode_graphs_captured", "decode_graph_memory_gib")
    found = {(name, getattr(start, name)) for name in (*names, "weights_gib", "kv_cache_gib", "kv_tokens")}
    found |= {item for run in start.benchmarks for item in run.figures.items()}
    found |= {*start.ranges.items(), *start.env.items(), *start.stated.items()}
    found |= {("unwarmed", miss.bucket) for miss in start.unwarmed}
    return {(name, value) for name, value in found if value is not None}


def assert_cuts_read_only_whole_numbers(log, choose):
    """A cut line may yield only what the same line yields when it is whole."""
    for line in choose(log.read_bytes().splitlines()):
        whole = set().union(*map(numbers_in, parse_log(line.decode() + "\nend")))
        if not whole:
            continue
        for cut in choose(range(len(line))):
            for ending in ("", "\n"):
                for start in parse_log(line[:cut].decode(errors="replace") + ending):
                    assert numbers_in(start) <= whole, line[:cut]


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_sample_of_cuts_never_reads_part_of_a_number(log):
    draw = random.Random(0)
    assert_cuts_read_only_whole_numbers(log, lambda items: draw.sample(items, min(len(items), 12)))


@pytest.mark.slow
@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_a_cut_at_any_byte_never_reads_part_of_a_number(log):
    assert_cuts_read_only_whole_numbers(log, lambda items: items)


def test_logs_pasted_one_after_another_stay_apart():
    for names in (
        ("01", "01"),
        ("20", "23"),
        ("23", "20"),
        ("42", "15"),
        ("15", "16"),
        ("12", "13"),
        ("06", "02"),
    ):
        texts = [text_of(next(log for log in LOGS if log.name.startswith(name))) for name in names]
        together = parse_log("\n".join(texts))
        alone = [start for text in texts for start in parse_log(text)]
        for name in (*COUNTS, *SIZES, "failure", "startup_seconds", "env"):
            assert [getattr(s, name) for s in together] == [getattr(s, name) for s in alone], (names, name)


def test_the_start_up_of_a_whole_log_is_itemised():
    [start] = read_log(SHARED / "logs" / "20-v1-fp8-full-warmup-tqdm.log")
    assert (start.prompt_warmup_seconds, start.decode_warmup_seconds) == (160, 240)
    assert sum(start.timeline.values()) == start.startup_seconds == 489
    assert (start.unwarmed_shapes, start.unwarmed_under_traffic) == (1, 0)


def test_the_miss_that_the_latency_benchmark_hides_is_read():
    [start] = read_log(RUNS / "fakehpu_too_small.log")
    assert [(miss.phase, miss.bucket) for miss in start.unwarmed] == [
        ("prompt", (4, 384, 0)),
        ("decode", (8, 1, 32)),
    ]
    assert (
        start.avg_latency_seconds == json.loads((RUNS / "fakehpu_too_small.json").read_text())["avg_latency"]
    )
    assert start.on_cpu
    assert start.warmup_memory_gib is None


@pytest.mark.parametrize("name", ["serve", "latency", "throughput", "bench_serve"])
def test_the_errors_that_a_healthy_vllm_prints_are_no_failure(name):
    [start] = read_log(RUNS / f"upstream_{name}.log")
    assert start.failure is None


def test_the_cause_wins_over_the_closing_error():
    [start] = read_log(RUNS / "upstream_fail_kv_too_small.log")
    assert start.failure == "kv_cache_too_small"
    assert start.failure_line.startswith("ValueError: To serve at least one request")
