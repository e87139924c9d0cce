"""Reads a record's time as seconds since 1970. A bad value raises a ValueError that names it.

The type that a schema gives the time comes first, then the config's `time_format`, then the value's looks.
"""

import re
import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import repeat
from operator import eq, itemgetter, sub
from typing import Any, Self

from msgspec import convert

from stream_cp.config.time_formats import UNITS
from stream_cp.kinds.values import Cell, from_cell, is_number

TimeReader = Callable[[Any], float]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A little past the year 9999, where ISO 8601 ends.
_MAX_SECONDS = 2.6e11
# A date with no dashes, and perhaps its time to the minute, second or millisecond.
_DAY = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_COMPACT_DATE = re.compile(rf"{_DAY}(([01]\d|2[0-3])[0-5]\d|\d{{6}}|\d{{9}})?")
# Digits that one alone leaves in doubt, since a count of seconds passes through them, with their patterns.
_CALENDAR_DIGITS = {
    r"(1[5-9]|20)\d\d": "%Y",
    r"(19|20)\d\d(0[1-9]|1[0-2])": "%Y%m",
    _DAY: "%Y%m%d",
    rf"{_DAY}([01]\d|2[0-3])": "%Y%m%d%H",
    rf"{_DAY}([01]\d|2[0-3])[0-5]\d": "%Y%m%d%H%M",
}
# Numbers that are no such date, with how many of them make a second.
_PLAIN_RANGES = (0, 1e7, 1), (1e8, 1e11, 1), (2.1e11, 1e13, 1_000)
_YEAR_FIRST = re.compile(
    r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?)(?:[ T](\d\d?)(:[\d:.]+) ?(UTC|GMT|Z|[+-][\d:]+)?)?)?", re.ASCII
)
# Stricter, since a code such as "1001-1" is no date. Digits past the microseconds would be lost.
_PLAINLY_A_TIME = re.compile(r"(19|2\d)\d\d(-\d\d|[-/]\d\d[-/]\d\d([ T](?!.*\.\d{6}0*[1-9]).*)?)", re.ASCII)
_SET_A_FORMAT = ": set time_format to say how it is written. [events] and [labels] each have their own"


class TimeText(str):
    """ISO 8601 text that stands for a value which its schema declares to be a time."""


class PeriodText(TimeText):
    """The name of a period, such as "2025Q1". As a time it is the period's `start`, in seconds."""

    start: float

    @classmethod
    def of(cls, name: str, start: float) -> Self:
        period = cls(name)
        period.start = start
        return period


class TimeCount(int):
    """A whole number that its schema declares to be a time in `unit`. As any other field it is a number."""

    unit: str

    @classmethod
    def of(cls, count: int, unit: str) -> Self:
        time = cls(count)
        time.unit = unit
        return time


class Seconds(float):
    """The seconds since 1970 of a value in a table's column of dates or times."""

    __slots__ = ()


class SecondsColumn(list[float | None]):
    """A whole column of such values."""


class LikelyDays(int):
    """A small whole number in a database row that came without its schema. As a time, it is a date."""


_TYPED = TimeText, PeriodText, TimeCount, Seconds


def time_reader(time_format: str | None) -> TimeReader:
    """The function that reads times of this format."""
    if time_format is None:
        return as_time
    read = partial(_count if time_format in UNITS else _by_pattern, time_format)
    return lambda value: as_time(value) if isinstance(value, _TYPED) else read(value)


def plain_times(values: list[Any], time_format: str | None) -> list[float | None] | None:
    """A column's times, if it has only ISO 8601, or numbers of a size that leaves no doubt of their unit."""
    if type(values) is SecondsColumn:
        return values
    types = set() if time_format else {*map(type, values)}
    if types == {str}:
        with suppress(ValueError, OverflowError, TypeError, IndexError):
            if {*map(itemgetter(4), values)} == {"-"}:
                moments = [*map(datetime.fromisoformat, values)]
                epoch = _EPOCH if moments[0].tzinfo else _EPOCH.replace(tzinfo=None)
                return [*map(timedelta.total_seconds, map(sub, moments, repeat(epoch)))]
        with suppress(ValueError):
            values, types = convert(values, list[float], strict=False), {float}
    if types in ({float}, {int}) and all(map(eq, values, values)):
        least, most = min(values), max(values)
        for start, stop, unit in _PLAIN_RANGES:
            if start <= least and most < stop:
                return [value / unit for value in values]
    return None


