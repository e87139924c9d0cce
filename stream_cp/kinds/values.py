"""Values as records spell them: classes, text, and the cells of a table. A bad value raises a ValueError."""

import json
import re
import reprlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

from stream_cp.conformal.values import as_number
from stream_cp.kinds.literals import OPENINGS, from_python

MAX_TEXT_LENGTH = 1_000
# The limit on a hosted model's features and labels. Their squares and sums stay finite, so one record cannot
# ruin a scaler for good.
LARGEST_FOR_A_MODEL = 1e100
NOT_FINITE = {"nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
# What Debezium writes for a large column that an update did not change.
UNAVAILABLE = "__debezium_unavailable_value"

DECIMAL = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_DECIMAL = re.compile(DECIMAL, re.ASCII)
_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)


class Cell(str):
    """Text from a table. Unlike a JSON string, it may stand for a number, a list or a map."""

    __slots__ = ()


class AmbiguousCell(Cell):
    """A cell such as "1,234", where the table does not show whether the comma marks decimals or thousands."""


def from_cell(value: Any) -> Any:
    """The number, list or map that a table's cell spells. Any other value is returned as it is."""
    if not isinstance(value, Cell):
        return value
    if type(value) is AmbiguousCell:
        raise ValueError(
            f"{value!r} could be a fraction or thousands: write numbers without a thousands mark"
        )
    if _DECIMAL.fullmatch(value):
        return float(value)
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text))


def from_text(value: Any) -> Any:
    """Like `from_cell`, where a number is needed. There any text may spell one, as in JSON's "0.99"."""
    return from_cell(Cell(value) if type(value) is str else value)


def from_column(value: Any) -> Any:
    """Like `from_cell`, but any text may spell a list or a map: in JSON, or as Python prints it."""
    if not isinstance(value, str) or not value.startswith(OPENINGS):
        return from_cell(value)
    for read in (json.loads, from_python):
        with suppress(ValueError, RecursionError):
            return read(value)
    return value


def from_response(value: Any) -> Any:
    """A prediction, taken out of the lists of one item in which a model server or NumPy gives it."""
    value = from_column(value)
    while type(value) is list and len(value) == 1:
        value = value[0]
    return from_text(value)


def as_class(value: Any, name: str = "a class") -> str:
    """A class or a group as text, with one spelling for a whole number and one for a truth value.

    >>> [as_class(value) for value in (1, 1.0, "1", "1.0", True, "TRUE", "01", "1.10")]
    ['1', '1', '1', '1', 'true', 'true', '01', '1.10']
    """
    if not isinstance(value, (str, int, float)):
        raise ValueError(f"{name} must be text, a number, true or false, not {reprlib.repr(value)}")
    return _class_spelling(value, name)


def as_text(value: object, name: str) -> str:
    """The value as text that is within the limit on length, and can be written as UTF-8."""
    text = str(value)
    if not 0 < len(text) <= MAX_TEXT_LENGTH:
        raise ValueError(f"{name} must have 1 to {MAX_TEXT_LENGTH:,} characters, not {len(text):,}")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise ValueError(f"{name} must be UTF-8 text, not {reprlib.repr(text)}; a file may need --encoding")
    return text


@lru_cache(maxsize=4_096, typed=True)
def _class_spelling(value: str | float, name: str) -> str:
    if isinstance(value, float) and as_number(value, name).is_integer():
        value = int(value)
    text = as_text(value, name)
    if text == UNAVAILABLE or (type(value) is Cell and text.casefold() in NOT_FINITE):
        raise ValueError(f"{name} must not be {text}")
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text
