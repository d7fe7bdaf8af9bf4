"""Reading text as people save it, and writing files that are never half there."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import uuid
import zlib
from pathlib import Path
from typing import IO, Any, cast

from autotune.core.errors import InputError, RunError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
MAGIC_BYTES = 10  # enough to tell every packer
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,  # the level, then the mark of a block or of the end
    rb"\xfd7zXZ": lzma.open,
}
UNPACK_ERRORS = (zlib.error, lzma.LZMAError, gzip.BadGzipFile)


def unpacked(file: IO[bytes], head: bytes) -> io.BufferedIOBase:
    """The contents of a file that starts with `head`, whether it is packed or not."""
    unpack = next((opener for mark, opener in _UNPACKERS.items() if re.match(mark, head)), None)
    return cast(io.BufferedIOBase, unpack(file) if unpack else file)


def sniff_encoding(head: bytes) -> str:
    """The encoding of a text that starts with these bytes."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def read_text(path: str | Path, what: str, limit_bytes: int = 4 * 2**20) -> str:
    """A small text file, whatever its encoding, with LF line ends. `what` names it in errors."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.", "Check the path.") from error
    if len(data) > limit_bytes:
        raise InputError(
            f"The {what} {path} is larger than the limit of {limit_bytes / 2**20:g} MiB.",
            "Check that this is the right file.",
        )
    text = data.decode(sniff_encoding(data), errors="replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, data: str | bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash and on NFS."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                file.write(data.encode(errors="replace") if isinstance(data, str) else data)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}.",
            "Free some space or choose another path, then run again.",
        ) from error
