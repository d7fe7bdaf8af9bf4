"""A model folder, a trace and a study whose names look like code, through real commands."""

import json
import os
import shlex
import subprocess

import pytest
import yaml

from autotune.presets.render import FORMATS
from tests.report.page import parse
from tests.report.swept import HOSTILE_MODEL, HOSTILE_STUDY, HOSTILE_TRACE, INJECTED
from tests.support import autotune

pytestmark = pytest.mark.slow


@pytest.fixture
def model(hostile, monkeypatch):
    """The model's whole path, with its parent as the working directory."""
    monkeypatch.chdir(hostile.parent)
    yield str(hostile.parent / HOSTILE_MODEL)
    assert not list(hostile.parent.rglob("injected"))


def exported(form, folder):
    assert autotune("export", HOSTILE_STUDY, "--format", form, "--output", folder).code == 0
    return {path.name: path for path in folder.iterdir()}


def arguments_given(script, programs):
    """What the script hands to `vllm`, `docker` or `autotune`, which here only print it."""
    programs.mkdir(exist_ok=True)
    for name in ("vllm", "docker", "autotune"):
        (programs / name).write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
        (programs / name).chmod(0o755)
    env = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "TMPDIR": str(programs)}
    ran = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, check=True)
    return ran.stdout.split("\0")


def strings_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
    else:
        yield value


def test_the_report_shows_the_names_and_its_commands_carry_them_whole(model, tmp_path):
    assert autotune("plan", HOSTILE_STUDY, "--request-rate", 5, "--save").code == 0
    assert autotune("report", HOSTILE_STUDY, "--output", tmp_path / "report.html").code == 0
    page = parse((tmp_path / "report.html").read_text())
    assert len(list(page.all("script"))) == 1
    assert next(page.all("h1")).raw_text == model
    assert HOSTILE_TRACE in next(page.all("header")).raw_text

    preset = next(page.of_class("file")[0].all("pre")).raw_text
    repeat = page.of_class("command")[-1].raw_text
    assert model in arguments_given(f"{preset}\nautotune_serve", tmp_path / "bin")
    assert {HOSTILE_TRACE, HOSTILE_STUDY} < set(arguments_given(repeat, tmp_path / "bin"))
    commands = [node.raw_text for node in page.all("code") if "injected" in node.raw_text]
    assert len(commands) >= 3
    for command in commands:
        assert HOSTILE_STUDY in arguments_given(command, tmp_path / "bin")


@pytest.mark.parametrize("form", FORMATS)
def test_no_name_starts_a_line_in_a_preset(model, tmp_path, form):
    for path in exported(form, tmp_path).values():
        lines = [line.strip() for line in path.read_text().splitlines()]
        assert any("<script>" in line for line in lines)
        assert not [line for line in lines if line.startswith((INJECTED, "="))]


@pytest.mark.parametrize(
    ("form", "name", "script"),
    [
        ("shell", "preset.sh", "source {}; autotune_serve"),
        ("docker", "docker-run.sh", "bash {}"),
        ("env", "preset.env", "source {0}; eval \"$(sed -n 's/^# Use: *//p' {0})\""),
    ],
)
def test_bash_hands_the_model_on_as_one_argument(model, tmp_path, form, name, script):
    path = exported(form, tmp_path / form)[name]
    assert model in arguments_given(script.format(shlex.quote(str(path))), tmp_path / "bin")


@pytest.mark.parametrize("form", ["compose", "kubernetes", "kubernetes-patch", "helm"])
def test_yaml_holds_the_model_as_one_string_that_is_not_expanded(model, tmp_path, form):
    for path in exported(form, tmp_path).values():
        assert model.replace("$", "$$") in strings_in(list(yaml.safe_load_all(path.read_text())))


def test_json_holds_the_names_as_they_are(model, tmp_path):
    preset = json.loads(exported("json", tmp_path)["preset.json"].read_text())
    assert (preset["model"], preset["workload"]) == (model, HOSTILE_TRACE)


@pytest.mark.parametrize("command", ["sweep", "report", "plan", "predict", "workload"])
def test_no_name_starts_a_line_in_the_terminal(model, hostile_sweep, command):
    arguments = {
        "report": (HOSTILE_STUDY,),
        "plan": (HOSTILE_STUDY, "--request-rate", 5),
        "predict": ("--model", HOSTILE_MODEL, "--workload", HOSTILE_TRACE),
        "workload": (HOSTILE_TRACE,),
    }
    ran = hostile_sweep[1] if command == "sweep" else autotune(command, *arguments[command])
    lines = (ran.stdout + ran.stderr).splitlines()
    assert ran.code == 0
    assert not [line for line in lines if line.startswith(INJECTED)]
    assert all("[bold]<script>" in line for line in lines if "<script>" in line)
