"""A log as a stream of plain text, however it was saved."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from autotune.core.errors import InputError
from autotune.core.files import MAGIC_BYTES, UNPACK_ERRORS, sniff_encoding, unpacked

CHUNK_BYTES = 2**20
_HEAD_BYTES = 4096
MOST_BLANK_MIB = 16  # in a row
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x7fELF": "a program",
}

# Colour codes: real, or as terminals, syslog, JSON and web pages spell or drop the escape character.
_ESCAPES = ("^[", "\\u001b", "\\u001B", "\\x1b", "\\033", "#033", "\u241b", "\ufffd", "")
_CONTROL = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_COLOUR = re.compile(r"\[[0-9;]{1,12}m")
_NUMPY_INT = re.compile(r"np\.int\d\d\((\d+)\)")
# A logged prompt is the user's text, and may itself quote a log.
_PROMPT = re.compile(r"""prompt: (?:'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*")""")
_REPLACEMENTS = {"\r": "\n", "\0": "", "\u200b": "", "\ufeff": "", "\xa0": " ", "\ufffd": " ", "\t": " "}
_JSON_RECORD = re.compile(r'\{"(?:log|message|msg|line|textPayload)": ?"|, ?"(?:message|MESSAGE)" ?: ?"')
_JSON_ESCAPES = {'\\n"': '\n"', "\\r": "\n", '\\"': '"', "\\u003c": "<", "\\u003e": ">", "\\u200b": ""}


def plain(text: str) -> str:
    """The text without colour, invisible characters or carriage returns."""
    if "\x1b" in text:
        text = _CONTROL.sub("", text)
    if _COLOUR.search(text):
        text = _COLOUR.sub("\x01", text)
        for escape in _ESCAPES:
            text = text.replace(escape + "\x01", "")
    if _JSON_RECORD.search(text, 0, _HEAD_BYTES):
        for old, new in _JSON_ESCAPES.items():
            text = text.replace(old, new)
    for old, new in _REPLACEMENTS.items():
        text = text.replace(old, new)
    return _PROMPT.sub("prompt: ...", _NUMPY_INT.sub(r"\1", text))


def read_chunks(path: str | Path) -> Iterator[str]:
    """The text of a file, a packed file or standard input ("-"), a piece at a time."""
    name = "on standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            yield from _decode(_not_endless(_bytes_of(_open(path, stack)), name), name)
    except (OSError, *UNPACK_ERRORS) as error:
        reason = getattr(error, "strerror", None)
        fix = "Check the path." if reason else "The packed file is damaged: copy it again."
        raise InputError(f"Cannot read the log {name}: {reason or error}.", fix) from error


def _open(path: str | Path, stack: ExitStack) -> io.BufferedIOBase:
    if str(path) != "-":
        file = stack.enter_context(Path(path).expanduser().open("rb"))
    elif sys.stdin is None or sys.stdin.isatty():
        raise InputError("No log is piped to standard input.", "Pipe one in, or name a file.")
    else:
        file = io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
        stack.callback(file.detach)
    return unpacked(file, file.peek(MAGIC_BYTES))


def _bytes_of(file: io.BufferedIOBase) -> Iterator[bytes]:
    chunk = bytearray()
    try:
        while piece := file.read1(CHUNK_BYTES):
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except EOFError:
        pass  # a packed log that was cut short still holds its beginning
    if chunk:
        yield bytes(chunk)


def _not_endless(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """A small packed file can hold gigabytes of nothing. The zeros of a rotated log are passed over."""
    blank = 0
    for chunk in chunks:
        if not chunk.strip(b"\0"):
            continue
        blank = 0 if chunk.strip(b" \t\r\n\f\v\0") else blank + len(chunk)
        if blank > MOST_BLANK_MIB * 2**20:
            raise InputError(
                f"The log {name} has more than {MOST_BLANK_MIB} MiB of blank lines in a row.",
                "Check that this is the right file.",
            )
        yield chunk


def _decode(chunks: Iterator[bytes], name: str) -> Iterator[str]:
    first = next(chunks, b"")
    if not first:
        raise InputError(
            f"The log {name} is empty.", "Capture both streams: vllm serve ... > server.log 2>&1"
        )
    for mark, what in _NOT_TEXT.items():
        if first.startswith(mark):
            raise InputError(f"The log {name} is {what}.", "Give it as text, or as .gz, .bz2 or .xz.")
    encoding = sniff_encoding(first[:_HEAD_BYTES])
    # One broken character, as at a cut, does not make a log any less UTF-8.
    decoder = codecs.getincrementaldecoder("utf-8" if encoding == "cp1252" else encoding)("replace")
    yield decoder.decode(first)
    yield from map(decoder.decode, chunks)
