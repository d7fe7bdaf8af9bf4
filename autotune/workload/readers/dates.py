"""Dates and clock times in any usual spelling, as Unix time. One with no zone is taken as UTC."""

import math
import re
import warnings
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from autotune.core.traffic import Floats

DAY_SECONDS = 86_400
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
        return (date(year if year > 99 else 2000 + year, month, day).toordinal() - _EPOCH) * DAY_SECONDS
    except (ValueError, OverflowError):
        return math.nan


def read_date(text: str) -> tuple[float, float]:
    """Read day first and month first; NaN where that reading is no date."""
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


def iso_seconds(cells: Sequence[Any]) -> Floats | None:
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
