"""The interface of a store: where the join keeps its tables of waiting and finished ids.

Its calls take a batch of ids at once, so that a store on disk can read or write them together.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, Protocol, get_args

from stream_cp.errors import RunError

# engine/tables.py says what they hold, but for "compared" (engine/comparisons.py) and the last two
# (job/answers.py).
TableName = Literal[
    "pending", "early", "settled", "immature", "held", "revisable", "known", "compared", "regions", "outcomes"
]
TABLE_NAMES: tuple[TableName, ...] = get_args(TableName)

# An id with its new value, or with None where it was removed.
Change = tuple[str, bytes | None]


class Table(Protocol):
    """A map from ids to non-empty bytes. It keeps the order of insertion, and can report what has changed."""

    def __len__(self) -> int: ...

    def __contains__(self, id: str, /) -> bool: ...

    def get_many(self, ids: Iterable[str]) -> dict[str, bytes]:
        """The entries of those ids that are in the table."""

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        """Appends entries whose ids are not in the table. The table may keep the mapping."""

    def remove_many(self, ids: Iterable[str]) -> None:
        """Removes those ids that are in the table."""

    def scan(self) -> Iterator[str]:
        """The ids, oldest first. The first few come quickly. The table must not change meanwhile."""

    def trim(self, size: int) -> None:
        """Removes the oldest entries until at most `size` are left."""

    def entries(self) -> Iterable[tuple[str, bytes]]:
        """All entries, oldest first, as they are at this call. The table may change while they are read."""

    def changes(self) -> Iterable[Change]:
        """What changed since the last call, for a delta. The first call only starts the journal."""

    def apply(self, changes: Iterable[Change]) -> None:
        """Restores what `entries` or `changes` gave, order included. This does not count as a change."""

    def clear(self) -> None:
        """Removes every entry. This does not count as a change."""


Store = Mapping[TableName, Table]


class StoreError(RunError):
    """A table cannot be read or written, as when its disk is full."""


class StoreDamaged(StoreError):
    """A table's files are damaged or gone. A new store may well work."""

    def __init__(self, message: str, detail: str) -> None:
        super().__init__(message, detail)
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.args[0]} ({self.detail})"


class Storage(Protocol):
    """Holds the stores of one operator and of its variants."""

    @property
    def failure(self) -> StoreError | None:
        """The first error that a table has raised. After one, no table can be trusted."""

    def store(self, variant: str | None) -> Store:
        """The tables of one variant. Call it once for each variant. None stands for the whole job."""

    def close(self) -> None:
        """Frees what the tables hold. None of them is used afterwards."""
