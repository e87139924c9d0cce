"""Collects batches for a `History`, and saves and restores it.

A snapshot holds the history's arrays. A delta holds only the batches since the last save, which are far
smaller when a transaction has few records, and a restore adds them again.
"""

import zlib
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_cp.counting.breakdowns import ByName
from stream_cp.counting.history import History
from stream_cp.counting.rows import CLASS, EVENT, Batch
from stream_cp.counting.tables import Judged, Served
from stream_cp.counting.unlisted import KnownClasses

# Batches wait until they have so many bytes of rows, since NumPy adds many rows for the price of a few.
_WAITING_BYTES, _WAITING_BATCHES = 2**19, 2_000

# The attributes of each part of a history that a snapshot holds. These names are stored.
_STORED = {
    "cohorts": ("blocks", "starts", "events", "last_times", "out_of_order"),
    "by_magnitude": ("counts", "keys", "shift"),
    "delays": ("counts", "times"),
    "recent": ("times", "delays", "trials", "failures", "values"),
    "samples": ("numbers", "ends", "values", "latest"),
}


class Recorder:
    """The owner of one stream's `History`."""

    def __init__(self) -> None:
        self._history, self.known = History(), KnownClasses()
        self._waiting: list[Batch] = []
        self._waiting_bytes = 0
        self._journal: list[Batch] | None = None

    def add(self, batch: Batch) -> None:
        if batch.classes == self._history.classes:
            batch = replace(batch, classes=None)
        if self._journal is not None:
            self._journal.append(batch)
        self._queue(batch)

    def count_unlisted(self, served: Served, judged: Judged) -> int:
        """Adds to each set's size the classes that it holds unlisted. Returns how many warm sets have any.

        Call it before the batch of these rows is added.
        """
        if not (served and served.regions["includes_unknown"].any()):
            return 0
        before = judged.rows["position"].searchsorted(np.arange(len(served)), "right")
        unlisted = self.known.unlisted(served.regions, judged.labels, before)
        served.sizes += unlisted
        return int(np.count_nonzero(unlisted[served.is_warm]))

    def history(self) -> History:
        """The history with every batch so far. It goes on changing, so read it before adding more."""
        if self._waiting:
            self._history.add(self._waiting)
            self._waiting, self._waiting_bytes = [], 0
        return self._history

    def save(self) -> dict[str, Any]:
        history = self.history()
        parts = {
            part: {name: packed(getattr(getattr(history, part), name)) for name in names}
            for part, names in _STORED.items()
        }
        by_name = {
            name: [[*each.names], packed(each.counts)] for name, each in sorted(history.by_name.items())
        }
        return parts | {
            "by_name": by_name,
            "classes": history.classes,
            **({"known": [*self.known]} if self.known else {}),
        }

    def save_changes(self) -> dict[str, Any]:
        """What is new since the last call. The first call only starts the journal."""
        journal, self._journal = self._journal, []
        return {"batches": journal or []}

    def restore(self, saved: dict[str, Any]) -> None:
        """Loads a snapshot into a new recorder, or a delta into the state that it followed."""
        if "batches" in saved:
            for batch in msgspec.convert(saved["batches"], list[Batch]):
                self._queue(batch)
            return
        history = self._history
        for part, names in _STORED.items():
            for name in names:
                setattr(getattr(history, part), name, unpacked(saved[part][name]))
        for name, (names, counts) in saved["by_name"].items():
            breakdown = history.by_name[name] = ByName(0)
            breakdown.names = {each: index for index, each in enumerate(names)}
            breakdown.counts = unpacked(counts)
        history.classes = saved["classes"]
        self.known.add(saved.get("known", ()))

    def _queue(self, batch: Batch) -> None:
        if self._waiting and _breakdowns(batch) != _breakdowns(self._waiting[0]):  # the config has changed
            self.history()
        if batch.events and batch.classes is not None:
            self._history.classes = batch.classes
        if names := batch.label_slices.get(CLASS):
            self.known.add(names.distinct)
        self._waiting.append(batch)
        self._waiting_bytes += len(batch.events) + len(batch.labels)
        if self._waiting_bytes >= _WAITING_BYTES or len(self._waiting) >= _WAITING_BATCHES:
            self.history()


def _breakdowns(batch: Batch) -> tuple[object, object]:
    return batch.event_slices.keys(), batch.label_slices.keys()


def packed(value: Any) -> Any:
    """An array as its type, its shape and its compressed bytes. A number is left as it is."""
    if not isinstance(value, np.ndarray):
        return value
    return [
        "event" if value.dtype == EVENT else value.dtype.str,
        value.shape,
        zlib.compress(value.tobytes(), 1),
    ]


def unpacked(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    dtype, shape, data = value
    return np.frombuffer(zlib.decompress(data), EVENT if dtype == "event" else dtype).reshape(shape).copy()
