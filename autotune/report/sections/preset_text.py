"""A preset or a diff in runs of lines, so that the page can set their kinds apart."""

import re
from itertools import groupby

from markupsafe import Markup, escape

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BUCKET = re.compile(r"[ +]*\(\d+, \d+, \d+\)\n")
_FLAG = re.compile(r"(?<= )--[a-z][\w-]*")
_DIFF_KINDS = {"+": "added", "-": "removed", "@": "comment"}


def runs_of(text: str, diff: bool = False) -> list[tuple[str, Markup]]:
    """Pairs of CSS classes and text. Joined, the texts are the file without its last line break."""
    lines = _LINE.findall(text.removesuffix("\n"))
    return [(kind, _exact("".join(run))) for kind, run in groupby(lines, lambda line: _kind(line, diff))]


def command_text(command: str) -> Markup:
    """A narrow page wraps it between its flags, and not after their hyphens."""
    return Markup(_FLAG.sub(r"<kbd>\g<0></kbd>", str(_exact(command))))


def _kind(line: str, diff: bool) -> str:
    if diff and line.startswith(("--- ", "+++ ")):
        return "comment"
    kind = _DIFF_KINDS.get(line[0], "") if diff else "comment" * line.startswith("#")
    return f"{kind} buckets".strip() if _BUCKET.fullmatch(line) else kind


def _exact(text: str) -> Markup:
    """Presets and diffs hold no secret, and masking `HF_TOKEN: ${HF_TOKEN}` again would break them."""
    return Markup(str(escape(text.encode(errors="replace").decode())).replace("\r", "&#13;"))
