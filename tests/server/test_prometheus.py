import json
import time

import numpy as np
import pytest

from autotune.capacity.bursts import burst_factor_of_rates
from autotune.core.traffic import RateHistory
from autotune.inputs.options import Options
from autotune.inputs.resolve import resolve
from autotune.server.fleet import ask_fleet
from autotune.workload.stored import read_stored_workload, workload_bytes
from autotune.workload.summary import summarize
from tests.server.mocks import NOW, History, listening, vllm
from tests.server.real_prometheus import prometheus
from tests.support import LLAMA_8B, autotune

OLD, SHORT, LONG = (1900, 900), (80, 15), (700, 150)


def restarting_fleet():
    """With the requests of its last hour."""
    history, born = History(), NOW - 9000
    for at, served in ((-3700, []), (-3610, []), (-3000, [SHORT] * 4), (-2000, [SHORT] * 9)):
        history.scrape("a:8000", NOW + at, [OLD] * 50 + served, born=born)
    for at, count in ((-1000, 70), (-10, 80)):  # past the old count by its first scrape
        for job in ("vllm", "twice"):
            history.scrape("a:8000", NOW + at, [LONG] * count, job, born=NOW - 1500, num_gpu_blocks=5700)
    for at, count in ((-900, 6), (-800, 11), (-700, 2), (-600, 3)):  # it tells no start, and is gone now
        history.scrape("b:8000", NOW + at, [SHORT] * count, born=None, num_gpu_blocks=9999)
    return history, [SHORT] * (9 + 11 + 3) + [LONG] * 80


def assert_traffic(summary, requests):
    assert summary["requests"] == summary["requests_counted"] == len(requests)
    means = [summary[side]["mean"] for side in ("prompt_tokens", "output_tokens")]
    assert means == pytest.approx(np.mean(requests, axis=0), rel=0.002)


def test_each_request_of_the_window_counts_once():
    history, requests = restarting_fleet()
    with listening(history.answer) as server:
        assert_traffic(
            autotune("workload", "--json", "--prometheus", server.url, "--since=1h").json, requests
        )
        one = autotune("workload", "--json", "--prometheus", server.url, "--selector", "instance=b:8000")
        assert_traffic(one.json, [SHORT] * 14)
        chosen = resolve(Options(prometheus=server.url, since="1h")).candidate.settings
    assert (chosen.model, chosen.kv_blocks) == (LLAMA_8B, 5700)


def test_a_saved_answer_is_a_workload(tmp_path):
    history, requests = restarting_fleet()
    path = tmp_path / "answer.json"
    path.write_text("\ufeff" + json.dumps(history.matrix(), indent=1), newline="\r\n")
    assert_traffic(autotune("workload", "--json", path).json, requests)
    assert resolve(Options(workload=str(path))).kv_blocks == 5700

    last = history.matrix(lambda labels: labels["job"] == "twice")["data"]["result"]
    vector = [{"metric": each["metric"], "value": each["values"][-1]} for each in last]
    path.write_text(json.dumps({"status": "success", "data": {"resultType": "vector", "result": vector}}))
    assert_traffic(autotune("workload", "--json", path).json, [LONG] * 80)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"status":"error","errorType":"timeout","error":"query timed out"}', "query timed out"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "lacks the series"),
        ('{"data":{"resultType":"vector","result":[{"metric":{"le":"5"},"value":[1,"2"]}]}}', "increase()"),
        ('{"status":"success","data":{"resultType":"scalar","result":[1,"1"]}}', "does not give time series"),
        ('{"status":"success","data":{"resultType":"matrix","result":[{"met', "cut off"),
    ],
)
def test_a_useless_answer_says_what_to_save(tmp_path, text, words):
    (tmp_path / "answer.json").write_text(text)
    ran = autotune("workload", tmp_path / "answer.json")
    assert ran.code == 2 and words in ran.stderr


def test_what_an_older_server_had_served_before_its_first_scrape_is_left_out():
    history = History()
    for at, served in ((-600, []), (-300, [SHORT] * 5)):
        history.scrape("a", NOW + at, [OLD] * 50 + served, born=NOW - 90_000)
    with listening(history.answer) as server:
        workload = ask_fleet([], server.url, None, "1h").workload(0)
    assert len(workload) == 5
    assert [note.fields for note in workload.notes if note.code == "requests_before_window"] == [
        {"count": 50}
    ]


