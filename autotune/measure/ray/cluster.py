"""Joining a Ray cluster that already runs.

Nothing here may start one: a head node's dashboard process queries cloud metadata addresses, even with
usage statistics off. A driver that only joins runs no such process.
"""

import logging
import os
import signal
import socket
import threading
from typing import Any
from urllib.parse import urlsplit

from autotune.core.errors import InputError

HPU = "HPU"
_CONNECT_SECONDS = 10  # the head is on the same network
_ADDRESS_FIX = "Run autotune on a node of the cluster, with --ray auto or --ray HOST:PORT of its head."


def join_cluster(address: str) -> Any:
    """The `ray` module, connected."""
    address = address.strip()
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _require_listener(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs Ray.", "Install it: pip install 'gaudi-autotune[ray]'.") from error
    # Ray reports lost nodes to stdout even without log_to_driver, which would spoil --json.
    vars(ray._private.worker)["_worker_logs_enabled"] = False
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}", _ADDRESS_FIX) from error
    if on_sigterm is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place
    return ray


def card_groups_in(nodes: list[dict[str, Any]], size: int) -> int:
    """A trial's cards must all be on one node."""
    return sum(int(node["Resources"].get(HPU, 0)) // size for node in nodes if node["Alive"])


def _require_listener(address: str) -> None:
    """Ray itself would start a cluster for `local`, and retry a dead address for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or "://" in address:
        raise InputError(f"--ray {address!r} is not the address of a running cluster.", _ADDRESS_FIX)
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error.strerror or error}.", _ADDRESS_FIX
        ) from error
