"""The text of a deployment file, or of stdin."""

import functools
import sys
from pathlib import Path
from typing import TextIO

from autotune.core.errors import InputError
from autotune.core.files import read_text, sniff_encoding

STDIN = "-"
_LIMIT_BYTES = 4 * 2**20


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
