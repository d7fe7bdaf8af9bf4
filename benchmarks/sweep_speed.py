"""Wall time and memory of `--help` and of whole predicted sweeps, and the time that placement takes.

python -m benchmarks.sweep_speed AZURE_CONVERSATION_TRACE MOONCAKE_TRACE
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from autotune.search.screening.fronts import placed_fronts
from tests.support import LLAMA_8B
from tests.sweep.in_process import request_for, screener_for


def run(*args, **env):
    """Seconds, peak GiB and stdout."""
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "autotune", *map(str, args)]
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, env=os.environ | env)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        output.seek(0)
        return time.perf_counter() - began, usage.ru_maxrss / 2**20, output.read()


def placement_seconds(trace):
    request = request_for(workload=trace, mode="predict", max_model_len=131072, max_num_seqs=128)
    variant = screener_for(request).analyze().variant
    began = time.perf_counter()
    fronts = placed_fronts(variant, headroom=1.0)
    return time.perf_counter() - began, len(fronts.prompt) + len(fronts.decode)


def main(azure, mooncake):
    help_seconds = min(run("--help")[0] for _ in range(5))
    print(f"--help: {help_seconds:.2f} s (target: 0.3 s)")
    met, picks = help_seconds < 0.3, []
    with tempfile.TemporaryDirectory() as scratch:
        for name, target in (("First", 60), ("Second", 30)):
            options = ("--model", LLAMA_8B, "--workload", azure, "--study", Path(scratch) / name)
            seconds, gib, output = run(
                "sweep", *options, "--mode", "predict", "--json", NUMBA_CACHE_DIR=scratch
            )
            print(
                f"{name} sweep after installing: {seconds:.1f} s, {gib:.2f} GiB (target: {target} s, 1 GiB)"
            )
            met &= seconds <= target and gib < 1
            picks.append(json.loads(output)["picks"])
        seconds, _, output = run("report", Path(scratch) / name, "--json")
        megabytes = Path(json.loads(output)["report"]).stat().st_size / 1e6
        print(f"Its report alone: {seconds:.1f} s, {megabytes:.2f} MB (target: 10 s, 2 MB)")
        met &= seconds < 10 and megabytes < 2
    print(f"The same seed gave {'the same' if picks[0] == picks[1] else 'OTHER'} picks")
    seconds, lists = placement_seconds(mooncake)
    print(f"Replaying, placing and scoring {lists} lists at length 131072: {seconds:.1f} s (target: 10 s)")
    return 0 if met and picks[0] == picks[1] and seconds < 10 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
