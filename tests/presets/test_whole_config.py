import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from autotune.core.errors import InputError
from autotune.presets.preset import Target
from autotune.presets.render import FORMATS, preset_warnings, render_preset, write_preset
from tests.presets.studies import make_study
from tests.presets.test_containers import deployment, tool

TRANSFER = ("--kv-transfer-config", '{"url": "a $b", "password": "${SECRET_TRANSFER}"}')


def keyed(**stated):
    return replace(make_study(**stated), secret_names=("LMCACHE_REMOTE_URL", "VLLM_API_KEY"))


def with_spec(study, **fields):
    return replace(study, spec=study.spec.but(**fields))


def start(folder, study, form, **env):
    """The arguments that reach a stub program, or None if it was never run."""
    for name in ("vllm", "docker"):
        (folder / name).write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
        (folder / name).chmod(0o755)
    path = write_preset(study, "ranges", form, folder)[0]
    use = next(line for line in path.read_text().splitlines() if line.startswith("# Use:"))
    command = [shutil.which("bash"), "-c", use.removeprefix("# Use:")]
    env |= {"PATH": f"{folder}{os.pathsep}{os.defpath}"}
    ran = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    return ran.stdout.splitlines() if ran.returncode == 0 else None


@pytest.mark.parametrize("form", ["shell", "docker", "env"])
def test_a_script_starts_no_server_without_its_secrets(tmp_path, form):
    study = keyed(extra_args=TRANSFER)
    assert start(tmp_path, study, form, SECRET_TRANSFER="p w") is None
    assert start(tmp_path, study, form, SECRET_TRANSFER="p w", VLLM_API_KEY="") is None
    assert start(tmp_path, study, form, VLLM_API_KEY="k") is None
    args = start(tmp_path, study, form, SECRET_TRANSFER="p w", VLLM_API_KEY="k")
    assert '{"url": "a $b", "password": "p w"}' in args
    assert start(tmp_path, make_study(), form)


def test_a_container_needs_the_key_that_the_baseline_had():
    study = keyed(extra_args=TRANSFER)
    patch = yaml.safe_load(render_preset(study, "ranges", "kubernetes-patch"))
    for engine in (deployment(study)[2], patch["spec"]["template"]["spec"]["containers"][0]):
        references = [entry["valueFrom"]["secretKeyRef"] for entry in engine["env"] if "valueFrom" in entry]
        assert {ref["key"] for ref in references if not ref["optional"]} == {
            "VLLM_API_KEY",
            "SECRET_TRANSFER",
        }
        assert '{"url": "a $$b", "password": "$(SECRET_TRANSFER)"}' in engine["args"]
    env = yaml.safe_load(render_preset(study, "ranges", "compose"))["services"]["vllm"]["environment"]
    assert env["VLLM_API_KEY"].startswith("${VLLM_API_KEY:?") and env["LMCACHE_REMOTE_URL"] is None
    assert "VLLM_API_KEY" in json.loads(render_preset(study, "ranges", "json"))["required_secrets"]
    assert [note.code for note in preset_warnings(study, "ranges")] == ["secrets_required"]


@pytest.mark.parametrize("form", FORMATS)
def test_all_of_the_baseline_is_carried_or_named(form):
    env = {"HPU_MXFP4_NATIVE": "1", "VLLM_HOST_IP": "192.0.2.7", "VLLM_PROMPT_CTX_BUCKET_MAX": "8"}
    args = ("--served-model-name", "chat", "--host", "192.0.2.7", "--trust-remote-code")
    study = with_spec(keyed(env=env, extra_args=args), left_out={"--lora-modules": "its value is not known"})
    text = render_preset(study, "ranges", form)
    for name in (*env, *args[::2], "--lora-modules: its value is not known", *study.secret_names):
        assert name in text


def test_a_patch_never_shortens_the_probe():
    for study in (with_spec(make_study(), probe_seconds=30_000), make_study()):
        spec = yaml.safe_load(render_preset(study, "ranges", "kubernetes-patch"))["spec"]
        probe = spec["template"]["spec"]["containers"][0]["startupProbe"]
        allowed = probe["periodSeconds"] * probe["failureThreshold"]
        assert (study.spec.probe_seconds or 7200) <= allowed < spec["progressDeadlineSeconds"]


def test_the_engines_own_timeouts_are_raised_and_never_lowered():
    def env_of(**stated):
        return json.loads(render_preset(make_study(**stated), "ranges", "json"))["env"]

    ready, step = "VLLM_ENGINE_READY_TIMEOUT_S", "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS"
    assert not {ready, step} & env_of().keys()
    assert int(env_of(extra_args=("-dp", "2"))[ready]) >= 3000
    assert int(env_of(extra_args=("--api-server-count", "4"), env={ready: "900"})[ready]) >= 3000
    assert env_of(tensor_parallel_size=2)[step] == "3600"
    assert env_of(tensor_parallel_size=2, env={step: "9000"})[step] == "9000"


