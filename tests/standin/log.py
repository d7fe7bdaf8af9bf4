"""Printing as vLLM prints, on a virtual clock."""

import os
import sys
import time

from tests.standin.law import GIB

_UNITS = ("B", "KiB", "MiB", "GiB")


def size(gib):
    value, unit = gib * GIB, 0
    while value >= 1024 and unit < len(_UNITS) - 1:
        value, unit = value / 1024, unit + 1
    return f"{value:.4g} {_UNITS[unit]}"


class Log:
    def __init__(self, options):
        self.now = time.time()
        self.v1 = options.is_plugin or options.device == "cpu"
        self.brackets = self.v1 or options.minor >= 22
        self.process = ""

    def speak_as(self, name):
        """V1 prefixes each line with the process that wrote it."""
        if self.v1:
            self.process = f"\x1b[0;36m({name} pid={os.getpid()})\x1b[0;0m "

    def info(self, place, message, level="INFO"):
        stamp = time.strftime("%m-%d %H:%M:%S", time.gmtime(self.now))
        self.bare(f"{level} {stamp} {'[' if self.brackets else ''}{place}] {message}")

    def warning(self, place, message):
        self.info(place, message, "WARNING")

    def bare(self, line, file=None):
        print(f"{self.process}{line}", file=file)

    def bar(self, label, done, total, seconds, unit="it"):
        share, clock = done / total, time.strftime("%M:%S", time.gmtime(seconds))
        rate = f"{seconds / done:.2f}s/{unit}" if done else f"?{unit}/s"
        line = f"\r{label}: {share:4.0%}|{'█' * int(10 * share):10}| {done}/{total} [{clock}<00:00, {rate}]"
        print(line, end="\n" if done == total else "", file=sys.stderr)

    def traceback(self, message, function):
        lines = [
            "Traceback (most recent call last):",
            f'  File "hpu_model_runner.py", line 4051, in {function}',
        ]
        print(file=sys.stderr)
        for line in [*lines, message]:
            if self.v1:
                self.info("core.py:1349", line, "ERROR")
            self.bare(line, sys.stderr)
