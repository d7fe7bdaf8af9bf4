"""`autotune verify` against the stand-in card."""

import pytest

from autotune.core.candidate import Candidate
from autotune.core.outcome import ConfigSummary, Outcome
from autotune.core.result import Result
from autotune.core.spec import BenchmarkSettings, Spec
from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.checks.plan import check_plan
from autotune.engine.coverage.configure import with_ranges
from autotune.engine.coverage.safe_ranges import covering_ranges
from autotune.engine.settings import default_settings
from autotune.study.store import create_study, load_study, save_outcome
from autotune.workload.fixed import fixed_workload
from autotune.workload.summary import summarize
from tests.standin.models import model_shape
from tests.standin.rig import Fault, install
from tests.support import LLAMA_8B, autotune

LINEAR = {"VLLM_EXPONENTIAL_BUCKETING": "false", "VLLM_PROMPT_SEQ_BUCKET_STEP": "256"}
CORRUPTING = {
    "VLLM_BUCKETING_STRATEGY": "pad",
    "VLLM_PROMPT_CTX_BUCKET_STEP": "8",
    "VLLM_PROMPT_CTX_BUCKET_PAD_MAX": "0",
}
PICK, BASELINE = (1,), (2,)  # the order of the starts


@pytest.fixture
def scene(tmp_path, monkeypatch):
    return Scene(tmp_path, monkeypatch)


class Scene:
    def __init__(self, folder, monkeypatch):
        self.folder, self.study, self.monkeypatch = folder, folder / "study", monkeypatch

    def prepare(self, *faults, pick=LINEAR, baseline=None, engine="plugin-0.26", settings=None, **options):
        self.rig = install(self.folder, engine=engine, faults=faults, **options).activate(self.monkeypatch)
        stated = {"model": LLAMA_8B, "max_model_len": 1024, "max_num_seqs": 8} | (settings or {})
        configs = [config(default_settings(engine, **stated), env) for env in (baseline or {}, pick)]
        workload = fixed_workload(128, 8, 2)
        spec = Spec(
            mode="predict",
            baseline=configs[0].candidate,
            model=model_shape(LLAMA_8B),
            workload=summarize(workload),
            launcher=BenchmarkSettings(stall_timeout_seconds=20),
        )
        create_study(self.study, spec, workload, (), ("autotune", "sweep"))
        outcome = Outcome(
            source="predicted", verdict="", baseline=configs[0], picks={"recommended": configs[1]}
        )
        save_outcome(self.study, outcome)
        return self

    def run(self, *flags):
        try:
            return autotune("verify", self.study, "--edges", 4, *flags)
        finally:
            left = self.rig.running()
            self.rig.stop_all()
            assert not left

    def verify(self, *flags):
        """The details of the failed checks, by name."""
        ran = self.run("--json", *flags)
        self.details = {check["name"]: check["detail"] for check in ran.json["checks"]}
        self.skipped = {
            c["code"]: c["fields"]["reason"] for c in ran.json["checks"] if c["status"] == "skipped"
        }
        failed = {check["name"]: check["detail"] for check in ran.json["checks"] if not check["passed"]}
        assert (ran.code, ran.json["passed"]) == ((1, False) if failed else (0, True))
        return failed

    @property
    def stored(self):
        return [verification.passed for verification in load_study(self.study).verifications]


def config(settings, env):
    candidate = Candidate(settings=settings, env=env)
    plan = plan_buckets(candidate, 5000)
    unsafe = tuple(finding for finding in check_plan(plan) if finding.severity == "error")
    result = Result(source="predicted", env=env, kv_blocks=5000)
    return ConfigSummary(
        name="config", candidate=candidate, strategy=plan.strategy, result=result, unsafe=unsafe
    )


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_healthy_engine_with_numeric_noise_passes_and_only_the_verdict_and_logs_are_written(scene):
    before = files(scene.prepare(token_noise=0.06).study)
    assert scene.verify() == {}
    assert "near-tie" in scene.details["batch_slots"]
    assert "all 8 slots" in scene.details["batch_slots"]
    assert scene.stored == [True]
    after = files(scene.study)
    assert before.items() <= after.items()
    assert sorted(path.suffix for path in after.keys() - before.keys()) == [".json", ".log", ".log"]


def test_garbage_in_the_slots_after_the_first_fails_and_is_stored(scene):
    ran = scene.prepare(Fault("garbage_slots", PICK), token_noise=0.06).run()
    assert ran.code == 1
    assert "FAIL batch_slots" in ran.stdout
    assert "FAIL text" in ran.stdout
    assert scene.stored == [False]


def test_fluent_nonsense_fails_although_the_baseline_writes_the_same(scene):
    assert set(scene.prepare(Fault("wrong_words")).verify("--edges", 1)) == {"coherence"}
    assert (scene.skipped, scene.stored) == ({"baseline": "unsound"}, [False])


@pytest.mark.slow
def test_garbage_only_in_padded_prompts_fails_at_the_edges(scene):
    failed = scene.prepare(Fault("garbage_padded", PICK)).verify()
    assert "sent alone" in failed["bucket_edges"]
    assert "garbled" in failed["text"]


@pytest.mark.slow
def test_fluent_but_wrong_answers_from_unmasked_padding_fail(scene):
    scene.prepare(pick=CORRUPTING, settings={"max_model_len": 4096})
    assert set(scene.verify()) == {"bucket_edges"}


@pytest.mark.slow
def test_garbage_in_the_last_slot_alone_is_found(scene):
    assert "batch_slots" in scene.prepare(Fault("garbage_last_slot", PICK)).verify()


