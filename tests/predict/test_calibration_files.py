"""`--calibrate` with logs, benchmark results and saved calibrations."""

import gzip
import json

import pytest

from autotune.core.formats import StoredFormat
from autotune.predict.calibration import files
from tests.predict.setups import LLAMA_70B, SERVED, SHAPE, candidate_for, predict, predictor_for
from tests.predict.starts import log_of
from tests.standin.truth import Truth
from tests.support import SHARED, needs_shared


@pytest.fixture(scope="module")
def truth():
    predictor = predictor_for()
    return Truth(predictor.model, predictor.workload)


@pytest.fixture
def log(tmp_path, truth):
    """A start that is three times as slow as the stand-in's usual one."""
    path = tmp_path / "server.log"
    path.write_text(log_of(truth, candidate_for(), slowness=3), encoding="utf-8")
    return path


@pytest.fixture
def saved(tmp_path, log):
    path = tmp_path / "calibration.json"
    assert predict(*SHAPE, "--calibrate", log, "--save-calibration", path).code == 0
    return path


def calibrated(path, *args):
    return predict(*SHAPE, "--calibrate", path, "--json", *args)


def written(folder, document):
    path = folder / "result.json"
    path.write_text(json.dumps(document))
    return path


def test_one_log_teaches_warmup_memory_and_cache_but_not_speed(log, truth):
    ran, plain = calibrated(log), predict(*SHAPE, "--json").json
    assert "warm-up, KV cache size, graph memory" in ran.stderr
    assert ran.json["warmup_seconds"] == pytest.approx(3 * truth.warmup_seconds(candidate_for()), rel=0.02)
    assert ran.json["graph_memory_gib"] == pytest.approx(truth.graph_memory_gib(candidate_for()), rel=0.02)
    assert ran.json["kv_blocks"] == pytest.approx(truth.launch(candidate_for()).kv_blocks, abs=2)
    assert ran.json["output_tokens_per_second"] == pytest.approx(plain["output_tokens_per_second"])
    assert (ran.json["source"], ran.json["caveats"]) == ("predicted", [])


def test_a_log_of_other_buckets_carries_over(log, truth):
    other = candidate_for(env={"VLLM_BUCKETING_STRATEGY": "lin"})
    result = calibrated(log, "--env", "VLLM_BUCKETING_STRATEGY=lin").json
    assert result["warmup_seconds"] == pytest.approx(3 * truth.warmup_seconds(other), rel=0.1)


@pytest.mark.parametrize("save", [gzip.compress, lambda data: data.decode().encode("utf-16")])
def test_a_log_reads_alike_however_it_was_saved(log, save):
    clean = calibrated(log).json
    log.write_bytes(save(log.read_bytes()))
    assert calibrated(log).json == clean


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--device", "gaudi2"), "device gaudi3, not gaudi2"),
        (("--model", "Qwen/Qwen3-32B"), "GiB of weights a card"),
        (("--model", LLAMA_70B, "-tp", 4), "GiB of weights a card"),
    ],
)
def test_a_log_of_another_setup_is_refused_aloud(log, args, words):
    ran = calibrated(log, *args)
    assert "Not calibrated" in ran.stderr
    assert words in ran.stderr
    assert ran.json == predict(*SHAPE, "--json", *args).json


def test_a_nameless_excerpt_with_an_impossible_cache_is_refused(tmp_path):
    excerpt = tmp_path / "excerpt.log"
    excerpt.write_text("INFO 01-02 03:04:05 executor_base.py:96] # HPU blocks: 20000, # CPU blocks: 0\n")
    assert "its KV cache does not suit" in calibrated(excerpt, "--engine", "fork-1.21").stderr


def test_a_saved_calibration_gives_what_its_log_gave(log, saved):
    assert calibrated(saved).json == calibrated(log).json == calibrated(saved.parent).json


