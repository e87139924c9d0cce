"""The store that keeps the join's tables in memory."""

from collections import OrderedDict
from collections.abc import Container, Iterable, Mapping
from itertools import chain, filterfalse, islice, repeat

from stream_cp.state.store import TABLE_NAMES, Change, Store


class MemoryStorage:
    """The `Storage` of a job without `state.directory`."""

    failure = None

    def store(self, variant: str | None) -> Store:
        return {name: MemoryTable() for name in TABLE_NAMES}

    def close(self) -> None:
        """The tables go with their operator."""


class MemoryTable(OrderedDict[str, bytes]):
    """A `Table`. It extends OrderedDict, so that `len` and `in` run no Python code."""

    __slots__ = ("_journal",)

    def __init__(self) -> None:
        super().__init__()
        # The changes of each call, in order. None until someone asks for changes.
        self._journal: list[Iterable[Change]] | None = None

    def get_many(self, ids: Iterable[str]) -> dict[str, bytes]:
        return {id: self[id] for id in filter(self.__contains__, ids)} if self else {}

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        for id, value in entries.items():  # quicker than OrderedDict.update
            self[id] = value
        if self._journal is not None:
            self._journal.append(entries.items())

    def remove_many(self, ids: Iterable[str]) -> None:
        pop = self.pop
        removed = [id for id in ids if pop(id, None)] if self else None
        if removed and self._journal is not None:
            self._journal.append(zip(removed, repeat(None)))

    def oldest(self, skipping: Container[str] = ()) -> tuple[str, bytes] | None:
        for id in filterfalse(skipping.__contains__, self) if skipping else self:
            return id, self[id]
        return None

    def trim(self, size: int) -> None:
        if len(self) > size:
            self.remove_many([*islice(self, len(self) - size)])

    def entries(self) -> Iterable[tuple[str, bytes]]:
        # No entry is ever moved, so the underlying dict has the same order, and is much quicker to walk.
        return zip([*dict.keys(self)], [*dict.values(self)], strict=True)

    def changes(self) -> Iterable[Change]:
        journal, self._journal = self._journal, []
        return chain.from_iterable(journal or ())

    def apply(self, changes: Iterable[Change]) -> None:
        for id, value in changes:
            self.pop(id, None)
            if value is not None:
                self[id] = value
