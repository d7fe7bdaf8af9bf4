"""A script's commands and words, each with its place. Nothing is run.

tree-sitter finds the quotes, expansions, comments and the start of here-documents. Its statements are not
used: an env file is seldom valid bash, and it joins lines of assignments that bash keeps apart.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from autotune.core.errors import InputError
from autotune.core.origin import Origin, located

MAX_VALUE_CHARS = 100_000  # a few lines of A=$A$A would otherwise fill the memory
_MAX_PARSED_BYTES = 8 * 2**20  # a few seconds; what follows a here-document is parsed anew
Place = Callable[[int, int], Origin | None]  # of a span of the script

_VARIABLES = ("simple_expansion", "expansion")
_OPAQUE = ("command_substitution", "arithmetic_expansion", "process_substitution")
_QUOTES = ("string", "raw_string", "ansi_c_string")
_WHOLE = {*_VARIABLES, *_OPAQUE, *_QUOTES, "comment", "heredoc_start"}
_BETWEEN = re.compile(  # what stands between those nodes
    r"(?P<blank>[^\S\n]+|\\[ \t]*\n|<<-?)|(?P<end>[\n;|]|&(?!>))|(?P<duplicate>\d?>&\d)"
    r"""|(?P<redirect>[\d&]?>[>|]?|<)|(?P<quote>['"])|(?P<bare>(?:\\(?![ \t]*\n).|[^\s'"\\;&|<>])+|.)"""
)
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-=]).*)?\})", re.DOTALL)


@dataclass
class Word:
    parts: list[Node | str]  # a node for each quote or expansion, and the bare text between
    raw: str
    origin: Origin | None = None

    def text(self, values: Mapping[str, str] | None = None) -> str:
        """Without its quotes, and with the variables in `values` filled in. Others stay as written."""
        return located(_joined(_text(part, values) for part in self.parts), self.origin)

    def fields(self, values: Mapping[str, str]) -> list[str]:
        """As the program gets it: an unquoted variable may give several arguments, or none."""
        if re.fullmatch(r"""["']?\$(?:\{?[@*]\}?|\{\w+\[@\]\})["']?""", self.raw):
            return []
        if len(self.parts) == 1 and _REFERENCE.fullmatch(self.raw):
            return [located(text, self.origin) for text in self.text(values).split()]
        return [self.text(values)]


@dataclass
class Command:
    line: int = 0
    words: list[Word] = field(default_factory=list)
    output: Word | None = None  # the file after `>`
    heredoc: str | None = None


def commands(script: str, place: Place = lambda *_: None) -> Iterator[Command]:
    command, word, redirect, position, line = Command(), None, None, 0, 1
    for kind, raw, node in _pieces(script + "\n\n"):
        if kind == "quote":
            raise InputError(f"Line {line} of the script opens a quote and never closes it.", "Close it.")
        if kind in ("bare", *_QUOTES, *_VARIABLES, *_OPAQUE):
            word = word or Word([], "")
            word.parts.append(node or raw)
            word.raw += raw
            command.line = command.line or line
        elif word:
            word.origin = place(position - len(word.raw), position)
            if redirect is None:
                command.words.append(word)
            elif redirect in (">", ">|"):
                command.output = word
            word = redirect = None
        if kind == "redirect":
            redirect = raw
        elif kind == "heredoc":
            command.heredoc = str(node)
        elif kind == "end":
            if command.words:
                yield command
            command, redirect = Command(), None
        position, line = position + len(raw), line + raw.count("\n")


def shell_commands(script: str, place: Place = lambda *_: None) -> list[list[str]]:
    """The words of each command, with no variable filled in."""
    return [[word.text() for word in command.words] for command in commands(script, place)]


def _pieces(script: str) -> Iterator[tuple[str, str, Node | str | None]]:
    """The whole script in order: each piece's kind, its text, and its node or here-document."""
    data, parsed = script.encode(errors="surrogatepass"), 0
    while (parsed := parsed + len(data)) <= _MAX_PARSED_BYTES:
        position = 0
        for node in _whole_nodes(data):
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


def _whole_nodes(data: bytes) -> Iterator[Node]:
    waiting = [Parser(Language(tree_sitter_bash.language())).parse(data).root_node]
    while waiting:
        node = waiting.pop()
        # Left to `_between`: a quote that is never closed, and backticks, which prose is full of.
        broken = node.has_error and (node.type != "string" or node.children[-1].is_missing)
        if node.type in _WHOLE and not broken and not (node.text or b"").startswith(b"`"):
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


def _text(part: Node | str, values: Mapping[str, str] | None) -> str:
    if isinstance(part, str):
        return re.sub(r"\\([^\w.])", r"\1", part)  # a Windows path keeps its backslashes
    raw = _decoded(part.text).lstrip()  # inside a string, a node may take in the blanks before it
    if part.type == "raw_string":
        return raw[1:-1]
    if part.type == "ansi_c_string":
        data = re.sub(rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), (part.text or b"")[2:-1])
        return data.decode(errors="surrogateescape")
    if part.type == "string":
        return _joined(_inside(part, raw.index('"') + 1, values))
    if values is None or not (match := _REFERENCE.fullmatch(raw)):
        return raw
    value = values.get(match[1] or match[2])
    if match[3] and not value:
        return _joined(_inside(part, match.start(3) + 1, values)).strip("\"'")
    return raw if value is None else value


def _inside(node: Node, start: int, values: Mapping[str, str] | None) -> Iterator[str]:
    """A double-quoted string or a variable's default, from `start` to before its closing mark."""
    data = node.text or b""
    nested = [part for child in node.children if child.type == "concatenation" for part in child.children]
    for child in nested or node.children:
        if child.type in (*_VARIABLES, *_OPAQUE, "string"):
            text = child.text or b""
            yield _unescaped(data[start : child.end_byte - node.start_byte - len(text.lstrip())])
            yield _text(child, values)
            start = child.end_byte - node.start_byte
    yield _unescaped(data[start:-1])


def _unescaped(data: bytes) -> str:
    return re.sub(r'\\(?:([\\"$`])|\n)', r"\1", _decoded(data))


def _joined(texts: Iterator[str]) -> str:
    joined = ""
    for text in texts:
        joined += text
        if len(joined) > MAX_VALUE_CHARS:
            raise InputError(
                f"A value in the script grows past {MAX_VALUE_CHARS:,} characters.", "Write it out plainly."
            )
    return joined
