import subprocess
import sys

import pytest

from tests.support import SHARED, autotune, needs_shared


def figures(spread):
    return [spread[name] for name in ("mean", "p50", "p99", "max")]


@needs_shared
@pytest.mark.parametrize(
    ("file", "requests", "rate", "prompt", "output", "shared"),
    [
        ("azure-conv-2023.csv", 19366, 5.53, [1155, 1020, 4142, 14050], [211, 129, 601, 1000], None),
        ("burstgpt.csv", 27434, 0.0106, [750, 536, 2884, 6142], [241, 224, 781, 2048], None),
        (
            "mooncake-conversation.jsonl",
            4711,
            3.12,
            [13154, 7823, 92044, 123192],
            [346, 356, 1109, 2000],
            0.34,
        ),
        (
            "vidur-arxiv-summarization.csv",
            28257,
            None,
            [2588, 2730, 3933, 4054],
            [291, 167, 3271, 4056],
            None,
        ),
    ],
)
def test_public_traces_give_their_known_figures(file, requests, rate, prompt, output, shared):
    summary = autotune("workload", SHARED / "traces" / file, "--json").json
    assert (summary["requests"], summary["skipped"]) == (requests, 0)
    assert figures(summary["prompt_tokens"]) == pytest.approx(prompt, abs=0.51)
    assert figures(summary["output_tokens"]) == pytest.approx(output, abs=0.51)
    assert summary["requests_per_second"] == (rate and pytest.approx(rate, rel=0.01))
    assert summary["shared_prefix_share"] == (shared and pytest.approx(shared, rel=0.01))


@needs_shared
@pytest.mark.parametrize("file", ["upstream_metrics.txt", "upstream_bench_serve.json"])
def test_a_real_servers_scrape_and_its_benchmark_agree(file):
    summary = autotune("workload", SHARED / "vllm-cpu/runs" / file, "--json").json
    assert summary["requests"] == 24
    assert summary["prompt_tokens"]["mean"] == pytest.approx(3137 / 24)
    assert summary["output_tokens"]["mean"] == pytest.approx(345 / 24)


@pytest.mark.parametrize(
    ("name", "prompt", "output", "credit"),
    [
        ("chat", 1155, 211, "Azure"),
        ("code", 2048, 28, "Azure"),
        ("rag", 2588, 291, "Vidur"),
        ("long-context", 13154, 346, "Mooncake"),
    ],
)
def test_a_profile_has_the_means_of_its_trace_and_credits_it(name, prompt, output, credit):
    summary = autotune("workload", name, "--json").json
    assert summary["prompt_tokens"]["mean"] == pytest.approx(prompt, rel=0.02)
    assert summary["output_tokens"]["mean"] == pytest.approx(output, rel=0.02)
    assert credit in summary["credit"]


def test_the_summary_shows_histograms_and_skipped_requests(tmp_path):
    trace = tmp_path / "[red]trace.csv"
    trace.write_text("prompt_tokens,output_tokens\n100,5\n128,5\n129,5\n9000,5\n50,0\n")
    ran = autotune("workload", trace, "--max-model-len", 8192)
    assert "[red]trace.csv: 3 requests, 2 skipped" in ran.stdout
    assert "longer than 8192 tokens: 1" in ran.stdout
    assert "65 to 128 2 66.7%" in " ".join(ran.stdout.split())


@pytest.mark.parametrize(
    ("name", "message"), [("none.csv", "does not exist"), ("empty.csv", "is empty"), ("caht", "mean chat")]
)
def test_a_missing_or_empty_trace_ends_in_one_message(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").touch()
    ran = autotune("workload", name)
    assert (ran.code, ran.stdout, ran.stderr.count("\n")) == (2, "", 1)
    assert message in ran.stderr


def test_a_piped_trace_is_read_without_the_heavy_libraries():
    script = (
        "import sys; from autotune.workload.load import load_workload; "
        "print(len(load_workload('-')), {'pandas', 'pyarrow', 'numba'} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script], input=b"isl,osl\n1,2\n", capture_output=True)
    assert ran.stdout.split() == [b"1", b"set()"]
