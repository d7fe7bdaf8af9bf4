import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.measure.support import program
from tests.support import ROOT, autotune

JOB = ROOT / "deploy" / "study-job.yaml"
SHOW_CALL = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getenv('HABANA_VISIBLE_MODULES')]))"


@pytest.mark.parametrize(
    ("given", "modules"),
    [
        ({}, None),
        ({"HABANA_VISIBLE_DEVICES": "0,3"}, "2,6"),
        ({"HABANA_VISIBLE_DEVICES": "0", "HABANA_VISIBLE_MODULES": "4"}, "4"),
    ],
)
def test_the_sbatch_script_runs_a_study_on_the_cards_of_its_job(tmp_path, monkeypatch, given, modules):
    program(tmp_path, "autotune", SHOW_CALL)
    program(tmp_path, "hl-smi", r"print('index, module_id\n3, 2\n2, 4\n0, 6')")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    command = ["bash", ROOT / "deploy" / "study.sbatch", "my study", "--model", "a b"]
    ran = subprocess.run(command, env=os.environ | given, capture_output=True, check=True)
    assert json.loads(ran.stdout) == [
        ["sweep", "--mode", "measure", "--study", "my study", "--model", "a b"],
        modules,
    ]


def test_the_job_passes_only_options_that_sweep_has():
    _, job = yaml.safe_load_all(JOB.read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]
    known = autotune(*container["command"][1:], "--help").stdout.split()
    assert all(argument.partition("=")[0] in known for argument in container["args"])


@pytest.mark.slow
def test_the_job_is_valid_kubernetes():
    validator = Path(sys.executable).with_name("kubernetes-validate")
    ran = subprocess.run([validator, "--strict", JOB], capture_output=True, text=True)
    assert ran.returncode == 0 and (ran.stdout + ran.stderr).count("passed for resource") == 2
