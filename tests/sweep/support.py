"""Command lines of small sweeps."""

import subprocess
import sys
from pathlib import Path

from tests.support import LLAMA_8B, ROOT

MODEL = ("--model", LLAMA_8B)
SMALL = (*MODEL, "--input-len", 300, "--output-len", 40, "--batch-size", 6, "--max-num-seqs", 8)
QUICK = (*SMALL, "--strategies", "file")
TRACE = ROOT / "studies" / "example-trace.csv"


def write_short_trace(path="short.csv"):
    """The example's first 150 requests, for a test that does not judge the picks' quality."""
    Path(path).write_text("".join(TRACE.read_text().splitlines(keepends=True)[:151]))
    return path


def in_background(*args, log=subprocess.DEVNULL):
    command = [sys.executable, "-m", "autotune", *map(str, args)]
    return subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)


def finished_trials(folder):
    return {path.parent.name: path.read_bytes() for path in folder.glob("trials/*/trial.json")}
