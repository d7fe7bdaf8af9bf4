"""Whole trials on the stand-in card."""

from pathlib import Path

import pytest

from autotune.core.errors import InputError
from autotune.core.traffic import Load, TrialLoad
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.releases import RELEASES
from tests.measure.support import LINEAR, candidate, codes, requests, trial
from tests.standin.rig import Fault

LOADS = (Load(), Load(kind="concurrency", value=2), Load(kind="rate", value=50), Load(kind="trace"))
SERVE = {"benchmark": "serve", "trial_loads": [TrialLoad(Load(), requests())]}
FEW_DECODES = LINEAR | {"VLLM_DECODE_BS_BUCKET_MAX": "2"}


def test_a_latency_trial_runs_the_candidate_and_nothing_inherited(host, tmp_path, monkeypatch):
    rig, config, phases = host(cards=2, busy=(0,)), candidate(env=LINEAR), []
    monkeypatch.setenv("VLLM_SKIP_WARMUP", "true")
    monkeypatch.setenv("VLLM_EXPONENTIAL_BUCKETING", "true")
    run = trial(tmp_path, config, on_phase=lambda number, phase: phases.append(phase))
    result, (start,) = run.result, rig.starts()

    assert (result.status, result.source, codes(result)) == ("ok", "measured", ["repeated_prompts"])
    plan = plan_buckets(config, result.kv_blocks)
    assert (result.bucket_lists.prompt, result.bucket_lists.decode) == (plan.prompt, plan.decode)
    assert result.warmup_seconds > 0 and result.graph_memory_gib > 0 and result.unwarmed_shapes == 0
    _, *later = result.loads[0].iteration_seconds
    assert result.output_tokens_per_second == pytest.approx(4 * 8 * len(later) / sum(later))
    assert start.argv[start.argv.index("--num-iters-warmup") + 1] == "0"
    assert start.argv[start.argv.index("--max-num-batched-tokens") + 1] == "2048"
    assert (run.cards, start.cards, run.shared_host, run.attempts) == ((1,), [1], False, 1)
    assert "Warmup finished" in (tmp_path / "trials/0/engine.log").read_text()
    assert not Path(start.env["PT_HPU_RECIPE_CACHE_CONFIG"].split(",")[0]).parent.exists()
    assert "starting" in phases


def test_a_serve_trial_measures_every_load_from_one_start(host, tmp_path, monkeypatch):
    rig = host()
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    config = candidate(extra_args=("--host", "0.0.0.0", "--port=8000", "--served-model-name", "ours"))
    trial_loads = [TrialLoad(load, requests()) for load in LOADS]
    result = trial(tmp_path, config, benchmark="serve", trial_loads=trial_loads, stress=True).result

    assert (result.status, result.stressed, result.findings) == ("ok", True, ())
    assert [point.load for point in result.loads] == list(LOADS)
    assert all(
        point.requests == 12 and point.ttft_ms.p50 > 0 and point.stall_seconds == 0 for point in result.loads
    )
    assert result.output_tokens_per_second == result.loads[0].output_tokens_per_second
    (start,) = rig.starts()
    assert "127.0.0.1" in start.argv and not {"0.0.0.0", "--port=8000"} & set(start.argv)


def test_a_compile_in_the_first_iteration_is_reported_and_kept_out_of_throughput(host, tmp_path):
    host()
    result = trial(tmp_path, candidate(env=FEW_DECODES)).result
    first, *later = result.loads[0].iteration_seconds
    assert result.unwarmed_shapes >= 1 and "compiled_under_load" in codes(result)
    assert result.loads[0].stall_seconds == pytest.approx(first - sum(later) / len(later))
    assert result.output_tokens_per_second > 2 * 32 / first


def test_secrets_that_the_engine_echoes_reach_no_file_and_no_result(host, tmp_path, monkeypatch):
    rig = host(echo_secrets=True)
    monkeypatch.setenv("HF_TOKEN", "an-inherited-token")
    run = trial(tmp_path, secrets={"VLLM_API_KEY": "a-given-key"}, **SERVE)
    assert run.result.ok
    assert rig.starts()[0].env["HF_TOKEN"] == "an-inherited-token"
    written = "".join(path.read_text() for path in (tmp_path / "trials").rglob("*") if path.is_file())
    assert written.count("[redacted]") >= 2
    assert not any(secret in written + repr(run) for secret in ("an-inherited-token", "a-given-key"))


