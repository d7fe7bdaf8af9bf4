"""Adding, changing and cutting words of a shell script, in the layout that it has."""

import re

from autotune.apply.splice import (
    UnsafeEditError,
    after,
    before,
    cut_lines,
    in_same_quotes,
    insert,
    line_end,
    line_start,
    splice,
)
from autotune.inputs.files.server import Assignment, Span

_BARE = re.compile(r"[\w./:,+-]*")
_DECLARATION = re.compile(r"\s*(?:(?:export|declare|typeset|local|readonly)(?:\s+-\w+)*)?[\s\\]*")
_NEEDS_A_COMMAND = re.compile(r"(?:\b(?:then|else|do)|[{(|&\\])$")
_BLOCK_SCALAR = re.compile(r"(?:\n *-|:) +[|>][-+]?$")  # in YAML, where a container's script begins
_ENDS_A_BLOCK = re.compile(r"(?:\s|#.*)*(?:(?:fi|else|elif|done)\b|[})])")
_LOOK_BACK = 4000  # characters; enough to get past a block of comments
# Here-documents, comments, escapes and whole quotations.
_CLOSED = re.compile(
    r"""<<-? *["']?(\w+)["']?.*?\n\t*\1\n|(?<!\S)#[^\n]*|\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL
)
_HEAD = re.compile(r"(?:#.*\n|set (?!.*(?:-\w*a|allexport))[-+].*\n|\n)*")


def is_referenced(text: str, name: str) -> bool:
    """Whether anything but its own assignment reads the variable."""
    others = re.sub(rf"""\b{name}=["']?\$\{{?{name}\b""", "", re.sub(r"(?m)^\s*#.*", "", text))
    return re.search(rf"(?:\$\{{?|\(\([^()\n]*\b){name}\b", others) is not None


def with_value(text: str, assignment: Assignment, value: str) -> str:
    """`value` is a word for the shell. One without quotes takes those of the old value."""
    span, name = _span(assignment), assignment.name
    found = re.fullmatch(rf"(.*?){name}(?:\+?=(.*))?", text[span[0] : span[1]], re.DOTALL | re.IGNORECASE)
    if found is None or not re.fullmatch(r"""(?:-e=?|--env=)?\\?["']?""", found[1]):
        raise UnsafeEditError(f"{name} is set in a way that cannot be edited.")
    option, quote = found[1].rstrip("\\\"'"), found[1].lstrip("-env=")
    if not _BARE.fullmatch(value):
        return splice(text, span, f"{option}{name}={value}")
    new = f"{quote}{name}={value}{quote}" if quote else f"{name}={in_same_quotes(found[2] or '', value)}"
    return splice(text, span, option + new)


def without(text: str, assignment: Assignment) -> str:
    span = _span(assignment)
    start, end = statement = assignment.statement or span
    if assignment.style in ("prefix", "docker"):
        return cut_words(text, statement if assignment.style == "docker" else span)
    if text[span[1] : end].strip() or not _DECLARATION.fullmatch(text[start : span[0]]):
        return cut_words(text, span)
    previous = _code_before(text, start)
    if not previous.endswith("|") and (joint := re.compile(r"[ \t]*(?:&&|;(?!;))").match(text, end)):
        if not _ENDS_A_BLOCK.match(text, joint.end()):
            return cut_words(text, (start, joint.end()))
    elif not before(text, start).strip() and after(text, end).strip()[:1] in ("", "#"):
        continued = previous.endswith(("&&", "|", "\\"))
        if not continued and not (_NEEDS_A_COMMAND.search(previous) and _ENDS_A_BLOCK.match(text, end)):
            return cut_lines(text, statement)
    return splice(text, statement, f"unset {assignment.name}")  # the grammar needs a command here


def _span(assignment: Assignment) -> Span:
    if assignment.span is None:
        raise UnsafeEditError(f"{assignment.name} is set in another file.", "Apply the pick to that file.")
    return assignment.span


def _code_before(text: str, at: int) -> str:
    code = re.sub(r"(?m)(?:^|\s)#.*", "", text[max(0, at - _LOOK_BACK) : at]).rstrip()
    return "" if _BLOCK_SCALAR.search(code) else code


def is_quoted(text: str, at: int) -> bool:
    """Whether that place is inside quotes, as in `bash -c '...'`."""
    return re.search(r"[\"']", _CLOSED.sub("", text[:at])) is not None


def cut_words(text: str, span: Span) -> str:
    start, end = span
    rest, alone = after(text, end), not before(text, start).strip()
    continues = text[: line_start(text, start)].endswith("\\\n")
    if alone and (rest.strip() == "\\" or (not rest.strip() and not continues)):
        return cut_lines(text, span)
    if rest.strip() and rest[0] in " \t":
        return splice(text, (start, end + len(rest) - len(rest.lstrip())), "")
    kept = text[:start].rstrip(" \t")
    return splice(text, (len(kept.removesuffix("\\\n").rstrip(" \t")), end), "")


def words_before(text: str, at: int, words: str) -> str:
    """On a line of their own, if the word at that place begins one."""
    lead = before(text, at)
    return insert(text, at, f"{words} " if lead.strip() else f"{words} \\\n{lead}")


def words_after(text: str, at: int, words: str) -> str:
    line = text[line_start(text, at) : line_end(text, at)]
    if line.lstrip().startswith("-") and text[: line_start(text, at)].endswith("\\\n"):
        return insert(text, at, f" \\\n{line[: len(line) - len(line.lstrip())]}{words}")
    return insert(text, at, f" {words}")


def starts_statement(text: str, at: int) -> bool:
    """Whether a line put above that place would be a command of its own."""
    return not before(text, at).strip() and not _code_before(text, at).endswith(("&&", "|", "\\", '"', "'"))


def line_above(text: str, at: int, line: str) -> str:
    return insert(text, at, f"{line}\n{before(text, at)}")


def line_at_top(text: str, line: str) -> str:
    """Below the opening comments and `set` lines, and above any `cd` or `set -a`."""
    head = _HEAD.match(text)
    assert head is not None
    opening = head[0]
    blocks = opening.rfind("\n\n")  # a comment right above a command belongs to it
    if blocks >= 0 and opening.rstrip("\n").rpartition("\n")[2].startswith("#"):
        opening = opening[: blocks + 2]
    return insert(text, len(opening), line + "\n")
