"""Turns the values in a frame, a Parquet file or a sheet into the types that JSON has."""

import reprlib
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from math import isnan
from typing import Any

import narwhals as nw
import numpy as np

from stream_cp.formats.parsing import MAX_DEPTH
from stream_cp.formats.times import PeriodText, TimeText

_MISSING_TYPES = ("NAType", "NaTType")


def listed(column: "nw.Series[Any]") -> list[Any]:
    """Python's own values. In Arrow, pandas stores a period as a count, which only pandas can read."""
    if column.implementation.is_pyarrow() and column.dtype == nw.Unknown:
        return list(column.to_native().to_pandas().tolist())
    return column.to_list()


def plain_values(values: list[Any], *, is_id: bool = False) -> list[Any]:
    """As `plain_value` on each, but quickly if there is nothing to change."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, bool}:
        return values
    if kinds == {str} and "".join(filter(None, values)).isascii():
        return [(value and value.strip()) or None for value in values]
    if kinds == {float}:
        return [value if value == value else None for value in values]
    if kinds == {np.ndarray} and {(each.dtype.kind, each.ndim) for each in values if each is not None} == {
        ("f", 1)
    }:
        values, kinds = [None if each is None else each.tolist() for each in values], {list}
    if kinds in ({list}, {dict}) and _hold_only_numbers([*filter(None, values)], are_maps=kinds == {dict}):
        return [each and each.copy() for each in values]
    return [*map(plain_value, map(whole_id, values) if is_id else values)]


def _hold_only_numbers(cells: list[Any], *, are_maps: bool) -> bool:
    """Whether these lists, or these maps by text, hold only floats that are not NaN."""
    numbers = [*chain.from_iterable(map(dict.values, cells) if are_maps else cells)]
    has_text_keys = not are_maps or {*map(type, chain.from_iterable(cells))} == {str}
    return has_text_keys and {*map(type, numbers)} == {float} and not isnan(sum(numbers))


def plain_value(value: Any, depth: int = 0) -> Any:
    """A value of any type that a cell can hold. NaN, its like and blank text are missing."""
    if type(value) is float:
        return value if value == value else None
    if type(value) is str and value.isascii():
        return value.strip() or None
    if value is None or type(value).__name__ in _MISSING_TYPES:
        return None
    if isinstance(value, (float, Decimal)):
        if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
            return int(value)
        return float(value) if value == value else None
    if isinstance(value, date):
        return as_time_text(value)
    if type(value).__name__ == "Period":
        return PeriodText.of(str(value), value.start_time.timestamp())
    if isinstance(value, np.timedelta64):  # which would come as a number, of no known unit
        return None if np.isnat(value) else repr(value)
    if type(value) in (int, bool):
        return value
    if depth >= MAX_DEPTH - 1:
        return reprlib.repr(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars. Nanoseconds would come as a number.
        return plain_value(
            value.astype("M8[us]").tolist() if _is_numpy_time(value) else value.tolist(), depth + 1
        )
    if isinstance(value, list) and value and all(type(each) is tuple and len(each) == 2 for each in value):
        value = {str(key): item for key, item in value}  # as Arrow gives a map
    if isinstance(value, Mapping):
        return {str(key): plain_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_value(item, depth + 1) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((plain_value(item, depth + 1) for item in value), key=repr)
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.encode(errors="backslashreplace").decode().strip() or None


def as_time_text(moment: date) -> TimeText:
    """A date or a time as ISO 8601 text.

    A date alone at midnight, so that a column of dates gives the same ids whatever its type.
    """
    if isinstance(moment, datetime) and (moment.tzinfo or moment.time() != time()):
        return TimeText(moment.isoformat(" "))
    return TimeText(moment.isoformat()[:10])


def whole_id(value: Any) -> Any:
    """A whole float or decimal as an int, and any other value as it is.

    A column of whole numbers turns into floats when one is missing. Those that are still exact are ids.
    """
    if type(value) is Decimal and value.is_finite() and value.adjusted() < 100 and value == int(value):
        return int(value)
    return int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else value


def _is_numpy_time(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) == "M"