def test_the_rate_and_its_peak_reach_a_stored_workload(tmp_path):
    history, count = History(), 0
    for minute in range(21):
        history.scrape("a", NOW - 1200 + 60 * minute, [SHORT] * count, born=NOW - 1200)
        count += 600 if minute == 10 else 60
    with listening(history.answer) as server:
        workload = ask_fleet([], server.url, None, None).workload(0)
    (tmp_path / "stored.npz").write_bytes(workload_bytes(workload))
    summary = summarize(read_stored_workload(tmp_path / "stored.npz"))
    assert summary == summarize(workload)
    assert (summary.requests_per_second, summary.peak_requests_per_second) == pytest.approx((1740 / 1200, 10))


def test_only_a_rise_of_the_rate_asks_for_spares():
    def factor(*rates):
        return burst_factor_of_rates(RateHistory(10, np.repeat(rates, 90) * 10.0), 300)

    assert factor(100, 300) == pytest.approx(2, abs=0.06) and factor(300, 100) == 1


def test_pages_shrink_until_prometheus_takes_them():
    history, requests = restarting_fleet()

    def answer(request):
        if "%5B" in request.path and int(request.path.split("%5B")[-1].split("s")[0]) > 1000:
            return 422, {"status": "error", "error": "query processing would load too many samples"}
        return history.answer(request)

    with listening(answer) as server:
        assert_traffic(
            autotune("workload", "--json", "--prometheus", server.url, "--since=1h").json, requests
        )


def test_one_model_of_several_is_chosen():
    history, _ = restarting_fleet()
    history.scrape("c", NOW - 5, [OLD] * 3, model="Qwen/Qwen3-32B")
    with listening(history.answer) as watcher, vllm() as server:
        assert "Qwen/Qwen3-32B at c" in autotune("workload", "--prometheus", watcher.url).stderr
        assert len(resolve(Options(prometheus=watcher.url, model="Qwen/Qwen3-32B")).workload) == 3
        both = resolve(Options(prometheus=watcher.url, since="1h", server=[server.url]))
    assert (len(both.workload), both.kv_blocks, both.candidate.settings.engine) == (103, 5600, "plugin-0.24")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--selector", "job=none"), 'with {job="none"} in the last 7d'),
        (("--selector", 'a="b"} or {c'), "is not a list of labels"),
        (("--since", "soon"), "is not a duration"),
        (("--since", "999w"), "out of range"),
    ],
)
def test_a_bad_window_is_named(flags, words):
    with listening(History().answer) as server:
        assert words in autotune("workload", "--prometheus", server.url, *flags).stderr
    assert "Give --prometheus" in autotune("workload", *flags).stderr


@pytest.mark.slow
def test_a_real_prometheus_gives_more_than_its_limit_of_points_and_plan_takes_the_rate(tmp_path, monkeypatch):
    history, shift, scrapes = History(), int(time.time()) - NOW, 12_000
    for index in range(scrapes):  # a restart after each 1,000; the last minute is five times as busy
        count = index % 1000 + 4 * max(index - scrapes + 5, 0)
        history.scrape("a:8000", NOW - 15 * (scrapes - index), [SHORT] * count, born=None)
    monkeypatch.chdir(tmp_path)
    with prometheus(tmp_path, "--query.max-samples=2000", history=history.open_metrics(shift)) as watcher:
        source = ("--prometheus", watcher.endpoint.url)
        summary = autotune("workload", "--json", *source).json
        assert autotune("sweep", *source, "--mode=predict", "--strategies=file", "--study=s").code == 0
    assert_traffic(summary, [SHORT] * (12 * 999 + 16))
    assert summary["requests_per_second"] == pytest.approx(1 / 15, rel=0.005)
    assert summary["peak_requests_per_second"] == pytest.approx(5 / 15, rel=0.02)
    assert "# GUESSED:" in autotune("export", "s").stdout
    plan = autotune("plan", "s", "--json")
    assert plan.json["request_rate"] == summary["requests_per_second"]
    assert "busiest minute" in plan.stdout and "Spares are unknown" not in plan.stdout
