"""Token counts, as programs and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Floats

_SPACERS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3})")
TWO_READINGS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1.234: thousands, or three decimals?
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def plain_floats(cells: Sequence[Any]) -> Floats | None:
    """None unless every cell is an ordinary number."""
    try:
        values = np.array(cells, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return values if values.ndim == 1 else None


def cell_text(cell: Any) -> str:
    """Anything too long to be a number or a date, such as a prompt, is dropped here."""
    if not isinstance(cell, str | int | float):
        return ""
    text = str(cell).strip()
    return unicodedata.normalize("NFKC", text).strip("='\" ") if len(text) < 64 else ""


def read_number(text: str) -> float:
    """1 234, 1,234.5, 1.234,5 or 12,5; NaN if it is none."""
    text = _SPACERS.sub("", text)
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


@lru_cache(maxsize=2**16)
def _read_count(text: str) -> tuple[float, str]:
    """The value, and how it is written: "whole", "either." or "either,", "decimal." or "decimal,"."""
    value = read_number(text)
    if either := TWO_READINGS.fullmatch(text):
        return value, f"either{either[1]}"
    if math.isnan(value):
        return value, ""
    decimal = re.search(r"([.,])\d+$", text)
    if decimal and text.count(decimal[1]) == 1:
        return value, f"decimal{decimal[1]}"
    return value, "whole"


class CountColumn:
    """Gathers a column in chunks. What 1.234 means is settled at the end, by the rest of the column."""

    def __init__(self, source: str, name: str) -> None:
        self._where = f"column {name!r} of {source}"
        self._chunks: list[Floats] = []
        self._styles: set[str] = set()
        self._undecided: list[tuple[str, Floats, Any]] = []  # separator, chunk, mask

    def add(self, cells: Sequence[Any]) -> None:
        if not isinstance(cells[0], str) and (values := plain_floats(cells)) is not None:
            self._chunks.append(values)
            return
        try:
            values = np.array([int(cell, 10) for cell in cells], dtype=np.float64)
            self._styles.add("whole")
        except (TypeError, ValueError, OverflowError):
            values = self._read_one_by_one(cells)
        self._chunks.append(values)

    def _read_one_by_one(self, cells: Sequence[Any]) -> Floats:
        numbers, styles = zip(*(_read_count(cell_text(cell)) for cell in cells), strict=True)
        values = np.array(numbers, dtype=np.float64)
        self._styles.update(styles)
        for separator in ".,":
            if f"either{separator}" in styles:
                self._undecided.append((separator, values, np.array(styles) == f"either{separator}"))
        return values

    def finish(self) -> Floats:
        for separator in ".,":
            parts = [(chunk, mask) for mark, chunk, mask in self._undecided if mark == separator]
            if parts and self._marks_decimals(
                separator, np.concatenate([chunk[mask] for chunk, mask in parts])
            ):
                for chunk, mask in parts:
                    chunk[mask] /= 1000
        values = np.concatenate(self._chunks) if self._chunks else np.empty(0)
        self._chunks, self._undecided = [], []
        return values

    def _marks_decimals(self, separator: str, as_thousands: Floats) -> bool:
        if (as_thousands % 1000).any():  # a count is whole, so 1.234 is not one and a bit
            return f"decimal{separator}" in self._styles and "whole" not in self._styles
        if f"decimal{separator}" in self._styles:
            return True
        if "whole" in self._styles or (separator == "," and as_thousands.max() < 100_000):
            return False
        if as_thousands.max() >= 100_000:
            return True
        count = int(as_thousands[0]) // 1000
        raise InputError(
            f"The value {count}{separator}000 in {self._where} may mean {count} or {count}000 tokens.",
            "Save the counts as whole numbers, without separators.",
        )
