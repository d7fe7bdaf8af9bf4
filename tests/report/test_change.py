"""The diff and the presets in the page, and that its commands do what it says."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.presets.render import FORMATS
from autotune.report.html import render_report
from autotune.study.store import load_study
from tests.report.page import disagreements, parse
from tests.support import autotune

pytestmark = pytest.mark.slow

SECRET = "sk-planted-0123456789"
SCRIPT = f"""#!/bin/bash
export VLLM_SKIP_WARMUP=true
vllm serve Qwen/Qwen3.5-27B --max-model-len 131072 --max-num-seqs 8 --api-key {SECRET}
"""


@pytest.fixture(scope="module")
def hybrid(sweep):
    flags = ("--input-len", 3000, "--output-len", 100, "--batch-size", 8, "--strategies", "file")
    prepare = lambda folder: (folder / "serve.sh").write_text(SCRIPT)  # noqa: E731
    return sweep("hybrid", "--env-file", "serve.sh", *flags, prepare=prepare)[0]


@pytest.fixture
def study(hybrid, tmp_path, monkeypatch):
    """With a deployment file of its own, which a test may change."""
    monkeypatch.chdir(tmp_path)
    Path("serve.sh").write_text(SCRIPT)
    study = load_study(hybrid)
    return replace(study, spec=study.spec.but(deployment_path=str(tmp_path / "serve.sh")))


def offers(study):
    pick = parse(render_report(study)).of_class("pick")[0]
    return {offer.attributes["data-form"]: offer for offer in pick.of_class("offer")}


def files_of(offer):
    return {next(f.all("b")).text: next(f.all("pre")).raw_text + "\n" for f in offer.of_class("file")}


def run(command, *more):
    ran = autotune(*shlex.split(command.raw_text)[1:], *more)
    assert ran.code == 0, ran.stderr
    return ran


def test_the_diff_is_the_one_that_its_command_makes_and_holds_no_secret(study):
    assert SECRET not in render_report(study)
    offer = offers(study)["diff"]
    (diff,) = files_of(offer).values()
    assert "-export VLLM_SKIP_WARMUP=true" in diff
    assert run(offer.of_class("command")[0]).stdout == diff
    assert "already runs this pick" in offers(study)["diff"].text


def test_a_file_that_changed_or_is_gone_is_said_to_be_so(study):
    Path("serve.sh").write_text(SCRIPT.replace("131072", "4096"))
    assert "is not the server that was studied" in offers(study)["diff"].text
    Path("serve.sh").unlink()
    assert "is no longer there" in offers(study)["diff"].text


def test_every_format_is_offered_as_its_export_command_writes_it(study):
    offered = offers(study)
    assert set(offered) == {"diff", *FORMATS}
    assert files_of(offered["json"]) == {"preset.json": autotune("export", study.path, "--json").stdout}
    for form in set(FORMATS) - {"json"}:  # written to a folder, that one names its bucket file
        run(list(offered[form].all("code"))[-1])
        for name, text in files_of(offered[form]).items():
            written = Path("preset", name).read_text()
            assert text == written.replace(str(Path("preset").resolve()), "/opt/autotune"), form


@pytest.mark.parametrize("form", ["shell", "env", "buckets"])
def test_a_download_starts_the_server_by_the_command_beside_it(study, tmp_path, form):
    offer = offers(study)[form]
    for name, text in files_of(offer).items():
        Path(name).write_text(text.replace("/opt/autotune", str(tmp_path)))
    Path("vllm").write_text('#!/bin/sh\necho "$@"; cat "$VLLM_BUCKETING_FROM_FILE"\n')
    Path("vllm").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path), "VLLM_API_KEY": "key"}
    command = ["bash", "-c", offer.of_class("command")[0].raw_text]
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("serve Qwen/Qwen3.5-27B")
    assert str(tuple(study.config("recommended").candidate.bucket_list[0])) in printed


@pytest.mark.parametrize("swept", ["hybrid", "predicted", "batch_timed", "all_failed"])
def test_no_figure_has_two_values_in_the_report_of_a_real_sweep(request, swept):
    assert disagreements(parse((request.getfixturevalue(swept) / "report.html").read_text())) == {}
