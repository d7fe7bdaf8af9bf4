"""`doctor`, `sweep` and `verify` as a user runs them, on real vLLM."""

import json
from pathlib import Path

import pytest

from tests.support import autotune

pytestmark = pytest.mark.slow
TRACE = "prompt_tokens,output_tokens\n" + "".join(f"{20 + 37 * n % 150},{4 + n % 5}\n" for n in range(60))
FIXED_SHAPE = ("--input-len", 40, "--output-len", 8, "--batch-size", 2)


def rehearsed(ran):
    """The sweep's JSON, once it is seen to claim nothing that only a card could show."""
    assert ran.code == 0, ran.stderr
    found = ran.json
    assert found["source"] == "cpu" and found["engine_starts"] == len(found["trials"]) == 2
    assert found["trials"][0]["env"] != found["trials"][1]["env"]
    for trial in found["trials"]:
        assert (trial["source"], trial["status"]) == ("cpu", "ok")
        assert trial["output_tokens_per_second"] > 0 and trial["startup_seconds"] > 0
        assert trial["kv_blocks"] > 0 and trial["graph_memory_gib"] is None
    assert found["picks"]["recommended"]["source"] == "cpu"
    assert "CPU" in Path(found["report"]).read_text()
    return found


def test_doctor_passes_and_names_the_real_version(vllm):
    ran = autotune("doctor", "--json", *vllm.options())
    assert (ran.code, ran.json["passed"], ran.json["device"]) == (0, True, "cpu")
    assert ran.json["versions"]["vllm"].startswith("0.27")


def test_a_latency_sweep_keeps_the_benchmarks_own_figures(vllm, tmp_path):
    study = tmp_path / "study"
    ran = autotune("sweep", "--study", study, "--trials", 2, "--json", *FIXED_SHAPE, *vllm.options())
    for trial, path in zip(rehearsed(ran)["trials"], sorted(study.glob("trials/*/engine.json")), strict=True):
        _, *later = json.loads(path.read_text())["latencies"]
        assert trial["output_tokens_per_second"] == pytest.approx(2 * 8 * len(later) / sum(later))
    assert "never on a Gaudi" in autotune("export", study).stdout.replace("\n#          ", "")


def test_a_serve_sweep_gives_a_pick_that_passes_verify(vllm, tmp_path):
    study, trace = tmp_path / "study", tmp_path / "trace.csv"
    trace.write_text(TRACE)
    flags = ("--study", study, "--workload", trace, "--trials", 2, "--load-duration", "5s", "--json")
    for trial in rehearsed(autotune("sweep", *flags, *vllm.options()))["trials"]:
        assert trial["ttft_ms"]["p50"] > 0 and trial["tpot_ms"]["p50"] > 0
    ran = autotune("verify", study, "--edges", 2, "--json")
    details = {check["name"]: check["detail"] for check in ran.json["checks"]}
    print(details)
    assert (ran.code, ran.json["passed"], ran.json["source"]) == (0, True, "cpu"), details
    statuses = {check["code"]: check["status"] for check in ran.json["checks"]}
    assert {statuses[code] for code in ("baseline", "coherence", "bucket_edges", "text")} == {"passed"}


def test_a_cache_that_is_too_small_gets_its_kind_and_no_score(vllm, tmp_path):
    options = vllm.options("--kv-cache-memory-bytes", 3_000_000, VLLM_CPU_KVCACHE_SPACE=None)
    ran = autotune("sweep", "--study", tmp_path / "study", "--trials", 1, "--json", *FIXED_SHAPE, *options)
    assert ran.code == 1, ran.stderr
    (trial,) = ran.json["trials"]
    assert (trial["status"], trial["output_tokens_per_second"]) == ("kv_cache_too_small", None)
    assert "KV cache" in trial["error"] and not ran.json["picks"]
