"""Reads a user's lists, arrays, series and frames by position, without importing pandas or Polars."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

# One entry for each row. An entry may itself be a list of probabilities, or a map.
Column = NDArray[Any] | list[Any]
Frame = dict[Any, Column]
# An iterator stays one: it may be long, or yield one buffer again and again.
Predictions = Column | Frame | Iterator[Any]

# A row of one of these types is unwrapped if it has one item: `[x]` becomes `x`.
_LISTS: tuple[type, ...] = (list, np.ndarray)
LISTS_AND_TUPLES = (*_LISTS, tuple)
_PLAIN_NUMBERS = {float, int, np.float64, np.float32, np.int64}


class Codes(NamedTuple):
    """The distinct values of a column in order of first appearance, and each row's index among them."""

    distinct: list[Any]
    of_row: Indices


def is_frame(data: Any) -> bool:
    return hasattr(type(data), "columns")


def read_frame(data: Any) -> Frame:
    names = list(data.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"predictions has two columns of one name: {names}")
    return {name: _read_series(data[name]) for name in names}


def read_predictions(data: Any, unwrap: tuple[type, ...] = LISTS_AND_TUPLES) -> Predictions:
    """Reads predictions that are not a frame. Rows of one entry are unwrapped, if of a type in `unwrap`."""
    if isinstance(data, (list, tuple, np.ndarray)) or hasattr(data, "to_list"):
        return read_column(data, "predictions", unwrap)
    rows = _iterate(data, "predictions")
    first = list(islice(rows, 1))
    if first and _is_single(first[0], unwrap):
        return read_column([copy(row) for row in chain(first, rows)], "predictions", unwrap)
    return chain(first, rows)


def read_column(data: Any, name: str, unwrap: tuple[type, ...] = _LISTS) -> Column:
    """One entry for each row. Shape (n, 1) is read as (n,). The result may share memory with `data`."""
    if is_frame(data):
        if len(data.columns) != 1:
            raise ValueError(f"{name} must be one column, not {list(data.columns)}")
        data = data[data.columns[0]]
    if hasattr(data, "to_list"):
        data = _read_series(data)
    if isinstance(data, np.ndarray) and data.ndim:
        if np.ma.is_masked(data):
            raise ValueError(f"row {np.argwhere(np.ma.getmaskarray(data))[0, 0]}: {name} has a masked value")
        data = np.asarray(data)
        if unwrap and data.shape[1:] == (1,):
            data = data[:, 0]
        if data.dtype.kind in "iuf":
            return np.asarray(data)
        data = as_list(data)
    rows = list(_iterate(data, name))
    if all(_is_single(row, unwrap) for row in rows):
        rows = [row[0] for row in rows]
    for kind in set(map(type, rows)):
        if kind.__name__ in ("NAType", "MaskedConstant"):  # comparing either gives neither true nor false
            raise ValueError(f"row {[*map(type, rows)].index(kind)}: {name} has a missing value")
    return rows


def as_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    # `tolist` is quicker, but would turn times into integers.
    return list(column) if column.dtype.kind in "mMV" else column.tolist()


def each_row(predictions: Predictions) -> Iterable[Any]:
    """The predictions as `predict` takes them. A frame's row is a map."""
    if isinstance(predictions, dict):
        rows = zip(*map(as_list, predictions.values()), strict=True)
        return (dict(zip(predictions, row, strict=True)) for row in rows)
    return as_list(predictions) if isinstance(predictions, np.ndarray) else predictions


def as_floats(column: Predictions | None, least: float, greatest: float) -> Floats | None:
    """A new array, or None unless the rows are numbers in that range, or equally long lists of them."""
    if isinstance(column, list):
        kinds = set(map(type, column))
        if kinds and kinds <= {list, tuple} and len(set(map(len, column))) == 1:
            kinds = set(map(type, chain.from_iterable(column)))
        if not kinds <= _PLAIN_NUMBERS:
            return None
        column = np.array(column)  # of objects, if an integer is huge
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf" or column.itemsize > 8:
        return None
    floats = column.astype(np.float64)
    return floats if not floats.size or least <= floats.min() <= floats.max() <= greatest else None


def encode(values: list[Any]) -> Codes | None:
    """The values as `Codes`, or None if one is unhashable or, like NaN, unequal to itself."""
    try:
        index = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        return None
    if any(value != value for value in index):
        return None
    return Codes(list(index), np.fromiter(map(index.__getitem__, values), np.intp, len(values)))


def _read_series(series: Any) -> Column:
    # In an array, a missing value turns integers into floats, and a Polars struct loses its field names.
    array = np.asarray(series)
    plain = array.ndim == 1 and array.dtype.kind in "iuf" and not np.isnan(array).any()
    return array if plain else list(series.to_list())


def _iterate(data: Iterable[Any], name: str) -> Iterator[Any]:
    try:
        return iter(data)
    except TypeError:
        raise TypeError(f"{name} must have an entry for each row, as a list has, not be {data!r}") from None


def _is_single(row: Any, unwrap: tuple[type, ...]) -> bool:
    return type(row) in unwrap and (row.shape == (1,) if type(row) is np.ndarray else len(row) == 1)


def rows_of(data: Any) -> Iterable[Any]:
    """Those of a frame, each as a map, or the items of anything else."""
    if is_frame(data):
        return each_row(read_frame(data))
    rows: Iterable[Any] = data.to_list() if hasattr(data, "to_list") else data
    return rows