def test_measuring_without_a_card_or_an_engine_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="--mode predict or --device cpu"):
        trial(tmp_path)
    with pytest.raises(InputError, match="no `vllm` on PATH"):
        trial(tmp_path, candidate(device="cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["latency", "serve"])
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("out_of_memory", "out_of_memory"),
        ("out_of_memory_under_load", "out_of_memory"),
        ("kv_cache_too_small", "kv_cache_too_small"),
        ("hang", "hang"),
        ("hang_under_load", "hang"),
        ("crash", "crash"),
        ("crash_under_load", "crash"),
        ("device_unavailable", "device_unavailable"),
        ("cpu_fallback", "cpu_fallback"),
        ("drop_env", "not_applied"),
    ],
)
def test_each_fault_gets_its_kind_and_no_score(host, tmp_path, benchmark, fault, status):
    rig = host(faults=[Fault(fault)])
    options = SERVE if benchmark == "serve" else {}
    run = trial(
        tmp_path, candidate(env=LINEAR), stall_timeout_seconds=1.5 if status == "hang" else 60, **options
    )
    assert (run.result.status, run.attempts, len(rig.starts())) == (status, 1, 1)
    assert run.result.error and run.result.output_tokens_per_second is None
    assert (tmp_path / "trials/0/engine.log").stat().st_size


@pytest.mark.slow
def test_rejected_requests_fail_the_trial(host, tmp_path):
    host(faults=[Fault("reject_requests")])
    result = trial(tmp_path, **SERVE).result
    assert result.status == "bad_output" and "HTTP 400" in result.error


@pytest.mark.slow
def test_a_silent_engine_that_is_busy_is_not_hung(host, tmp_path):
    host(faults=[Fault("silent_busy", seconds=5)])
    run = trial(tmp_path, stall_timeout_seconds=1.5)
    assert (run.result.status, run.attempts) == ("ok", 1) and run.result.startup_seconds > 5


@pytest.mark.slow
def test_further_starts_stay_within_those_that_are_left(host, tmp_path):
    rig = host()
    run = trial(tmp_path, max_attempts=1, stress=True, warm_restart=True)
    assert (run.attempts, len(rig.starts()), run.result.stressed) == (1, 1, False)
    assert run.result.ok and "no_warm_restart" in codes(run.result)


@pytest.mark.slow
def test_stalls_belong_to_the_load_that_met_them(host, tmp_path):
    host(time_scale=0.1)
    loads = (Load(kind="concurrency", value=1), Load(), Load())
    result = trial(
        tmp_path,
        candidate(env=FEW_DECODES),
        benchmark="serve",
        trial_loads=[TrialLoad(load, requests()) for load in loads],
    ).result
    alone, full, again = result.loads
    assert (alone.unwarmed_shapes, alone.stall_seconds) == (0, 0)
    assert full.unwarmed_shapes > again.unwarmed_shapes and full.stall_seconds > again.stall_seconds
    assert result.unwarmed_shapes == full.unwarmed_shapes + again.unwarmed_shapes


@pytest.mark.slow
def test_each_trial_starts_cold_and_a_warm_restart_reuses_its_cache(host, tmp_path):
    rig = host(release_seconds=0.5)
    run = trial(tmp_path, warm_restart=True, stress=True)
    trial(tmp_path, warm_restart=False)
    cold, stress, warm, other = (start.env["PT_HPU_RECIPE_CACHE_CONFIG"] for start in rig.starts())
    assert cold == stress == warm != other
    assert (run.attempts, run.result.stressed, rig.clashes()) == (3, True, [])
    assert run.result.warm_restart_seconds > 0


@pytest.mark.slow
def test_a_cpu_run_is_labelled_and_needs_no_bucket_lines(host, tmp_path):
    host(device="cpu")
    result = trial(tmp_path, candidate(env=LINEAR, device="cpu")).result
    assert (result.status, result.source, result.loads[0].source) == ("ok", "cpu", "cpu")
    assert (result.buckets, result.graph_memory_gib, result.unwarmed_shapes) == (None, None, None)


@pytest.mark.slow
def test_a_bucket_list_reaches_the_engine_as_a_file(host, tmp_path):
    host()
    buckets = ((1, 1024, 0), (1, 1024, 8), (8, 1, 64))
    result = trial(tmp_path, candidate(bucket_list=buckets), **SERVE).result
    assert (result.status, result.buckets) == ("ok", 3) and "buckets_differ" not in codes(result)


@pytest.mark.slow
@pytest.mark.parametrize("engine", RELEASES)
def test_every_release_takes_its_latency_command(host, tmp_path, engine):
    rig = host(engine=engine)
    script = None if RELEASES[engine].bench_command else rig.benchmark_script
    config = candidate(engine, max_num_seqs=None, extra_args=("--enable-auto-tool-choice", "--port", "1"))
    result = trial(tmp_path, config, benchmark_script=script).result
    assert result.status == "ok", result.error
    assert "buckets_differ" not in codes(result) and result.buckets and result.kv_blocks


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fork-1.17", "fork-1.20", "fork-1.22", "plugin-0.11"])
def test_older_releases_serve_under_a_given_python(host, tmp_path, engine):
    rig = host(engine=engine)
    Path(rig.vllm).unlink()
    result = trial(tmp_path, candidate(engine), engine_python=rig.python, stress=True, **SERVE).result
    assert result.status == "ok", result.error
