import io
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from autotune.cli.main import COMMANDS, main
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


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("args", [("--version",), ("workload", "code")])
def test_a_full_output_ends_in_one_message(args):
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([sys.executable, "-m", "autotune", *args], stdout=full, stderr=subprocess.PIPE)
    assert ran.returncode == 1 and ran.stderr.decode().splitlines()[-1].startswith("Error: Cannot write")
    assert b"Traceback" not in ran.stderr


def test_an_ascii_terminal_gets_escapes(tmp_path, monkeypatch):
    trace = tmp_path / "tr\u00e4ce.csv"
    trace.write_text("isl,osl\n5,6\n")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    with pytest.raises(SystemExit, match="0"):
        main(["workload", str(trace)])
    assert rb"tr\xe4ce" in terminal.buffer.getvalue()
