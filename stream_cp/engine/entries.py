"""Reads and writes the entries of the join's tables: a time as eight bytes, then a value as msgpack.

Stored state holds these bytes, so the layout must not change.
"""

import struct
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from stream_cp.engine.steps import Steps, in_batches
from stream_cp.formats.records import Record, StoredLabel
from stream_cp.state.store import Table

T = TypeVar("T")

TIME = struct.Struct("<d")
pack_time, unpack_time = TIME.pack, TIME.unpack_from
pack = msgspec.msgpack.Encoder().encode
_unpack_label = msgspec.msgpack.Decoder(StoredLabel).decode


def time_of(entry: bytes) -> float:
    """The time that an entry begins with."""
    time: float = unpack_time(entry)[0]
    return time


def take_all(table: Table) -> Iterable[tuple[str, bytes]]:
    """Empties the table, and gives the entries that it had. Needs a snapshot after it."""
    entries = table.entries()
    table.clear()
    return entries


def rewrite_timed(table: Table, unpack: Callable[[bytes], T], rewrite: Callable[[str, T], T]) -> Steps[None]:
    """Replaces each value that `put_timed` stored. Needs a snapshot after it."""
    size = TIME.size
    for batch in in_batches(take_all(table)):
        table.apply((id, each[:size] + pack(rewrite(id, unpack(each[size:])))) for id, each in batch)
        yield


def put_timed(table: Table, id: str, time: float, value: Any) -> None:
    """Puts an entry last in its table, in place of any that the id has."""
    table.remove_many([id])
    table.put_many({id: pack_time(time) + pack(value)})


def get_timed(table: Table, id: str, unpack: Callable[[bytes], T]) -> tuple[T, float] | None:
    """What `put_timed` stored for this id, if anything, with its time."""
    if id not in table:
        return None
    entry = table.get_many([id])[id]
    return unpack(entry[TIME.size :]), unpack_time(entry)[0]


def put_label(table: Table, label: Record, time: float) -> None:
    put_timed(table, label.id, time, StoredLabel.of(label))


def get_label(table: Table, id: str) -> tuple[Record, float] | None:
    """The label with this id, if there is one, with its time."""
    return (found := get_timed(table, id, _unpack_label)) and (found[0].to_record(), found[1])


def take_label(table: Table, id: str) -> tuple[Record, float] | None:
    """Like `get_label`, and removes it."""
    if found := get_label(table, id):
        table.remove_many([id])
    return found


def oldest_label(table: Table) -> StoredLabel | None:
    return _unpack_label(oldest[1][TIME.size :]) if (oldest := table.oldest()) else None
