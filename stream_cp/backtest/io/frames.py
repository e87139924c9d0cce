"""Reads a pandas, Polars or Arrow frame, in pieces of a few thousand rows that stay in columns."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from stream_cp.backtest.io import header
from stream_cp.backtest.io.sources import Batches, Reading, Source, stretch_of
from stream_cp.backtest.io.typed_cells import listed, plain_values, whole_id
from stream_cp.config.schema import Config, Events
from stream_cp.errors import RunError, UsageError
from stream_cp.formats.records import Message, TableRow, Use
from stream_cp.formats.times import Seconds, SecondsColumn

# A piece has at most so many rows, and about so many values in all.
MOST_ROWS, _MOST_VALUES = 32_000, 2_000_000
# A number in a column of its own takes a quarter of the memory of one in a list.
_PLAIN = 0.25

Frame = nw.DataFrame[Any]


class FrameSource(Source):
    """A frame in memory. Its rows are numbered from 0. A pandas index that has a name counts as a column."""

    def __init__(self, native: Any, reading: Reading) -> None:
        super().__init__()
        self.name = "the labels frame" if reading.of_labels else "the frame"
        if reading.columns:
            raise UsageError(f"columns is for a text file, not for {self.name}")
        self.frame, self._reading = _eager(native, self.name), reading
        self.size, self._done = len(self.frame), 0

    @property
    def done(self) -> int:
        return self._done

    def copy(self) -> Any:
        """The frame as it is now. Polars and Arrow can share memory with arrays that their owner changes."""
        is_copied = self.frame.implementation.is_pandas_like()  # by `_eager`
        return (self.frame if is_copied else self.frame[np.arange(len(self.frame))]).to_native()

    def batches(self) -> Batches:
        rows = TypedRows(self.frame.columns, self.name, self._reading, first_row=0)
        frame = self.frame[:, rows.wanted]
        step = rows_at_a_time(frame)
        for self._done in range(0, len(frame), step):
            yield rows.messages(frame[self._done : self._done + step])
        self._done = len(frame)


def rows_at_a_time(frame: Frame) -> int:
    """Fewer if the first row has many values, as for a thousand classes."""
    values = sum(_weight(each) for each in frame.row(0)) if len(frame) else 1
    return min(max(int(_MOST_VALUES / max(values, 1)), 1), MOST_ROWS)


def _weight(value: Any) -> float:
    if isinstance(value, (str, bytes)):
        return _PLAIN + len(value) / 32
    return len(value) if isinstance(value, (list, dict, np.ndarray)) else _PLAIN


class _Uses(NamedTuple):
    """Each column, by the name that paths know it under. Then the names for ids, and only for times."""

    columns: dict[str, str]
    ids: set[str]
    only_times: set[str | None]
    # What to call the table if its values cannot be read.
    source: str


class TypedRows:
    """Turns the pieces of a table with typed columns into messages. It needs only the `wanted` columns.

    A message's position also counts the `rows_before`, which earlier files of the same input had.
    """

    def __init__(
        self,
        columns: Sequence[str],
        name: str,
        reading: Reading,
        first_row: int,
        rows_before: int = 0,
        read_as: str = "a table",
    ) -> None:
        self._describe: Callable[[Any], str] = lambda position: f"{name}, row {position - rows_before}"
        self._of_labels, self._next_row = reading.of_labels, first_row + rows_before
        names = header.columns([each.strip() for each in columns], name, reading)
        configs = reading.configs
        paths = [*chain(*map(header.paths_of, configs))]
        takes_all = not reading.of_labels and any(_may_learn(names, config) for config in configs)
        used = {
            name: column
            for column, name in zip(columns, names, strict=False)
            if name and (takes_all or header.is_among(name, paths))
        } or {column: column for column in columns}
        self._name, config = name, reading.config
        self._numbers = {config.events.label, config.labels.label, str(config.events.prediction)}
        self.wanted = [*used.values()]
        times = [path for each in configs for path in (each.events.time, each.labels.time)]
        only_times = {path for path in times if paths.count(path or "") == times.count(path)}
        self._uses = _Uses(used, reading.config.id_paths, only_times, f"{name} as {read_as}")

    def messages(self, frame: Frame) -> list[Message]:
        numbers = range(self._next_row, self._next_row + len(frame))
        self._next_row, fixed = numbers.stop, map(repeat, (b"", None, None, self._of_labels))
        self._check_types(frame)
        piece = FramePiece(frame, self._uses, numbers.start)
        return [*map(TableRow, *fixed, numbers, repeat(self._describe), repeat(()), repeat(piece))]

    def _check_types(self, frame: Frame) -> None:
        for name in self._numbers & self._uses.columns.keys():
            if frame[self._uses.columns[name]].dtype == nw.Duration:
                raise UsageError(
                    f"{self._name}: {name!r} holds durations (timedelta), not numbers: give it in a unit, as"
                    " .dt.total_seconds() does"
                )


class FramePiece:
    """A `formats.records.Piece`, whose rows are numbered from `first`."""

    def __init__(self, frame: Frame, uses: _Uses, first: int) -> None:
        self._frame, self._uses, self._first = frame, uses, first
        self.names = uses.columns.keys()
        self._stretches: dict[int, list[list[Any]]] = {}

    def row(self, number: int) -> dict[str, Any]:
        length = stretch_of(len(self.names))
        stretch, at = divmod(number - self._first, length)
        if stretch not in self._stretches:
            part, only_times = (
                self._frame[stretch * length : (stretch + 1) * length],
                self._uses.only_times,
            )
            self._stretches[stretch] = [
                [None if each is None else Seconds(each) for each in all]
                if type(all) is SecondsColumn
                else all
                for all in (self._values(part, name, as_time=name in only_times) for name in self.names)
            ]
        return {name: all[at] for name, all in zip(self.names, self._stretches[stretch], strict=True)}

    def column(self, name: str, numbers: Sequence[int], use: Use) -> list[Any]:
        if name not in self.names:
            return [None] * len(numbers)
        return self._values(self._taken([name], numbers), name, as_time=use == "time")

    def _taken(self, names: Sequence[str], numbers: Sequence[int]) -> Frame:
        rows = np.asarray(numbers) - self._first
        run = slice(int(rows[0]), int(rows[-1]) + 1) if (np.diff(rows) == 1).all() else None
        return self._frame[:, [self._uses.columns[name] for name in names]][run or rows]

    def _values(self, frame: Frame, name: str, *, as_time: bool) -> list[Any]:
        try:
            column = frame[self._uses.columns[name]]
            if as_time and column.dtype == nw.Datetime:
                return SecondsColumn(_with_none(column.dt.timestamp("us").to_numpy() / 1e6))
            if not column.dtype.is_float():
                values = plain_values(listed(column), is_id=name in self._uses.ids)
            elif name in self._uses.ids:
                values = [*map(whole_id, _with_none(column.to_numpy()))]
            else:
                values = _with_none(column.to_numpy())
        except (ValueError, OverflowError, KeyError) as error:
            raise RunError(f"cannot read {self._uses.source}: {error}") from None
        return values

    def matrix(self, names: Sequence[str], numbers: Sequence[int]) -> NDArray[np.float64]:
        columns = self._taken(names, numbers)
        values = columns.to_numpy()
        # pandas makes objects of mixed columns, where the others turn truth values into numbers.
        has_truths = not columns.implementation.is_pandas_like() and nw.Boolean in columns.schema.dtypes()
        if has_truths or values.dtype.kind not in "fiu":
            raise ValueError("not all are numbers")
        return np.asarray(values, float)


def _with_none(numbers: NDArray[Any]) -> list[Any]:
    """As floats, with None for NaN."""
    numbers = np.asarray(numbers, float)
    values: list[Any] = numbers.tolist()
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        values[row] = None
    return values


def _may_learn(names: Sequence[str], config: Config) -> bool:
    """Whether any column could be a feature."""
    default = Events().prediction
    return bool(config.model.factory) or (config.events.prediction == default and default not in names)


def _column_name(name: Any) -> str:
    """Levels are joined by "_", as in "p_cat" for ("p", "cat")."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def without_views(table: Any) -> Any:
    """Arrow cannot take rows from the views in which Polars gives its text."""
    import pyarrow as pa

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([each.with_type(plain(each.type)) for each in kind])
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return pa.large_list(inner) if (inner := plain(kind.value_type)) != kind.value_type else kind
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type))
        return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)

    has_views = "_view" in str(table.schema.types)
    return (
        table.cast(pa.schema([each.with_type(plain(each.type)) for each in table.schema]))
        if has_views
        else table
    )


def _eager(native: Any, name: str) -> Frame:
    if nw.dependencies.is_pandas_like_dataframe(native):
        levels = [level for level in native.index.names if level is not None and level not in native.columns]
        native = native.set_axis([*map(_column_name, native.columns)], axis=1)
        native = native.assign(**{str(level): native.index.get_level_values(level) for level in levels})
    elif type(native).__name__ == "RecordBatch":
        native = nw.from_arrow(native, backend="pyarrow").to_native()
    if nw.dependencies.is_pyarrow_table(native):
        native = without_views(native)
    try:
        frame = nw.from_native(native)
    except TypeError:
        kind = type(native).__name__
        raise TypeError(f"expected a path, or a pandas, Polars or Arrow frame, not a {kind}") from None
    except nw.exceptions.DuplicateError:
        raise UsageError(f"{name} has two columns of one name") from None
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame
