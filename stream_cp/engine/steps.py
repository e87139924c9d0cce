"""Work on a whole table, cut into short steps, so that a worker can stay in its group meanwhile.

Such work is a generator that yields nothing after each step, and returns its result.
"""

import time
from collections.abc import Generator, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

ENTRIES_PER_STEP = 1_000

Steps = Generator[None, None, T]


def finish(steps: Steps[T]) -> T:
    """Takes all the steps at once."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            result: T = end.value
            return result


def advance(steps: Iterator[None], seconds: float) -> bool:
    """Takes steps for about that long, and says whether none is left."""
    deadline = time.monotonic() + seconds
    return not any(time.monotonic() > deadline for _ in steps)


def in_batches(entries: Iterable[T]) -> Iterator[list[T]]:
    """The entries in lists of `ENTRIES_PER_STEP`."""
    remaining = iter(entries)
    return iter(lambda: [*islice(remaining, ENTRIES_PER_STEP)], [])
