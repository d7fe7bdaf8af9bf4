"""A file as it was saved. Editors see plain text; every line that they leave alone keeps its bytes."""

import codecs
import os
import re
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from autotune.core.errors import InputError, RunError
from autotune.core.files import read_text, sniff_encoding

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKED = (  # codecs that leave the mark in the text, and so keep the byte order
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class SavedFile:
    path: Path  # behind any symlink
    encoding: str = "utf-8"
    content: str | None = None  # with its byte order mark and line ends; None if there is no such file yet

    @classmethod
    def read(cls, path: Path) -> "SavedFile":
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise InputError(f"{path} is not a file that can be edited.", "Name the file that you deploy.")
        read_text(path, "deployment file")  # its errors and its size limit
        data = path.read_bytes()
        encoding = next((name for mark, name in _MARKED if data.startswith(mark)), sniff_encoding(data))
        try:
            return cls(path.resolve(), encoding, data.decode(encoding))
        except UnicodeDecodeError as error:
            raise InputError(
                f"Byte {error.start} of {path} is not {encoding} text, so an edit could damage it.",
                "Save it as UTF-8.",
            ) from error

    @property
    def text(self) -> str:
        """With LF line ends, also after the last line, and no mark."""
        return "".join(line.rstrip("\r\n") + "\n" for line in self._lines)

    @property
    def _lines(self) -> list[str]:
        return _LINE.findall((self.content or "").lstrip("\ufeff"))

    def content_for(self, text: str) -> str:
        """The edited text, saved in this file's manner."""
        content, lines = self.content or "", self._lines
        bare, wanted = [line.rstrip("\r\n") for line in lines], text.removesuffix("\n").split("\n")
        ends = [line[len(kept) :] for line, kept in zip(lines, bare, strict=True)]
        usual = next((end for end, _ in Counter(ends).most_common() if end), "\n")
        new_ends = [usual] * len(wanted)
        for old, new, size in SequenceMatcher(None, bare, wanted).get_matching_blocks():
            new_ends[new : new + size] = [end or usual for end in ends[old : old + size]]
        if ends and not ends[-1]:
            new_ends[-1] = ""
        mark = content[: len(content) - len(content.lstrip("\ufeff"))]
        return mark + "".join(line + end for line, end in zip(wanted, new_ends, strict=True))

    def encode(self, content: str) -> bytes:
        try:
            return content.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise InputError(f"{self.path} cannot hold the new text.", "Save it as UTF-8.") from error

    def check_writable(self) -> None:
        if self.content is not None and self.path.read_bytes() != self.encode(self.content):
            raise RunError(f"{self.path} changed while it was being edited.", "Run this again.")
        if not os.access(self.path.parent if self.content is None else self.path, os.W_OK):
            raise RunError(f"{self.path} is read-only.", "Allow writing to it, or use the printed diff.")

    def write(self, content: str) -> None:
        data = self.encode(content)
        try:
            if self.content is None or not self._replace(data):
                self.path.write_bytes(data)
        except OSError as error:
            raise RunError(
                f"Cannot write {self.path}: {error.strerror}.", "Mend that, or use the printed diff."
            ) from error

    def _replace(self, data: bytes) -> bool:
        """At one stroke, unless a new file could not have the old one's links, owner or folder."""
        old = self.path.stat()
        if old.st_nlink > 1 or not os.access(self.path.parent, os.W_OK):
            return False
        # It starts out private, as it may hold secrets.
        handle, name = tempfile.mkstemp(dir=self.path.parent, prefix=".autotune-")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(handle)
            os.chown(name, old.st_uid, old.st_gid)
            shutil.copystat(self.path, name)
            os.utime(name)
            Path(name).replace(self.path)
        except PermissionError:
            return False
        finally:
            Path(name).unlink(missing_ok=True)
        return True
