"""Helpers that every test folder shares."""

import contextlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from autotune.cli.main import main

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
LLAMA_8B = "meta-llama/Llama-3.1-8B-Instruct"

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="reads reference data from ../shared, which is not beside this checkout"
)


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def autotune(*args):
    """Run the command in this process."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code or 0
    return Ran(code, out.getvalue(), err.getvalue())
