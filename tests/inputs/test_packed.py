import bz2
import gzip
import lzma

import pytest

from autotune.logs.parsing.text import read_chunks
from autotune.workload.readers.source import open_source

TEXT = "BZh1 is a word here\n1,2\n"
PACKED = {
    "plain": TEXT.encode(),
    **{f"bzip2-{level}": bz2.compress(TEXT.encode(), level) for level in range(1, 10)},
    **{f"gzip-{level}": gzip.compress(TEXT.encode(), level) for level in (1, 9)},
    **{f"xz-{level}": lzma.compress(TEXT.encode(), preset=level) for level in (0, 3)},
}


@pytest.mark.parametrize("data", PACKED.values(), ids=PACKED)
def test_a_log_or_a_trace_reads_the_same_however_it_is_packed(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    assert "".join(read_chunks(tmp_path / "file")) == TEXT
    with open_source(str(tmp_path / "file")) as source:
        assert source.whole_text() == TEXT
