"""What is installed in the engine's environment, asked without importing any of it."""

import json
import shutil
from pathlib import Path

from autotune.measure.host.programs import ask

PACKAGES = ("vllm", "vllm_gaudi", "vllm-hpu-extension", "habana-torch-plugin", "torch")
_MARK = "autotune-versions:"
_SCRIPT = f"""
import json, platform, sys
sys.path = [entry for entry in sys.path if entry]
from importlib import metadata
found = dict(python=platform.python_version())
for name in {PACKAGES!r}:
    try:
        found[name] = metadata.version(name)
    except metadata.PackageNotFoundError:
        pass
print({_MARK!r} + json.dumps(found))
"""


def engine_versions(engine_python: str | None) -> dict[str, str]:
    """Versions by distribution name. Empty when no vLLM is found, as behind a wrapper script."""
    python = find_engine_python(engine_python)
    if python is None or (ran := ask(python, "-c", _SCRIPT)) is None:
        return {}
    try:
        found = json.loads(ran.stdout.partition(_MARK)[2].partition("\n")[0])
    except ValueError:
        return {}
    versions = {name: version for name, version in found.items() if version}
    return versions if "vllm" in versions or "vllm_gaudi" in versions else {}


def find_engine_python(engine_python: str | None) -> str | None:
    """The given interpreter, else the one that runs the `vllm` on PATH."""
    if engine_python:
        return shutil.which(str(Path(engine_python).expanduser()))
    program = shutil.which("vllm")
    return _interpreter_of(Path(program)) if program else None


def _interpreter_of(script: Path) -> str | None:
    try:
        with script.open("rb") as file:
            lines = file.read(2048).decode(errors="replace").splitlines()
    except OSError:
        return None
    if not lines or not lines[0].startswith("#!"):
        return None
    words = lines[0][2:].split()
    if len(lines) > 1 and lines[1].startswith("'''exec'"):  # how pip and uv start a long or spaced path
        words = [str(script.resolve().with_name("python"))]
    return next((shutil.which(word) for word in words if Path(word).name.startswith("python")), None)
