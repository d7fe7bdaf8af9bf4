"""How many real deployments are read, refused and misread.

    python -m benchmarks.real_deployments FOLDER... [--list]

A script's truth is what bash passes to a stub `vllm`: nothing else is on PATH, there is no network, and only
a throwaway folder is writable, by Linux's `unshare`. A manifest's truth is a plain search of its text:
each size and bucket variable that was read must stand there with that value, and none may be lost.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from autotune.core.errors import InputError
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.variables import FROM_FILE, is_engine_variable
from autotune.inputs.files.read import read_servers
from autotune.inputs.files.server import NoServerError, Server
from autotune.inputs.files.unknown import is_known
from autotune.inputs.unresolved import require_resolved

SECONDS = 5
STARTS_SERVER = re.compile(r'^[^#\n]*(?:vllm serve(?!")|vllm\.entrypoints\.openai\.api_server)', re.MULTILINE)
SIZES = {
    "max_model_len": r"max[-_]model[-_]len",
    "max_num_seqs": r"max[-_]num[-_]seqs",
    "max_num_batched_tokens": r"max[-_]num[-_]batched[-_]tokens?",
    "tensor_parallel_size": r"tensor[-_]parallel[-_]size",
    "gpu_memory_utilization": r"gpu[-_]memory[-_]util\w*",
    "block_size": r"block[-_]size",
}
# Also stands in for `python -m vllm.entrypoints.openai.api_server`.
STUB = r"""#!/bin/bash
if [[ $0 == */vllm && $1 == serve ]]; then shift
elif [[ $1 == -m && $2 == vllm.entrypoints.openai.api_server ]]; then shift 2
else exit 0; fi
{ printf '%s\0' "$#" "$@"; for n in $(compgen -e); do printf '%s\0' "$n=${!n}"; done; } > /tmp/call.$$
"""
# The folder becomes /tmp, every other mount turns read-only, and the script cannot mount them back.
CONFINE = r"""
set -e
mount --bind "$1" /tmp
cd /tmp
for place in $(findmnt --noheadings --raw --output TARGET); do
  [ "$place" = /tmp ] || [ ! -e "$place" ] || mount -o remount,bind,ro "$place"
done
exec setpriv --bounding-set=-all --inh-caps=-all --no-new-privs env -i PATH=/tmp/bin /bin/bash ./script.sh
"""


def bash_calls(script: Path) -> list[tuple[list[str], dict[str, str]]]:
    """The arguments and the variables of each start of the server."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "bin").mkdir()
        for program in ("vllm", "python", "python3"):
            (folder / "bin" / program).write_text(STUB)
            (folder / "bin" / program).chmod(0o755)
        shutil.copy(script, folder / "script.sh")
        apart = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"]
        command = ["timeout", "--signal=KILL", str(SECONDS), *apart, "bash", "-c", CONFINE, "-", name]
        subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        calls = []
        for count, *words in (call.read_text().split("\0")[:-1] for call in sorted(folder.glob("call.*"))):
            calls.append((words[: int(count)], dict(pair.split("=", 1) for pair in words[int(count) :])))
        return calls


def sizes_in(text: str) -> dict[str, list[float]]:
    forms = {name: rf"""{flag}["']?[\s=,:"'-]+(\d[\d.]*)\b""" for name, flag in SIZES.items()}
    return {name: list(map(float, re.findall(form, text))) for name, form in forms.items()}


def agrees_with_bash(server: Server, arguments: list[str], env: dict[str, str]) -> bool:
    env = {name: value for name, value in env.items() if name not in ("PATH", "PWD", "OLDPWD", "SHLVL", "_")}
    inputs = server.inputs
    accounted = {*inputs.env, *inputs.secret_names, *inputs.unresolved, *inputs.left_out, FROM_FILE}
    same_env = all(env.get(name) == value for name, value in inputs.env.items()) and env.keys() <= accounted
    sizes = {name: values[-1] for name, values in sizes_in(" ".join(arguments)).items() if values}
    same_sizes = sizes == {name: inputs.settings[name] for name in SIZES if name in inputs.settings}
    return same_env and same_sizes and list(filter(is_known, server.arguments)) == arguments


def agrees_with_text(read: list[BaselineInputs], text: str) -> bool:
    text = re.sub(r"(?m)(?:^|\s)#.*", "", text)
    for name in SIZES:
        flagged = sizes_in(" ".join(re.findall(r"""--[\w-]+["']?[\s=,"'-]+[\d.]+""", text)))[name]
        values = {inputs.settings[name] for inputs in read if name in inputs.settings}
        if (flagged and not values) or any(not re.search(rf"\b{value:g}0?\b", text) for value in values):
            return False
    pairs = {pair for inputs in read for pair in inputs.env.items() if is_engine_variable(pair[0])}
    lost = set(re.findall(r"VLLM_\w+_BUCKET_\w+", text)) - {name for name, _ in pairs}
    return not lost and all(
        re.search(rf"(?is){name}.{{0,80}}{re.escape(value)}", text) for name, value in pairs
    )


def judge(path: Path) -> tuple[str, str] | None:
    """The outcome and its reason. None for a file that starts no server."""
    text, is_script = path.read_text(errors="replace"), path.suffix == ".sh"
    if path.name.startswith("template") or ("{{" in text and not is_script):
        return None  # a template
    if not (
        STARTS_SERVER.search(text)
        if is_script
        else re.search(r"(?i)vllm", text) and re.search(r"(?i)gaudi|habana|hpu", text)
    ):
        return None
    try:
        servers = read_servers(path)
    except InputError as error:
        return None if isinstance(error, NoServerError) and not is_script else ("refused", error.cause)
    for server in servers:
        if server.problem:
            return "refused", server.problem.cause
        try:
            require_resolved(server.inputs)
        except InputError as error:
            return "values not stated", error.cause
    if not is_script:
        return ("read" if agrees_with_text([server.inputs for server in servers], text) else "misread"), ""
    if not (calls := bash_calls(path)):
        return "read, bash starts nothing", ""
    agreed = all(any(agrees_with_bash(server, *call) for server in servers) for call in calls)
    return ("read" if agreed else "misread"), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="name each file that is not plainly read")
    options = parser.parse_args()
    for folder in options.folders:
        counts = Counter[str]()
        for path in sorted(path for suffix in ("sh", "yaml", "yml") for path in folder.rglob(f"*.{suffix}")):
            if judged := judge(path):
                counts[f"{'scripts' if path.suffix == '.sh' else 'manifests'} {judged[0]}"] += 1
                if options.list and judged[0] != "read":
                    print(f"  {judged[0]}: {path.relative_to(folder)} {judged[1]}")
        print(
            f"{folder.name}: {', '.join(f'{count} {what}' for what, count in sorted(counts.items()))}",
            flush=True,
        )


if __name__ == "__main__":
    main()
