"""Decodes the usual records a column at a time, whether they are JSON or the rows of a table.

It never rejects a record. It declines whatever is unusual, and the general decoder then reads that or says
what is wrong. A record that it accepts is exactly what the general decoder would give.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, repeat
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from stream_cp.config.schema import Config
from stream_cp.conformal.values import Closed
from stream_cp.formats.fields import as_id, as_slice, joined
from stream_cp.formats.parsing import ENVELOPE_FIELDS
from stream_cp.formats.paths import is_top_level
from stream_cp.formats.predictions import prediction_finder
from stream_cp.formats.records import Message, Piece, Record, TableRow, Use
from stream_cp.formats.times import SecondsColumn, plain_times, time_reader
from stream_cp.formats.typed_json import JsonParser, Parsed, Shape
from stream_cp.kinds.base import Kind
from stream_cp.kinds.values import MAX_TEXT_LENGTH, Cell, as_class

_Id = (
    Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
)
Column = list[Any]
# Stands in a column for a value that is unusual, until its row is declined.
_ODD = object()


class _Named(NamedTuple):
    """Stands for the values of a table's column, to learn which columns a path gathers."""

    column: str


class ColumnDecoder:
    """`Codec` says what `from_file` changes."""

    def __init__(self, config: Config, kind: Kind[Any], *, from_file: bool) -> None:
        events, labels = config.events, config.labels
        self._config, self._kind, self._from_file = config, kind, from_file
        self._has_inline_times = from_file and config.labels_have_times
        # A label among the events is declined if its time may lie elsewhere, or have another format.
        self._takes_labels = kind.takes_labels and not self._has_inline_times
        self._takes_labels &= labels.time != events.time or labels.time_format == events.time_format
        self._groups = {f"group_{number}": path for number, path in enumerate(events.groups)}
        self._slices = {f"slice_{number}": path for number, path in enumerate(config.monitor.slice_fields)}
        paths = {"id": events.id, "prediction": events.prediction, "label": events.label, "time": events.time}
        paths |= {"label_time": labels.time if self._has_inline_times else None, "variant": events.variant}
        unusual = [*ENVELOPE_FIELDS]
        if not self._has_inline_times and labels.time not in (None, events.time):
            unusual.append(str(labels.time))
        types = {"id": _Id | None, "prediction": kind.json_prediction_type | None}
        of_events = Shape(_given(paths | self._groups | self._slices), types, unusual)
        of_labels = Shape(
            _given({"id": labels.id, "label": labels.label, "time": labels.time}), types, ENVELOPE_FIELDS
        )
        is_plain = not (config.model.factory or config.output.keep or events.threshold or events.column_types)
        self._shapes = of_events if is_plain else None, None if labels.column_types else of_labels
        # In JSON, a field named after a class could be part of the prediction.
        in_json = of_events._replace(unusual=[*unusual, *map(str, events.classes[:1])])
        self._json = JsonParser(in_json if is_plain else None, self._shapes[1])
        self._plain_labels: Any = kind.plain_label_type and list[kind.plain_label_type | None]  # type: ignore[name-defined]
        self._find_prediction = prediction_finder(config)
        self._uses: dict[str, Use] = {"id": "id", "time": "time", "label_time": "time"}
        self._uses["label"] = "number" if kind.has_intervals else "any"

    def decode(self, messages: Sequence[Message]) -> list[Record | None]:
        """A record for each message, or None where it declines."""
        records: list[Record | None] = [None] * len(messages)
        is_table = bool(messages) and type(messages[0]) is TableRow
        for rows, columns, are_events in (
            self._of_tables(messages) if is_table else self._json.parse(messages)
        ):
            own = messages if len(rows) == len(messages) else [messages[row] for row in rows]
            found = (
                self._events(columns, own, are_read=is_table) if are_events else self._labels(columns, own)
            )
            if own is messages:
                return found
            for row, record in zip(rows, found, strict=True):
                records[row] = record
        return records

    def _events(
        self, columns: dict[str, Column], messages: Sequence[Message], *, are_read: bool
    ) -> list[Record | None]:
        """`are_read` says that the kind has read the predictions already."""
        kind, config, odd = self._kind, self._config, set[int]()
        ids = _ids(columns["id"], odd, may_lack=self._from_file)
        inputs = columns["prediction"] if are_read else self._read_predictions(columns["prediction"])
        inputs = _required(inputs, odd) if are_read else _usual(inputs, odd)
        labels = _usual(self._read_labels(columns["label"]), odd)
        if kind.label_is_a_class and Closed in map(type, inputs):
            labels = _usual(_each(self._matched, [*zip(labels, inputs, strict=True)]), odd)
        times = _times(columns, messages, config.events.time_format, odd)
        groups, slices, label_times, variants = list[Iterable[Any]]([repeat(None)] * 4)
        named = {
            name: _required(_by_distinct(as_class, columns[name]), odd)
            for name in (*self._groups, "variant")
            if name in columns
        }
        if self._groups:
            parts = [named[name] for name in self._groups]
            groups = (
                parts[0]
                if len(parts) == 1
                else [joined([*map(str, each)]) for each in zip(*parts, strict=True)]
            )
        if self._slices:
            values = ([*map(as_slice, columns[name])] for name in self._slices)
            slices = map(dict, map(zip, repeat([*self._slices.values()]), zip(*values, strict=True)))
        if self._has_inline_times:
            label_times = _usual(_read_times(columns["label_time"], config.labels.time_format), odd)
            if None in labels:
                label_times = [
                    None if label is None else at for label, at in zip(labels, label_times, strict=True)
                ]
        variants = named.get("variant", variants)
        made = map(
            Record,
            ids,
            times,
            messages,
            labels,
            repeat(False),
            repeat(True),
            inputs,
            groups,
            slices,
            label_times,
            variants,
        )
        return _without(odd, [*made])

    def _labels(self, columns: dict[str, Column], messages: Sequence[Message]) -> list[Record | None]:
        keys, odd = self._config.labels if messages[0].on_labels_topic else self._config.events, set[int]()
        if not (messages[0].on_labels_topic or self._takes_labels):
            return [None] * len(messages)
        ids, labels = _ids(columns["id"], odd), _required(self._read_labels(columns["label"]), odd)
        return _without(
            odd, [*map(Record, ids, _times(columns, messages, keys.time_format, odd), messages, labels)]
        )

    def _read_predictions(self, values: Column) -> Column:
        with suppress(ValueError, RecursionError):
            return self._kind.read_json_predictions(values)
        return _each(self._kind.read_json_prediction, values)

    def _read_labels(self, values: Column) -> Column:
        with suppress(ValueError):
            if self._plain_labels:
                labels: Column = msgspec.convert(values, self._plain_labels)
                return labels
        return _by_distinct(self._kind.read_label, values)

    def _matched(self, pair: tuple[Any, Any]) -> Any:
        label, prediction = pair
        return (
            self._kind.match_label(label, prediction)
            if label is not None and type(prediction) is Closed
            else label
        )

    def _of_tables(self, messages: Sequence[Message]) -> Iterator[Parsed]:
        """The rows of each piece, of which sorted rows can have many. Predictions are read by the kind."""
        rows_of, start = defaultdict[Any, list[int]](list), 0
        for piece, run in groupby([message.fields for message in messages]):
            rows_of[piece] += range(start, start := start + len([*run]))
        for piece, rows in rows_of.items():
            is_labels = messages[rows[0]].on_labels_topic
            shape = self._shapes[is_labels]
            if not shape or any(name in piece.names for name in shape.unusual):
                continue
            paths = {name: path for name, path in shape.paths.items() if name != "prediction"}
            if all(map(is_top_level, paths.values())):
                numbers: Any = np.array([messages[row].position for row in rows])
                columns = {
                    name: piece.column(path, numbers, self._uses.get(name, "any"))
                    for name, path in paths.items()
                }
                columns["id"] = _table_ids(columns["id"])
                if not is_labels:
                    columns["prediction"] = self._predictions(piece, numbers, shape.types["prediction"])
                yield Parsed(rows, columns, not is_labels)

    def _predictions(self, piece: Piece, numbers: Sequence[int], plain_type: Any) -> Column:
        found = self._find_prediction({name: _Named(name) for name in piece.names}, Message(None))
        if isinstance(found, _Named):
            values = piece.column(found.column, numbers, "number")
            try:
                return self._read_predictions(msgspec.convert(values, list[plain_type]))
            except ValueError:
                return _each(self._kind.read_prediction, values)
        if isinstance(found, dict) and all(isinstance(each, _Named) for each in found.values()):
            with suppress(ValueError):
                names = [each.column for each in found.values()]
                return self._kind.read_matrix([*found], piece.matrix(names, numbers))
        return [None] * len(numbers)


