"""An engine's output: redacted, written to its log and parsed as it arrives."""

import re
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from autotune.core.errors import RunError
from autotune.core.secrets import redact
from autotune.logs.reader import LogParser
from autotune.logs.start import LoggedStart
from autotune.measure.failure import cannot_write

_LONGEST_LINE = 8 * 2**20  # bounds the memory, far above the longest bucket list
_QUIET_SECONDS = 0.05  # what was already printed arrives within this
_CATCH_UP_SECONDS = 5.0  # an engine may never fall quiet
_LINE_END = re.compile(rb"(?<=\n)|(?<=\r)(?!\n)")
_BENCHMARK_BEGINS = re.compile(r"Warming up\.\.\.\s*$|(?:Bench|Profiling) iterations:")
# What a stuck engine goes on printing.
_HEARTBEAT = re.compile(
    r"Avg prompt throughput|No available .{0,30}block found|Waiting for .{0,40}engine|HTTP/1\."
)
_CLOCK = re.compile(r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?")


class EngineLog:
    """Filled by one thread, which must never stop reading: a full pipe would block the engine."""

    def __init__(self, path: Path, secrets: Iterable[str]) -> None:
        self.path = path
        self.progress_count = 0  # grows with output that shows progress
        self.last_line = ""
        self.benchmark_began: float | None = None
        self.disk_error: RunError | None = None
        self._secrets = {line for secret in secrets for line in secret.splitlines()}
        self._parser = LogParser()
        self._lock = threading.Lock()
        self._chunks = 0
        self._reading = False
        self._recent: deque[int] = deque(maxlen=16)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")
        except OSError as error:
            raise cannot_write(self.path, error) from error

    @property
    def phase(self) -> str:
        with self._lock:
            return self._parser.phase

    def start(self) -> LoggedStart:
        """What the log says so far."""
        with self._lock:
            starts = self._parser.starts()
        return starts[-1] if starts else LoggedStart()

    def catch_up(self) -> None:
        """Wait for what the engine has printed so far to be read."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        seen = None
        while (self._reading or seen != self._chunks) and time.monotonic() < deadline:
            seen = self._chunks
            time.sleep(_QUIET_SECONDS)

    def redact(self, text: str) -> str:
        return redact(text, self._secrets)

    def follow(self, output: IO[bytes]) -> None:
        """Only whole lines are passed on, so that a secret is never split between two reads."""
        pending = b""
        with output:
            while chunk := output.read(2**16):
                self._chunks, self._reading = self._chunks + 1, True
                *lines, rest = _LINE_END.split(chunk)
                if lines:
                    lines[0], pending = pending + lines[0], b""
                elif not chunk.strip(b".#= "):  # a row of dots
                    self.progress_count += 1
                pending += rest
                if len(pending) > _LONGEST_LINE:
                    cut = pending.rfind(b" ") + 1 or len(pending)
                    lines, pending = [*lines, pending[:cut]], pending[cut:]
                self._take(lines)
                self._reading = False
        self._take([pending])

    def _take(self, raw_lines: list[bytes]) -> None:
        lines = [self.redact(raw.decode(errors="replace")) for raw in raw_lines if raw]
        if not lines:
            return
        try:
            with self.path.open("ab") as log:
                log.write("".join(lines).encode())
        except OSError as error:
            self.disk_error = cannot_write(self.path, error)
        with self._lock:
            for line in lines:
                self._read(line.rstrip("\r\n"))

    def _read(self, line: str) -> None:
        self._parser.feed(line)
        if not line.strip():
            return
        self.last_line = line
        if self.benchmark_began is None and _BENCHMARK_BEGINS.search(line):
            self.benchmark_began = time.monotonic()
        gist = hash(_CLOCK.sub("", line))
        if gist not in self._recent and not _HEARTBEAT.search(line):
            self._recent.append(gist)
            self.progress_count += 1
