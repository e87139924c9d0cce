"""Keeps a task's thresholds for `/thresholds`, and publishes those that change to `output.thresholds`."""

import time
from collections.abc import Iterable
from itertools import islice
from math import inf
from typing import Any

import msgspec

from stream_cp.engine.operator import Operator
from stream_cp.engine.thresholds import threshold_records
from stream_cp.kafka.records import Outgoing, Partition

# The pools are walked at most once in so many seconds, and for at most this share of the time.
PAUSE_SECONDS, SHARE_OF_TIME = 1, 0.01
RECORDS_PER_TRANSACTION = 5_000

_KEY_FIELDS = ("partition", "variant", "group", "label")
_encode = msgspec.json.Encoder().encode

Threshold = dict[str, Any]
Key = tuple[Any, ...]


class Thresholds:
    """One task's current thresholds, and the changes still to be published.

    Lasts for one assignment of a task. It begins by publishing every pool, since the level may be new.

    `to` is the partition that they go to, or None if there is no topic.
    """

    def __init__(self, number: int, to: Partition | None) -> None:
        self._number, self._to = number, to
        self.current: dict[Key, Threshold] = {}
        # What the next transactions will write. None deletes a key.
        self._unsent: dict[Key, Threshold | None] = {}
        self._state_number, self._due_at = -1, -inf

    @property
    def has_work(self) -> bool:
        return bool(self._unsent)

    def keys(self, operator: Operator) -> list[Key]:
        return [*map(_key, threshold_records(operator, self._number))] if self._to else []

    def withdraw(self, keys: Iterable[Key]) -> None:
        self._unsent |= dict.fromkeys(keys)

    def refresh(self, operator: Operator, state_number: int) -> None:
        """Gathers the pools' thresholds, if they are due.

        Call it only when the operator's state is committed.
        """
        began = time.monotonic()
        if state_number == self._state_number or began < self._due_at or self._unsent:
            return
        before, self.current = (
            self.current,
            {_key(each): each for each in threshold_records(operator, self._number)},
        )
        if self._to:
            self.withdraw(before.keys() - self.current.keys())
            self._unsent |= {
                key: each for key, each in self.current.items() if _differ(each, before.get(key))
            }
        self._state_number = state_number
        self._due_at = began + max(PAUSE_SECONDS, (time.monotonic() - began) / SHARE_OF_TIME)

    def take_records(self) -> list[Outgoing]:
        assert self._to
        taken = [(key, self._unsent.pop(key)) for key in [*islice(self._unsent, RECORDS_PER_TRANSACTION)]]
        return [Outgoing(self._to, _encode(key), _encode(each) if each else None) for key, each in taken]


def _key(threshold: Threshold) -> Key:
    return tuple(map(threshold.get, _KEY_FIELDS))


def _differ(new: Threshold, old: Threshold | None) -> bool:
    return old is None or (new["threshold"], new["status"]) != (old["threshold"], old["status"])
