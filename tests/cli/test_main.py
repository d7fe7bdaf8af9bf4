import subprocess
import sys
import zipfile

import pytest

from autotune.cli.main import COMMANDS
from tests.support import ROOT, autotune


def test_help_lists_every_command_and_imports_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "autotune", "--help"], capture_output=True, text=True
    )
    assert all(f"\n  {command} " in ran.stdout for command in COMMANDS)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "pandas", "optuna", "numba", "matplotlib", "rich"}


def test_an_error_under_json_is_one_object():
    ran = autotune("report", "no-such-study", "--json")
    assert (ran.code, set(ran.json)) == (2, {"error", "fix"})


@pytest.mark.slow
def test_the_wheel_holds_the_whole_package_and_nothing_of_the_tests(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    packed = {
        name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if "dist-info" not in name
    }
    files = (
        path for path in (ROOT / "autotune").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    assert packed == {path.relative_to(ROOT).as_posix() for path in files}
