"""Writes the table of regions as CSV or Parquet, by its file's name."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from stream_cp.backtest.event_table import RegionTable
from stream_cp.backtest.io import saving
from stream_cp.errors import UsageError
from stream_cp.kinds.values import is_number

CSV, PARQUET = (".csv", ".csv.gz"), (".parquet", ".pq")
# A spreadsheet takes a cell that begins with one of these for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def prepare(path: Path) -> None:
    """Fails before the run if the table could not be written after it."""
    if not path.name.lower().endswith((*CSV, *PARQUET)):
        raise UsageError(f"--table needs a file whose name ends in .csv, .csv.gz or .parquet, not {path}")
    saving.prepare(path)


def write(table: RegionTable, path: Path) -> None:
    name = path.name.lower()
    with saving.replacing(path) as file:
        if name.endswith(PARQUET):
            import pyarrow.parquet

            from stream_cp.backtest.io.region_frames import as_frame

            pyarrow.parquet.write_table(as_frame(table, pyarrow), file)
        else:
            with (
                gzip.GzipFile(path.name, "wb", fileobj=file)
                if name.endswith(".gz")
                else nullcontext(file) as to
            ):
                _write_csv(table.all_columns(), to)


def _write_csv(columns: Mapping[str, Any], file: IO[bytes] | gzip.GzipFile) -> None:
    cells = [_cells(name, values) for name, values in columns.items()]
    texts = (cell for column in (columns, *cells) for cell in column if type(cell) is str)
    # Excel reads a file as UTF-8 only if it begins with a byte order mark. Other readers may trip on one.
    stream = io.TextIOWrapper(file, "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig", newline="")
    writer = csv.writer(stream)
    writer.writerow(columns)
    writer.writerows(zip(*cells, strict=True))
    stream.detach()


def _cells(name: str, values: Any) -> Iterable[Any]:
    if name == "time":
        times = np.round(values * 1e6).astype("M8[us]")
        return [f"{each}Z".replace("T", " ").replace(".000000", "") for each in times]
    return [*map(_as_text, values)] if values.dtype == object else values.tolist()


def _as_text(value: Any) -> Any:
    """A list as JSON, and text as a spreadsheet will show it: a cell that begins with an apostrophe."""
    if type(value) in (list, tuple):  # of classes
        return json.dumps(value, ensure_ascii=False)
    is_formula = type(value) is str and value.lstrip(" ").startswith(_FORMULA_STARTS) and not is_number(value)
    return f"'{value}" if is_formula else value
