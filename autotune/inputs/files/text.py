"""The text of a deployment file, or of stdin."""

import functools
import os
import re
import sys
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath
from typing import TextIO

from autotune.core.errors import InputError
from autotune.core.files import read_text, sniff_encoding
from autotune.core.origin import Origin, located, origin_of
from autotune.inputs.files.env_dialects import places_in
from autotune.inputs.files.shell import Place

STDIN = "-"
_LIMIT_BYTES = 4 * 2**20
_TOKEN = re.compile(r"--?\w[\w-]*|\w+|\S")
_ESCAPED_TOKEN = re.compile(r'\\[nt"\\$]|' + _TOKEN.pattern)
_MOST_ALIGNED = 4000  # tokens; the words of a longer script all have its own place


def deployment_text(path: str | Path) -> str:
    return _piped(sys.stdin) if str(path) == STDIN else read_text(path, "env file", _LIMIT_BYTES)


@functools.lru_cache(maxsize=1)
def _piped(stream: TextIO | None) -> str:
    """A pipe can be read once, and a command may ask twice."""
    data = b"" if stream is None or stream.isatty() else stream.buffer.read(_LIMIT_BYTES + 1)
    if not data.strip():
        raise InputError(
            "Nothing came on stdin.", "Pipe the deployment in, and check that its command works."
        )
    if len(data) > _LIMIT_BYTES:
        raise InputError("Over 4 MiB came on stdin.", "Pipe in only the server's own objects.")
    text = data.decode(sniff_encoding(data), errors="replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@dataclass(frozen=True)
class DeploymentFile:
    path: Path
    text: str = field(repr=False)
    given: Mapping[str, str] = field(default_factory=dict, repr=False)  # by whoever starts it
    unwritten: Mapping[Path, str] = field(default_factory=dict)  # files that count as if they were saved
    is_preset: bool = False

    def __str__(self) -> str:
        return "stdin" if str(self.path) == STDIN else str(self.path)

    def beside(self, name: str) -> str | None:
        """A file that this one names. The path is often another host's, so a copy beside this one serves."""
        folder, base = self.path.parent, PurePosixPath(name.replace("\\", "/")).name
        for place in (folder / name, Path(name), folder / base):
            text = self.unwritten.get(place.absolute())
            # Path.is_file raises on a name that is too long.
            if text is None and place != self.path and os.path.isfile(place):  # noqa: PTH113
                text = read_text(place, "file")
            if text is not None:
                return located(text, Origin("file", str(place), 1, (0, len(text))))
        return None

    def holds(self, origin: Origin | None) -> bool:
        return origin is not None and origin.path == str(self)

    def places_within(self, value: str) -> Place:
        """For the words of a script that is a quoted word, a YAML scalar or a whole other file."""
        origin = origin_of(value)
        if origin and origin.span == (0, len(value)) and not self.holds(origin):
            return places_in(value, origin.path)
        if not (origin and origin.span and self.holds(origin)):
            return lambda *_: origin
        inner = list(_TOKEN.finditer(value))
        pattern = _ESCAPED_TOKEN if self.text.startswith('"', origin.span[0]) else _TOKEN
        outer = list(pattern.finditer(self.text, *origin.span))
        if not inner or len(inner) * len(outer) > _MOST_ALIGNED**2:
            return lambda *_: origin
        spans, starts = _aligned(inner, outer), [token.start() for token in inner]

        def place(start: int, end: int) -> Origin:
            first, last = (spans[max(bisect_right(starts, at) - 1, 0)] for at in (start, end - 1))
            return self._place(first[0], max(first[0], last[1]))

        return place

    @functools.cached_property
    def _place(self) -> Callable[[int, int], Origin]:
        return places_in(self.text, self)


def _aligned(inner: list[re.Match[str]], outer: list[re.Match[str]]) -> list[tuple[int, int]]:
    """The span in the file of each token, though quoting, folding or substitution has changed some."""
    words = (
        [token[0] for token in inner],
        [token[0][1:] if token[0][0] == "\\" and token[0][1:] else token[0] for token in outer],
    )
    spans = []
    for change, low, high, first, end in SequenceMatcher(None, *words, autojunk=False).get_opcodes():
        if change == "equal":
            spans += [token.span() for token in outer[first:end]]
        elif outer:
            start = outer[min(first, len(outer) - 1)].start()
            spans += [(start, outer[end - 1].end() if end > first else start)] * (high - low)
    return spans or [(0, 0)] * len(inner)
