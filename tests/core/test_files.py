import errno
import os

import pytest

from autotune.core.errors import InputError, RunError
from autotune.core.files import read_text, write_atomically


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_reads_alike_in_every_encoding(tmp_path, encoding):
    (tmp_path / "file").write_bytes("name = café\r\nsize = 3\r\n".encode(encoding))
    assert read_text(tmp_path / "file", "file") == "name = café\nsize = 3\n"


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "file").write_text("x" * 2**21)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text(tmp_path / "file", "study file", 2**20)


def test_a_full_disk_leaves_the_old_file_and_no_scrap(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space left"):
        write_atomically(tmp_path / "file", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
