"""Intel's own launch scripts, each swept unedited on the shape that it benchmarks.

    python -m benchmarks.intel_recipes SCRIPTS_FOLDER [PART_OF_A_NAME]...

The scripts are on the branch gaudi3Benchmarks of vllm-gaudi. Every figure is predicted.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# The benchmark's flag or, where it sends a data set of its own, the figure in the script's name.
SHAPE = {
    "--input-len": r"(?:--random-input-len |__in)(\d+)",
    "--output-len": r"(?:--random-output-len |__out)(\d+)",
    "--batch-size": r"(?:--max-concurrency |__bs)(\d+)",
}
MOST_SECONDS, MOST_GIB, PREDICTED_SHARE = 60, 1.0, 27 / 35


def swept(script):
    """The sweep's JSON, with its CPU seconds and peak GiB."""
    text = script.read_text().rpartition("bench serve")[2] + script.name
    shape = [word for flag, pattern in SHAPE.items() for word in (flag, re.search(pattern, text)[1])]
    command = [sys.executable, "-m", "autotune", "sweep", "--mode", "predict", "--json", "--env-file", script]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*command, *shape, "--study", Path(folder) / "study"],
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return json.loads(output or "{}"), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def figures(config):
    if config["status"] != "ok":
        return config["status"]
    speed, warmup = config["output_tokens_per_second"], config["warmup_seconds"]
    return f"{speed:6,.0f} tokens/s, {warmup:5,.0f} s, {config['buckets']:3} buckets"


def errors(config):
    return {each["code"] for each in (*config["findings"], *config["unsafe"]) if each["severity"] == "error"}


def main(folder, *names):
    scripts = [
        each for each in sorted(Path(folder).rglob("*.sh")) if not names or any(n in str(each) for n in names)
    ]
    picked, met = 0, True
    for script in scripts:
        document, seconds, gib = swept(script)
        picks = document.get("picks") or {}
        misses = sorted({code for pick in picks.values() for code in errors(pick)})
        misses += (
            ["time"] * (seconds > MOST_SECONDS) + ["memory"] * (gib > MOST_GIB) + ["crash"] * (not document)
        )
        picked, met = picked + bool(picks), met and not misses
        print(f"{script.parent.name} ({script.stem[-5:]}): {seconds:.0f} s of CPU, {gib:.2f} GiB")
        if pick := picks.get("recommended"):
            worst = (
                f", at most {pick['worst_case']['slowdown']:.0%} slower elsewhere"
                if pick["worst_case"]
                else ""
            )
            print(f"  baseline     {figures(document['baseline'])} ", *sorted(errors(document["baseline"])))
            print(f"  recommended  {figures(pick)}  {(pick['gain'] or {}).get('value') or 0:+.1%}{worst}")
        else:
            print(f"  {document.get('error') or document.get('verdict')}")
        print(f"  MISSED: {', '.join(misses)}\n" * bool(misses), end="", flush=True)
    print(f"{picked} of {len(scripts)} scripts have picks")
    return 0 if met and scripts and picked >= PREDICTED_SHARE * len(scripts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
