"""Rewriting the other ways of saving variables as shell assignments, line for line."""

import re
import shlex
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from autotune.core.origin import Origin

_NAME = r"(?P<name>[A-Za-z_][\w.-]*)"
_UPPER = r"(?P<name>[A-Z][A-Z0-9_]*|(?i:vllm|pt_hpu)_\w+)"
TYPOGRAPHY = str.maketrans(
    {"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\u00a0": " ", "\u200b": "", "\ufeff": ""}
)
# The value of each of these runs to the end of the line.
_ONE_PER_LINE = [
    re.compile(pattern)
    for pattern in (
        rf"(?i:\$env:){_NAME} *= *(?P<value>.*)",  # PowerShell
        rf'(?i:set) +"{_NAME}=(?P<value>.*)"',  # cmd
        rf"(?i:set) +{_NAME}=(?P<value>.*)",
        rf"(?:setenv|ENV|set -g?x) +{_UPPER}[ \t]+(?P<value>[^=\s].*)",  # csh, Dockerfile, fish
        rf'Environment="?{_NAME}=(?P<value>[^"\s]*)"?',  # systemd
        rf"(?:export +)?{_UPPER}(?:[ \t]+=[ \t]*|=[ \t]+(?![A-Z]\w*=|vllm |python))(?P<value>.*)",
        rf"""- +["']{_NAME}=(?P<value>.*)["']""",  # Compose
        rf"- +{_NAME}=(?P<value>.*)",
        rf"""["']?{_UPPER}["']? *: +(?P<value>.*?),?""",  # YAML, JSON
        rf"{_UPPER}(?:\t|[,;])(?P<value>[^\s,;=]+)[,;]*",  # two columns of a spreadsheet
    )
]
# dotenv and `docker --env-file` take these characters literally, where a shell would not.
_LITERAL = re.compile(rf"""{_NAME}=(?P<value>(?!\()[^\s"'$`\\]+?[&|<>'"(][^\s$]*)""")
_POD_NAME = re.compile(r"""- +name: +["']?([A-Z][A-Z0-9_]*)["']?""")
_POD_VALUE = re.compile(r"value: *(.*)")
_UNIT_COMMAND = re.compile(r"^ExecStart=[-@+!]*")  # systemd
_EXEC_FORM = re.compile(r"(CMD|ENTRYPOINT) +\[")  # Dockerfile
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_IMAGE_COMMAND = '"${_ENTRYPOINT[@]}" "${_CMD[@]}"'  # it runs last, so it gets every ENV
_COMMENT = re.compile(r"(?:^|\s)#.*")
_PROSE = re.compile(
    r"""[A-Za-z][\w ,.:()-]*[a-z]'[a-z][\w ,.:()-]*|(?i:rem) .*|(?:;|//|::|```|Description=).*"""
)


def places_in(text: str, path: object, script: str | None = None) -> Callable[[int, int], Origin]:
    """From a span of `script`, which is `as_shell(text)`, to its place. A rewritten line counts whole."""
    lines, rewritten = (re.split(r"[\n\0]", each) for each in (text, text if script is None else script))
    starts, rewritten_starts = (
        [0, *accumulate(len(line) + 1 for line in each)] for each in (lines, rewritten)
    )

    def place(start: int, end: int) -> Origin:
        first, last = (min(bisect_right(rewritten_starts, at), len(lines)) - 1 for at in (start, end))
        start = starts[first] + (start - rewritten_starts[first] if lines[first] == rewritten[first] else 0)
        end = starts[last] + (
            end - rewritten_starts[last] if lines[last] == rewritten[last] else len(lines[last])
        )
        return Origin("file", str(path), first + 1, (start, end))

    return place


def as_shell(text: str) -> str:
    text = text.translate(TYPOGRAPHY).replace("\0", "\n")
    lines: list[str] = []
    pod_name, named_at, in_list, has_command = None, 0, False, False
    for raw in text.split("\n"):
        raw = re.sub(r"^ENV +(?=\w+=)", "export ", raw)  # Dockerfile
        raw = re.sub(r"^ARG +(\w+)=(\S*)$", r"\1=${\1-\2}", raw)
        line = raw.strip()
        if (listed := _EXEC_FORM.match(line)) or in_list:
            in_list, has_command = not line.endswith("]"), True
            raw = (f"_{listed[1]}=(" if listed else "") + _exec_words(line) + ("" if in_list else ")")
        elif (lines and lines[-1].endswith("\\")) or line.endswith(" \\"):
            raw = _UNIT_COMMAND.sub("", raw)
        elif _UNIT_COMMAND.match(line):
            raw = _UNIT_COMMAND.sub("", line)
        elif pod_name and (value := _POD_VALUE.fullmatch(line)):
            lines[named_at], raw = "", _assignment(pod_name, value[1])
        elif line.startswith("Environment=") and line.count("=") > 2:
            raw = "export " + line.removeprefix("Environment=")
        elif line.startswith("EnvironmentFile="):
            raw = f"set -a; source {shlex.quote(line.partition('=')[2].lstrip('-'))}; set +a"
        elif _PROSE.fullmatch(line):
            raw = ""
        elif literal := _LITERAL.fullmatch(line):
            raw = f"{literal['name']}={shlex.quote(literal['value'])}"
        elif match := next(filter(None, (form.fullmatch(line) for form in _ONE_PER_LINE)), None):
            raw = _assignment(match["name"], match["value"])
        if named := _POD_NAME.fullmatch(line):
            pod_name, named_at = named[1], len(lines)
        elif line and not line.startswith("#"):
            pod_name = None
        lines.append(raw)
    return "\n".join(lines + [_IMAGE_COMMAND] * has_command)


def _exec_words(line: str) -> str:
    """No shell fills in the words of a Dockerfile's exec form."""
    words = [] if line.startswith("#") else _STRING.findall(line)
    return shlex.join(re.sub(r'\\(["\\/])', r"\1", word) for word in words)


def _assignment(name: str, value: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*?)\1;?\s*(?:#.*)?""", value)
    return f"export {name}={shlex.quote(quoted[2] if quoted else _COMMENT.sub('', value).strip())}"
