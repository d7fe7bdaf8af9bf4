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
from autotune.workload.limits import MAX_BLANK_CHARS, MAX_BLANK_LINES, MAX_DOCUMENT_CHARS, MAX_FILE_BYTES

STDIN = "-"
_HEAD_BYTES = 2**16
_PIECE_CHARS = 2**20
_BLANK = " \t\n\r\f\v\0\ufeff,;|"  # a spreadsheet's empty row keeps its delimiters
_BLANKS_PASSED_ON = 1000  # in a row; they keep the line numbers in errors right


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
        in_a_row = excess = chars = 0
        with self._text() as text:
            while line := text.readline(MAX_DOCUMENT_CHARS):
                if len(line) == MAX_DOCUMENT_CHARS:
                    raise _too_large(f"A line of {self.name}")
                if line[0] in _BLANK and not line.strip(_BLANK):
                    in_a_row, excess, chars = in_a_row + 1, excess + 1, chars + len(line)
                    if excess > MAX_BLANK_LINES or chars > MAX_BLANK_CHARS:
                        raise _too_blank(self.name)
                    if in_a_row > _BLANKS_PASSED_ON:
                        continue
                else:
                    in_a_row, excess, chars = 0, excess - 2, chars - len(line)
                # Files joined with `cat` have marks in the middle; a crash can leave zeros.
                yield line.lstrip("\ufeff").replace("\0", "")

    def whole_text(self) -> str:
        pieces, size, blank = [], 0, 0
        with self._text() as text:
            while piece := text.read(_PIECE_CHARS):
                pieces.append(piece)
                size, blank = size + len(piece), blank + (0 if piece.strip(_BLANK) else piece.count("\n"))
                if size >= MAX_DOCUMENT_CHARS:
                    raise _too_large(f"The JSON document {self.name}")
                if blank > MAX_BLANK_LINES:
                    raise _too_blank(self.name)
        return "".join(pieces).lstrip("\ufeff")


def _too_blank(name: str) -> InputError:
    return InputError(
        f"The workload {name} passes the limit of {MAX_BLANK_LINES:,} blank lines, "
        f"or {MAX_BLANK_CHARS // 2**20} MiB of them.",
        "Check that this is the right file, and remove its empty rows.",
    )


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
