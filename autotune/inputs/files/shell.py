"""A script's commands and words, each with its place. Nothing is run.

tree-sitter finds the quotes, expansions, comments and the start of here-documents. Its statements are not
used: an env file is seldom valid bash, and it joins lines of assignments that bash keeps apart.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from autotune.core.errors import InputError
from autotune.core.origin import Origin, located

_MAX_PARSED_BYTES = 8 * 2**20  # a few seconds; what follows a here-document is parsed anew
Place = Callable[[int, int], Origin | None]  # of a span of the script

EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_IN_WORDS = (*EXPANSIONS, "process_substitution", "string", "raw_string", "ansi_c_string")
_WHOLE = {*_IN_WORDS, "comment", "heredoc_start"}
_BETWEEN = re.compile(  # what stands between those nodes
    r"(?P<joint>\\\n|`#[^`\n]*`)|(?P<broken_joint>\\[ \t]+\n)|(?P<blank>[^\S\n]+|<<-?)"
    r"|(?P<operator>&&|\|[|&]|;;&?|[\n;|]|&(?!>))|(?P<parenthesis>[()])|(?P<duplicate>\d?>&[\d-])"
    r"""|(?P<redirect>[\d&]?>[>|&]?|<)|(?P<quote>['"])"""
    r"""|(?P<bare>(?:\\(?![ \t]*\n).|[^\s'"\\;&|<>()])+|.)"""
)


@dataclass
class Word:
    parts: list[Node | str]  # a node for each quote or expansion, and the bare text between
    raw: str
    start: int = 0
    origin: Origin | None = None

    def text(self) -> str:
        """Without its quotes. Expansions stay as written."""
        return located("".join(map(unquoted, self.parts)), self.origin)


class ShellToken(NamedTuple):
    kind: str  # operator, redirect, heredoc or broken_joint
    raw: str
    start: int
    body: str = ""  # of a here-document


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    heredoc: str | None = None


def tokens(script: str, place: Place, *, parentheses: bool = True) -> Iterator[Word | ShellToken]:
    """Without `parentheses`, those are parts of words."""
    word, position, end, mark = None, 0, 0, ""
    for kind, raw, node in _pieces(script + "\n\n"):
        if kind == "quote":
            line = script.count("\n", 0, position) + 1
            raise InputError(f"Line {line} of the script opens a quote and never closes it.", "Close it.")
        if kind == "parenthesis":
            kind = "operator" if parentheses else "bare"
        if kind in ("bare", *_IN_WORDS):
            word = word or Word([], "", position)
            word.parts.append(node or raw)
            word.raw, end = word.raw + raw, position + len(raw)
        elif word and kind != "joint":
            word.origin = place(word.start, end)
            yield word
            word = None
        if kind == "heredoc":
            yield ShellToken(kind, mark, position, str(node))
        elif kind in ("operator", "redirect", "broken_joint"):
            yield ShellToken(kind, raw, position)
        position, mark = position + len(raw), raw


def commands(script: str, place: Place = lambda *_: None) -> Iterator[Command]:
    """One after another, whatever clause they stand in."""
    command, redirected = Command(), False
    for token in tokens(script, place, parentheses=False):
        if isinstance(token, Word):
            command.words += [] if redirected else [token]
        elif token.kind == "heredoc":
            command.heredoc = token.body
        elif token.kind == "operator":
            if command.words:
                yield command
            command = Command()
        redirected = isinstance(token, ShellToken) and token.kind == "redirect"


def shell_commands(script: str, place: Place = lambda *_: None) -> list[list[str]]:
    """The words of each command, with no variable filled in."""
    return [[word.text() for word in command.words] for command in commands(script, place)]


def _pieces(script: str) -> Iterator[tuple[str, str, Node | str | None]]:
    """The whole script in order: each piece's kind, its text, and its node or here-document."""
    data, parsed = script.encode(errors="surrogatepass"), 0
    while (parsed := parsed + len(data)) <= _MAX_PARSED_BYTES:
        position = 0
        for node in _whole_nodes([Parser(Language(tree_sitter_bash.language())).parse(data).root_node]):
            yield from _between(data[position : node.start_byte])
            yield node.type, _decoded(node.text), node
            position = node.end_byte
            if node.type == "heredoc_start":
                body = _heredoc(data, node)
                yield "heredoc", "", _decoded(body[1])
                yield from _pieces(_decoded(data[position : body.start()]))
                yield "comment", _decoded(body[0]), None
                data = data[body.end() :]
                break
        else:
            yield from _between(data[position:])
            return
    raise InputError("The script has too many here-documents for its size.", "Keep what starts the server.")


def _whole_nodes(waiting: list[Node]) -> Iterator[Node]:
    while waiting:
        node = waiting.pop()
        # Left to `_between`: a quote that is never closed, and backticks over lines, as prose has them.
        broken = node.has_error and (node.type != "string" or node.children[-1].is_missing)
        if node.type == "comment" and re.fullmatch(rb"#[^`]*` *\\", node.text or b""):
            continue  # `# a remark` within a command: left to `_between` too
        if node.type in _WHOLE and not broken and not re.match(rb"`.*\n", node.text or b""):
            yield node
        else:
            waiting += reversed(node.children)


def _heredoc(data: bytes, start: Node) -> re.Match[bytes]:
    """From the line's end to the closing mark. tree-sitter loses the first lines after `cat <<END ||`."""
    mark = re.escape(re.split(rb"[;&|<>]", start.text or b"")[0].strip(b"'\"\\"))
    line_end = re.compile(rb"(?<!\\)\n|\Z").search(data, start.end_byte)
    body = re.compile(rb"\n((?:.*\n)*?)\t*%b(?=\n)" % mark).match(data, line_end.start() if line_end else 0)
    if not body:
        raise InputError(f"The here-document {_decoded(start.text)[:40]} never ends.", "End it.")
    return body


def _between(data: bytes) -> Iterator[tuple[str, str, None]]:
    return ((piece.lastgroup or "bare", piece[0], None) for piece in _BETWEEN.finditer(_decoded(data)))


def _decoded(data: bytes | None) -> str:
    return (data or b"").decode(errors="surrogatepass")


def source_of(node: Node) -> str:
    return _decoded(node.text).lstrip()  # inside a string, a node may take in the blanks before it


def inner_parts(node: Node, opening: str, closing: int = 1) -> Iterator[Node | str]:
    """What stands between a node's opening mark and its last characters: text, and quotes or expansions."""
    data, start = node.text or b"", len(opening.encode(errors="surrogatepass"))
    start += len(data) - len(data.lstrip())
    for child in _whole_nodes(node.children[::-1]):
        end = child.end_byte - node.start_byte
        begin = end - len((child.text or b"").lstrip())
        if begin >= start and child.type in _IN_WORDS:
            yield from (_decoded(data[start:begin]), child)
            start = end
    yield _decoded(data[start:-closing])


def unquoted(part: Node | str) -> str:
    if isinstance(part, str):
        return re.sub(r"\\([^\w.])", r"\1", part)  # a Windows path keeps its backslashes
    raw = source_of(part)
    if part.type == "raw_string":
        return raw[1:-1]
    if part.type == "ansi_c_string":
        data = re.sub(rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), (part.text or b"")[2:-1])
        return data.decode(errors="surrogateescape")
    return unescaped(raw[raw.index('"') + 1 : -1]) if part.type == "string" else raw


def unescaped(text: str) -> str:
    """As between double quotes."""
    return re.sub(r'\\(?:([\\"$`])|\n)', r"\1", text)