def test_a_calibration_of_an_older_format_is_migrated(saved, monkeypatch):
    def count_more(document):
        return document | {"fits": {group: fit | {"starts": 7} for group, fit in document["fits"].items()}}

    monkeypatch.setattr(files, "FORMAT", StoredFormat((dict, count_more)))
    calibration = files.parse_calibration(saved, json.loads(saved.read_text()))
    assert (calibration.version, calibration.fits["warmup"].starts) == (3, 7)


def test_a_saved_calibration_keeps_to_its_scope(saved, tmp_path):
    ran = calibrated(saved, "--env", "PT_HPU_LAZY_MODE=1")
    assert "it is for mode compiled, not lazy" in ran.stderr
    assert any("Warm-up is uncalibrated" in caveat for caveat in ran.json["caveats"])
    assert calibrated(saved, "--device", "gaudi2", "--save-calibration", tmp_path / "no.json").code == 2


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda document: document.update(version=99), "has format 99"),
        (lambda document: document.update(scope=None), "damaged"),
        (lambda document: document["fits"]["warmup"].update(covariance=[]), "damaged"),
        (lambda document: document["fits"]["warmup"]["factors"].update(sampler=-1), "damaged"),
    ],
)
def test_a_damaged_calibration_is_refused(saved, damage, words):
    document = json.loads(saved.read_text())
    damage(document)
    ran = calibrated(written(saved.parent, document))
    assert (ran.code, words in ran.stderr) == (2, True)


@pytest.mark.parametrize(
    ("result", "args"),
    [
        (SERVED, ("--concurrency", 16)),
        ({key: str(value) for key, value in SERVED.items()}, ("--concurrency", 16)),
        ({"avg_latency": 4.0, "latencies": [7.904, 2.048, 2.048]}, ()),  # the first iteration hides a compile
        ({"num_requests": 16, "requests_per_second": 500 / 64, "tokens_per_second": 500 / 64 * 576}, ()),
    ],
    ids=["serve", "serve-as-text", "latency", "throughput"],
)
def test_a_benchmark_result_teaches_speed(tmp_path, result, args):
    assert predict(*SHAPE, "--json", *args).json["output_tokens_per_second"] > 900
    ran = calibrated(written(tmp_path, result), *args)
    assert ran.json["output_tokens_per_second"] == pytest.approx(500, rel=0.05)


def test_a_benchmark_result_refines_a_saved_calibration(saved, tmp_path):
    both = calibrated(saved, "--calibrate", written(tmp_path, SERVED), "--concurrency", 16).json
    assert both["warmup_seconds"] == calibrated(saved).json["warmup_seconds"]
    assert both["output_tokens_per_second"] == pytest.approx(500, rel=0.05)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"completed": 60}, "4 of its requests failed"),
        ({"model_id": LLAMA_70B}, f"it is for the model {LLAMA_70B}"),
        ({"output_throughput": None}, "no output_throughput"),
        ({"total_input_tokens": 64 * 9000}, "--max-model-len"),
    ],
)
def test_an_unusable_benchmark_result_teaches_nothing(tmp_path, change, words):
    ran = calibrated(written(tmp_path, SERVED | change))
    assert words in ran.stderr
    assert ran.json == predict(*SHAPE, "--json").json


@pytest.mark.parametrize(
    ("name", "text"), [("a.log", ""), ("a.log", "hello\n"), ("a.json", '{"a": '), ("a.json", "{}")]
)
def test_a_file_with_nothing_to_learn_is_an_error(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    ran = calibrated(tmp_path / name)
    assert (ran.code, name in ran.stderr) == (2, True)


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "args", "seconds", "gib"),
    [
        ("01-*.log", ("--engine", "fork-1.17"), 49, 14.19),
        ("02-*.log", ("--engine", "fork-1.18", "--max-model-len", 131072), 32, 0.09),
    ],
)
def test_a_published_log_is_reproduced_from_itself(pattern, args, seconds, gib):
    log = next((SHARED / "logs").glob(pattern))
    result = calibrated(log, "--from-log", log, "--device", "gaudi2", "--max-num-seqs", 4, *args).json
    assert result["warmup_seconds"] == pytest.approx(seconds, rel=0.05)
    assert result["graph_memory_gib"] == pytest.approx(gib, rel=0.1)
