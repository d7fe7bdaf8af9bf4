"""A shell preset in runs of lines, so that the page can set its comments and its bucket list apart."""

import re
from itertools import groupby

_BUCKET = re.compile(r"\(\d+, \d+, \d+\)\n")


def runs_of(preset: str) -> list[tuple[str, str]]:
    """Pairs of a CSS class and text. Joined, the texts are the preset without its last line break."""
    lines = preset.rstrip("\n").splitlines(keepends=True)
    return [(kind, "".join(run)) for kind, run in groupby(lines, _kind)]


def _kind(line: str) -> str:
    if line.startswith("#"):
        return "comment"
    if line.startswith("export "):
        return "export"
    return "buckets" if _BUCKET.fullmatch(line) else ""
