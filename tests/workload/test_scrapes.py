import json

import numpy as np
import pytest

from autotune.core.errors import InputError
from autotune.workload.load import load_workload, saved_metrics
from autotune.workload.readers.series import looks_like_answer, read_answers
from autotune.workload.readers.source import open_source
from autotune.workload.summary import summarize
from tests.workload.files import load

EDGES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000]


def page(prompts, outputs, *, born=1.0, hits=0.0, aborted=0):
    labels = 'engine="0",model_name="a/b"'
    lines = ["# TYPE process_start_time_seconds gauge", f"process_start_time_seconds {born}"]
    for name, values in (("prompt", np.array(prompts)), ("generation", np.array(outputs))):
        metric = f"vllm:request_{name}_tokens"
        lines += [f'{metric}_bucket{{le="{edge}.0",{labels}}} {(values <= edge).sum()}.0' for edge in EDGES]
        lines += [
            f'{metric}_bucket{{le="+Inf",{labels}}} {len(values)}',
            f"{metric}_sum{{{labels}}} {values.sum()}",
        ]
    lines += [
        f"vllm:prefix_cache_queries_total{{{labels}}} {sum(prompts)}",
        f"vllm:prefix_cache_hits_total{{{labels}}} {hits * sum(prompts)}",
        f"vllm:external_prefix_cache_queries_total{{{labels}}} 1e9",
        f'vllm:request_success_total{{finished_reason="abort",{labels}}} {aborted}',
    ]
    return "\n".join(lines) + "\n"


def binned(values):
    return np.bincount(np.searchsorted(EDGES, values), minlength=len(EDGES) + 1).tolist()


def test_drawn_requests_keep_the_servers_bins_means_and_hit_rate(tmp_path):
    rng = np.random.default_rng(0)
    prompts, outputs = rng.integers(150, 7000, 3000), rng.integers(1, 300, 3000)
    workload = load(tmp_path, page(prompts, outputs, hits=0.4))
    assert binned(workload.prompt_tokens) == binned(prompts)
    assert binned(workload.output_tokens) == binned(outputs)
    assert workload.prompt_tokens.mean() == pytest.approx(prompts.mean(), rel=0.002)
    assert summarize(workload).shared_prefix_share == pytest.approx(0.4, abs=0.005)
    assert workload.coarse


def test_a_bin_is_spread_over_its_width_not_piled_on_one_length(tmp_path):
    prompts = load(tmp_path, page([3500] * 1000, [10] * 1000)).prompt_tokens
    assert prompts.min() < 2100
    assert prompts.max() > 4900


def test_pods_are_added_up_and_a_pod_scraped_twice_counts_once(tmp_path):
    pages = [page([60] * 5, [9] * 5), page([60] * 30, [9] * 30), page([600] * 10, [9] * 10, born=2.0)]
    folder = tmp_path / "pods"
    folder.mkdir()
    for number, text in enumerate(pages):
        (folder / f"{number}.txt").write_text(text)
    for workload in (
        load_workload(folder),
        load_workload(list(folder.iterdir())),
        load(tmp_path, "".join(pages)),
    ):
        assert binned(workload.prompt_tokens) == binned([60] * 30 + [600] * 10)


def test_one_long_request_in_a_million_is_still_drawn(tmp_path):
    workload = load(tmp_path, page([60] * 10**6 + [4000], [9] * (10**6 + 1)))
    assert len(workload) == 20_000
    assert workload.prompt_tokens.max() > 2000


def test_aborted_requests_are_counted(tmp_path):
    workload = load(tmp_path, page([60] * 10, [9] * 10, aborted=3))
    assert (len(workload), workload.skipped) == (7, {"failed or aborted": 3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (page([], []), "no finished request"),
        (page([60], [9])[:1500], "lacks the histograms"),
        ("# HELP go_goroutines Number.\ngo_goroutines 7\n", "lacks the histograms"),
    ],
    ids=["idle", "cut", "another service"],
)
def test_a_useless_scrape_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("wrapping", ["# from prod\n{}", "// prod\r\n{}\r\n", "```json\n{}\n```\n"])
def test_a_page_or_an_answer_is_read_under_a_comment_or_in_a_fence(tmp_path, wrapping):
    path = tmp_path / "saved.txt"
    path.write_text(wrapping.format(page([100] * 50, [10] * 50)))
    assert [scrape.complete for scrape in saved_metrics(str(path))[0]] == [True]
    result = [{"metric": {"__name__": "vllm:request_success_total"}, "values": [[1, "5"]]}]
    path.write_text(wrapping.format(json.dumps({"data": {"resultType": "matrix", "result": result}})))
    with open_source(str(path)) as source:
        assert looks_like_answer(source.head_text)
        assert [series.name for series in read_answers(source)] == ["request_success"]
