"""What `test`, `[` and `[[` answer. None where only the running system knows."""

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from autotune.inputs.files.unknown import is_known

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "gt", "ge", "lt", "le")}


def negation(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def holds(terms: Sequence[str], exists: Callable[[str], bool], *, patterns: bool) -> bool | None:
    if "(" in terms:
        return None
    for signs, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if at := next((at for at, term in enumerate(terms) if term in signs), 0):
            answers = [holds(side, exists, patterns=patterns) for side in (terms[:at], terms[at + 1 :])]
            return decisive if decisive in answers else None if None in answers else not decisive
    if not all(map(is_known, terms)):
        return None
    match terms:
        case ["!", *rest] if rest:
            return negation(holds(rest, exists, patterns=patterns))
        case [] | [_]:
            return any(terms)
        case ["-z" | "-n" as sign, text]:
            return bool(text) == (sign == "-n")
        case ["-f" | "-e" | "-r", name]:
            return exists(name) or None  # it may be there on the server's host
        case [left, "=" | "==" | "!=" as sign, right]:
            return (fnmatchcase(left, right) if patterns else left == right) != (sign == "!=")
        case [left, sign, right] if sign in _NUMERIC:
            sides = [side or "0" if patterns else side for side in (left, right)]
            numbers = all(re.fullmatch(r"-?\d{1,18}", side) for side in sides)
            return numbers and bool(_NUMERIC[sign](*map(int, sides)))
        case [sign, _] if sign in ("=", "==", "!=", *_NUMERIC):  # an empty variable, unquoted: an error
            return False
    return None