@pytest.mark.slow
def test_a_shape_that_compiles_under_load_fails(scene):
    failed = scene.prepare(pick=LINEAR | {"VLLM_DECODE_BS_BUCKET_MAX": "2"}).verify()
    assert set(failed) == {"compiles"}
    assert "decode" in failed["compiles"]


def test_a_config_that_never_reaches_the_engine_gets_no_verdict(scene):
    assert "not_applied" in scene.prepare(Fault("drop_env")).verify()["engine"]
    assert scene.stored == []
    assert len(scene.rig.starts()) == 1


def test_the_baseline_alone_takes_one_start_and_its_secrets_stay_out_of_the_study(scene, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "open-sesame-1234")
    scene.prepare(baseline=LINEAR, echo_secrets=True)
    assert scene.verify("--pick", "baseline") == {}
    assert scene.skipped == {"baseline": "same_config"}
    assert [start.env["VLLM_API_KEY"] for start in scene.rig.starts()] == ["open-sesame-1234"]
    assert not any(b"sesame" in data for data in files(scene.study).values())


@pytest.mark.parametrize(
    ("flags", "host", "said"),
    [
        (("--pick", "best"), {}, "Choose one of: recommended, baseline"),
        (("--stall-timeout", "soon"), {}, "is not a duration"),
        ((), {"cards": 0}, "Copy the study's folder to a Gaudi host"),
        ((), {"device": "gaudi2"}, "The study is for gaudi3"),
    ],
)
def test_what_cannot_be_verified_is_refused_before_any_start(scene, flags, host, said):
    ran = scene.prepare(**host).run(*flags)
    assert (ran.code, scene.rig.starts()) == (2, [])
    assert said in ran.stderr


@pytest.mark.slow
class TestFurtherVerdicts:
    @pytest.mark.parametrize("engine", ["fork-1.17", "fork-1.20", "plugin-0.10", "plugin-0.26"])
    @pytest.mark.parametrize(("kind", "check"), [(None, None), ("wrong_words", "bucket_edges")])
    def test_noise_passes_and_wrong_words_fail_with_or_without_token_ids(self, scene, engine, kind, check):
        faults = [Fault(kind, PICK)] if kind else []
        pick = LINEAR | {"VLLM_PROMPT_SEQ_BUCKET_MAX": "1024"}
        failed = scene.prepare(*faults, pick=pick, engine=engine, token_noise=0.06).verify()
        assert check in failed if kind else not failed, failed

    @pytest.mark.parametrize(
        ("kind", "flaw"),
        [
            ("garbage", "garbled"),
            ("garbage_slots", "garbled"),
            ("garbage_padded", "garbled"),
            ("empty_output", "empty"),
            ("repeating_output", "repeating"),
        ],
    )
    def test_broken_text_fails_even_if_the_baseline_has_it_too(self, scene, kind, flaw):
        assert flaw in scene.prepare(Fault(kind)).verify()["text"]

    @pytest.mark.parametrize("kind", ["garbage_slots", "garbage_padded", "repeating_output", "out_of_memory"])
    def test_a_broken_baseline_is_not_held_against_the_pick(self, scene, kind):
        assert scene.prepare(Fault(kind, BASELINE)).verify() == {}
        assert scene.skipped == {"baseline": kind if kind == "out_of_memory" else "unsound"}

    def test_a_baseline_whose_padding_corrupts_is_not_started(self, scene):
        # LINEAR would miss the last chunks of this length, and so compile.
        base = Candidate(settings=default_settings("plugin-0.26", max_model_len=4096, max_num_seqs=8))
        covering = with_ranges(base, "lin", covering_ranges(plan_buckets(base, 5000))).env
        scene.prepare(pick=covering, baseline=CORRUPTING, settings={"max_model_len": 4096})
        assert scene.verify() == {} and scene.skipped == {"baseline": "corrupts_output"}
        assert len(scene.rig.starts()) == 1

    def test_a_baseline_that_crashes_leaves_the_pick_without_a_verdict(self, scene):
        assert set(scene.prepare(Fault("crash", BASELINE)).verify()) == {"baseline"}
        assert scene.stored == []

    @pytest.mark.parametrize(
        ("kind", "status", "stored"),
        [
            ("out_of_memory", "out_of_memory", [False]),
            ("out_of_memory_under_load", "out_of_memory", [False]),
            ("crash_under_load", "crash", [False]),
            ("hang_under_load", "hang", [False]),
            ("reject_requests", "bad_output", [False]),
            ("cpu_fallback", "cpu_fallback", []),
            ("device_unavailable", "device_unavailable", []),
        ],
    )
    def test_an_engine_fault_gets_its_kind(self, scene, kind, status, stored):
        assert f"as {status}." in scene.prepare(Fault(kind)).verify("--stall-timeout", "3s")["engine"]
        assert scene.stored == stored

    def test_a_listed_bucket_that_was_not_really_warmed_fails(self, scene):
        assert set(scene.prepare(Fault("cold_buckets", PICK)).verify()) == {"compiles"}

    def test_another_release_than_the_studys_fails_on_its_buckets(self, scene):
        scene.prepare(pick={"VLLM_GRAPH_RESERVED_MEM": "0.2"}).rig.configure(engine="plugin-0.17")
        assert "only computed" in scene.verify()["buckets"]

    def test_log_probabilities_never_stop_a_lazy_server_and_the_card_is_waited_for(self, scene):
        lazy = {"PT_HPU_LAZY_MODE": "1"}
        scene.prepare(pick=LINEAR | lazy, baseline=lazy, token_noise=0.06, release_seconds=1)
        assert scene.verify() == {}
        assert "near-tie" in scene.details["batch_slots"]
        assert not scene.rig.clashes()
