"""What a replay reads from: a file or a frame, as a stream of messages."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from operator import length_hint

from stream_cp.config.schema import Config
from stream_cp.formats.records import Message

# The fewest messages of a file or a frame that are taken at a time.
BATCH_SIZE = 500
# About so many of a table's values are made into rows at a time.
VALUES_AT_A_TIME = 100_000

# Messages as a reader makes them, many at a time.
Batches = Iterator[list[Message]]


def stretch_of(columns: int) -> int:
    """How many rows of a table to make at a time, since those that are asked for mostly follow each other."""
    return min(VALUES_AT_A_TIME // max(columns, 1) + 1, 1_000)


@dataclass(frozen=True)
class Reading:
    """How to read an input. It serves each of `configs`, which differ only in a comparison of settings."""

    configs: Sequence[Config]
    # Whether it holds labels alone, as the file of `--labels` does.
    of_labels: bool = False
    # Whether the labels are in another input, so that this one needs no column of them.
    labels_apart: bool = False
    encoding: str = "utf-8"
    # The columns' names, for a table that has no header.
    columns: Sequence[str] = ()

    @property
    def config(self) -> Config:
        return self.configs[0]


class Source(ExitStack, ABC):
    """A file or a frame. Enter it to open it, then iterate over its messages once."""

    name: str
    # Its size in bytes or in rows, or None for a pipe.
    size: int | None
    # The size of the latest batch that was read, and those of its messages that are not yet taken.
    _latest = 0
    _unread: Iterator[Message] = iter(())

    @property
    @abstractmethod
    def done(self) -> int:
        """How much of `size` has been read."""

    @property
    def ready(self) -> int:
        """How many messages to take next: a batch, or fewer if more would have to wait for a pipe."""
        return max(self._latest, BATCH_SIZE) if self.size else max(length_hint(self._unread), 1)

    def __iter__(self) -> Iterator[Message]:
        return chain.from_iterable(map(self._begin, self.batches()))

    @abstractmethod
    def batches(self) -> Batches: ...

    def _begin(self, batch: list[Message]) -> Iterator[Message]:
        self._latest, self._unread = len(batch), iter(batch)
        return self._unread
