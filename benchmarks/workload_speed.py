"""Time and memory to read large traces. Each is read by `autotune workload` in a process of its own.

python benchmarks/workload_speed.py [--requests 2000000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from autotune.workload.load import load_workload

START = datetime(2024, 5, 12)
FORMS = {
    "plain CSV": ("prompt_tokens,output_tokens\n", "{prompt},{output}\n"),
    "Azure CSV": ("TIMESTAMP,ContextTokens,GeneratedTokens\r\n", "{date},{prompt},{output}\r\n"),
    "usage JSONL": (
        "",
        '{{"created": {unix}, "usage": {{"prompt_tokens": {prompt}, "completion_tokens": {output}}}}}\n',
    ),
}


def write_trace(path, form, requests):
    header, row = FORMS[form]
    chat = load_workload("chat")
    lengths = list(zip(chat.prompt_tokens.tolist(), chat.output_tokens.tolist(), strict=True))
    with path.open("w", newline="") as file:
        file.write(header)
        for index in range(requests):
            prompt, output = lengths[index % len(lengths)]
            date = START + timedelta(seconds=index / 7) if "{date}" in row else None
            file.write(row.format(prompt=prompt, output=output, date=date, unix=1715472000 + index // 7))


def read_trace(path, requests):
    """Wall seconds, CPU seconds and peak MB."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "autotune", "workload", str(path), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        summary = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if summary.get("requests") != requests:
        raise SystemExit(f"{requests} requests were written, but the answer was {summary}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2_000_000)
    most = parser.parse_args().requests
    print(f"{'form':14}{'requests':>11}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace"
        for form in FORMS:
            for requests in (most // 10, most):
                write_trace(path, form, requests)
                wall, cpu, peak = read_trace(path, requests)
                print(f"{form:14}{requests:>11,}{wall:>8.1f}{cpu:>8.1f}{peak:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
