"""Exported presets of each model family and of a few unusual settings, served by the real plugin on a CPU.

    python -m benchmarks.real_plugin_presets PLUGIN_PYTHON REFERENCE_FOLDER [FAMILY]...

PLUGIN_PYTHON has vLLM and vllm-gaudi 0.26. The folder holds `real-plugin/record.py`, `models` and `traces`.
A preset must start, and meet no unwarmed shape that its header does not list. Nothing is timed.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from autotune.engine.variables import FROM_FILE
from autotune.workload.load import load_workload
from autotune.workload.select import sample, within_length

DENSE = "meta-llama--Llama-3.1-8B-Instruct"
FAMILIES = {
    "dense": (DENSE,),
    "gated-delta-net": ("Qwen--Qwen3.5-27B",),
    "mamba2": ("ibm-granite--granite-4.0-h-small",),
    "window": ("google--gemma-3-27b-it",),
    "window-moe": ("openai--gpt-oss-20b",),
    "chunked": ("meta-llama--Llama-4-Scout-17B-16E-Instruct",),
    "latent": ("deepseek-ai--DeepSeek-V2-Lite",),
    "multimodal": ("Qwen--Qwen3-VL-32B-Instruct",),
    "pooling": ("Qwen--Qwen3-Embedding-8B", "--", "--runner", "pooling"),
    "contiguous-pa": (DENSE, "--env", "VLLM_CONTIGUOUS_PA=true"),
    "prompt-batches": (DENSE, "--env", "VLLM_PROMPT_BS_BUCKET_MAX=4"),
    "full-budget": (DENSE, "--max-num-batched-tokens", 16384),
    "whole-prompts": (DENSE, "--", "--no-enable-chunked-prefill", "--no-enable-prefix-caching"),
}
# The recorder has one card, so Llama 4 is swept for four and served on one large card with the same cache.
CARDS, LARGE_CARD_GIB = {"chunked": 4}, 400
TRACE, PICKS, SEQS, LENGTH, REQUESTS = "azure-conv-2023.csv", ("recommended", "ranges"), 32, 16384, 96
SHAPES = re.compile(r"\((\d+), (\d+), (\d+|\[[\d, ]+\])(?:, (\d+))?\)")


def autotune(*words):
    command = [sys.executable, "-m", "autotune", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def requests_for(trace, budget, *, pooling):
    """A sample of the trace, then the edges: of a block, the budget and the length, and a full batch."""
    drawn = sample(within_length(load_workload(str(trace)), LENGTH), REQUESTS, 0)
    requests = list(zip(drawn.prompt_tokens.tolist(), drawn.output_tokens.tolist(), strict=True))
    edges = (1, 2, 127, 128, 129, budget - 1, budget, budget + 1, LENGTH // 2 - 1, LENGTH - 129, LENGTH - 3)
    requests += [(tokens, 3) for tokens in edges if tokens <= LENGTH - 3] + [(8, 40)] * SEQS
    requests += [(3000, 20, 1, 2900)] * (SEQS // 2)
    return [[each[0], 0] if pooling else list(each) for each in requests]


def cases_of(family, reference, folder):
    (model, *extra), study, trace = FAMILIES[family], folder / family, reference / "traces" / TRACE
    sizes = [
        "--max-model-len",
        LENGTH,
        "--max-num-seqs",
        SEQS,
        "--tensor-parallel-size",
        CARDS.get(family, 1),
    ]
    options = ["--mode", "predict", "--engine", "plugin-0.26", "--workload", trace, "--study", study, *sizes]
    command = [sys.executable, "-m", "autotune", "sweep", "--json", "--model", reference / "models" / model]
    swept = subprocess.run(list(map(str, [*command, *options, *extra])), check=True, capture_output=True)
    for pick in PICKS:
        preset = autotune("export", study, "--pick", pick, "--format", "json")
        args, case = preset["engine_args"], {"id": f"{family}-{pick}", "model": model, "device": "gaudi3"}
        if family in CARDS:
            args[args.index("--tensor-parallel-size") + 1] = "1"
            args += ["--num-gpu-blocks-override", str(json.loads(swept.stdout)["picks"][pick]["kv_blocks"])]
            case["device_gib"] = LARGE_CARD_GIB
        budget = int(args[args.index("--max-num-batched-tokens") + 1])
        requests = requests_for(trace, budget, pooling=family == "pooling")
        case |= {
            "args": args,
            "env": {name: value for name, value in preset["env"].items() if name != FROM_FILE},
            "bucket_file": preset["bucket_file"] and preset["bucket_file"]["text"],
            "requests": requests,
        }
        yield case, preset["header"]


def listed_in(header):
    return {
        (int(batch), int(query), int(blocks), *([int(window)] if window else []))
        for batch, query, every, window in SHAPES.findall(" ".join(header))
        for blocks in re.findall(r"\d+", every)
    }


def holds(recording, header):
    unwarmed = {tuple(shape) for shape in recording["unwarmed"]}
    unlisted = sorted(unwarmed - listed_in(header))
    print(
        f"{recording['id']:30}{recording['outcome']}, {len(recording['warmed'])} shapes warmed, "
        f"{len(unwarmed)} unwarmed, {len(unlisted)} of them unlisted",
        *unlisted,
        recording["error"] or "",
    )
    return recording["outcome"] == "ok" and not unlisted


def main(python, reference, *families):
    reference = Path(reference).resolve()
    with tempfile.TemporaryDirectory() as name:
        folder, headers = Path(name), {}
        for family in families or FAMILIES:
            for case, header in cases_of(family, reference, folder):
                headers[f"{case['id']}.json"] = header
                (folder / f"{case['id']}.json").write_text(json.dumps(case))
        command = [python, reference / "real-plugin" / "record.py", *headers, "--out", "recorded"]
        env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
        verdicts = [holds(json.loads((folder / "recorded" / n).read_text()), h) for n, h in headers.items()]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
