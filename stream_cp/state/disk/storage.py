"""The stores of one operator and its variants, in one database."""

from collections.abc import Collection, Iterable
from weakref import finalize

from msgspec import Struct

from stream_cp.state.disk.database import Database
from stream_cp.state.disk.table import DiskTable, Extent
from stream_cp.state.memory import MemoryTable
from stream_cp.state.store import TABLE_NAMES, Store, StoreError, Table, TableName


class StoredTable(Struct):
    """Which table of which variant a range of the database's keys belongs to."""

    variant: str | None
    name: TableName
    extent: Extent


class DiskStorage:
    """A `Storage` in a database, which may already hold these `tables`.

    Of the other tables, those named in `in_memory` are kept there instead.
    """

    def __init__(
        self, database: Database, in_memory: Collection[TableName] = (), tables: Iterable[StoredTable] = ()
    ) -> None:
        self.database, self._in_memory = database, in_memory
        self.tables = {(each.variant, each.name): each for each in tables}
        self._close = finalize(self, database.close)  # also if it becomes garbage, or Python exits

    @property
    def failure(self) -> StoreError | None:
        return self.database.failure

    def store(self, variant: str | None) -> Store:
        return {name: self._table(variant, name) for name in TABLE_NAMES}

    def close(self) -> None:
        self._close()

    def _table(self, variant: str | None, name: TableName) -> Table:
        if (variant, name) not in self.tables:
            if name in self._in_memory:
                return MemoryTable()
            self.tables[variant, name] = StoredTable(variant, name, Extent(len(self.tables).to_bytes(2)))
        return DiskTable(self.database, self.tables[variant, name].extent)
