#!/usr/bin/env bash
# Builds an environment in DIR in which the official vLLM wheel runs on the CPU. Safe to run again.
# Usage: tests/realcpu/install.sh DIR, then AUTOTUNE_TEST_VLLM_ENV=DIR pytest -m slow tests/realcpu
set -euo pipefail

VLLM=0.27.1
TORCH=2.13.0
RESOLVED_AS_OF=2026-09-01
GPU_ONLY='^(nvidia|cuda|torch|triton|flashinfer|humming|nccl|pynv|quack|tilelang|tokenspeed|z3)'
MODEL=distilbert/distilgpt2

[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
env=$(cd "$1" && pwd)
python=$env/bin/python

wanted="vllm $VLLM, torch $TORCH, as of $RESOLVED_AS_OF, less $GPU_ONLY"
if [ "$(cat "$env/installed" 2>/dev/null)" != "$wanted" ]; then
    "${PYTHON:-python3}" -m venv "$env"
    # pip, unlike uv, follows pip's own settings, which is how a machine offers the CPU build of torch.
    "$python" -m pip install --quiet --no-compile uv "torch==$TORCH"
    echo "vllm==$VLLM" |
        "$env/bin/uv" pip compile - --quiet --python "$python" --exclude-newer "$RESOLVED_AS_OF" \
            --no-header --no-annotate |
        grep -Ev "$GPU_ONLY" >"$env/requirements.txt"
    "$env/bin/uv" pip install --quiet --python "$python" --no-deps -r "$env/requirements.txt"
    "$env/bin/uv" pip install --quiet --python "$python" pandas
    echo "$wanted" >"$env/installed"
fi

# Built from a copy, so that the checkout stays clean.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$here/plugin/." "$scratch"
"$env/bin/uv" pip install --quiet --python "$python" --no-deps --reinstall "$scratch"

"$python" - "$MODEL" "$env/model" <<'PYTHON'
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

name, folder = sys.argv[1], Path(sys.argv[2])
files = ["config.json", "merges.txt", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "vocab.json"]
if not all((folder / file).exists() for file in files):
    snapshot_download(name, local_dir=folder, allow_patterns=files)
PYTHON
echo "vLLM $VLLM for the CPU is in $env"
