"""`buckets --strict` and `predict --strict` as a team's gate."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from autotune.core.messages.finding_kinds import KIND_OF
from autotune.preflight.sources import SETTINGS_BEHIND
from tests.support import LLAMA_8B, ROOT, autotune

SAFE = f"""\
export VLLM_BUCKETING_STRATEGY=lin
vllm serve {LLAMA_8B} \\
  --max-model-len 1024 \\
  --max-num-seqs 4
"""
SKIPS = "# no warm-up\nexport VLLM_SKIP_WARMUP=true\n" + SAFE
ENGINE = ("--engine", "plugin-0.26")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"safe": SAFE, "skips": SKIPS, "worse": SKIPS.rstrip() + " \\\n  -pp 2\n"}.items():
        Path(f"{name}.sh").write_text(text)


def gate(*args):
    return autotune("buckets", "--strict", *ENGINE, *args)


def errors(report):
    return {
        f["code"]: (f["file"], f["line"], f["waived"]) for f in report["findings"] if f["severity"] == "error"
    }


def test_a_finding_names_its_file_and_line():
    assert errors(gate("--env-file", "skips.sh", "--json").json) == {"warmup_skipped": ("skips.sh", 2, None)}
    assert "skips.sh:2: error [warmup_skipped]" in gate("skips.sh").stdout


def test_allow_passes_one_finding_and_the_config_stays_unsafe():
    ran = gate("skips.sh", "--allow", "warmup_skipped", "--json")
    assert (ran.code, ran.json["passed"], ran.json["safe"]) == (0, True, False)
    assert gate("worse.sh", "--allow", "warmup_skipped").code == 1


def test_a_misspelt_waiver_is_refused():
    ran = gate("skips.sh", "--allow", "warmup_skiped")
    assert ran.code == 2
    assert "warmup_skipped" in ran.stderr


def test_against_fails_only_on_new_errors():
    assert gate("skips.sh", "--against", "worse.sh").code == 0
    ran = gate("worse.sh", "--against", "skips.sh", "--json")
    assert ran.code == 1
    assert errors(ran.json) == {
        "warmup_skipped": ("worse.sh", 2, "against"),
        "pipeline_parallel_unsupported": ("worse.sh", 7, None),
    }


def test_each_of_several_files_is_checked_even_after_an_unreadable_one():
    ran = gate("--env-file", "skips.sh", "--env-file", "safe.sh", "--json")
    assert (ran.code, [report["passed"] for report in ran.json["files"]]) == (1, [False, True])
    ran = gate("missing.sh", "safe.sh")
    assert ran.code == 2
    assert "1 of 2 configs passed" in ran.stdout


@pytest.mark.parametrize("command", [["buckets"], ["predict", "--input-len", "9", "--output-len", "2"]])
def test_each_setting_shows_its_source_and_faults_stand_before_the_figures(command):
    args = (*command, *ENGINE, "--env-file", "safe.sh")
    sources = {
        s["name"]: (s["value"], s["source"], s["line"]) for s in autotune(*args, "--json").json["settings"]
    }
    assert sources["max_num_seqs"] == (4, "file", 4)
    assert sources["VLLM_BUCKETING_STRATEGY"] == ("lin", "file", 1)
    assert sources["engine"] == ("plugin-0.26", "flag", None)
    assert sources["max_num_batched_tokens"] == (2048, "default", None)
    text = autotune(*args).stdout
    assert re.search(r"max-num-seqs 4 +safe.sh:4", text)
    assert text.index("shared_prefix_leaks") < text.lower().index("warm-up")


def test_every_server_of_a_file_is_checked_and_a_new_one_inherits_no_waiver():
    def compose(name, **skips):
        command = ["--model", LLAMA_8B, "--max-model-len", "1024", "--max-num-seqs", "4"]
        lin = {"VLLM_BUCKETING_STRATEGY": "lin"}
        services = {
            service: {
                "image": "opea/vllm-gaudi",
                "command": list(command),
                "environment": lin | {"VLLM_SKIP_WARMUP": skip},
            }
            for service, skip in skips.items()
        }
        Path(name).write_text(yaml.safe_dump({"services": services}))

    compose("old.yaml", chat="true", code="false")
    compose("new.yaml", chat="true", code="false", extra="true")
    Path("redis.yaml").write_text("services:\n  cache:\n    image: redis\n")
    ran = gate("--all-servers", "--json", "new.yaml", "redis.yaml", "--against", "old.yaml")
    assert {each["server"]: each["passed"] for each in ran.json["files"]} == {
        "chat": True,
        "code": True,
        "extra": False,
    }
    assert (ran.code, ran.json["skipped"]) == (1, ["redis.yaml"])


def test_only_real_findings_are_traced_to_settings():
    assert SETTINGS_BEHIND.keys() <= KIND_OF.keys()


def test_the_hook_runs_as_pre_commit_calls_it():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = shlex.split(hook["entry"])[1:]
    assert (autotune(*command, "safe.sh").code, autotune(*command, "safe.sh", "skips.sh").code) == (0, 1)
    assert re.search(hook["files"], "deploy/vllm/values.yaml")
    assert not re.search(hook["files"], "deploy/redis.yaml")


def test_predict_strict_fails_an_unsafe_config():
    fixed = ("predict", "--strict", "--no-drift", *ENGINE, "--input-len", 9, "--output-len", 2, "--env-file")
    assert (autotune(*fixed, "safe.sh").code, autotune(*fixed, "skips.sh").code) == (0, 1)


def test_a_safe_list_that_is_slower_than_the_default_no_longer_fits():
    Path("buckets.txt").write_text("(1, 1024, 8)\n(4, 1, 32)\n")
    Path("coarse.sh").write_text("export VLLM_BUCKETING_FROM_FILE=buckets.txt\n" + SAFE)
    fixed = ("--input-len", 9, "--output-len", 2, "--batch-size", 4)
    ran = autotune("predict", "--strict", "--json", *ENGINE, *fixed, "--env-file", "coarse.sh")
    assert (ran.code, ran.json["safe"], ran.json["drift"]["fits"]) == (1, True, False)
    assert "slower on this traffic than the engine's default" in ran.json["drift"]["problems"][0]


def test_against_says_when_a_waived_error_is_not_as_it_was():
    Path("more.sh").write_text(SKIPS.replace("1024", "2048"))
    ran = gate("more.sh", "--against", "skips.sh")
    assert (ran.code, "perhaps worse: warmup_skipped" in " ".join(ran.stderr.split())) == (0, True)
    assert not any(f["changed"] for f in gate("skips.sh", "--against", "worse.sh", "--json").json["findings"])
