"""Words as a program would get them: variables, defaults and arithmetic filled in, then split."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tree_sitter import Node

from autotune.core.errors import InputError
from autotune.core.origin import located
from autotune.inputs.files.script.arithmetic import calculate
from autotune.inputs.files.script.state import POSITIONAL, ShellState
from autotune.inputs.files.shell import (
    EXPANSIONS,
    Word,
    commands,
    inner_parts,
    source_of,
    unescaped,
    unquoted,
)
from autotune.inputs.files.unknown import is_known, references, unknown

MAX_VALUE_CHARS = 100_000  # a few lines of A=$A$A would otherwise fill the memory
_BREAK, _QUOTED = "\ufdd2", "\ufdd3"  # between two fields; keeps an empty one
_PARAMETER = re.compile(
    r"\$\{?(?P<prefix>[#!](?=[\w@]))?(?P<name>\w+|[@*#])(?:\[(?P<index>[^\]]*)\])?"
    r"(?P<operator>:?[-=?+]|##?|%%?|//?|\^\^|,,|(?=\}?\Z))"
)
_NAMES = re.compile(r"\$\{!(\w+)[@*]\}")
_WHOLE_ARRAY = re.compile(r'"\$(?:@|\{@\}|\{(\w+)\[@\]\})"')
_CHANGED = re.compile(r"\b([A-Za-z_]\w*) *(?:[-+*/%]?=(?!=)|\+\+|--)|(?:\+\+|--)([A-Za-z_]\w*)")
_UNPARSED = re.compile(r"(?<!\\)(?:\$[\w{(]|`)")
_OWN_FOLDER = re.compile(
    r'\$\( *cd .*dirname [-" ]*\$\{?(?:0|BASH_SOURCE)\b[^/]*(?:/dev/null.*)?pwd(?: -P)? *\)'
)


@dataclass
class Expander:
    state: ShellState
    assumed_unset: dict[str, None]  # whoever starts the script could set these, and change what it does

    def text(self, word: Word) -> str:
        """Unsplit, as in an assignment."""
        text = self._joined(word.parts, split=False)
        return located(text.replace(_BREAK, " ").replace(_QUOTED, ""), word.origin)

    def fields(self, word: Word) -> list[str]:
        if (array := _WHOLE_ARRAY.fullmatch(word.raw)) and array[1] not in self.state.values:
            return self.state.arrays.get(array[1] or POSITIONAL, [])
        fields = filter(None, self._joined(word.parts, split=True).split(_BREAK))
        return [located(text.replace(_QUOTED, ""), word.origin) for text in fields]

    def in_quotes(self, text: str) -> str:
        """As a here-document is filled in."""
        if "$" not in text:
            return text
        quoted = '"' + re.sub(r'(\\*)"', r'\1\1\\"', text) + '"'
        return " ".join(self.text(word) for command in commands(quoted) for word in command.words)

    def number(self, text: str) -> str:
        waiting = references(text)

        def value_of(name: str) -> str:
            value = self.state.values.get(name, unknown(f"${name}"))
            waiting.extend(references(value))
            return value

        result = calculate(text, value_of)
        for changed in _CHANGED.finditer(text):
            self.state.values[changed[1] or changed[2]] = unknown("$((...))")
        return "".join(map(unknown, waiting or ["$((...))"])) if result is None else str(result)

    def _joined(self, parts: Iterable[Node | str], *, split: bool, quoted: bool = False) -> str:
        joined = ""
        for part in parts:
            joined += self._part(part, split, quoted)
            if len(joined) > MAX_VALUE_CHARS:
                raise InputError(
                    f"A value in the script grows past {MAX_VALUE_CHARS:,} characters.",
                    "Write it out plainly.",
                )
        return joined

    def _part(self, part: Node | str, split: bool, quoted: bool) -> str:
        if isinstance(part, str):
            if _UNPARSED.search(part):
                return unknown("an expansion")
            return (
                unescaped(part)
                if quoted
                else unquoted(re.sub(r"(?<!\\)\s+", _BREAK, part) if split else part)
            )
        raw = source_of(part)
        if part.type == "string":
            inner = inner_parts(part, raw[: raw.index('"') + 1])
            return _QUOTED + self._joined(inner, split=False, quoted=True)
        if part.type not in EXPANSIONS:
            return raw if quoted else _QUOTED + unquoted(part)
        if part.type == "arithmetic_expansion":
            inner = inner_parts(part, "$((", 2) if raw.startswith("$((") else inner_parts(part, "$[")
            return self.number(self._joined(inner, split=False, quoted=True).replace(_QUOTED, ""))
        if part.type == "command_substitution":
            return self._split(self._output(raw), split)
        return self._parameter(part, split, quoted)

    def _parameter(self, node: Node, split: bool, quoted: bool) -> str:
        raw = source_of(node)
        if named := _NAMES.fullmatch(raw):
            return _BREAK.join(name for name in sorted(self.state.values) if name.startswith(named[1]))
        if not (found := _PARAMETER.match(raw)):
            return unknown(re.sub(r"(?s)(?<=\w)\W.*", "...}", raw))
        name, operator = found["name"], found["operator"]
        value = self._value(name, found["index"], found["prefix"])

        def operand(split: bool = False) -> str:
            return self._joined(inner_parts(node, found[0]), split=split, quoted=quoted)

        sign = operator.lstrip(":")
        if value is None and sign in ("-", "=", "+"):
            self.assumed_unset[name] = None
        absent = value is None or (operator.startswith(":") and not value)
        if sign == "+":
            return "" if absent else operand(split) if is_known(value or "") else value or ""
        if absent and sign == "=":
            self.state.values[name] = operand().replace(_QUOTED, "")
        if absent and sign in ("-", "="):
            return operand(split)
        if value is None:
            return unknown(f"${name}")
        if sign not in ("", "-", "=", "?") and is_known(value):
            value = _edited(value, operator, operand().replace(_QUOTED, ""))
        return self._split(value, split)

    def _value(self, name: str, index: str | None, prefix: str | None) -> str | None:
        arrays, value = self.state.arrays, self.state.values.get(name)
        if name in ("@", "*", "#"):
            name, index, prefix = POSITIONAL, "@", "#" if name == "#" else prefix
        elif name.isdecimal() and name != "0":
            name, index = POSITIONAL, str(int(name[:9]) - 1)
        items = arrays.get(name, [] if value is None else [value])
        if index in ("@", "*"):
            value = str(len(items)) if prefix == "#" else (_BREAK if index == "@" else " ").join(items)
            return value if prefix != "!" and all(map(is_known, items if prefix else ())) else unknown(name)
        if index is not None or name in arrays:
            at = self.number(self.in_quotes(index or "0")) if items != [unknown("an array")] else items[0]
            value = next(iter(items[int(at) :]), None) if is_known(at) else at
        if prefix and value is not None and is_known(value):
            return str(len(value)) if prefix == "#" else self.state.values.get(value)
        return value

    def _output(self, raw: str) -> str:
        """Of the few commands whose output follows from their words."""
        if _OWN_FOLDER.fullmatch(raw) and "0" in self.state.values:
            return posixpath.dirname(self.state.values["0"])
        lines = list(commands(raw[1 if raw.startswith("`") else 2 : -1]))
        words = [text for line in lines[:1] for word in line.words for text in self.fields(word)]
        match words if len(lines) == 1 else []:
            case ["echo", *said] if not any(text in ("-e", "-n") for text in said[:1]):
                return " ".join(said)
            case ["expr", *terms]:
                return self.number(" ".join(terms))
            case ["dirname", path] if is_known(path):
                return posixpath.dirname(path) or "."
            case ["basename", path] if is_known(path):
                return posixpath.basename(path.rstrip("/"))
            case ["realpath", path] | ["readlink", "-f", path] if path.startswith("/"):
                return path
        return unknown(f"$({lines[0].words[0].raw[:20] if lines else ''} ...)")

    def _split(self, value: str, split: bool) -> str:
        marks = "".join(mark for mark in ",:;|" if mark in self.state.values.get("IFS", ""))
        return re.sub(rf"[ \t\n{marks}]+", _BREAK, value) if split else value


def _edited(value: str, operator: str, pattern: str) -> str:
    if operator in ("^^", ",,") and not pattern:
        return value.upper() if operator == "^^" else value.lower()
    old, _, new = pattern.partition("/")
    if operator[0] == "/" and old and not re.search(r"[*?\[#%]", old):
        return value.replace(old, new, -1 if operator == "//" else 1)
    if operator[0] not in "#%" or not is_known(pattern) or len(value) > 1000:
        return unknown("an edited variable")
    cuts = range(len(value) + 1)
    ends = [(value[:at], value[at:]) if operator[0] == "#" else (value[at:], value[:at]) for at in cuts]
    kept = [rest for end, rest in ends if fnmatchcase(end, pattern)]
    return (min if operator[1:] else max)(kept, key=len, default=value)
