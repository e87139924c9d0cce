"""Buffers the fetched records of a task's partitions, and merges them by timestamp.

The merge never runs ahead of a partition that has records still to fetch. So on a backlog neither side of the
join overflows, and the result does not depend on the sizes and the order of the fetches.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import ceil, inf
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_cp.kafka.errors import ServiceDown
from stream_cp.kafka.records import Partition, Received

T = TypeVar("T")

# What a worker reads ahead, and what one transaction takes, over all partitions.
READ_AHEAD_RECORDS, READ_AHEAD_BYTES = 20_000, 2**24
RECORDS_PER_TRANSACTION, BYTES_PER_TRANSACTION = 10_000, 2**23
# Few enough that a batch's objects stay in the processor's cache.
RECORDS_PER_BATCH = 500


class Lane:
    """One partition's records that are fetched but not yet processed."""

    def __init__(self, offset: int) -> None:
        self.records: deque[Received] = deque()
        # The timestamp and the size of each record.
        self.timestamps, self.sizes = np.empty(0), np.empty(0, np.int64)
        # The offset of the next fetch, and the partition's last known end.
        self.fetched_to = offset
        self.end: float = inf

    def add(self, records: Sequence[Received], position: int) -> None:
        if records:
            self.records.extend(records)
            self.timestamps = np.append(self.timestamps, [record.timestamp for record in records])
            self.sizes = np.append(self.sizes, [len(record.value or b"") for record in records])
        self.fetched_to = position

    def put_back(self, records: Sequence[Received]) -> None:
        """Undoes the taking of these records."""
        rest, self.records = [*self.records], deque()
        self.drop(len(rest))
        self.add([*records, *rest], self.fetched_to)

    @property
    def offset(self) -> int:
        """The offset of the first record not yet taken."""
        return self.records[0].offset if self.records else self.fetched_to

    def is_full(self, share: float) -> bool:
        """Whether it holds its share of the read-ahead. The merge needs two records, however large."""
        count = len(self.records)
        return count > 1 and bool(
            count >= share * READ_AHEAD_RECORDS or self.sizes.sum() >= share * READ_AHEAD_BYTES
        )

    def merge_keys(self, count: int) -> NDArray[np.float64]:
        """The times by which up to `count` of the next records are merged. They never fall.

        A record counts as no later than the one after it, so that a timestamp from the far future blocks
        nothing. The last record therefore has no key while more are still to be fetched.
        """
        times = self.timestamps[: count + 1]
        following = np.append(times[1:], inf) if self.is_complete else times[1:]
        return np.maximum.accumulate(np.minimum(times[: len(following)], following))[:count]

    @property
    def is_complete(self) -> bool:
        """Whether it has fetched all that the partition is known to hold."""
        return self.fetched_to >= self.end

    def drop(self, count: int) -> None:
        """Call after taking so many records from the left of `records`."""
        self.timestamps, self.sizes = self.timestamps[count:], self.sizes[count:]


class Inbox:
    """A lane for each partition.

    On equal timestamps, the partition that comes first in `offsets` goes first.
    """

    def __init__(self, offsets: Mapping[Partition, int]) -> None:
        self.lanes = {partition: Lane(offset) for partition, offset in offsets.items()}
        self._lanes = [*self.lanes.values()]

    def offsets(self) -> dict[Partition, int]:
        return {partition: lane.offset for partition, lane in self.lanes.items()}

    def has_work(self) -> bool:
        if len(self._lanes) > 1 and not all(
            len(lane.records) > 1 or lane.is_complete for lane in self._lanes
        ):
            return False
        return any(lane.records for lane in self._lanes)

    def take(self, share: float) -> Iterator[list[Received]]:
        """Batches in merged order, up to that share of a transaction.

        Each is taken only when it is asked for.
        """
        if not self.has_work():
            return
        order = self._merge(ceil(share * RECORDS_PER_TRANSACTION))
        sizes = np.empty(len(order), np.int64)
        for index, lane in enumerate(self._lanes):
            sizes[order == index] = lane.sizes[: np.count_nonzero(order == index)]
        order = order[: sizes.cumsum().searchsorted(share * BYTES_PER_TRANSACTION) + 1]
        next_of = [lane.records.popleft for lane in self._lanes]
        for start in range(0, len(order), RECORDS_PER_BATCH):
            indices = order[start : start + RECORDS_PER_BATCH]
            for index, lane in enumerate(self._lanes):
                lane.drop(int(np.count_nonzero(indices == index)))
            yield [next_of[index]() for index in indices.tolist()]

    def take_decoded(
        self, share: float, decode: Callable[[list[Received]], T]
    ) -> Iterator[tuple[list[Received], T]]:
        """As `take`, with each batch's decoded form.

        It ends at a batch that needs a service that is down, and keeps that batch. If that is the first, it
        raises `ServiceDown`.
        """
        is_first = True
        for batch in self.take(share):
            try:
                decoded = decode(batch)
            except ServiceDown:
                for partition, lane in self.lanes.items():
                    lane.put_back([each for each in batch if (each.topic, each.partition) == partition])
                if is_first:
                    raise
                return
            yield batch, decoded
            is_first = False
            del batch, decoded  # the next batch reuses their memory

    def _merge(self, count: int) -> NDArray[np.intp]:
        """The index of the lane of each of the next records, up to `count`."""
        if len(self._lanes) == 1:
            return np.zeros(min(count, len(self._lanes[0].records)), np.intp)
        keys = [lane.merge_keys(count) for lane in self._lanes]
        order = np.repeat(range(len(keys)), [*map(len, keys)])[
            np.argsort(np.concatenate(keys), kind="stable")
        ]
        # The merge stops where a lane runs out of keys and has more to fetch.
        for index, lane in enumerate(self._lanes):
            if not lane.is_complete:
                count = min(count, int(np.flatnonzero(order == index)[-1]) + 1)
        return order[:count]
