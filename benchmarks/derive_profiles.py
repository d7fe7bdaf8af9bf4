"""Derive the built-in workload profiles from the public traces, and show how close they come.

    python benchmarks/derive_profiles.py TRACES_FOLDER [--write]

A profile keeps quantiles only: no request, time or id of a trace is copied.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np

from autotune.workload import profiles
from autotune.workload.load import load_workload
from autotune.workload.summary import summarize

BANDS = 10
LEVELS = [0, 0.01, *(step / 20 for step in range(1, 20)), 0.975, 0.99, 0.998, 1]
AZURE = "Azure LLM inference trace 2023 (Microsoft; Patel et al., Splitwise, ISCA 2024; CC BY 4.0)"
SOURCES = {
    "chat": ("azure-conv-2023.csv", 5000, f"Lengths derived from the conversation part of the {AZURE}."),
    "code": ("azure-code-2023.csv", 5000, f"Lengths derived from the code part of the {AZURE}."),
    "rag": (
        "vidur-arxiv-summarization.csv",
        4000,
        "Lengths derived from Vidur's arXiv summarization lengths (Microsoft; MIT): "
        "a document in, a short text out. They come from a data set, not from a retrieval service.",
    ),
    "long-context": (
        "mooncake-conversation.jsonl",
        2000,
        "Lengths derived from the first 4,711 requests of the Mooncake conversation trace "
        "(Moonshot AI and the Mooncake authors, FAST 2025; Apache-2.0), without its shared prefixes.",
    ),
}


def quantiles(tokens):
    return np.rint(np.quantile(tokens, LEVELS)).astype(int).tolist()


def derive(trace, requests, credit):
    bands = np.array_split(np.argsort(trace.prompt_tokens, kind="stable"), BANDS)
    return {
        "credit": credit,
        "requests": requests,
        "bands": [
            {"prompt": quantiles(trace.prompt_tokens[band]), "output": quantiles(trace.output_tokens[band])}
            for band in bands
        ],
    }


def describe(workload):
    summary = summarize(workload)
    spreads = (summary.prompt_tokens, summary.output_tokens)
    figures = ["{mean:.0f} / {p50:.0f} / {p99:.0f} / {max:.0f}".format(**dict(spread)) for spread in spreads]
    correlation = np.corrcoef(workload.prompt_tokens, workload.output_tokens)[0, 1]
    return f"{workload.name:32}{figures[0]:34}{figures[1]:28}{correlation:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the package's profiles.json")
    args = parser.parse_args()
    traces = {name: load_workload(args.traces / file) for name, (file, _, _) in SOURCES.items()}
    if args.write:
        derived = {name: derive(traces[name], *SOURCES[name][1:]) for name in SOURCES}
        text = json.dumps({"version": 1, "levels": LEVELS, "profiles": derived}, indent=1)
        text = re.sub(r"\[[\d.,\s]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), text)
        Path(profiles.__file__).with_suffix(".json").write_text(text + "\n")
    print(f"{'':32}{'prompt mean / p50 / p99 / max':34}{'output':28}correlation")
    for name, trace in traces.items():
        print(describe(trace), describe(load_workload(name)), sep="\n")


if __name__ == "__main__":
    main()
