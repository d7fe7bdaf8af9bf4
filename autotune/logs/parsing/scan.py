"""Finding known messages in a stream of text, whatever precedes them and with or without line ends."""

import heapq
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from autotune.core.secrets import REDACTED, redact
from autotune.logs.parsing.prefilter import AnchorPrefilter
from autotune.logs.parsing.prefix import process_in, time_in
from autotune.logs.parsing.text import plain

LONGEST_MESSAGE = 2**20  # characters: a list of some 60,000 buckets
SMALLEST_PIECE = 2**18  # a paste is scanned whole, so that its wrapped messages are not split
_LONGEST_PREFIX = 300  # holds a collector's, a pod's and the engine's own
_LONGEST_QUOTE = 300
_UNPRINTABLE = re.compile(r"[\x00-\x20\x7f-\x9f\ud800-\udfff]+")
_CREDENTIAL = re.compile(
    r"""((?:api[-_]?key|access[-_]key|[-_]token|secret|password)['"]?(?:=|: ?| (?=\S*\d))\[?['"]?|Bearer )"""
    r"""[^\s'",)\]]+""",
    re.IGNORECASE,
)
_NEXT_RECORD = re.compile(r"\n| (?:\d+: )?(?:\([^()]{1,40}pid=\d+\) )?(?:INFO|WARNING|ERROR) \d\d-\d\d ")


@lru_cache(maxsize=1024)  # ranks and restarts repeat their lines
def quotable(text: str) -> str:
    """Log text made fit to print: one short line without secrets or control characters."""
    text = _CREDENTIAL.sub(rf"\1{REDACTED}", redact(_UNPRINTABLE.sub(" ", text))).strip()
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


class Hit:
    """One message. Its time and process are read on demand: most hits of a large log need neither."""

    __slots__ = ("anchor", "at", "match", "prefix", "text")

    def __init__(self, text: str, at: int, anchor: str, match: re.Match[str]) -> None:
        self.text, self.at, self.anchor, self.match = text, at, anchor, match
        self.prefix = text[max(0, at - _LONGEST_PREFIX) : at].rpartition("\n")[2]

    def __getitem__(self, group: int | str) -> str:
        return self.match[group] or ""

    @property
    def time(self) -> int | None:
        return time_in(self.prefix)

    @property
    def process(self) -> str:
        return process_in(self.prefix)

    def message(self, back: int = 0, limit: int = 2 * _LONGEST_QUOTE) -> str:
        """From `back` characters before the anchor to the end of the message."""
        end = _NEXT_RECORD.search(self.text, self.match.end(), self.at + limit)
        return self.text[self.at - back : end.start() if end else self.at + limit]

    def quote(self, back: int = 0) -> str:
        return quotable(self.message(back))


class Scanner:
    """Looks for each rule's anchor with `str.find`, which is many times faster than a regex per line."""

    def __init__(self, patterns: Mapping[str, re.Pattern[str]]) -> None:
        self._patterns = patterns  # what must follow each anchor
        self._prefilter = AnchorPrefilter(patterns)
        self._pending = ""

    def pieces(self, chunk: str) -> Iterator[tuple[str, int]]:
        """Text that is ready to scan, and where its last complete message may begin."""
        text = self._pending + chunk
        if len(text) < SMALLEST_PIECE:
            self._pending = text
            return
        # The last line waits, so that `rest` can tell whether the log ends in a number.
        body = len(text.rstrip())
        cut = max(text.rfind("\n", 0, body), text.rfind("\r", 0, body)) + 1
        ready, self._pending = text[:cut], text[cut:]
        if ready:
            ready = plain(ready)
            yield ready, len(ready)
        if len(self._pending) > 3 * LONGEST_MESSAGE:
            ready = plain(self._pending)
            end = max(0, len(ready) - LONGEST_MESSAGE)
            self._pending = ready[end:]
            yield ready, end

    def rest(self) -> str:
        """What is left, without its last line end: a number there may have been cut, and matches no rule."""
        text, self._pending = plain(self._pending).rstrip(), ""
        return text + "\n" * text.endswith("Error")  # a traceback's last line, as a bare assert leaves it

    def hits(self, text: str, end: int) -> Iterator[Hit]:
        present = [anchor for anchor in self._prefilter.possible(text) if anchor in text]
        for at, anchor in heapq.merge(*(_positions(text, anchor, end) for anchor in present)):
            if match := self._patterns[anchor].match(text, at + len(anchor), at + LONGEST_MESSAGE):
                yield Hit(text, at, anchor, match)


def _positions(text: str, anchor: str, end: int) -> Iterator[tuple[int, str]]:
    at = text.find(anchor)
    while 0 <= at < end:
        yield at, anchor
        at = text.find(anchor, at + len(anchor))
