"""Reading and writing VLLM_BUCKETING_FROM_FILE. Lines are parsed, never run."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from itertools import product

from autotune.core.candidate import Bucket
from autotune.core.errors import InputError
from autotune.engine.bucketing.expressions import NotUnderstood, WouldFail, evaluate, length
from autotune.engine.bucketing.limits import refuse_too_large, refuse_too_many
from autotune.engine.releases import Release, get_release

Fields = list[Sequence[object]]
_PLAIN_LINE = re.compile(r"\({0}, *{0}, *{0}\)".format("(0|[1-9][0-9]{0,8})"))
_LITERAL_RANGE = re.compile(r"range\(\s*(-?\d+)\s*,\s*(-?\d+)\s*(?:,\s*(-?\d+)\s*)?\)")
_LONGEST_LITERAL_RANGE = 10_000
_FORM = "Write each line like (1, [128, 256], range(0, 8, 2)), or start it with #."


def format_bucket_file(buckets: Iterable[Bucket]) -> str:
    """Plain triples, which every release that reads a file accepts."""
    listed = sorted(set(buckets))
    lines = ["# Prompt buckets: (batch size, query tokens, context blocks)"]
    lines += [f"({batch}, {query}, {blocks})" for batch, query, blocks in listed if query != 1]
    lines += ["# Decode buckets: (batch size, 1, blocks)"]
    lines += [f"({batch}, 1, {blocks})" for batch, query, blocks in listed if query == 1]
    return "\n".join(lines) + "\n"


def parse_bucket_file(text: str, release: Release | str) -> tuple[Bucket, ...]:
    """The file's buckets before the engine's filters, sorted. Raises where the engine would not start."""
    lines = _read(text, release)[0]
    refuse_too_many(sum(math.prod(map(length, fields)) for fields in lines.values()), " in its bucket file")
    buckets: set[Bucket] = set()
    for number, fields in lines.items():
        if all(map(length, fields)):
            batches, queries, blocks = ([_integer(value, number) for value in field] for field in fields)
            buckets.update(product(batches, queries, blocks))
    return tuple(sorted(buckets))


def skipped_lines(text: str, release: Release | str) -> list[int]:
    """The numbers of the lines that a lenient release passes over."""
    return _read(text, release)[1]


def _read(text: str, release: Release | str) -> tuple[dict[int, Fields], list[int]]:
    release = get_release(release) if isinstance(release, str) else release
    lenient = release.file_arithmetic or not release.reads_bucket_file
    lines, skipped = {}, []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text.lstrip("\ufeff")), 1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        try:
            lines[number] = _fields(line, lenient)
        except NotUnderstood as problem:
            raise InputError(f"Line {number} of the bucket file {problem}: {line[:80]}", _FORM) from None
        except WouldFail as problem:
            if not lenient:
                raise InputError(
                    f"Line {number} of the bucket file stops {release.id} from starting, as it {problem}: "
                    f"{line[:80]}",
                    _FORM,
                ) from None
            skipped.append(number)
    return lines, skipped


def _fields(line: str, arithmetic: bool) -> Fields:
    if plain := _PLAIN_LINE.fullmatch(line):
        return [[int(value)] for value in plain.groups()]
    try:
        tree = ast.parse(line, mode="eval").body
        if not arithmetic:
            _require_literals(tree, line)
        value = evaluate(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise WouldFail("is not a Python tuple") from None
    if not isinstance(value, tuple) or len(value) != 3:
        raise WouldFail("is not a tuple of three fields")
    fields: Fields = [field if isinstance(field, list | range) else [field] for field in value]
    if not arithmetic and any(isinstance(f, range) and length(f) > _LONGEST_LITERAL_RANGE for f in fields):
        count = math.prod(map(length, fields))
        raise WouldFail(f"has a range above {_LONGEST_LITERAL_RANGE:,} values ({count:,} buckets)")
    return fields


def _require_literals(tree: ast.expr, line: str) -> None:
    calls = 0
    for node in ast.walk(tree):
        calls += isinstance(node, ast.Call)
        if isinstance(node, ast.BinOp | ast.Starred | ast.ListComp | ast.Attribute | ast.Subscript):
            raise WouldFail("holds an expression where only numbers, lists and ranges are read")
    if calls > len(_LITERAL_RANGE.findall(line.partition("#")[0])):
        raise WouldFail("holds a call other than range(start, stop) or range(start, stop, step)")


def _integer(value: object, line: int) -> int:
    try:
        if not isinstance(value, int | float | str):
            raise ValueError
        number = int(value)
    except (ValueError, OverflowError):
        raise InputError(
            f"Line {line} of the bucket file has a field that is not a number, a list of numbers or a "
            "range, so the engine would not start.",
            _FORM,
        ) from None
    refuse_too_large(number, f"Line {line} of the bucket file")
    return number
