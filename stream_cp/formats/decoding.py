"""The general decoder: reads any message as an event or a label, or says exactly what is wrong with it."""

import reprlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from stream_cp.config.schema import Config, Events, Labels
from stream_cp.conformal.values import Closed
from stream_cp.formats.columns import ColumnTypes
from stream_cp.formats.debezium import is_unavailable
from stream_cp.formats.fields import UNREADABLE, as_features, as_id, as_kept, as_slice, as_threshold, joined
from stream_cp.formats.parsing import Row, Tombstone, parse, row_before
from stream_cp.formats.paths import Finder, finder
from stream_cp.formats.predictions import features_finder, prediction_finder
from stream_cp.formats.records import KEPT, BadRecord, Message, Reason, Record, Served
from stream_cp.formats.times import time_reader
from stream_cp.kinds.base import Kind
from stream_cp.kinds.values import UNAVAILABLE, as_class, as_text

T = TypeVar("T")


class Field(Generic[T]):
    """One field of a record: its path, the function that checks its value, and the reason for a bad value."""

    def __init__(self, path: Any, convert: Callable[[Any], T], reason: Reason, find: Finder) -> None:
        self.path, self.find, self._convert, self._reason = path, find, convert, reason

    def read(self, fields: dict[str, Any], message: Message) -> T:
        return self.accept(self.find(fields, message))

    def accept(self, value: Any) -> T:
        if value is None:
            raise BadRecord("missing_field", f"{self.path!r} is missing or empty")
        try:
            return self._convert(value)
        except ValueError as error:
            raise self.refusal(error) from None

    def refusal(self, error: object) -> BadRecord:
        return BadRecord(self._reason, f"{self.path!r}: {error}")


class CompositeId(Field[str]):
    """An id that is made of several fields. It is absent only if they all are."""

    def __init__(self, parts: Sequence[Field[str]]) -> None:
        self._parts = parts
        super().__init__([part.path for part in parts], self._join, "bad_id", self._find_parts)

    def _find_parts(self, fields: dict[str, Any], message: Message) -> list[Any] | None:
        values = [part.find(fields, message) for part in self._parts]
        return None if values.count(None) == len(values) else values

    def _join(self, values: list[Any]) -> str:
        return as_text(joined([*map(Field.accept, self._parts, values)]), "id")


class Paths:
    """Where one kind of record keeps its id, its label and its time."""

    def __init__(self, keys: Events | Labels, kind: Kind[Any], other_paths: Sequence[str]) -> None:
        self.types = ColumnTypes("events" if isinstance(keys, Events) else "labels", keys.column_types)
        ids = [self.field(path, as_id, "bad_id") for path in keys.ids]
        self.id = ids[0] if len(ids) == 1 else CompositeId(ids)
        find = self.types.applied_to(
            _label_finder(keys.label, other_paths), keys.label, is_a_number=kind.has_intervals
        )
        self.label: Field[Any] = Field(keys.label, kind.read_label, "bad_label", find)
        self.time = self.field(keys.time, time_reader(keys.time_format), "bad_time") if keys.time else None

    def finder(self, path: str) -> Finder:
        return self.types.applied_to(finder(path), path)

    def field(self, path: str, convert: Callable[[Any], T], reason: Reason) -> Field[T]:
        return Field(path, convert, reason, self.finder(path))

    def may_correct(self, fields: dict[str, Any], message: Message) -> bool:
        """Whether the record is an update, and does not show that the row had this label before, or none."""
        if not (before := row_before(fields)):
            return before is not None
        return self.label.find(before, message) not in (None, self.label.find(fields, message))

    def read_time(self, fields: dict[str, Any], message: Message) -> float | None:
        return self.time.read(fields, message) if self.time else message.time


