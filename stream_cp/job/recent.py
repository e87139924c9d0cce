"""The latest answers of one type, by key, in blocks of columns. A frame's answers then cost little to keep.

A block is an entry of a table, under its serial number, so it is stored with the rest of the state.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import msgspec
from msgspec import Raw, Struct

from stream_cp.engine.entries import pack
from stream_cp.state.store import Table

# To find one answer its whole block is read.
_BLOCK_ROWS = 500
# The fields that only some records have.
OPTIONAL = {"empty", "quantiles", "default", "revised", "kept"}

# The fields of a region or an outcome. Its kept fields are JSON, as bytes.
Answer = dict[str, Any]


class _Block(Struct, array_like=True, gc=False):
    """Stored state has these fields by position. A key can have several rows, one for each variant."""

    keys: list[str]
    # What tells each record from another of its key. None says that the key is forgotten.
    digests: list[int | None]
    # The answers' fields, as a map of lists that have None for no value. It is empty if they have no answer.
    columns: Raw


_unpack = msgspec.msgpack.Decoder(_Block).decode


def answer_at(columns: Mapping[str, list[Any]], row: int) -> Answer:
    return {
        field: values[row]
        for field, values in columns.items()
        if values[row] is not None or field not in OPTIONAL
    }


class Recent:
    """Reads what the table holds already."""

    def __init__(self, table: Table) -> None:
        self._table = table
        # The name of each key's latest block.
        self.blocks: dict[str, str] = {}
        self._bytes, name = 0, "0"
        for name, entry in table.entries():
            self.blocks |= dict.fromkeys(_unpack(entry).keys, name)
            self._bytes += len(entry)
        self._names = map(str, count(int(name) + 1))
        # The block that was read last: its name, its columns, and each key's digest and rows.
        self._read: tuple[str, dict[str, list[Any]], dict[str, tuple[int | None, list[int]]]] = "", {}, {}

    def keep(
        self, keys: Sequence[str], digests: Sequence[int | None], columns: Mapping[str, list[Any]]
    ) -> None:
        entries, start = {}, 0
        while start < len(keys):
            stop = start + _BLOCK_ROWS
            while stop < len(keys) and keys[stop] == keys[stop - 1]:
                stop += 1
            part = (
                {field: values[start:stop] for field, values in columns.items()}
                if len(keys) > stop - start
                else columns
            )
            entry = entries[name := next(self._names)] = pack((keys[start:stop], digests[start:stop], part))
            self.blocks |= dict.fromkeys(keys[start:stop], name)
            self._bytes += len(entry)
            start = stop
        self._table.put_many(entries)

    def forget(self, keys: Iterable[str]) -> None:
        if known := [*filter(self.blocks.__contains__, keys)]:
            self.keep(known, [None] * len(known), {})

    def digest_of(self, key: str) -> int | None:
        return self._rows_of(key)[0] if key in self.blocks else None

    def answers_of(self, key: str) -> list[Answer]:
        rows, columns = self._rows_of(key)[1] if key in self.blocks else (), self._read[1]
        return [answer_at(columns, row) for row in rows if columns]

    def trim(self, most_keys: int, most_bytes: float) -> None:
        """Forgets the oldest blocks."""
        blocks, table = self.blocks, self._table
        while len(blocks) > most_keys + _BLOCK_ROWS or len(table) > 2 * most_keys or self._bytes > most_bytes:
            name = next(table.scan())
            entry = table.get_many([name])[name]
            table.remove_many([name])
            self._bytes -= len(entry)
            for key in _unpack(entry).keys:
                if blocks.get(key) == name:
                    del blocks[key]

    def _rows_of(self, key: str) -> tuple[int | None, list[int]]:
        if (name := self.blocks[key]) != self._read[0]:
            block = _unpack(self._table.get_many([name])[name])
            rows: dict[str, tuple[int | None, list[int]]] = {}
            for row, (each, digest) in enumerate(zip(block.keys, block.digests, strict=True)):
                if each not in rows or rows[each][0] != digest:
                    rows[each] = digest, []
                rows[each][1].append(row)
            self._read = name, msgspec.msgpack.decode(block.columns), rows
        return self._read[2][key]
