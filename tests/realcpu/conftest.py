"""The real vLLM that install.sh builds. Every start costs half a minute of CPU, so tests share them."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

ENV_VARIABLE = "AUTOTUNE_TEST_VLLM_ENV"
ENGINE_ENV = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # one process fewer to import everything
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}
ENGINE_ARGS = ("--enforce-eager", "-cc", '{"custom_ops":["none"]}')


@dataclass(frozen=True)
class RealVllm:
    folder: Path

    @property
    def model(self):
        return str(self.folder / "model")

    @property
    def program(self):
        return str(self.folder / "bin" / "vllm")

    def options(self, *more_engine_args, **env):
        """The end of an `autotune` command line."""
        pairs = [f"--env={name}={value}" for name, value in (ENGINE_ENV | env).items() if value is not None]
        sizes = ["--max-model-len", 256, "--max-num-seqs", 4, "--max-num-batched-tokens", 256]
        return [
            "--model",
            self.model,
            "--device",
            "cpu",
            *sizes,
            *pairs,
            "--",
            *ENGINE_ARGS,
            *more_engine_args,
        ]


@pytest.fixture(scope="module")
def vllm():
    folder = Path(os.environ.get(ENV_VARIABLE, ""))
    if not (folder / "bin" / "vllm").is_file():
        pytest.skip(f"needs real vLLM: run tests/realcpu/install.sh DIR, and set {ENV_VARIABLE}=DIR")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder.resolve() / "bin"), prepend=os.pathsep)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # imports would take twice as long
        # Threads that wait for each other are ten times slower than one on a busy machine.
        for name in ("OMP_NUM_THREADS", "TORCH_COMPILE_DISABLE", "HF_HUB_OFFLINE", "DO_NOT_TRACK"):
            patch.setenv(name, "1")
        yield RealVllm(folder.resolve())
