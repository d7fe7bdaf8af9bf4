"""A unified diff that `patch` takes, and that shows no secret."""

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from autotune.core.secrets import REDACTED, is_secret, redact

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NAME = re.compile(r"[A-Za-z][\w-]*")
_SECRET_OBJECT = re.compile(r"""kind["']?: *["']?Secret\b""")


class Diff(NamedTuple):
    text: str
    masked: bool  # a line that changes holds a secret, so `patch` will not find it


def unified_diff(name: str, old: str | None, new: str, secrets: Collection[str]) -> Diff:
    """A hunk's context stops short of a secret: masking the line would make the hunk fail."""
    before, after = _LINE.findall(old or ""), _LINE.findall(new)
    matcher = SequenceMatcher(None, before, after)
    changes = [tuple(code[1:]) for code in matcher.get_opcodes() if code[0] != "equal"]
    hidden = _secret_objects(before)

    def showable(start: int, end: int) -> bool:
        lines = range(max(start, 0), min(end, len(before)))
        return not any(at in hidden or _may_hold_secret(before, at, secrets) for at in lines)

    groups: list[list[tuple[int, ...]]] = []
    for change in changes:
        gap = (groups[-1][-1][1], change[0]) if groups else None
        if gap and gap[1] - gap[0] <= 2 * _CONTEXT and showable(*gap):
            groups[-1].append(change)
        else:
            groups.append([change])
    rows: list[str] = []
    done = 0
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        start, end = group[0][0], group[-1][1]
        # With more context on one side, patch looks for the hunk only at that end of the file.
        context = next(
            lines
            for lines in range(_CONTEXT, -1, -1)
            if showable(start - lines, start)
            and showable(end, end + lines)
            and max(start - lines, 0) >= done
            and (following is None or end + lines <= following[0][0])
        )
        rows += _hunk(before, after, group, context)
        done = end + context
    shown = [_masked(row, secrets) for row in rows]
    body = "".join(row if row.endswith("\n") else row + "\n\\ No newline at end of file\n" for row in shown)
    label = name + "\t" * (" " in name)
    head = f"--- {'/dev/null' if old is None else f'a/{label}'}\n+++ b/{label}\n"
    return Diff(head + body if rows else "", shown != rows)


def _hunk(before: list[str], after: list[str], group: list[tuple[int, ...]], context: int) -> Iterator[str]:
    lead, trail = min(context, group[0][0]), min(context, len(before) - group[-1][1])
    old = _range(group[0][0] - lead, group[-1][1] + trail)
    yield f"@@ -{old} +{_range(group[0][2] - lead, group[-1][3] + trail)} @@\n"
    done = group[0][0] - lead
    for start, end, new_start, new_end in group:
        yield from (" " + line for line in before[done:start])
        yield from ("-" + line for line in before[start:end])
        yield from ("+" + line for line in after[new_start:new_end])
        done = end
    yield from (" " + line for line in before[done : done + trail])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _may_hold_secret(lines: list[str], at: int, secrets: Collection[str]) -> bool:
    """A value may stand on the line below its name."""
    named = any(is_secret(name) for line in lines[max(at - 1, 0) : at + 1] for name in _NAME.findall(line))
    return named or _masked(lines[at], secrets) != lines[at]


def _masked(line: str, secrets: Collection[str]) -> str:
    for secret in secrets:  # `redact` leaves short ones alone, except behind their name
        line = re.sub(rf"""((?i:api.key)["',= ]+){re.escape(secret)}(?!\w)""", rf"\1{REDACTED}", line)
    return line[0] + redact(line[1:], secrets) if line[0] in "+- " else redact(line, secrets)


def _secret_objects(lines: list[str]) -> set[int]:
    """Every line of a Kubernetes Secret, whose keys may have any name."""
    starts = [0, *(at for at, line in enumerate(lines) if line.startswith("---")), len(lines)]
    documents = (range(start, end) for start, end in pairwise(starts))
    return {at for rows in documents if any(_SECRET_OBJECT.search(lines[at]) for at in rows) for at in rows}
