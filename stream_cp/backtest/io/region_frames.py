"""Turns the table of regions into a pandas, Polars or Arrow frame."""

import os
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

from stream_cp.backtest.event_table import RegionTable
from stream_cp.kinds.base import Kind


def library_of(data: Any) -> Any:
    """The module of a frame's library, or None for a path."""
    if isinstance(data, (str, os.PathLike)):
        return None
    modules = [each.__module__.partition(".")[0] for each in type(data).__mro__]
    return import_module(next((name for name in modules if name in ("polars", "pyarrow")), "pandas"))


def as_frame(table: RegionTable, library: Any) -> Any:
    """`library` is the module to make it with. Where a label has not come, its columns are null."""
    return frame_of(table.all_columns(), table.kind, library)


def frame_of(columns: dict[str, Any], kind: Kind[Any], library: Any) -> Any:
    """Like `as_frame`, for columns as `event_table.flattened` gives them."""
    if "time" in columns:
        columns["time"] = np.round(columns["time"] * 1e6).astype("M8[us]")
    columns |= {name: all.tolist() for name, all in columns.items() if all.dtype == object}
    masked = {name: all for name, all in columns.items() if np.ma.isMaskedArray(all)}
    if "set" in columns:
        columns["set"] = [*map(list, columns["set"])]
    if nw.Implementation.from_native_namespace(library).is_pandas_like():
        for name, all in masked.items():
            is_truth = all.dtype == bool
            columns[name] = (
                library.arrays.BooleanArray(all.data, all.mask) if is_truth else all.filled(np.nan)
            )
        frame = nw.from_native(library.DataFrame(columns, copy=False), eager_only=True)
    else:
        types = {"id": nw.String(), "decision": nw.String(), "set": nw.List(nw.String())}
        if not kind.has_intervals:
            types["label"] = nw.String() if kind.label_is_a_class else nw.List(nw.String())
        columns |= {name: all.data for name, all in masked.items()}
        series = {
            name: nw.new_series(name, all, types.get(name), backend=library) for name, all in columns.items()
        }
        frame = nw.from_dict(series, backend=library)
        for name, all in masked.items():
            is_given = nw.new_series("", ~all.mask, backend=library)
            frame = frame.with_columns(nw.when(is_given).then(nw.col(name)).alias(name))
    if "time" in columns:
        frame = frame.with_columns(nw.col("time").dt.replace_time_zone("UTC"))
    return frame.to_native()
