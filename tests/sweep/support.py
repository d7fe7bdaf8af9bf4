"""Command lines of small sweeps."""

import subprocess
import sys

from tests.support import LLAMA_8B, ROOT

MODEL = ("--model", LLAMA_8B)
SMALL = (*MODEL, "--input-len", 300, "--output-len", 40, "--batch-size", 6, "--max-num-seqs", 8)
QUICK = (*SMALL, "--strategies", "file")
TRACE = ROOT / "studies" / "example-trace.csv"


def in_background(*args, log=subprocess.DEVNULL):
    command = [sys.executable, "-m", "autotune", *map(str, args)]
    return subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)


def finished_trials(folder):
    return {path.parent.name: path.read_bytes() for path in folder.glob("trials/*/trial.json")}