class Decoder:
    """The general decoder, for any path that a config can give. Raises `BadRecord` or `Tombstone`.

    A column whose type the config must give is a `UsageError`. `Codec` says what `from_file` changes.
    """

    def __init__(self, config: Config, kind: Kind[Any], *, from_file: bool = False) -> None:
        events, labels = config.events, config.labels
        self._kind, self._from_file = kind, from_file
        self._events, self._labels = Paths(events, kind, config.paths), Paths(labels, kind, config.paths)
        self._own_time = self._labels.time if from_file and config.labels_have_times else None
        field, find, typed = self._events.field, self._events.finder, self._events.types.applied_to
        self._groups = [field(path, partial(as_class, name="a group"), "bad_group") for path in events.groups]
        self._slices = {path: find(path) for path in config.monitor.slice_fields}
        self._kept = {path: find(path) for path in config.output.kept_paths}
        self._variant = (
            field(events.variant, partial(as_class, name="a variant"), "bad_variant")
            if events.variant
            else None
        )
        self._threshold = (
            field(events.threshold, partial(as_threshold, machine=kind.template), "bad_threshold")
            if events.threshold
            else None
        )
        self._hosted = config.model.factory is not None
        self._input: Field[Any]
        if self._hosted:
            features = typed(features_finder(config, events.features), events.features)
            self._input = Field(events.features, as_features, "bad_features", features)
        else:
            prediction = typed(prediction_finder(config), events.prediction, is_a_number=True)
            self._input = Field(events.prediction, kind.read_prediction, "bad_prediction", prediction)

    def decode(self, message: Message) -> Record:
        fields = parse(message)
        if message.on_labels_topic or (given := self._input.find(fields, message)) is None:
            if not self._kind.takes_labels:
                self._input.accept(None)
            return self._label(fields, message)
        if is_unavailable(given):  # an update of a row whose event has come already
            if not (self._kind.takes_labels and self._paths_with_a_label(fields, message)):
                raise Tombstone
            return self._label(fields, message)
        return self._event(fields, message, given)

    def decode_event(self, message: Message) -> Record:
        """Like `decode`, for a host that knows it to be an event."""
        given = self._input.find(fields := parse(message), message)
        if given is None and "features" in fields and not self._hosted:
            raise BadRecord(
                "missing_field", f"{self._input.path!r} is missing; features need a model.factory"
            )
        return self._event(fields, message, given)

    def decode_label(self, message: Message) -> Record:
        """Like `decode`, for a host that knows it to be a label. It may use the paths of either section."""
        fields = parse(message)
        if not self._paths_with_a_label(fields, message):
            is_set = self._labels.label.path != Labels().label
            (self._labels if is_set else self._events).label.accept(None)
        return self._label(fields, message)

    def read_id(self, message: Message) -> str:
        """The id that `decode` would find, without the work of checking the rest."""
        fields = parse(message)
        given = None if message.on_labels_topic else self._input.find(fields, message)
        is_event = given is not None and not is_unavailable(given)
        paths = self._events if is_event else self._label_paths(fields, message)
        return paths.id.read(fields, message)

    def _event(self, fields: dict[str, Any], message: Message, given: Any) -> Record:
        paths, given = self._events, self._input.accept(given)
        id = paths.id.find(fields, message)
        id = "" if id is None and self._from_file else paths.id.accept(id)
        time, label = paths.read_time(fields, message), paths.label.find(fields, message)
        if label == UNAVAILABLE:
            label = None
        elif label is not None:
            label = paths.label.accept(label)
            if type(given) is Closed:
                label = self._match_label(label, given)
        group = joined([field.read(fields, message) for field in self._groups]) if self._groups else None
        slices = {path: _slice(find, fields, message) for path, find in self._slices.items()}
        if self._kept:
            slices[KEPT] = as_kept({path: _kept(find, fields, message) for path, find in self._kept.items()})
        variant = self._variant.read(fields, message) if self._variant else None
        if self._threshold and (applied := self._threshold.find(fields, message)) is not None:
            given = Served(given, self._threshold.accept(applied))
        label_time = None
        if (
            self._own_time
            and label is not None
            and (found := self._own_time.find(fields, message)) is not None
        ):
            label_time = self._own_time.accept(found)
        may_correct = label is not None and paths.may_correct(fields, message)
        return Record(
            id, time, message, label, may_correct, True, given, group, slices or None, label_time, variant
        )

    def _match_label(self, label: Any, classes: Closed) -> Any:
        try:
            return self._kind.match_label(label, classes)
        except ValueError as error:
            raise self._events.label.refusal(error) from None

    def _label(self, fields: dict[str, Any], message: Message) -> Record:
        paths = self._label_paths(fields, message)
        if self._from_file and not message.on_labels_topic and paths.id.find(fields, message) is None:
            self._input.accept(None)  # with no id it can be no label, so it is an event that lacks its input
        id = paths.id.read(fields, message)
        if (found := paths.label.find(fields, message)) is None:
            steps = paths.label.path.split(".")
            is_a_column = steps[-1] in fields or (steps[0] in fields and fields[steps[0]] is None)
            if is_a_column and (isinstance(fields, Row) or self._from_file):
                raise Tombstone  # a row whose label is not known yet
        elif found == UNAVAILABLE:
            raise Tombstone  # an update that left the label as it was
        label = paths.label.accept(found)
        time, may_correct = self._label_time(fields, message), paths.may_correct(fields, message)
        return Record(id, time, message, label, may_correct)

    def _label_time(self, fields: dict[str, Any], message: Message) -> float | None:
        """A label's time. One that is among the events may use `labels.time`, `events.time` or neither."""
        if message.on_labels_topic:
            time = self._labels.time
            has_none = self._from_file and time and time.find(fields, message) is None
            return None if has_none else self._labels.read_time(fields, message)
        for field in (self._labels.time, self._events.time):
            if field and (found := field.find(fields, message)) is not None:
                return field.accept(found)
        return message.time

    def _label_paths(self, fields: dict[str, Any], message: Message) -> Paths:
        """The paths for a label. One that is among the events may use those of [events] or of [labels]."""
        if message.on_labels_topic:
            return self._labels
        if not (labelled := self._paths_with_a_label(fields, message)):
            wanted = f"{self._input.path!r} nor {self._events.label.path!r}"
            filled = [name for name, value in fields.items() if value is not None]
            hint = "; features need a model.factory" if "features" in fields and not self._hosted else ""
            raise BadRecord("missing_field", f"neither {wanted} is among {reprlib.repr(filled)}{hint}")
        return next((p for p in labelled if p.id.find(fields, message) is not None), labelled[0])

    def _paths_with_a_label(self, fields: dict[str, Any], message: Message) -> list[Paths]:
        return [p for p in (self._events, self._labels) if p.label.find(fields, message) is not None]


def _slice(find: Finder, fields: dict[str, Any], message: Message) -> str:
    try:
        return as_slice(find(fields, message))
    except BadRecord:  # its key
        return UNREADABLE


def _kept(find: Finder, fields: dict[str, Any], message: Message) -> Any:
    try:
        found = find(fields, message)
    except BadRecord:  # its key
        return None
    return None if found == UNAVAILABLE else found


def _label_finder(path: str, other_paths: Sequence[str]) -> Finder:
    """Finds a label, and takes NaN for none, which is how NumPy and pandas write a missing label."""
    find = finder(path, other_paths)
    return lambda fields, message: found if (found := find(fields, message)) == found else None
