"""Reads a Parquet file, or a folder of them, a piece at a time."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import narwhals as nw
import pyarrow as pa
import pyarrow.parquet

from stream_cp.backtest.io.frames import TypedRows, rows_at_a_time, without_views
from stream_cp.backtest.io.sources import Batches, Reading
from stream_cp.conformal.mistakes import warn
from stream_cp.errors import RunError, UsageError
from stream_cp.plurals import counted

# The value in a folder's name that stands for null.
_NULL = "__HIVE_DEFAULT_PARTITION__"


def files_in(folder: Path) -> list[Path]:
    """Its Parquet files in order of name, with 9 before 10. A writer's own files begin with "_" or "."."""
    if (folder / "_delta_log").exists():
        raise UsageError(f"{folder} is a Delta table, with old files too: pass it as a frame")
    found, others = list[Path](), list[Path]()
    for path in folder.rglob("*"):
        if path.is_file() and not any(
            re.match(r"\.|_[^=]*\Z", part) for part in path.relative_to(folder).parts
        ):
            with path.open("rb") as file:
                (found if file.read(4) == b"PAR1" or path.suffix == ".parquet" else others).append(path)
    if not found:
        raise UsageError(f"cannot read {folder}: it is a folder with no Parquet file in it")
    if others:
        warn(f"{folder}: passed over {counted(len(others), 'file')} of another format, as {min(others).name}")
    return sorted(found, key=lambda path: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)))


def of_folder(
    folder: Path, files: list[Path], reading: Reading, on_progress: Callable[[float], None]
) -> Batches:
    """Rows are numbered through all the files. A folder named `city=Oslo` gives its files that column."""
    rows = 0
    for done, path in enumerate(files):
        named = [part.split("=", 1) for part in path.relative_to(folder).parts[:-1] if "=" in part]
        fixed = {unquote(column): None if value == _NULL else unquote(value) for column, value in named}
        with path.open("rb") as stream:
            for batch in batches(stream, str(path), reading, lambda _: None, rows, fixed):
                rows += len(batch)
                yield batch
        on_progress((done + 1) / len(files))


def batches(
    stream: IO[bytes],
    name: str,
    reading: Reading,
    on_progress: Callable[[float], None],
    rows_before: int = 0,
    fixed: Mapping[str, str | None] = {},
) -> Batches:
    """Rows are numbered from 1. `on_progress` is told the share of them that has been read."""
    if reading.columns:
        raise UsageError(f"{name} is Parquet, whose columns have names: leave out --columns")
    try:
        file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        # Arrow goes by the row groups, whatever total the file states. An empty one may be damage.
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        size = sum(sizes) if min(sizes, default=0) > 0 else file.metadata.num_rows
        # pandas stores an index that has no name under such a one.
        columns = [each for each in file.schema_arrow.names if not each.startswith("__index_level_")]
        ranges = {column: numbers for column, numbers in _index_ranges(file, size) if column not in columns}
        fixed = {column: value for column, value in fixed.items() if column not in columns}
        rows, done = TypedRows([*columns, *ranges, *fixed], name, reading, 1, rows_before, "Parquet"), 0
        for piece in _pieces(file, rows.wanted):
            for column, numbers in ranges.items():
                piece = piece.append_column(column, [numbers[done : done + len(piece)]])
            for column, value in fixed.items():
                piece = piece.append_column(column, pa.repeat(pa.scalar(value, pa.string()), len(piece)))
            on_progress((done := done + len(piece)) / max(size, done, 1))
            yield rows.messages(nw.from_native(without_views(piece), eager_only=True))
        if done < size:
            raise ValueError(f"it states {size:,} rows, but has {done:,}")
    except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
        raise RunError(f"cannot read {name} as Parquet: {error}") from None


def _pieces(file: pyarrow.parquet.ParquetFile, columns: list[str]) -> Iterator[pa.Table]:
    rows = 0
    for group in range(file.num_row_groups):  # one at a time, or Arrow holds on to all that it has read
        for first in () if rows else file.iter_batches(1, [group], columns, use_threads=False):
            rows = rows_at_a_time(nw.from_native(without_views(pa.table(first)), eager_only=True))
            break
        yield from map(pa.table, file.iter_batches(rows or 1, [group], columns, use_threads=False))


def _index_ranges(file: pyarrow.parquet.ParquetFile, size: int) -> Iterator[tuple[str, range]]:
    """The name and the numbers of each pandas index that has no column.

    pandas stores an index of evenly spaced numbers as a range in the metadata, and not as a column.
    """
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index.get("name"):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == size:
                yield str(index["name"]), numbers
