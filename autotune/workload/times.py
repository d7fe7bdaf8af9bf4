"""Arrival times: offsets, Unix times and dates in any usual spelling."""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.traffic import Floats
from autotune.workload.counts import cell_text, plain_floats, read_number

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIX_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e9, "s"))  # by size, for dates since 2001
_SPREADSHEET_DAYS = (43_000, 55_000)  # 2017 to 2050, counted from 1900
_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
    r"\s*(?:[a-z]{3,4})?\s*(?P<year>\d{4})?$"
)


@lru_cache(maxsize=4096)
def _midnights(text: str) -> tuple[float, float]:
    """A date's Unix time, read day first and month first."""
    numbers = re.findall(r"\d+", text)
    if not numbers:
        return (math.nan, math.nan) if text.strip() else (0.0, 0.0)
    if len(numbers) == 1 and len(numbers[0]) == 8:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    month = next((index for index, name in enumerate(_MONTHS, 1) if name in text), None)
    if month and len(numbers) == 2:
        day, year = sorted(numbers, key=lambda number: len(number) == 4)
        return (_midnight(int(year), month, int(day)),) * 2
    if len(numbers) != 3:
        return math.nan, math.nan
    first, second, third = map(int, numbers)
    if len(numbers[0]) == 4:
        return (_midnight(first, second, third),) * 2
    day_first = _midnight(third, second, first)
    return day_first, day_first if "." in text else _midnight(third, first, second)


def _midnight(year: int, month: int, day: int) -> float:
    try:
        return (date(year if year > 99 else 2000 + year, month, day).toordinal() - _EPOCH) * _DAY
    except (ValueError, OverflowError):
        return math.nan


def _read_date(text: str) -> tuple[float, float]:
    text = text.lower().strip("[]")
    start = re.search(r"(?<!\d)\d\d?:\d\d", text)
    clock = start and _CLOCK.match(text, start.start())
    if not clock:
        return _midnights(text) if text and not start else (math.nan, math.nan)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    seconds = hour * 3600 + int(clock["minute"]) * 60 + float((clock["second"] or "0").replace(",", "."))
    if clock["sign"]:
        zone = int(clock["zone_hours"]) * 3600 + int(clock["zone_minutes"] or 0) * 60
        seconds -= zone if clock["sign"] == "+" else -zone
    day_first, month_first = _midnights(text[: clock.start()] + (clock["year"] or ""))
    return day_first + seconds, month_first + seconds


def _iso_seconds(cells: Sequence[Any]) -> Floats | None:
    """The quick way, for the spelling that most logs have."""
    if not (isinstance(cells[0], str) and _ISO.match(cells[0])):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # numpy converts a zone to UTC, and warns that it keeps none
            stamps = np.array([cell.removesuffix("Z") for cell in cells], dtype="datetime64[ns]")
    except (AttributeError, ValueError, OverflowError):
        return None
    whole, fraction = np.divmod(stamps.astype(np.int64), 10**9)
    return np.where(np.isnat(stamps), np.nan, whole + fraction / 1e9)


def _read_offset(text: str) -> float:
    # Unlike a token count, a time has fractions: 1.234 is one and a bit.
    return read_number(text + "0" if re.fullmatch(r"\d+\.\d+", text) else text)


class TimeColumn:
    """Gathers a column in chunks, and settles its unit and its order of day and month at the end."""

    def __init__(self, source: str, name: str, stated: str | None, implied: str | None) -> None:
        self._where = f"column {name!r} of {source}"
        self._name = name
        self._stated = stated
        self._implied = implied
        self._chunks: list[tuple[Floats | None, Floats | None, Floats | None]] = []
        self._comma_decimals = False
        self._comma_thousands: list[tuple[Floats, list[int]]] = []
        self._example = ""
        self.notes: list[str] = []

    def add(self, cells: Sequence[Any]) -> None:
        if (numbers := plain_floats(cells)) is not None:
            self._chunks.append((numbers, None, None))
        elif (seconds := _iso_seconds(cells)) is not None:
            self._chunks.append((None, seconds, seconds))
        else:
            self._read_one_by_one([cell_text(cell) for cell in cells])

    def _read_one_by_one(self, texts: list[str]) -> None:
        self._example = self._example or texts[0]
        numbers = np.array([math.nan if ":" in text else _read_offset(text) for text in texts])
        dates = np.full((len(texts), 2), np.nan)
        for index in np.flatnonzero(np.isnan(numbers)):
            dates[index] = _read_date(texts[index])
        commas = {index: text for index, text in enumerate(texts) if re.fullmatch(r"\d+,\d+", text)}
        either = [index for index, text in commas.items() if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text)]
        self._comma_decimals |= len(either) < len(commas)
        self._comma_thousands.append((numbers, either))
        self._chunks.append((numbers, dates[:, 0], dates[:, 1]))

    def finish(self) -> Floats:
        """Seconds since any fixed moment; NaN where there is no time."""
        if self._comma_decimals:
            for chunk, either in self._comma_thousands:
                chunk[either] /= 1000
        numbers, day_first = self._joined(0), self._joined(1)
        if np.isfinite(numbers).sum() >= np.isfinite(day_first).sum():
            return self._in_seconds(np.where(np.isfinite(numbers), numbers, np.nan))
        return self._dates(day_first, self._joined(2))

    def _joined(self, reading: int) -> Floats:
        sizes = [max(len(part) for part in chunk if part is not None) for chunk in self._chunks]
        parts = [chunk[reading] for chunk in self._chunks]
        filled = [
            np.full(size, np.nan) if part is None else part for size, part in zip(sizes, parts, strict=True)
        ]
        return np.concatenate([np.empty(0), *filled])

    def _in_seconds(self, numbers: Floats) -> Floats:
        known = numbers[np.isfinite(numbers)]
        if not len(known):
            return numbers
        unit = self._stated if self._stated in _PER_SECOND else None
        unit = unit or (self._implied if self._implied in _PER_SECOND else None)
        middle = np.median(known)
        unit = unit or next((name for size, name in _UNIX_UNITS if middle >= size), None)
        if unit:
            return numbers / _PER_SECOND[unit]
        span = known.max() - known.min()
        if _SPREADSHEET_DAYS[0] < middle < _SPREADSHEET_DAYS[1] and span < min(31, len(known) / 200):
            self.notes.append(f"Times in {self._name!r} were read as a spreadsheet's days.")
            return numbers * _DAY
        if self._implied == "mooncake" and not (known % 1).any():
            self.notes.append(self._assumed("milliseconds, as in Mooncake's traces", "s"))
            return numbers / 1e3
        self.notes.append(self._assumed("seconds", "ms"))
        return numbers

    def _assumed(self, unit: str, other: str) -> str:
        return f"Times in {self._name!r} were read as {unit}; if not, add --column time-format={other}."

    def _dates(self, day_first: Floats, month_first: Floats) -> Floats:
        if self._stated in ("day-first", "month-first"):
            return day_first if self._stated == "day-first" else month_first
        lead = np.isfinite(day_first).sum() - np.isfinite(month_first).sum()
        if lead:
            return day_first if lead > 0 else month_first
        shift = day_first - month_first
        if not np.isfinite(shift).any() or np.nanmax(shift) - np.nanmin(shift) > 1:
            raise InputError(
                f"Dates such as {self._example!r} in {self._where} may have the day or the month first.",
                "Add --column time-format=day-first or --column time-format=month-first.",
            )
        return day_first
