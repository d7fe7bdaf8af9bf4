import pytest

from autotune.logs.parsing.prefilter import AnchorPrefilter

ANCHORS = ("Warmup finished", "VLLM_", "\u2580\u2584\u2580 version ", "Error: ")
FILLER = "a request was served \xe9\n" * 2000


@pytest.mark.parametrize("anchor", ANCHORS)
@pytest.mark.parametrize("shift", range(4))
def test_an_anchor_passes_wherever_it_lies(anchor, shift):
    for text in (" " * shift + anchor + FILLER, FILLER + " " * shift + anchor):
        assert anchor in AnchorPrefilter(ANCHORS).possible(text)


def test_an_absent_anchor_is_ruled_out():
    assert "Warmup finished" not in AnchorPrefilter(ANCHORS).possible(FILLER)
