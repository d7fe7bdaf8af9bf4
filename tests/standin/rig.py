"""A stand-in Gaudi host for tests: a Python environment with `vllm` and `hl-smi` programs of its own.

    rig = install(tmp_path, cards=2, faults=[Fault("hang", starts=(2,))])
    rig.activate(monkeypatch)
    with install(tmp_path / "b", staircase=1, time_scale=1).serve(model, "--api-key", "key") as url: ...

`Options` and `FAULT_KINDS` in options.py list what can be scripted. Logged times and the latency
benchmark's figures are virtual, and of a real card's size. A server's wall times are those times
`time_scale`. No figure from here says anything about Gaudi.
"""

import contextlib
import dataclasses
import os
import shutil
import signal
import site
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.standin.ledger import Ledger
from tests.standin.options import Fault, Options, versions

__all__ = ["Fault", "Rig", "install"]

_ROOT = Path(__file__).resolve().parents[2]
_PROGRAM = """#!{python}{flags}
import os, pathlib, sys
sys.dont_write_bytecode = False
sys.path.insert(0, {root!r})
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
from tests.standin.{module} import {function}
{function}(pathlib.Path({home!r}))
"""


class Rig:
    def __init__(self, home: Path):
        self.home = home
        self.python = str(home / "bin" / "python")
        self.vllm = str(home / "bin" / "vllm")
        self.benchmark_script = str(home / "benchmarks" / "benchmark_latency.py")
        self.env = {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        self._packages = home / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"

    @property
    def options(self):
        return Options.load(self.home)

    def activate(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    def configure(self, **changes):
        """Change how later starts behave."""
        self._apply(dataclasses.replace(self.options, **changes))

    @contextlib.contextmanager
    def serve(self, model, *flags, **env):
        """A server that is already running, as a user's is. Yields its URL; its log is in `home`."""
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            port = spare.getsockname()[1]
        command = [self.vllm, "serve", model, "--port", str(port), *map(str, flags)]
        env, log = os.environ | {"PYTHONUNBUFFERED": "1"} | env, self.home / f"server-{port}.log"
        with log.open("w") as out, subprocess.Popen(command, env=env, stdout=out, stderr=out) as server:
            try:
                deadline = time.monotonic() + 60
                while "Application startup complete" not in (said := log.read_text(errors="replace")):
                    assert server.poll() is None and time.monotonic() < deadline, said
                    time.sleep(0.02)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()

    def starts(self):
        return Ledger(self.home).starts()

    def running(self):
        return [start for start in self.starts() if start.ended is None]

    def clashes(self):
        """The starts that needed a card while another engine or job held it."""
        return [start for start in self.starts() if start.clashed]

    def stop_all(self):
        """Kill this host's engines, and nothing else."""
        deadline = time.monotonic() + 10
        while (running := self.running()) and time.monotonic() < deadline:
            for pid in filter(None, (pid for start in running for pid in (start.pid, start.worker_pid))):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)

    def _build(self):
        for folder in (self.home / "bin", self.home / "starts", self.home / "benchmarks", self._packages):
            folder.mkdir(parents=True)
        interpreter = Path(sys.executable).resolve()
        Path(self.python).symlink_to(interpreter)
        (self.home / "pyvenv.cfg").write_text(f"home = {interpreter.parent}\n")
        borrowed = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
        (self._packages / "borrowed.pth").write_text(borrowed)
        self._write_program(Path(self.vllm), "commands", "vllm")
        self._write_program(Path(self.benchmark_script), "commands", "benchmark_latency")
        self._write_program(self._packages / "vllm/entrypoints/cli/main.py", "commands", "vllm")
        self._write_program(
            self._packages / "vllm/entrypoints/openai/api_server.py", "commands", "api_server"
        )

    def _apply(self, options):
        options.save(self.home)
        for old in self._packages.glob("*.dist-info"):
            shutil.rmtree(old)
        for name, version in versions(options).items():
            folder = self._packages / f"{name.replace('-', '_')}-{version}.dist-info"
            folder.mkdir()
            (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        hl_smi = self.home / "bin" / "hl-smi"
        if options.device == "cpu":
            hl_smi.unlink(missing_ok=True)
        elif not hl_smi.exists():
            self._write_program(hl_smi, "hl_smi", "main", flags=" -S")

    def _write_program(self, path, module, function, flags=""):
        places = {"python": self.python, "root": str(_ROOT), "home": str(self.home)}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_PROGRAM.format(module=module, function=function, flags=flags, **places))
        path.chmod(0o755)


def install(folder, **options) -> Rig:
    """Build a host in `folder`/standin."""
    rig = Rig(Path(folder).resolve() / "standin")
    rig._build()
    rig._apply(Options(**options))
    return rig
