"""A real Prometheus on loopback, with a config and a store of the test's own."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from autotune.server.endpoint import PROMETHEUS, Endpoint, EndpointError


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(EndpointError):
            if condition():
                return
        time.sleep(0.25)
    pytest.fail(f"waited {seconds} s in vain")


@contextmanager
def prometheus(folder, *flags, scrapes=None, history=None):
    """The process, with its `endpoint`. It scrapes one port, or holds a history in OpenMetrics' text."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("needs Prometheus: apt-get install prometheus")
    job = {
        "job_name": "vllm",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{scrapes}"]}],
    }
    config, store, port = folder / "prometheus.yml", folder / "store", free_port()
    config.write_text(json.dumps({"scrape_configs": [job] if scrapes else []}))
    if history:
        (folder / "history.txt").write_text(history)
        fill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=500h"]
        subprocess.run([*fill, folder / "history.txt", store], check=True, capture_output=True)
    command = ["prometheus", f"--config.file={config}", f"--storage.tsdb.path={store}", *flags]
    with (folder / "prometheus.log").open("w") as log:
        process = subprocess.Popen([*command, f"--web.listen-address=127.0.0.1:{port}"], stderr=log)
    try:
        process.endpoint = Endpoint(f"127.0.0.1:{port}", PROMETHEUS)
        wait_until(lambda: process.endpoint.get("/-/ready"))
        yield process
    finally:
        process.kill()
        process.wait()
