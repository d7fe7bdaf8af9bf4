from dataclasses import replace

import pytest

from autotune import __version__
from autotune.core.messages.check import Check
from autotune.core.messages.finding import Finding
from autotune.core.outcome import Verification
from autotune.engine.bucketing.bucket_file import parse_bucket_file
from autotune.engine.bucketing.plan import plan_buckets
from autotune.inputs.files.env_file import parse_env
from autotune.presets.recipe_cache import config_key
from autotune.presets.render import FORMATS, render_preset, write_preset
from autotune.study.store import save_verification
from tests.presets.studies import HOSTILE, KV_BLOCKS, make_study, save
from tests.support import LLAMA_8B, autotune


@pytest.fixture
def folder(tmp_path):
    return save(make_study(), tmp_path / "study")


def header(text):
    return " ".join(word for line in text.splitlines() if line.startswith("#") for word in line[1:].split())


@pytest.mark.parametrize("form", ["env", "docker"])
def test_a_form_that_cannot_carry_its_bucket_file_is_not_printed(folder, form):
    ran = autotune("export", folder, "--format", form)
    assert (ran.code, ran.stdout) == (2, "")
    assert "--output" in ran.stderr and "--pick ranges" in ran.stderr
    assert autotune("export", folder, "--format", form, "--pick", "ranges").code == 0


def test_an_env_bundle_names_its_bucket_file_by_absolute_path(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = autotune("export", folder, "--format", "env", "--output", "out", "--json").json["files"]
    assert files == [str(tmp_path / "out/preset.env"), str(tmp_path / "out/buckets.txt")]
    assert parse_env((tmp_path / "out/preset.env").read_text())["VLLM_BUCKETING_FROM_FILE"] == files[1]


def test_with_json_stdout_is_one_object(folder):
    assert autotune("export", folder, "--json").json["source"] == "predicted"
    assert "autotune_serve" in autotune("export", folder, "--format", "shell", "--json").json["preset"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pick", "best"], "Choose one of"),
        (["--format", "toml"], "Use one of"),
        (["--name", "My App"], "lower-case"),
        (["--image", "a; b"], "not an image"),
        (["--output", __file__], "is a file"),
    ],
)
def test_bad_usage_ends_in_one_message(folder, flags, message):
    ran = autotune("export", folder, *flags)
    assert (ran.code, ran.stdout) == (2, "")
    assert message in ran.stderr


def test_any_picks_buckets_print_as_a_bucket_file_whatever_the_names_hold():
    study = make_study(model=HOSTILE, workload=HOSTILE)
    plan = plan_buckets(study.config("ranges").candidate, KV_BLOCKS)
    text = render_preset(study, "ranges", "buckets")
    assert parse_bucket_file(text, "plugin-0.26") == tuple(sorted(plan.prompt + plan.decode))
    assert text.isascii()


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "json"])
def test_the_header_says_what_the_preset_holds_for(form):
    text = header(render_preset(make_study(), "ranges", form))
    for fact in (
        LLAMA_8B,
        "plugin-0.26 on gaudi3",
        "trace.csv",
        "predicted: 4,321",
        "not run",
        "8192 blocks",
    ):
        assert fact in text


def test_each_figure_keeps_its_own_source():
    figures = {"source": "cpu", "sources": {"output_tokens_per_second": "predicted"}}
    text = header(render_preset(make_study(figures=figures), "ranges", "env"))
    assert "predicted: 4,321 output tokens/s; on a CPU, not a Gaudi: warm-up" in text
    assert "measured" not in text


@pytest.mark.parametrize(("passed", "words"), [(True, "passed all 1 checks"), (False, "FAILED")])
def test_the_outcome_of_verify_is_in_its_own_picks_header(folder, passed, words):
    check = Check(name="tokens", status="passed" if passed else "failed", detail="slot 3 differs")
    pick = make_study().config("recommended").candidate
    save_verification(
        folder,
        Verification(
            candidate_id=pick.id, source="measured", passed=passed, checks=(check,), date="2026-01-01"
        ),
    )
    ran = autotune("export", folder)
    assert words in header(ran.stdout)
    assert ("Do not deploy" in ran.stderr) != passed
    assert words not in autotune("export", folder, "--pick", "ranges").stdout


@pytest.mark.parametrize(
    ("statuses", "words"),
    [
        (("passed", "passed"), "passed all 2 checks"),
        (("passed", "skipped", "skipped"), "passed 1 of 3 checks; skipped: b, c"),
        (("skipped", "warned"), "passed 0 of 2 checks; warned: b; skipped: a"),
    ],
)
def test_only_checks_that_ran_and_found_nothing_count_as_passed(statuses, words):
    study = make_study()
    checks = [
        Check(name=name, status=status, detail="") for name, status in zip("abc", statuses, strict=False)
    ]
    pick = study.config("recommended").candidate
    found = Verification(candidate_id=pick.id, source="measured", passed=True, checks=checks, date="2026")
    study = replace(study, verifications=(found,))
    assert f"Verify: {words} (on a card" in header(render_preset(study, "recommended", "shell"))
    assert f"Verify: {words} (on a card" in render_preset(study, "recommended", "json")


@pytest.mark.parametrize("form", [form for form in FORMATS if form != "json"])
def test_the_release_and_the_device_are_fields_under_the_title(form):
    text = render_preset(make_study(device="gaudi2"), "ranges", form)
    assert f"(autotune {__version__})\n# engine=plugin-0.26 device=gaudi2\n" in text


def test_an_unsafe_baseline_is_marked_and_one_that_cannot_start_is_refused(tmp_path):
    study = make_study()
    gap = Finding(code="gap", severity="error", message="Long prompts compile.")
    unsafe = replace(study, outcome=study.outcome.but(baseline=study.outcome.baseline.but(unsafe=(gap,))))
    assert "UNSAFE: Long prompts compile." in header(render_preset(unsafe, "baseline", "env"))
    failed = save(make_study(figures={"status": "out_of_memory"}), tmp_path)
    ran = autotune("export", failed, "--pick", "baseline")
    assert (ran.code, ran.stdout) == (2, "")
    assert "out_of_memory" in ran.stderr


def test_configs_share_a_recipe_cache_only_if_they_compile_the_same_graphs():
    listed = make_study().config("recommended").candidate
    others = (
        listed.but(bucket_list=listed.bucket_list[1:]),
        listed.but(env=listed.env | {"PT_HPU_LAZY_MODE": "1"}),
        listed.but(settings=listed.settings.but(tensor_parallel_size=2)),
    )
    assert len({config_key(candidate) for candidate in (listed, *others)}) == 4
    assert config_key(listed.but(settings=listed.settings.but(kv_blocks=99))) == config_key(listed)


def test_old_forks_get_lazy_collectives_with_several_cards():
    for cards, value in ((1, None), (2, "true")):
        text = render_preset(make_study("fork-1.18", tensor_parallel_size=cards), "ranges", "env")
        assert parse_env(text).get("PT_HPU_ENABLE_LAZY_COLLECTIVES") == value


@pytest.mark.parametrize("form", FORMATS)
def test_no_secret_reaches_a_preset(tmp_path, form):
    study = make_study(env={"HF_TOKEN": "swordfish"}, extra_args=("--api-key", "swordfish"))
    assert not any(
        "swordfish" in file.read_text() for file in write_preset(study, "recommended", form, tmp_path)
    )
