"""The small arithmetic of bucket file lines, worked out from the syntax tree within fixed bounds."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autotune.engine.bucketing.limits import MAX_BUCKETS, refuse_too_many

_LARGEST = 2**62
_MOST_LOOP_TURNS = 10_000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


class WouldFail(Exception):
    """The engine fails on this line too."""


class NotUnderstood(Exception):
    """The engine may make something of this line, but only by running it."""


def length(values: Sequence[object]) -> int:
    """`len`, also for a range too long for it."""
    if isinstance(values, range):
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def evaluate(node: ast.expr, names: Mapping[str, Any] | None = None) -> Any:
    """Numbers, lists, tuples, arithmetic, `range` and a plain list comprehension."""
    try:
        return _value(node, names or {})
    except (TypeError, ValueError, ArithmeticError):
        raise WouldFail("cannot be worked out") from None


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Tuple(items):
            return tuple(_items(items, names))
        case ast.List(items):
            return _items(items, names)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, names))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _apply(sign, _value(left, names), _value(right, names))
        case ast.Call(ast.Name("range"), args, []):
            return range(*_items(args, names))
        case ast.ListComp(item, [ast.comprehension(ast.Name(name), source, [])]) if not names:
            return _loop(item, name, _value(source, names))
        case ast.Name() | ast.Call(ast.Name()):
            raise WouldFail("uses a name other than range")
        case ast.Dict() | ast.Set():
            raise WouldFail("holds braces")
    raise NotUnderstood("holds more than numbers, lists, ranges and arithmetic")


def _items(nodes: list[ast.expr], names: Mapping[str, Any]) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred) and not names:
            spread = _value(node.value, names)
            refuse_too_many(len(items) + length(spread), " or more in its bucket file")
            items += spread
        else:
            items.append(_value(node, names))
    return items


def _loop(item: ast.expr, name: str, source: Sequence[object]) -> list[Any]:
    if length(source) > _MOST_LOOP_TURNS:
        raise NotUnderstood(f"loops over {length(source):,} values, above the limit of {_MOST_LOOP_TURNS:,}")
    return [_value(item, {name: value}) for value in source]


def _apply(sign: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(sign, ast.Add) and isinstance(left, list) and isinstance(right, list):
        if len(left) + len(right) > MAX_BUCKETS:
            refuse_too_many(len(left) + len(right), " or more in its bucket file")
        return left + right
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        if isinstance(sign, ast.Mult | ast.Mod | ast.Add) and range not in (type(left), type(right)):
            raise NotUnderstood("does arithmetic on something other than numbers")
        raise TypeError
    grows_fast = isinstance(sign, ast.Pow | ast.LShift) and abs(right) > 62
    if grows_fast or max(abs(left), abs(right)) > _LARGEST:
        raise NotUnderstood("holds a number far too large for a bucket")
    return _OPERATORS[type(sign)](left, right)
