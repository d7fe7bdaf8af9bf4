"""A column of arrival times: offsets, Unix times or dates."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.traffic import Floats
from autotune.workload.readers.counts import TWO_READINGS, cell_text, plain_floats, read_number
from autotune.workload.readers.dates import DAY_SECONDS, iso_seconds, read_date

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIX_UNITS = ((1e17, "ns"), (1e14, "us"), (1e11, "ms"), (1e9, "s"))  # by size, for dates since 2001
_REAL_DATES = (1e9, 4e9)  # 2001 to 2096, in Unix seconds
_SPREADSHEET_DAYS = (43_000, 55_000)  # 2017 to 2050, counted from 1900
# Each way to read a cell. 1.234 and 1,234 are one and a bit as numbers, and 1234 as thousands.
_Reading = Literal["numbers", "thousands", "day_first", "month_first"]
_DECIMAL = re.compile(r"\d+([.,])\d+")


def _steps_back(times: Floats) -> int:
    return int((np.diff(times) < 0).sum())


def _past_midnight(times: Floats) -> Floats:
    """Clock times without a date, in a log that is otherwise in order, start again at midnight."""
    known = np.isfinite(times)
    steps = np.diff(times[known], prepend=times[known][:1])
    wraps = steps < -DAY_SECONDS / 2
    if (times > DAY_SECONDS).any() or (steps[~wraps] < -DAY_SECONDS / 24).any():
        return times
    times[known] += np.cumsum(wraps) * DAY_SECONDS
    return times


def _without_placeholders(times: Floats) -> Floats:
    """Among real dates, 0, -1, 1970-01-01 and 9999-12-31 mean that the time is unknown."""
    early, late = times < 2 * DAY_SECONDS, (times > _REAL_DATES[1]) | (times == 2**31 - 1)
    rest = times[np.isfinite(times) & ~early & ~late]
    return np.where(early | late, np.nan, times) if len(rest) and rest.min() > _REAL_DATES[0] else times


class TimeColumn:
    """Gathers a column in chunks. Its unit, separators and order of day and month are settled at the end."""

    def __init__(self, source: str, name: str, stated: str | None, implied: str | None) -> None:
        self._where = f"column {name!r} of {source}"
        self._name = name
        self._stated = stated
        self._implied = implied
        self._chunks: list[tuple[int, Mapping[_Reading, Floats]]] = []  # size, and the readings that it has
        self._decimal_marks: set[str] = set()  # seen in a number that has one reading only
        self._undecided = ""  # a number with two readings
        self._example = ""
        self.notes: list[Message] = []

    def add(self, cells: Sequence[Any]) -> None:
        numbers = plain_floats(cells)
        if numbers is not None and (
            self._has_one_reading(cells[0], numbers) or "." not in "".join(map(str, cells))
        ):
            self._chunks.append((len(cells), {"numbers": numbers, "thousands": numbers}))
        elif (seconds := iso_seconds(cells)) is not None:
            self._chunks.append((len(cells), {"day_first": seconds, "month_first": seconds}))
        else:
            self._chunks.append((len(cells), self._read_one_by_one([cell_text(cell) for cell in cells])))

    def _has_one_reading(self, first: Any, numbers: Floats) -> bool:
        return not isinstance(first, str) or "." in self._decimal_marks or bool((numbers >= 1000).all())

    def _read_one_by_one(self, texts: list[str]) -> dict[_Reading, Floats]:
        self._example = self._example or texts[0]
        thousands = np.array([math.nan if ":" in text else read_number(text) for text in texts])
        numbers = thousands.copy()
        dates = np.full((len(texts), 2), np.nan)
        for index, text in enumerate(texts):
            if math.isnan(thousands[index]):
                dates[index] = read_date(text)
            elif TWO_READINGS.fullmatch(text):
                numbers[index] /= 1000
                self._undecided = text
            elif decimal := _DECIMAL.fullmatch(text):
                self._decimal_marks.add(decimal[1])
        return {
            "numbers": numbers,
            "thousands": thousands,
            "day_first": dates[:, 0],
            "month_first": dates[:, 1],
        }

    def finish(self) -> Floats:
        """Seconds since any fixed moment; NaN where there is no time."""
        return _without_placeholders(self._seconds())

    def _seconds(self) -> Floats:
        numbers = self._joined("numbers")
        day_first, month_first = self._joined("day_first"), self._joined("month_first")
        if np.isfinite(numbers).sum() < np.isfinite(np.fmax(day_first, month_first)).sum():
            return _past_midnight(self._dates(day_first, month_first))
        if self._undecided:
            numbers = self._settled(numbers, self._joined("thousands"))
        return self._in_seconds(np.where(np.isfinite(numbers), numbers, np.nan))

    def _joined(self, reading: _Reading) -> Floats:
        parts = (
            found[reading] if reading in found else np.full(size, np.nan) for size, found in self._chunks
        )
        return np.concatenate([np.empty(0), *parts])

    def _settled(self, decimals: Floats, thousands: Floats) -> Floats:
        """The rest of the column says what 1.234 means; failing that, a log is in order of time."""
        mark = self._undecided[-4]
        if mark in self._decimal_marks:
            return decimals
        if lead := _steps_back(decimals) - _steps_back(thousands):
            return thousands if lead > 0 else decimals
        meaning = self._undecided.replace(",", "")
        text = f"A time such as {self._undecided} in {self._name!r} was read as {meaning}."
        self.notes.append(Message("time_separator_assumed", text, column=self._name))
        return decimals if mark == "." else thousands

    def _in_seconds(self, numbers: Floats) -> Floats:
        known = numbers[np.isfinite(numbers)]
        if not len(known):
            return numbers
        unit = self._stated if self._stated in _PER_SECOND else None
        unit = unit or (self._implied if self._implied in _PER_SECOND else None)
        middle = np.median(known[known > 0] if (known > 0).any() else known)
        unit = unit or next((name for size, name in _UNIX_UNITS if middle >= size), None)
        if unit:
            return numbers / _PER_SECOND[unit]
        span = known.max() - known.min()
        if _SPREADSHEET_DAYS[0] < middle < _SPREADSHEET_DAYS[1] and 0 < span < min(31, len(known) / 200):
            self._assume("days", "a spreadsheet's days")
            return numbers * DAY_SECONDS
        if self._implied == "mooncake" and not (known % 1).any():
            self._assume("ms", "milliseconds, as in Mooncake's traces; if not, add --column time-format=s")
            return numbers / 1e3
        self._assume("s", "seconds; if not, add --column time-format=ms")
        return numbers

    def _assume(self, unit: str, words: str) -> None:
        text = f"Times in {self._name!r} were read as {words}."
        self.notes.append(Message("time_unit_assumed", text, column=self._name, unit=unit))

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