def calendar_pattern(values: Iterable[Any]) -> str | None:
    """The `time_format` that reads all these times as the digits of a calendar, if there is one.

    >>> calendar_pattern([202503, "202504"]), calendar_pattern([202512, 202513])
    ('%Y%m', None)
    """
    digits = [_digits(value) for value in values if value is not None and type(value) not in _TYPED]
    fits = (form for form in _CALENDAR_DIGITS if digits and all(re.fullmatch(form, each) for each in digits))
    return _CALENDAR_DIGITS.get(next(fits, ""))


def as_instant(text: str) -> str | float:
    """A part of an id in the form that all spellings of it share: a date or a time as its seconds."""
    with suppress(ValueError):
        return as_time(text) if _PLAINLY_A_TIME.fullmatch(text) else text
    return text


def as_time(value: Any) -> float:
    """A time in ISO 8601 (UTC where it has no zone), or since 1970 in a unit that its size tells.

    >>> as_time("2001-09-09T01:46:40") == as_time(1e9) == as_time("1000000000000") == as_time(10**18)
    True
    """
    if type(value) is Seconds:
        return float(value)
    if type(value) is PeriodText:
        return value.start
    if isinstance(value, str):  # numbers first, since some strings of digits also parse as ISO
        value = from_cell(Cell(value))
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            return _seconds(datetime.fromisoformat(value))
        with suppress(ValueError, OverflowError):
            return _seconds(datetime.fromisoformat(_as_iso(value)))
    elif type(value) in (int, float) and (size := abs(value)) < 1e20:
        if not (1e8 <= value < 1e11 or 2.1e11 <= value < 1e13) and _COMPACT_DATE.fullmatch(f"{value:.0f}"):
            raise ValueError(
                f"{value:.0f} could be a date or an epoch time: write a date with dashes, or set time_format"
            )
        # 10^11 seconds lies in the year 5138, and 10^11 milliseconds in 1973. So too for each finer unit.
        if size < 1e11:
            return float(value)
        return float(value / (10**3 if size < 1e14 else 10**6 if size < 1e17 else 10**9))
    elif isinstance(value, (TimeCount, LikelyDays)):
        return _count(value.unit if isinstance(value, TimeCount) else "days", value)
    shown = reprlib.repr(value)
    remedy = _SET_A_FORMAT if re.search(r"\d", shown) else ""
    raise ValueError(f"time must be ISO 8601, epoch seconds or milliseconds, not {shown}{remedy}")


def _as_iso(text: str) -> str:
    """Rewrites the spellings that differ from ISO 8601, but leave no doubt since the year comes first.

    >>> _as_iso("2024/1/31 9:00:00 UTC")
    '2024-01-31 09:00:00+00:00'
    """
    if quarter := re.fullmatch(r"(\d{4})-?Q([1-4])", text, re.ASCII):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}-01"
    if not (parts := _YEAR_FIRST.fullmatch(text)):
        return text
    year, month, day, hour, rest, zone = parts.groups("")
    time = hour and f" {hour:0>2}{rest}{'+00:00' if zone in ('UTC', 'GMT') else zone}"
    return f"{year}-{month:0>2}-{day or 1:0>2}{time}"


def _count(unit: str, value: Any) -> float:
    count = from_cell(Cell(value) if type(value) is str else value)
    if isinstance(count, bool) or not isinstance(count, (int, float)):
        raise ValueError(f'time must be a number, for time_format "{unit}", not {reprlib.repr(value)}')
    with suppress(OverflowError):
        if abs(seconds := UNITS[unit].seconds(count)) < _MAX_SECONDS:
            return seconds
    raise ValueError(f'{reprlib.repr(value)} is out of range for a time in "{unit}"')


def _by_pattern(pattern: str, value: Any) -> float:
    try:
        return _seconds(datetime.strptime(_digits(value), pattern))
    except (ValueError, OverflowError):
        raise ValueError(f"{reprlib.repr(value)} does not match time_format {pattern!r}") from None


def _digits(value: Any) -> str:
    """A column of whole numbers turns into floats when one is missing."""
    return str(value).removesuffix(".0") if is_number(str(value)) else str(value)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
