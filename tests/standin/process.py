"""The stand-in engine as a process of its host: its place in the ledger, its cards and its faults."""

import os
import signal
import sys
import time

from tests.standin.ledger import Ledger

_FORGOTTEN_SECONDS = 1800  # a test that dies must not leave an engine behind for ever


class Process:
    def __init__(self, home, options, command):
        self.options, self.command, self.ledger = options, command, Ledger(home)
        self.start, self._alive = self.ledger.begin(command, sys.argv[1:], options)
        self.faults = {
            fault.kind: fault for fault in options.faults if fault.strikes(self.start.number, os.environ)
        }
        self.on_cpu = options.device == "cpu" or "cpu_fallback" in self.faults
        self.seed = f"{options.seed} {self.start.number}"
        signal.alarm(_FORGOTTEN_SECONDS)
        if "ignore_sigterm" in self.faults:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        if "worker" in self.faults:
            self._fork_worker()

    def acquire_cards(self, count):
        return "device_unavailable" not in self.faults and self.ledger.acquire(
            self.start, count, self.options
        )

    def exit(self, code):
        if not self.start.worker_pid:
            self.start.ended = time.time()
            self.ledger.update(self.start)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)

    def _fork_worker(self):
        self.start.worker_pid = os.fork()
        if not self.start.worker_pid:
            time.sleep(_FORGOTTEN_SECONDS)
            os._exit(0)
        self.ledger.update(self.start)


def hang():
    while True:
        time.sleep(60)


def spin(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass
