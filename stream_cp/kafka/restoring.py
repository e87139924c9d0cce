"""Restores tasks from their changelogs, one poll at a time so that the worker stays in its group."""

import time
from collections.abc import Collection, Iterable

from stream_cp.errors import RunError
from stream_cp.kafka.changelog import Changelog
from stream_cp.kafka.clients.interface import TRANSACTION_SECONDS, Admin, Reader
from stream_cp.kafka.errors import Interrupted
from stream_cp.kafka.health import Health
from stream_cp.kafka.records import Partition, Received
from stream_cp.kafka.task import PartitionTask
from stream_cp.state.frames import StateError

# Longer than a dead worker's transaction can stay open, including the broker's delay in aborting it.
STALL_SECONDS = 3 * TRANSACTION_SECONDS


class UnusableState(RunError):
    """A record of the changelog cannot be loaded."""

    def __init__(self, partition: Partition, offset: int, error: StateError) -> None:
        super().__init__(
            f"the state in {partition}, offset {offset}, {error}. To start afresh, use a new kafka.group_id"
        )


def read_in_order(changelog: Changelog, records: Iterable[Received]) -> bool:
    """Applies the records. False if the changelog's position has gone back, so the reader must seek."""
    for record in records:
        try:
            changelog.read(record)
        except StateError as error:
            raise UnusableState(changelog.partition, record.offset, error) from None
        if changelog.position <= record.offset:
            return False
    return True


class Restore:
    """Reads each task's changelog from the position of its state in memory up to the high watermark.

    A task that this worker has just served has nothing to read, unless another wrote meanwhile. The goal is
    the high watermark, not the last stable offset, so that a previous owner's open transaction is waited for.
    """

    def __init__(self, reader: Reader, admin: Admin, tasks: Collection[PartitionTask]) -> None:
        self._reader, self._admin = reader, admin
        # Those that are not served yet. The caller removes each once it has started it.
        self.tasks = {task.changelog.partition: task for task in tasks}
        firsts, self._ends = admin.first_offsets(self.tasks), admin.high_watermarks(self.tasks)
        for partition, task in self.tasks.items():
            if not firsts[partition] <= task.changelog.position <= self._ends[partition]:
                task.changelog.reset()
                task.changelog.position = firsts[partition]
        self._must_seek = True
        self._progressed_at = time.monotonic()

    def step(self, health: Health) -> list[PartitionTask]:
        """Polls once, and returns the tasks that have reached the end."""
        if self._must_seek:
            self._reader.assign({at: task.changelog.position for at, task in self.tasks.items()})
        self._must_seek = True  # unless this poll succeeds
        fetched, restored = self._reader.poll(0.05), []
        self._must_seek = False
        health.restored.inc(sum(map(len, fetched.values())))
        for partition, task in self.tasks.items():
            if records := fetched.get(partition, ()):
                self._progressed_at = time.monotonic()
            if not read_in_order(task.changelog, records):
                self._must_seek = True
                continue
            task.changelog.position = self._reader.position(partition)
            if task.changelog.position >= self._ends[partition]:
                self._reader.set_paused(partition, True)
                restored.append(task)
        if not restored and time.monotonic() - self._progressed_at > STALL_SECONDS:
            self._progressed_at = time.monotonic()
            self._explain_stall()
        return restored

    def _explain_stall(self) -> None:
        """Raises `Unreachable` in an outage, or `Interrupted` if an open transaction is in the way."""
        for partition, readable_to in self._admin.stable_ends(self.tasks).items():
            if readable_to < self._ends[partition]:
                raise Interrupted(
                    f"an open transaction has blocked {partition} for {STALL_SECONDS} s;"
                    " if it lasts, look for it with kafka-transactions find-hanging"
                )
