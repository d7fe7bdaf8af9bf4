import json
import os
import shlex
import socket
import subprocess
import sys
from itertools import pairwise

import pytest

from autotune.engine.bucketing.plan import plan_buckets
from autotune.engine.settings import engine_args
from autotune.presets.render import write_preset
from tests.logs.lines import parse_log
from tests.presets.studies import HOSTILE, make_study
from tests.standin.rig import install

INHERITED = {
    "VLLM_SKIP_WARMUP": "true",
    "VLLM_EXPONENTIAL_BUCKETING": "true",
    "VLLM_BUCKETING_FROM_FILE": "/gone",
    "VLLM_PROMPT_QUERY_BUCKET_STEP": "7",
    "VLLM_CONTIGUOUS_PA": "true",
}


def bash(script, *args, folder, **env):
    """Runs with `vllm` and `docker` programs that only print what they were given."""
    for name in ("vllm", "docker"):
        program = folder / name
        program.write_text(
            f"#!{sys.executable} -S\nimport json, os, sys\n"
            "print(json.dumps([sys.argv[1:], dict(os.environ)]))\n"
        )
        program.chmod(0o755)
    env = {"PATH": f"{folder}:/usr/bin:/bin", "TMPDIR": str(folder), **env}
    return subprocess.run(
        ["bash", "-c", script, "bash", *args], cwd=folder, env=env, capture_output=True, text=True
    )


def start_by(preset, rig, folder):
    """What the stand-in logs when bash sources the preset over a polluted env."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["bash", "-c", f'source "$0" && autotune_serve --host 127.0.0.1 --port {port}', preset]
    env = os.environ | rig.env | INHERITED | {"TMPDIR": str(folder)}
    log = ""
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as shell:
        try:
            while "Application startup complete" not in log and (line := shell.stdout.readline()):
                log += line
        finally:
            rig.stop_all()
    (start,) = parse_log(log)
    return start


@pytest.mark.parametrize(
    ("engine", "pick"), [("plugin-0.26", "recommended"), ("plugin-0.26", "ranges"), ("fork-1.17", "ranges")]
)
def test_the_sourced_preset_starts_the_stand_in_with_exactly_the_picks_buckets(tmp_path, engine, pick):
    rig, study = install(tmp_path, engine=engine), make_study(engine)
    preset = write_preset(study, pick, "shell", tmp_path)[0]
    start = start_by(preset, rig, tmp_path)
    plan = plan_buckets(study.config(pick).candidate, start.kv_blocks)
    assert start.serving and not start.warmup_skipped
    assert (start.bucket_lists.prompt, start.bucket_lists.decode) == (plan.prompt, plan.decode)
    assert plan.decode != plan_buckets(study.spec.baseline, start.kv_blocks).decode


def test_sourcing_starts_nothing_and_leaves_a_strict_shell_running(tmp_path):
    preset = write_preset(make_study(), "recommended", "shell", tmp_path)[0]
    ran = bash(
        'set -euC; source "$1"; source "$1"; echo "alive $# $VLLM_API_KEY"',
        preset,
        folder=tmp_path,
        VLLM_API_KEY="k",
    )
    assert (ran.stdout, ran.stderr) == ("alive 1 k\n", "")


def test_without_a_writable_folder_the_shell_lives_and_is_told(tmp_path):
    preset = write_preset(make_study(), "recommended", "shell", tmp_path)[0]
    ran = bash('set -e; source "$1"; echo alive', preset, folder=tmp_path, TMPDIR=str(tmp_path / "none"))
    assert ran.stdout == "alive\n"
    assert "Set TMPDIR" in ran.stderr


@pytest.mark.parametrize(
    ("form", "script"),
    [("shell", 'source "$1"; autotune_serve'), ("docker", 'bash "$1"'), ("env", 'set -a; source "$1"; vllm')],
)
def test_hostile_names_reach_the_program_as_text(tmp_path, form, script):
    value = HOSTILE if form != "env" else "".join(filter(str.isprintable, HOSTILE))
    study = make_study(model=HOSTILE, workload=HOSTILE, env={"VLLM_NOTE": value})
    preset = write_preset(study, "recommended", form, tmp_path / "$(touch ran) 'x\"")[0]
    ran = bash(script, preset, folder=tmp_path)
    args, env = json.loads(ran.stdout)
    assert ran.stderr == ""
    assert not (tmp_path / "ran").exists()
    assert f"VLLM_NOTE={value}" in args if form == "docker" else env["VLLM_NOTE"] == value
    if form != "env":
        assert args[args.index("serve") + 1 :] == [HOSTILE, *engine_args(study.spec.baseline.settings)]


def test_docker_gets_the_card_the_entrypoint_and_a_health_check_that_parses(tmp_path):
    preset = write_preset(make_study(), "recommended", "docker", tmp_path)[0]
    args, _ = json.loads(bash('bash "$1"', preset, folder=tmp_path, HABANA_VISIBLE_DEVICES="2").stdout)
    options = dict(pairwise(args))
    assert (options["--runtime"], options["--ipc"], options["--entrypoint"]) == ("habana", "host", "vllm")
    assert "HABANA_VISIBLE_DEVICES=2" in args
    assert f"type=bind,source={tmp_path}/buckets.txt,target=/etc/autotune/buckets.txt,readonly" in args
    python, flag, check = shlex.split(options["--health-cmd"])
    assert (python, flag) == ("python3", "-c")
    assert "/health" in compile(check, "check", "exec").co_consts
