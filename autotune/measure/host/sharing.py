"""Which trials ran beside another on one host, where compiling competes for the CPUs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Visit:
    host: str
    shared: bool = False


class HostLedger:
    def __init__(self) -> None:
        self._present: list[Visit] = []
        self._lock = threading.Lock()

    @contextmanager
    def visit(self, host: str) -> Iterator[Visit]:
        visit = Visit(host)
        with self._lock:
            for other in self._present:
                if other.host == host:
                    other.shared = visit.shared = True
            self._present.append(visit)
        try:
            yield visit
        finally:
            with self._lock:
                self._present.remove(visit)
