"""Every engine start on a stand-in host, and who holds which card.

An engine keeps a lock on a file of its own for as long as it lives, so even a killed one is seen to end.
"""

import fcntl
import json
import os
import time
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Start:
    number: int
    command: str  # "serve" or "latency"
    argv: list[str]
    env: dict[str, str]
    pid: int
    started: float
    ended: float | None = None
    cards: list[int] = field(default_factory=list)  # module ids; none if it could not get enough
    clashed: list[int] = field(default_factory=list)  # cards that it needed while another held them
    faults: list[str] = field(default_factory=list)
    bucket_text: str | None = None
    worker_pid: int | None = None


def _modules_asked_for(env, ranks):
    """None for any free card: HABANA_VISIBLE_MODULES means nothing to a lone rank."""
    if "HLS_MODULE_ID" in env:
        return [int(env["HLS_MODULE_ID"])] * ranks
    if ranks == 1:
        return None
    listed = env.get("HABANA_VISIBLE_MODULES")
    return [int(module) for module in listed.split(",")][:ranks] if listed else range(ranks)


class Ledger:
    def __init__(self, home: Path):
        self.folder = home / "starts"

    def starts(self):
        with self._locked():
            return self._read()

    def held_cards(self, options):
        with self._locked():
            return self._held(self._read(), options)

    def begin(self, command, argv, options):
        """Record a start and take its number. Returns it with the file that marks it as alive."""
        with self._locked():
            number = len(self._read()) + 1
            alive = self._mark(number).open("w")
            fcntl.flock(alive, fcntl.LOCK_EX)
            start = Start(number, command, argv, dict(os.environ), os.getpid(), time.time())
            start.faults = [fault.kind for fault in options.faults if fault.strikes(number, start.env)]
            bucket_file = Path(start.env.get("VLLM_BUCKETING_FROM_FILE", ""))
            start.bucket_text = bucket_file.read_text() if bucket_file.is_file() else None
            self._write(start)
        return start, alive

    def acquire(self, start, count, options):
        """Give the start its cards by the bridge's rule. False if it cannot have them."""
        asked = None if "ignores_lease" in start.faults else _modules_asked_for(start.env, count)
        with self._locked():
            held = self._held(self._read(), options)
            wanted = range(options.cards) if asked is None else asked
            free = [module for module in wanted if module < options.cards and module not in held]
            if len(set(free)) >= count:
                start.cards = free[:count]
            else:
                start.clashed = [module for module in wanted if module in held]
            self._write(start)
        return bool(start.cards)

    def update(self, start):
        with self._locked():
            self._write(start)

    @contextmanager
    def _locked(self):
        with (self.folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _read(self):
        starts = [Start(**json.loads(path.read_text())) for path in sorted(self.folder.glob("*.json"))]
        for start in starts:
            if start.ended is None and not self._is_alive(start):
                start.ended = time.time()
                self._write(start)
        return starts

    def _write(self, start):
        scratch = self.folder / "scratch"
        scratch.write_text(json.dumps(asdict(start)))
        scratch.replace(self.folder / f"{start.number:05d}.json")

    def _mark(self, number):
        return self.folder / f"{number:05d}.alive"

    def _is_alive(self, start):
        with self._mark(start.number).open() as mark:
            try:
                fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @staticmethod
    def _held(starts, options):
        released_before = time.time() - options.release_seconds
        holders = [start for start in starts if start.ended is None or start.ended > released_before]
        return {*options.busy, *(card for start in holders for card in start.cards)}
