"""Stores one task's state in one partition of the changelog topic, and reads it back.

States are numbered from 0, the empty one. A delta leads from one state to the next, and a snapshot holds a
whole state. Both are cut into records with the key "delta|snapshot <state number> <piece number>". A delta is
written in one transaction. A snapshot may span several, and counts only once its last piece has been read.
When a snapshot is complete, the records before it can be deleted.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from stream_cp.engine import persistence
from stream_cp.engine.operator import Operator
from stream_cp.kafka.records import MAX_MESSAGE_BYTES, Outgoing, Partition, Received
from stream_cp.state.frames import StateError
from stream_cp.state.store import TableName

PIECES_PER_TRANSACTION = 8
# A snapshot is due when the log exceeds GROWTH times the bytes of its last snapshot, plus SLACK_BYTES.
# The slack keeps a small state from being rewritten again and again, and takes a fraction of a second to
# restore.
GROWTH, SLACK_BYTES = 2, 2**23
# When the join's backlog drains, a snapshot is due only if it costs at most this many bytes per record gone.
REWRITE_BYTES_PER_RECORD = 1_000
_KEY_BYTES = 50

# The tables whose entries hold a prediction or a label.
_LARGE_ENTRIES: tuple[TableName, ...] = ("pending", "early", "held", "revisable", "known")


class Changelog:
    """An operator, and how its state in memory relates to what the changelog partition holds.

    To restore, pass each record to `read`. Then call `start_writing`, and for each transaction `write_delta`
    or `write_snapshot`, followed by `on_commit`.
    """

    def __init__(self, partition: Partition, new_operator: Callable[[], Operator]) -> None:
        self.partition = partition
        # The most bytes of key and value that the topic takes in one record.
        self.max_record_bytes = MAX_MESSAGE_BYTES
        self._new_operator = new_operator
        # The remaining pieces of a snapshot that is being written.
        self._snapshot: Iterator[Outgoing] | None = None
        self._begin_anew()

    def reset(self) -> None:
        """Drops the state in memory, so that the next restore reads the log from its start."""
        self.close()
        self._begin_anew()

    def close(self) -> None:
        self._snapshot = None
        self._drop_loader()
        self.operator.storage.close()

    def _begin_anew(self) -> None:
        self.operator = self._new_operator()
        # Whether the operator has had a change that is not yet part of a numbered state.
        self._is_changed = False
        # What the task stores beside the operator's state: chiefly its input offsets.
        self.bookmark: Any = None
        # The state in memory, and the last one that the log is known to hold.
        self.state_number = self.committed_number = 0
        # The offset of the first record that the state in memory does not include.
        self.position = 0
        # The offset of a snapshot that has just been completed. Housekeeping deletes what is before it.
        self.trim_before: int | None = None
        # The bytes that a restore would read, and those of the last snapshot known to be complete.
        self._log_bytes = self._snapshot_bytes = 0
        # The records that waited in the join at that snapshot.
        self._snapshot_waiting = 0
        # The bytes so far of the delta or snapshot that is being read or written.
        self._save_bytes = 0
        self._uncommitted_bytes = 0
        self._loader: persistence.Loader | None = None
        self._snapshot_start: int | None = None
        # One piece is taken ahead, to know whether a transaction is the snapshot's last.
        self._lookahead: list[Outgoing] = []

    def read(self, record: Received) -> None:
        """Applies the log's next record. Raises `StateError` if it is damaged or out of sequence."""
        kind, number, piece = _parse_key(record.key)
        value = record.value or b""
        if piece == 0:
            self._drop_loader()
            self._loader, self._save_bytes = self._loader_for(kind, number), 0
        self._count(len(value))
        if loader := self._loader:
            loader.feed(value)
            if loader.done:
                if loader.operator is not self.operator:
                    self.operator.storage.close()
                self.operator, self.bookmark, self._loader = loader.operator, loader.bookmark, None
                self.state_number = self.committed_number = number
                if kind == "snapshot":
                    self._measure_snapshot()

    def mark_changed(self) -> None:
        """Call it before a change that no delta will have. A snapshot of the new state must follow."""
        self._is_changed = True

    def start_writing(self) -> None:
        self._drop_loader()  # of a snapshot that its writer never finished
        persistence.start_journals(self.operator)

    def stop_writing(self) -> None:
        """Another worker may write next. State that the log may not hold is dropped: there is no rollback."""
        if self._is_changed or self.state_number != self.committed_number:
            self.reset()
        self._snapshot, self._lookahead = None, []

    @property
    def in_snapshot(self) -> bool:
        return self._snapshot is not None

    @property
    def snapshot_due(self) -> bool:
        """Whether the log has outgrown its last snapshot, or the state has shrunk far below that snapshot.

        Both sizes are measured, so a snapshot is followed by its own size in deltas before the next, whatever
        the state holds. Bytes do not show that a backlog of waiting records has drained, so they are counted.
        """
        if self._log_bytes <= SLACK_BYTES:
            return False
        if self._log_bytes > GROWTH * self._snapshot_bytes + SLACK_BYTES:
            return True
        waiting = self._waiting()
        gone = self._snapshot_waiting - waiting
        return gone > waiting and gone * REWRITE_BYTES_PER_RECORD > self._snapshot_bytes

    def write_delta(self, bookmark: Any) -> list[Outgoing]:
        """The records that store what has changed since the last delta or snapshot."""
        self.state_number, self.bookmark = self.state_number + 1, bookmark
        return self._hand_out(list(self._records("delta", [persistence.delta(self.operator, bookmark)])))

    def begin_snapshot(self, bookmark: Any, *, of_new_state: bool = False) -> None:
        """The operator must not change until `in_snapshot` is false again.

        `of_new_state` says that it has changed since the last delta, as it does in a warm start.
        """
        self.state_number, self.bookmark = self.state_number + of_new_state, bookmark
        self._snapshot = self._records("snapshot", persistence.snapshot(self.operator, bookmark))
        self._snapshot_start, self._save_bytes, self._is_changed = None, 0, False

    def write_snapshot(self) -> list[Outgoing]:
        """The snapshot's records for the next transaction."""
        wanted = PIECES_PER_TRANSACTION + 1 - len(self._lookahead)
        pieces = [*self._lookahead, *islice(self._snapshot or (), wanted)]
        self._lookahead = pieces[PIECES_PER_TRANSACTION:]
        return self._hand_out(pieces[:PIECES_PER_TRANSACTION])

    def write_whole(self, bookmark: Any) -> Iterator[Outgoing]:
        """A snapshot of a new state, after which this object is spent. Its last record has only one byte."""
        self.state_number += 1
        records = self._records("snapshot", persistence.snapshot(self.operator, bookmark))
        last, pieces = next(records), 1
        for record in records:
            yield last
            last, pieces = record, pieces + 1
        value = last.value or b""
        yield Outgoing(last.to, last.key, value[:-1])
        yield Outgoing(last.to, f"snapshot {self.state_number} {pieces}".encode(), value[-1:])

    @property
    def number_after_commit(self) -> int:
        """The state that the log will hold once the records just written have been committed."""
        return self.committed_number if self._lookahead else self.state_number

    def on_commit(self, offsets: list[int]) -> None:
        """`offsets` are those of the first and the last record of the task's part of the transaction."""
        self.position, self.committed_number = offsets[-1] + 1, self.number_after_commit
        self._count(self._uncommitted_bytes)
        if self._snapshot is not None:
            if self._snapshot_start is None:
                self._snapshot_start = offsets[0]
            if not self._lookahead:
                self._snapshot, self.trim_before = None, self._snapshot_start
                self._log_bytes = self._save_bytes
                self._measure_snapshot()

    def _loader_for(self, kind: str, number: int) -> persistence.Loader | None:
        if kind == "snapshot":
            # A snapshot of the state already in memory is skipped. Its bytes only add to the log's, so if its
            # writer died before it finished or trimmed, another snapshot is due.
            return None if number == self.state_number else persistence.Loader(self._new_operator())
        if number != self.state_number + 1:
            raise StateError(f"has a gap: state {number} follows state {self.state_number}")
        return persistence.Loader(self.operator)

    def _drop_loader(self) -> None:
        if self._loader and self._loader.operator is not self.operator:
            self._loader.operator.storage.close()
        self._loader = None

    def _measure_snapshot(self) -> None:
        self._snapshot_bytes, self._snapshot_waiting = self._save_bytes, self._waiting()

    def _waiting(self) -> int:
        stores = [each.join.store for each in (self.operator, *self.operator.variants.values())]
        return sum(len(store[name]) for store in stores for name in _LARGE_ENTRIES)

    def _count(self, committed_bytes: int) -> None:
        self._log_bytes += committed_bytes
        self._save_bytes += committed_bytes

    def _hand_out(self, records: list[Outgoing]) -> list[Outgoing]:
        self._uncommitted_bytes = sum(len(record.value or b"") for record in records)
        return records

    def _records(self, kind: str, data: Iterable[bytes]) -> Iterator[Outgoing]:
        size = min(self.max_record_bytes - _KEY_BYTES, MAX_MESSAGE_BYTES)
        for piece, value in enumerate(_pieces(data, size)):
            yield Outgoing(self.partition, f"{kind} {self.state_number} {piece}".encode(), value)


def _pieces(data: Iterable[bytes], size: int) -> Iterator[bytes]:
    """The same bytes, in pieces of at most `size`."""
    rest = bytearray()
    for more in data:
        rest += more
        while len(rest) > size:
            yield bytes(rest[:size])
            del rest[:size]
    yield bytes(rest)


def _parse_key(key: bytes | None) -> tuple[str, int, int]:
    match (key or b"").split():
        case [b"delta" | b"snapshot" as kind, number, piece] if number.isdigit() and piece.isdigit():
            return kind.decode(), int(number), int(piece)
    raise StateError("holds a record that stream-cp did not write")
