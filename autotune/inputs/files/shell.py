"""Just enough of the shell's grammar to read a start script without running it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from autotune.core.errors import InputError

MAX_VALUE_CHARS = 100_000
_TOKEN = re.compile(
    r"""(?P<skip>[ \t]+|\\[ \t]*\n|\#[^\n]*)
      | <<-?[ \t]*['"\\]?(?P<heredoc>\w+)['"]?
      | (?P<end>\n|;|&&|\|\||\||&(?!>))
      | (?P<redirect>\d?>&\d|[\d&]?>>?|<)
      | (?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*"|\$\([^()\n]*\)|\$\{[^{}\n]*\}|\\[^\n \t]|\\[ \t](?![ \t]*\n)
                 |[^\s'"\\;&|<>])+)
      | (?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_PART = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|((?:\$\{[^{}]*\}|[^'"])+)""", re.DOTALL)
_REFERENCE = re.compile(r"\\(.)|\$(?:(\w+)|\{(\w+)(?::?([-=])([^{}]*))?\})", re.DOTALL)


class Command(NamedTuple):
    line: int
    words: list[str]  # as written, with quotes
    output: str | None = None  # the file after `>`
    heredoc: str | None = None


def commands(text: str) -> Iterator[Command]:
    text += "\n"
    position, line, first_line = 0, 1, 1
    words: list[str] = []
    output = marker = redirect = None
    while token := _TOKEN.match(text, position):
        position, line = token.end(), line + token[0].count("\n")
        if token["word"] and redirect:
            output, redirect = (token[0] if redirect == ">" else output), None
        elif token["word"]:
            words.append(token[0])
        elif token["redirect"] and "&" not in token[0][1:]:
            redirect = token[0]
        elif token["heredoc"]:
            marker = token["heredoc"]
        elif token["stray"] in ("'", '"'):
            raise InputError(f"Line {line} of the env file opens a quote and never closes it.", "Close it.")
        elif token["end"]:
            body = None
            if marker and (last := re.compile(rf"^\t*{marker}$", re.MULTILINE).search(text, position)):
                body, position = text[position : last.start()], last.end()
                line += body.count("\n")
            if words:
                yield Command(first_line, words, output, body)
            words, first_line = [], line
            output = marker = redirect = None


def expand(word: str, values: Mapping[str, str]) -> str:
    """The word without its quotes, and with known variables filled in. Unknown ones stay as written."""
    size = 0

    def fill(match: re.Match[str]) -> str:
        nonlocal size
        if match[1] is not None:
            return "" if match[1] == "\n" else match[1] if match[1] in "\"'$\\ `" else match[0]
        value = values.get(match[2] or match[3])
        if match[4] and not value:
            value = match[5].strip("\"'")
        size += len(value or "")
        if size > MAX_VALUE_CHARS:
            raise InputError(
                f"A value in the env file grows past {MAX_VALUE_CHARS:,} characters.", "Write it out plainly."
            )
        return match[0] if value is None else value

    return "".join(
        single or _REFERENCE.sub(fill, double or bare) for single, double, bare in _PART.findall(word)
    )


def split_word(word: str, values: Mapping[str, str]) -> list[str]:
    """An argument as the program gets it: an unquoted variable may give several, or none."""
    text = expand(word, values)
    if re.fullmatch(r"""["']?\$(?:\{?[@*]\}?|\{\w+\[@\]\})["']?""", word):
        return []
    return text.split() if re.fullmatch(r"\$\w+|\$\{[^{}]*\}", word) else [text]
