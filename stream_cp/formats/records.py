"""What goes into the operator: a host's `Message`, which decodes to a `Record`."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, Protocol, get_args

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Reason = Literal[
    "bad_json",
    "bad_row",
    "too_large",
    "missing_field",
    "bad_id",
    "bad_time",
    "bad_prediction",
    "bad_label",
    "bad_group",
    "bad_variant",
    "bad_threshold",
    "bad_features",
    "model_error",
    "undecodable",
]
REASONS: tuple[Reason, ...] = get_args(Reason)

MAX_RECORD_BYTES = 1_000_000
# The header of a dead letter's record that was sent again, and so comes after records that are later.
RESENT = "stream-cp-resent"

# The text that stays with an event until its label comes: the value of each path in `monitor.slices`, and
# under KEPT the JSON of the fields in `output.keep`. None if there is none.
Slices = dict[str, str] | None
KEPT = "@kept"


Headers = Sequence[tuple[str, bytes | None]]


class Source(Struct, frozen=True, array_like=True, gc=False):
    """A record's place, such as a line or an offset, and its parts: what a dead letter keeps.

    Stored state holds the fields by position.
    """

    place: str
    value: bytes | None
    key: bytes | None = None
    timestamp: int | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()


class Message(Struct, frozen=True, gc=False):
    """One Kafka record or one line of a file, before it is decoded."""

    value: bytes | None
    key: bytes | None = None
    # Kafka's timestamp, in seconds.
    time: float | None = None
    on_labels_topic: bool = False
    # Where it came from, such as a line's number, and the function that puts this in words when it is needed.
    position: Any = ""
    describe: Callable[[Any], str] = str
    headers: Headers = ()
    # Set if the host has parsed it, as with CSV or Avro: its fields, or why it could not be parsed.
    fields: "dict[str, Any] | Piece | BadRecord | None" = None
    # Set if the host has read the key with its schema: its value, or a `BadRecord` that says why it has none.
    parsed_key: Any = None
    # `time` as Kafka has it, in whole milliseconds.
    timestamp: int | None = None

    @property
    def source(self) -> Source:
        return Source(self.describe(self.position), self.value, self.key, self.timestamp, tuple(self.headers))


# What a column is read for. "any" gives the values that `Piece.row` would.
Use = Literal["id", "time", "number", "any"]


class Piece(Protocol):
    """Some rows of a table, in columns, which go by their numbers in the whole. None is a missing value."""

    @property
    def names(self) -> Collection[str]: ...

    def row(self, number: int) -> dict[str, Any]:
        """Its values have JSON's types, or are `Cell`s. Raises `BadRecord` if it has none."""

    def column(self, name: str, numbers: Sequence[int], use: Use) -> list[Any]:
        """All None if it has no such column. Typed times come as a `SecondsColumn`."""

    def matrix(self, names: Sequence[str], numbers: Sequence[int]) -> NDArray[np.float64]:
        """These columns, with NaN for missing. It may raise ValueError unless they hold numbers."""


class TableRow(Message, frozen=True, gc=False):
    """The row of the piece in `fields` whose number is `position`. Its `value` is its text, or empty."""

    fields: Piece = None  # type: ignore[assignment]

    @property
    def source(self) -> Source:
        value = self.value or json.dumps(self.fields.row(self.position)).encode()
        return Source(self.describe(self.position), value)


class Typed(dict[str, Any]):
    """Fields that were read with a schema, so that their text is known to be text."""


class Record(Struct, gc=False):
    """A checked event, which asks for a region and may bring its label, or a label on its own."""

    # Empty for an event whose id the host will supply.
    id: str
    time: float | None
    message: Message
    label: Any
    # Whether the label comes from the update of a database's row, and may replace one that the row had.
    may_correct: bool = False
    is_event: bool = False
    # An event's prediction or, for a hosted model, its features.
    input: Any = None
    group: str | None = None
    slices: Slices = None
    # When the label that an event brings became known, if a file tells.
    label_time: float | None = None
    variant: str | None = None


class Served(Struct, frozen=True, gc=False):
    """The input of an event that brings the threshold which its service applied to this prediction."""

    prediction: Any
    threshold: Any


class StoredLabel(Struct, frozen=True, array_like=True, gc=False):
    """A label that waits in stored state, which holds the fields by position."""

    id: str
    value: Any
    time: float | None
    source: Source
    may_correct: bool = False

    @classmethod
    def of(cls, record: Record) -> "StoredLabel":
        return cls(record.id, record.label, record.time, record.message.source, record.may_correct)

    def to_record(self) -> Record:
        source = self.source
        message = Message(
            source.value,
            source.key,
            position=source.place,
            headers=source.headers,
            timestamp=source.timestamp,
        )
        return Record(self.id, self.time, message, self.value, self.may_correct)


class BadRecord(Exception):
    """The record is at fault. It gets a dead letter, and the stream goes on."""

    def __init__(self, reason: Reason, cause: object) -> None:
        super().__init__(str(cause))
        self.reason = reason

    def copy(self) -> "BadRecord":
        """A copy with no traceback, to keep in a `Message`.

        A traceback would make a cycle that is never freed.
        """
        return BadRecord(self.reason, self)

    @classmethod
    def from_users_code(cls, error: Exception) -> "BadRecord":
        """The error for whatever a hosted model or a user's score function raised."""
        return cls("model_error", f"{type(error).__name__}: {error}"[:1_000])
