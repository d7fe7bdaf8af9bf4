"""The shell's whole-number arithmetic, on Python's parser. None stands for what cannot be worked out."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

_LONGEST = 1000  # characters
_OPERATORS: dict[type, Callable[[int, int], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: _towards_zero(left, right),
    ast.Mod: lambda left, right: left - right * _towards_zero(left, right),
    ast.Pow: lambda left, right: left**right if 0 <= right < 64 else None,
    ast.LShift: lambda left, right: left << right if right < 64 else None,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def calculate(text: str, value_of: Callable[[str], str], depth: int = 0) -> int | None:
    if len(text) > _LONGEST or depth > 4:
        return None
    if choice := re.fullmatch(r"([^?]+)\?([^:?]+):(.+)", text, re.DOTALL):
        condition = calculate(choice[1], value_of, depth)
        return None if condition is None else calculate(choice[2 if condition else 3], value_of, depth)
    # The underscore keeps a variable named `in` or `max` from being Python's.
    python = re.sub(r"\b(?=[A-Za-z_])", "_", " ".join(text.split())).replace("&&", " and ")

    def number(node: ast.expr) -> int:
        result: Any = None
        match node:
            case ast.Constant(value=int(value)):
                result = value
            case ast.Name(id=name):
                result = calculate(value_of(name[1:]) or "0", value_of, depth + 1)
            case ast.UnaryOp(op=ast.USub(), operand=operand) if "--" not in text:
                result = -number(operand)
            case ast.BoolOp(op=sign, values=values):
                result = (all if isinstance(sign, ast.And) else any)(map(number, values))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                result = _OPERATORS[type(sign)](number(left), number(right))
        if result is None or abs(result) >= 2**63:
            raise ValueError(text)
        return int(result)

    try:
        return number(ast.parse(python.replace("||", " or "), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, MemoryError):
        return None


def _towards_zero(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