def _given(paths: dict[str, Any]) -> dict[str, Any]:
    return {name: path for name, path in paths.items() if path is not None}


def _table_ids(values: Column) -> Column:
    if {*map(type, values)} <= {str, int, type(None)}:
        with suppress(ValueError):
            return msgspec.convert(values, list[_Id | None])
    return _each(as_id, values)


def _each(read: Callable[[Any], Any], values: Column) -> Column:
    """What `read` gives for each value. It must refuse None, which is left as it is, and `_ODD`."""
    with suppress(ValueError, RecursionError):
        return [*map(read, values)]
    found = []
    for value in values:
        try:
            found.append(None if value is None else read(value))
        except (ValueError, RecursionError):
            found.append(_ODD)
    return found


def _by_distinct(read: Callable[[Any], Any], values: Column) -> Column:
    """As `_each`, but each distinct value is read once. They must be of one type, since 1 equals True."""
    if {*map(type, values)} - {type(None)} not in ({str}, {Cell}, {int}, {bool}, set()):
        return _each(read, values)
    distinct = [*{*values} - {None}]
    return [*map(dict(zip(distinct, _each(read, distinct), strict=True)).get, values)]


def _usual(values: Column, odd: set[int]) -> Column:
    """Adds the rows of odd values to `odd`, and puts None in their place."""
    rows = (
        [row for row, value in enumerate(values) if value is _ODD] if object in {*map(type, values)} else ()
    )
    for row in rows:
        values[row] = None
    odd.update(rows)
    return values


def _required(values: Column, odd: set[int]) -> Column:
    """Like `_usual`, where a value that is absent is odd too."""
    if not {object, type(None)}.isdisjoint(map(type, values)):
        odd.update(row for row, value in enumerate(_usual(values, odd)) if value is None)
    return values


def _ids(values: Column, odd: set[int], *, may_lack: bool = False) -> Column:
    if {*map(type, values)} == {str}:
        return values
    values = _usual(values, odd) if may_lack else _required(values, odd)
    return ["" if id is None else f"{id}" for id in values]


def _read_times(values: Column, time_format: str | None) -> Column:
    if type(values) is not SecondsColumn and None in values:
        found = iter(_read_times([each for each in values if each is not None], time_format))
        return [None if each is None else next(found) for each in values]
    return plain_times(values, time_format) or _by_distinct(time_reader(time_format), values)


def _times(
    columns: dict[str, Column], messages: Sequence[Message], time_format: str | None, odd: set[int]
) -> Column:
    if "time" not in columns:
        return [message.time for message in messages]
    return _required(_read_times(columns["time"], time_format), odd)


def _without(odd: set[int], records: list[Any]) -> list[Record | None]:
    for row in odd:
        records[row] = None
    return records
