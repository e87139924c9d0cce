"""What Spark carries between the stages: decoded records, in rows that have one schema for every config."""

import pickle
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa
from msgspec.structs import astuple

from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import Message, Record

# The most rows that go to a step of a batch, or back to Spark, at a time.
PIECE = 10_000

_TYPES = {float: pa.float64(), bool: pa.bool_(), int: pa.int64(), str: pa.string(), bytes: pa.binary()}
_place_of = "the row of id {}".format


class Row(NamedTuple):
    """A record, or the `error` of a row that was rejected. Rows sort in the order in which they apply.

    At one time, events go before labels, and ids go by their `length` first so that numbers are in order.
    """

    time: float = 0.0
    is_label: bool = False
    length: int = 0
    id: str = ""
    # A hash of the input's row, for rows that are alike in all of the above.
    digest: int = 0
    # The keys of its router and of its task. A label has no task until it is routed, and an error never has.
    share: int = 0
    task: str = ""
    # The record's other fields. They only pass through a shuffle, and are never stored in this form.
    rest: bytes = b""
    error: str = ""

    @classmethod
    def of(cls, record: Record, digest: int, share: int, task: str) -> "Row":
        id, time, _, *rest = astuple(record)
        return cls(time, not record.is_event, len(id), id, digest, share, task, pickle.dumps(rest))

    def to_record(self) -> Record:
        message = Message(self.id.encode(), position=self.id, describe=_place_of)
        return Record(self.id, self.time, message, *pickle.loads(self.rest))

    def rejected(self, reason: str, error: str) -> "Row":
        return Row(id=self.id, error=error_of(DeadLetter(reason, error, self.to_record().message.source)))


ORDER = Row._fields[: Row._fields.index("digest") + 1]
SCHEMA = pa.schema([(name, _TYPES[kind]) for name, kind in Row.__annotations__.items()])


class Step(Protocol):
    """The work for one key. For a micro-batch it is loaded and saved, and for a batch only ended."""

    def load(self, saved: bytes | None) -> None:
        """Goes on from what `save` gave, if the key has been saved."""

    def take(self, rows: Sequence[Row]) -> pa.Table:
        """The output for the next rows."""

    def end(self, *, final: bool) -> pa.Table:
        """The output that is due at the end of a micro-batch, or of all the input if that is `final`."""

    def save(self) -> bytes: ...


def error_of(letter: DeadLetter) -> str:
    return f"{letter.reason}: {letter.notice}"


def as_table(rows: Sequence[Row]) -> pa.Table:
    return pa.table([*map(list, zip(*rows, strict=True))], schema=SCHEMA) if rows else SCHEMA.empty_table()


def from_table(table: pa.Table | pa.RecordBatch) -> Iterator[Row]:
    return map(Row, *(table[name].to_pylist() for name in Row._fields))
