import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from autotune.core.errors import InputError
from autotune.core.outcome import Trial
from autotune.inputs.files.read import read_config_file
from autotune.presets.preset import Target
from autotune.presets.render import render_preset, write_preset
from tests.presets.studies import HOSTILE, make_study


def tool(name, *args):
    program = shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if program is None:
        pytest.skip(f"{name} is not installed")
    env = os.environ | {"KUBECONFIG": os.devnull}
    return subprocess.run([program, *map(str, args)], env=env, capture_output=True, text=True)


def deployment(study, pick="recommended", **target):
    documents = yaml.safe_load_all(render_preset(study, pick, "kubernetes", Target(**target)))
    spec = next(document["spec"] for document in documents if document["kind"] == "Deployment")
    return spec, spec["template"]["spec"], spec["template"]["spec"]["containers"][0]


def samples(folder, form):
    hostile = make_study(model=f"/models/{HOSTILE}", workload=HOSTILE, env={"QUANT_CONFIG": "/a/b/c.json"})
    return [
        write_preset(make_study(), "recommended", form, folder / "file")[0],
        write_preset(make_study("fork-1.17"), "ranges", form, folder / "ranges")[0],
        write_preset(hostile, "recommended", form, folder / "hostile", Target(hugepages="95000Mi"))[0],
    ]


def test_manifests_pass_the_strict_kubernetes_schema(tmp_path):
    files = samples(tmp_path, "kubernetes")
    ran = tool("kubernetes-validate", "--strict", *files)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    files[0].write_text(files[0].read_text().replace("hostIPC", "hostIpc"))
    assert tool("kubernetes-validate", "--strict", files[0]).returncode != 0


def test_compose_files_pass_the_compose_schema(tmp_path):
    ran = tool("check-jsonschema", "--builtin-schema", "vendor.compose-spec", *samples(tmp_path, "compose"))
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("form", ["compose", "kubernetes", "kubernetes-patch", "helm"])
def test_nothing_in_a_hostile_name_is_left_for_the_runtime_to_expand(form):
    study = make_study(
        model=HOSTILE, workload=HOSTILE, env={"VLLM_NOTE": HOSTILE}, extra_args=("--x", HOSTILE)
    )
    text = json.dumps(list(yaml.safe_load_all(render_preset(study, "recommended", form))))
    assert text.count(json.dumps(HOSTILE.replace("$", "$$"))) == 3
    assert set(re.findall(r"\$[({]?\w+", text.replace("$$", ""))) <= {
        "${HABANA_VISIBLE_DEVICES",
        "$patch",
    }


def test_a_pod_has_what_gaudi_and_a_slow_start_need():
    env = {"HABANA_VISIBLE_DEVICES": "all", "HABANA_VISIBLE_MODULES": "0,1"}
    args = ("--host", "127.0.0.1", "--port", "9000")
    spec, pod, engine = deployment(make_study(env=env, tensor_parallel_size=4, extra_args=args))
    probe = engine["startupProbe"]
    assert 2000 * 1.5 <= probe["periodSeconds"] * probe["failureThreshold"] < spec["progressDeadlineSeconds"]
    assert probe["httpGet"]["port"] == 9000
    assert "--host" not in engine["args"]
    assert (pod["hostIPC"], pod["enableServiceLinks"], engine["command"]) == (True, False, ["vllm", "serve"])
    assert engine["resources"]["limits"] == {"habana.ai/gaudi": 4}
    assert not env.keys() & {entry["name"] for entry in engine["env"]}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in engine["volumeMounts"]}
    assert mounted["/dev/shm"]["emptyDir"] == {"medium": "Memory"}
    assert "hostPath" in mounted["/var/cache/autotune"]
    assert "configMap" in mounted["/etc/autotune"]


def test_the_probe_outlasts_the_slowest_measured_start():
    study = make_study(figures={"source": "measured", "intervals": {}})
    pick = study.config("recommended")
    slow = Trial(
        number=1, purpose="confirm", candidate=pick.candidate, result=pick.result.but(startup_seconds=5000)
    )
    probe = deployment(replace(study, trials=(slow,)))[2]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] > 2 * 5000


def test_a_container_takes_neither_the_address_nor_the_cards_of_the_host_that_was_swept():
    host = {"HABANA_VISIBLE_MODULES": "4,5", "VLLM_HOST_IP": "192.0.2.7"}
    container = deployment(make_study(env=host, extra_args=("--host", "192.0.2.7", "--port", "9000")))[2]
    assert not set(host) & {variable["name"] for variable in container["env"]}
    assert "--host" not in container["args"] and "9000" in container["args"]


def test_a_local_model_and_its_fp8_scales_are_mounted(tmp_path):
    config = tmp_path / "quant.json"
    config.write_text('{"mode": "QUANTIZE", "dump_stats_path": "/data/scales/measure"}')
    engine = deployment(make_study(model="/data/llama", env={"QUANT_CONFIG": str(config)}))[2]
    assert {"/data/llama", str(config), "/data/scales"} <= {
        mount["mountPath"] for mount in engine["volumeMounts"]
    }
    config.write_text('{"dump_stats_path": "./scales/measure"}')
    with pytest.raises(InputError, match="dump_stats_path"):
        deployment(make_study(env={"QUANT_CONFIG": str(config)}))


def test_lazy_mode_never_gets_an_image_that_cannot_run_it():
    lazy = make_study(env={"PT_HPU_LAZY_MODE": "1"})
    assert "vllm-0.26.0" in deployment(make_study())[2]["image"]
    assert deployment(lazy)[2]["image"] == "localhost/vllm-gaudi:plugin-0.26"
    assert deployment(lazy, image="mine:1")[2]["image"] == "mine:1"


def test_helm_is_refused_where_the_chart_would_stop_the_engine():
    with pytest.raises(InputError, match="--format kubernetes"):
        render_preset(make_study("fork-1.17"), "ranges", "helm")


def test_patches_applied_by_kubectl_give_each_pick_in_turn_and_keep_the_rest(tmp_path):
    study, live = make_study(), tmp_path / "live.yaml"
    engine = {
        "name": "vllm",
        "image": "mine:1",
        "env": [{"name": "VLLM_SKIP_WARMUP", "value": "true"}, {"name": "TEAM", "value": "a"}],
        "startupProbe": {"tcpSocket": {"port": 8000}},
    }
    template = {"spec": {"containers": [engine]}}
    live.write_text(
        yaml.safe_dump(
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": "a"},
                "spec": {"template": template},
            }
        )
    )
    for pick in ("ranges", "recommended", "baseline"):
        patch = write_preset(study, pick, "kubernetes-patch", tmp_path)[0]
        ran = tool("kubectl", "patch", "--local", "-f", live, "--patch-file", patch, "-o", "yaml")
        assert ran.returncode == 0, ran.stderr
        live.write_text(ran.stdout)
        found, candidate = read_config_file(live), study.config(pick).candidate
        assert found.env == {**candidate.env, "TEAM": "a"}
        assert (found.bucket_text is None) == (candidate.bucket_list is None)
        assert "mine:1" in ran.stdout
        assert not re.search(r"tcpSocket|\$patch", ran.stdout)
