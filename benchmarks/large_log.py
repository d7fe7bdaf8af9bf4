"""Time and peak memory of `autotune explain` on very large logs.

    python benchmarks/large_log.py [--megabytes 1000] [--kinds server,no-line-ends,warnings,restarts]

Each kind is read at a tenth of the size and at the full size, so the two rates show whether time is linear.
The text is made up and piped in, so it needs no disk. Fails above 200 MB, or if the rate halves.
The last two kinds, in which every line counts, take minutes a GB and run only when named.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

START = (Path(__file__).resolve().parent.parent / "studies" / "example-server.log").read_text()
REQUEST = '(APIServer pid=1) INFO:     10.0.0.7:40112 - "POST /v1/chat/completions HTTP/1.1" 200 OK\n'
STATISTICS = (
    "(APIServer pid=1) INFO 03-02 10:00:00 [loggers.py:310] Engine 000: Avg prompt throughput: "
    "9000.1 tokens/s, "
    "Avg generation throughput: 2100.4 tokens/s, Running: 60 reqs, Waiting: "
    "0 reqs, GPU KV cache usage: 41.0%\n"
)
MISS = (
    "(EngineCore pid=9) WARNING 03-02 10:00:00 [hpu_model_runner.py:3588] Configuration: "
    "{} was not warmed-up!\n"
)
MEMORY_LIMIT_MB = 200


def blocks(kind: str) -> Iterator[str]:
    traffic = (REQUEST * 50 + STATISTICS) * 100
    yield START
    for number in itertools.count():
        if kind == "warnings":  # every shape is new
            yield "".join(MISS.format(("decode", number + 1, 1, size)) for size in range(1, 2001))
        else:
            yield {"server": traffic, "no-line-ends": traffic.replace("\n", " "), "restarts": START}[kind]


def measure(kind: str, megabytes: float) -> tuple[float, float]:
    """CPU seconds and peak resident MB of one run."""
    command = [sys.executable, "-c", "from autotune.cli.main import main; main()", "explain", "-", "--json"]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)
        assert child.stdin is not None
        written = 0
        for block in blocks(kind):
            written += child.stdin.write(block.encode())
            if written >= megabytes * 1e6:
                break
        child.stdin.close()
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        if status or not json.load(output)["starts"][0]["warmup_seconds"]:
            sys.exit(f"explain failed on the {kind} log")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--kinds", default="server,no-line-ends")
    options = parser.parse_args()
    passed = True
    print(f"{'kind':14}{'MB':>7}{'CPU s':>8}{'MB/s':>7}{'peak MB':>9}")
    for kind in options.kinds.split(","):
        rates = []
        for megabytes in (options.megabytes / 10, options.megabytes):
            seconds, peak = measure(kind, megabytes)
            rates.append(megabytes / seconds)
            passed &= peak < MEMORY_LIMIT_MB and rates[-1] > rates[0] / 2
            print(f"{kind:14}{megabytes:7.0f}{seconds:8.1f}{rates[-1]:7.1f}{peak:9.0f}", flush=True)
    sys.exit(0 if passed else "A target was missed.")


if __name__ == "__main__":
    main()