def test_the_header_lists_the_shapes_that_stay_unwarmed():
    study = make_study(figures={"unwarmed": ((1, 2046, 49),), "unwarmed_shapes": 3})
    assert "(predicted): (1, 2046, 49) and 2 more" in render_preset(study, "ranges", "shell")


def test_a_pod_may_have_a_runtime_class():
    assert "runtimeClassName" not in deployment(make_study())[1]
    assert deployment(make_study(), runtime_class="habana")[1]["runtimeClassName"] == "habana"


def test_a_release_newer_than_any_known_names_no_older_image():
    assert deployment(make_study("plugin-0.99"))[2]["image"] == "localhost/vllm-gaudi:plugin-0.99"


def helm_template(values, folder):
    """The objects of release `vllm`. The chart's optional monitoring charts are left out."""
    source = os.environ.get("AUTOTUNE_TEST_STACK_CHART")
    if not source:
        pytest.skip("AUTOTUNE_TEST_STACK_CHART does not name the helm folder of production-stack")
    chart = Path(shutil.copytree(source, folder / "chart", dirs_exist_ok=True))
    about = yaml.safe_load((chart / "Chart.yaml").read_text())
    (chart / "Chart.yaml").write_text(yaml.safe_dump(about | {"dependencies": []}))
    ran = tool("helm", "template", "vllm", chart, "--values", values)
    assert ran.returncode == 0, ran.stderr
    return [document for document in yaml.safe_load_all(ran.stdout) if document]


@pytest.mark.parametrize("study", [keyed(), make_study()], ids=["keyed", "open"])
def test_the_real_chart_makes_a_pod_that_runs_the_pick(tmp_path, study):
    values = write_preset(study, "recommended", "helm", tmp_path, Target(runtime_class="habana"))[0]
    objects = helm_template(values, tmp_path)
    specs = {item["metadata"]["name"]: item["spec"] for item in objects if item["kind"] == "Deployment"}
    spec, router = specs["vllm-vllm-deployment-vllm"], specs["vllm-deployment-router"]
    engine = spec["template"]["spec"]["containers"][0]
    made = {item["metadata"]["name"] for item in objects if item["kind"] == "Secret"}
    for container in (engine, router["template"]["spec"]["containers"][0]):
        [key] = [
            entry["valueFrom"]["secretKeyRef"]
            for entry in container["env"]
            if entry["name"] == "VLLM_API_KEY"
        ]
        assert key["name"] not in made and key.get("optional", False) == (not study.secret_names)
    env = {entry["name"]: entry.get("value") for entry in engine["env"]}
    assert len(env) == len(engine["env"]) and study.config("recommended").candidate.env.items() <= env.items()
    assert "(32, 1, 8192)" in spec["template"]["metadata"]["annotations"]["autotune/buckets"]
    assert "/etc/autotune" in [mount["mountPath"] for mount in engine["volumeMounts"]]
    assert spec["template"]["spec"]["runtimeClassName"] == "habana"
    assert spec["strategy"]["rollingUpdate"]["maxSurge"] == 0
    assert engine["livenessProbe"]["failureThreshold"] * engine["livenessProbe"]["periodSeconds"] >= 300


OPEN = {"left_out": {"--served-model-name": "its value comes from $NAME"}, "deployment_path": "/d.yaml"}


def test_a_patch_hands_a_flag_the_variable_that_it_took(tmp_path):
    study = with_spec(make_study(), **OPEN, open_arguments={"--served-model-name": "NAME"})
    text = render_preset(study, "ranges", "kubernetes-patch")
    engine = yaml.safe_load(text)["spec"]["template"]["spec"]["containers"][0]
    (tmp_path / "vllm").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "vllm").chmod(0o755)
    env = {"PATH": str(tmp_path), "NAME": "my model"}
    got = subprocess.check_output(engine["command"] + engine["args"], env=env, text=True)
    assert got.splitlines() == ["serve", *engine["args"], "--served-model-name", "my model"]
    assert "its value comes from" not in text


def test_no_patch_is_made_that_would_drop_a_flag(tmp_path):
    study = with_spec(make_study(), **OPEN)
    with pytest.raises(InputError, match="would drop --served-model-name"):
        render_preset(study, "ranges", "kubernetes-patch")
    assert [path.name for path in write_preset(study, "ranges", "kubernetes", tmp_path)] == [
        "kubernetes.yaml"
    ]


@pytest.mark.parametrize("form", ["shell", "env", "json", "compose"])
def test_no_preset_ties_the_server_to_one_card(form):
    text = render_preset(make_study(env={"HLS_MODULE_ID": "3"}), "ranges", form)
    assert "HLS_MODULE_ID: it ties" in text
    assert not re.search(r"HLS_MODULE_ID\W+3", text)


def test_a_pooling_model_is_rated_in_requests():
    assert "4,321.0 requests/s" in render_preset(
        make_study(extra_args=("--runner", "pooling")), "ranges", "shell"
    )
