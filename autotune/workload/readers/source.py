"""Finding and opening the user's files: folders, patterns, pipes, compression and encodings."""

import glob
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from autotune.core.errors import InputError
from autotune.core.files import MAGIC_BYTES, UNPACK_ERRORS, sniff_encoding, unpacked
from autotune.workload.limits import MAX_DOCUMENT_CHARS, MAX_FILE_BYTES

STDIN = "-"
_HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Source:
    """A file, unpacked, that can be read from its start any number of times."""

    name: str
    stream: IO[bytes]
    head: bytes

    @property
    def head_text(self) -> str:
        return self.head.decode(sniff_encoding(self.head), errors="replace").lstrip("\ufeff")

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        self.stream.seek(0)
        text = io.TextIOWrapper(self.stream, sniff_encoding(self.head), errors="replace")
        try:
            yield text
        finally:
            if not self.stream.closed:
                text.detach()

    def lines(self) -> Iterator[str]:
        with self._text() as text:
            while line := text.readline(MAX_DOCUMENT_CHARS):
                if len(line) == MAX_DOCUMENT_CHARS:
                    raise _too_large(f"A line of {self.name}")
                # Files joined with `cat` have marks in the middle; a crash can leave zeros.
                yield line.lstrip("\ufeff").replace("\0", "")

    def whole_text(self) -> str:
        with self._text() as text:
            whole = text.read(MAX_DOCUMENT_CHARS)
        if len(whole) == MAX_DOCUMENT_CHARS:
            raise _too_large(f"The JSON document {self.name}")
        return whole.lstrip("\ufeff")


def _too_large(what: str) -> InputError:
    return InputError(
        f"{what} is larger than the limit of {MAX_DOCUMENT_CHARS // 2**20} MiB.",
        "Save the trace as a file with one request on each line.",
    )


def find_files(spelling: str) -> list[str]:
    """The files that a path, a folder, a pattern or a comma-separated list names. Empty if none."""
    if not spelling.strip():
        return []
    path = Path(spelling).expanduser() if spelling.startswith("~/") else Path(spelling)
    try:
        if spelling == STDIN or (path.exists() and not path.is_dir()):
            return [str(path)]
        if path.is_dir():
            return _files_in(path)
    except OSError as error:
        if "," not in spelling:
            raise InputError(
                f"Cannot read the workload {spelling}: {error.strerror}.", "Check the path."
            ) from error
    if "," in spelling:
        parts = [find_files(part.strip()) for part in spelling.split(",")]
        return [file for part in parts for file in part] if all(parts) else []
    return sorted(match for match in glob.glob(str(path)) if Path(match).is_file())  # noqa: PTH207


def _files_in(folder: Path) -> list[str]:
    files = sorted(
        str(path) for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "_"))
    )
    if not files:
        raise InputError(
            f"The folder {folder} holds no files.", "Name a trace, or a folder of /metrics scrapes."
        )
    return files


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    name = "standard input" if path == STDIN else path
    try:
        with _seekable(path, name) as raw:
            magic = raw.read(MAGIC_BYTES)
            raw.seek(0)
            with cast(IO[bytes], unpacked(raw, magic)) as stream:
                yield Source(name, stream, stream.read(_HEAD_BYTES))
    except (EOFError, *UNPACK_ERRORS) as error:
        raise InputError(f"The compressed file {name} is cut off or damaged.", "Copy it again.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read the workload {name}: {error.strerror or error}.", "Check the path."
        ) from error


def _seekable(path: str, name: str) -> IO[bytes]:
    if path == STDIN:
        return _in_memory(sys.stdin.buffer, name)
    if not Path(path).is_file():
        with Path(path).open("rb") as pipe:
            return _in_memory(pipe, name)
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"The workload {name} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB.",
            "Keep a part of it, such as one busy day, or drop the columns that hold text.",
        )
    return Path(path).open("rb")


def _in_memory(pipe: IO[bytes], name: str) -> IO[bytes]:
    data = pipe.read(MAX_DOCUMENT_CHARS)
    if len(data) == MAX_DOCUMENT_CHARS:
        raise _too_large(f"The piped workload ({name})")
    return io.BytesIO(data)
