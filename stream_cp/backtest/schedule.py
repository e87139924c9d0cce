"""Holds each label of a backtest back until the moment at which a worker would have got it."""

import re
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from math import ceil, inf, nan
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from stream_cp.config.durations import span
from stream_cp.config.schema import Config
from stream_cp.conformal.mistakes import warn
from stream_cp.formats.codec import Decoded
from stream_cp.formats.fields import parts_of
from stream_cp.formats.records import Record, StoredLabel
from stream_cp.formats.times import as_instant
from stream_cp.monitoring.formatting import duration

# Two clocks may differ by this much, so a label that far ahead of its event gets no warning.
SKEW_SECONDS = 60.0

_HAS_A_DATE = re.compile(r"(?:^|/)\d{4}(?:[-/.]|%2F)\d").search
_as_instant = lru_cache(maxsize=2**14)(as_instant)

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Waiting(Struct):
    """The labels that a `Schedule` holds, as they are stored."""

    # The labels that wait for `delay` more events, each paired with the number of its own event.
    held: list[tuple[int, StoredLabel]] = field(default_factory=list)
    # Those that wait for their time, in order, and those of a labels file that wait for their event.
    timed: list[StoredLabel] = field(default_factory=list)
    unclaimed: list[StoredLabel] = field(default_factory=list)
    # With variants, the latest ids that had a label in a labels file, since more of their events may come.
    claimed: list[str] = field(default_factory=list)


class Schedule:
    """The labels that a backtest holds back. So many `events` have come.

    A label waits for its event, then for `delay` more events, and then for its own time if it has one.
    It is released just before the first event that is later than it, as a worker merges its two topics.
    A labels file may spell a time in an id in another way than the events do: the label takes its event's id.
    """

    def __init__(self, delay: int, waiting: Waiting, events: int, config: Config) -> None:
        self._id_parts = max(len(config.events.ids), len(config.labels.ids))
        self._claimed = OrderedDict.fromkeys(waiting.claimed)
        self._claims_kept = config.labels.latest_ids if config.events.variant else 0
        self._wait = span("wait", config.labels.wait, timed=True)
        self._delay, self.events, self._skew_allowed = delay, events, SKEW_SECONDS
        # The labels that have had their event, their times or NaN, and the number of the event at which
        # each one's delay is over. That is a half for a label that has no delay to wait for.
        self._labels, self._times, self._due = _objects([]), np.empty(0), np.empty(0)
        # An id's first label, and any others. Few ids have others, so those are kept apart to save memory.
        self._unclaimed: dict[str, Record] = {}
        self._repeats: dict[str, list[Record]] = {}
        # Those of their ids that hold a time, by the form that all its spellings share.
        self._spelt: dict[Hashable, str] = {}
        self._hold([label.to_record() for label in waiting.timed], events + 0.5)
        due = [max(number + delay, events + 1) for number, _ in waiting.held]
        self._hold([label.to_record() for _, label in waiting.held], due)
        for label in waiting.unclaimed:
            self._wait_for_event(label.to_record())

    def waiting(self) -> Waiting:
        is_delayed = (self._due > self.events) & (self._due % 1 == 0)
        numbers = (self._due[is_delayed] - self._delay).astype(int).tolist()
        held = [*zip(numbers, map(StoredLabel.of, self._labels[is_delayed]), strict=True)]
        timed = self._labels[~is_delayed][np.lexsort((self._due[~is_delayed], self._times[~is_delayed]))]
        unclaimed = [*map(StoredLabel.of, self._all_unclaimed())]
        return Waiting(held, [*map(StoredLabel.of, timed)], unclaimed, [*self._claimed])

    def with_labels_file(self, records: Sequence[Decoded], have_events: Sequence[bool]) -> list[Decoded]:
        """Takes records of a labels file, and gives those that are due at once.

        A label's event has come only if an earlier run had it.
        """
        due, timed = list[Decoded](), list[Record]()
        for record, has_event in zip(records, have_events, strict=False):
            if type(record) is not Record:
                due.append(record)
            elif has_event:
                self._claim(record.id)
                (due.append if record.time is None else timed.append)(record)
            else:
                self._wait_for_event(record)
        self._hold(timed, self.events + 0.5)
        return due

    def claim(self, events: Sequence[Record]) -> list[tuple[int, Record]]:
        """The labels that a labels file has for these events, each with its event's index.

        They win over a label that comes with the event, which is dropped.
        """
        claims = []
        for index, event in enumerate(events if self._unclaimed or self._claimed else ()):
            key = event.id
            if self._spelt and key not in self._unclaimed and _HAS_A_DATE(key):
                key = self._spelt.get(self._as_instants(key), key)
            if first := self._unclaimed.pop(key, None):
                self._claim(event.id)
                for label in (first, *self._repeats.pop(key, ())):
                    label.id = event.id
                    claims.append((index, label))
            if first or event.id in self._claimed:
                event.label = None
        return claims

    def with_events(
        self, records: list[Decoded], events: Sequence[Record], claims: list[tuple[int, Record]]
    ) -> list[Decoded]:
        """The records, of which these are the events, with the labels that are due among them.

        An event loses its own label, unless that is due at once.
        """
        first, self.events = self.events + 1, self.events + len(events)
        is_delayed = self._delay > 0
        is_late = [each.label is not None and (is_delayed or each.label_time is not None) for each in events]
        late = [*compress(events, is_late)]
        labels = [label for _, label in claims]
        labels += [
            Record(each.id, each.label_time, each.message, each.label, each.may_correct) for each in late
        ]
        for event in late:
            event.label = None
        if not (events and (labels or len(self._labels))):
            return records
        times = _times(events)
        if labels:
            owners = np.append([index for index, _ in claims], np.flatnonzero(is_late)).astype(np.intp)
            self._hold(labels, np.add(owners, first + (self._delay or 0.5)))
            self._warn_of_skew(labels, self._times[-len(labels) :], times[owners])
            self._warn_of_delay(self._times[-len(labels) :], times, owners)
        starts = np.clip(np.ceil(self._due) - first, 0, len(events)).astype(np.intp)
        # With no delay and no time, a label follows its event. After a delay, it takes the next event's time
        # if its own has passed.
        follows = np.isnan(self._times) & (self._due % 1 > 0)
        is_ripe = (
            (self._due >= first) & (self._due % 1 == 0) & ~(self._times >= np.append(times, inf)[starts])
        )
        slots = np.where(follows | is_ripe, starts - follows, _first_later(times, starts, self._times))
        has_own_time, is_due = ~(follows | is_ripe), slots < len(events)
        rows = np.arange(len(records)) if len(records) == len(events) else _rows_of_events(records)
        due = np.flatnonzero(is_due)
        places = rows[slots[due]] + follows[due]
        by_time = np.where(has_own_time, self._times, np.where(follows, -inf, -1e300))[due]
        order = np.lexsort((self._due[due], by_time, places))
        stamped = due[~has_own_time[due]]
        if events[0].time is not None:
            for label, time in zip(
                self._labels[stamped].tolist(), times[slots[stamped]].tolist(), strict=True
            ):
                label.time = time
        merged: list[Decoded] = np.insert(_objects(records), places[order], self._labels[due[order]]).tolist()
        self._labels, self._times, self._due = self._labels[~is_due], self._times[~is_due], self._due[~is_due]
        return merged

    def release_unclaimed(self, *, keep_up_to: int = 0) -> list[Record]:
        """The labels whose events have not come. One that has a time goes on to wait for that instead.

        Where another input will follow, `keep_up_to` of those that only their event can time wait on for it.
        """
        labels, self._unclaimed, self._repeats, given_up = self._all_unclaimed(), {}, {}, []
        for left, label in zip(count(len(labels), -1), labels, strict=False):
            if left <= keep_up_to and (self._delay or label.time is None):
                self._wait_for_event(label)
            else:
                given_up.append(label)
        self._hold([label for label in given_up if label.time is not None], self.events + 0.5)
        return [label for label in given_up if label.time is None]

    def release_all(self) -> list[Record]:
        """Those with no time come first."""
        labels = self._labels[np.lexsort((self._due, np.nan_to_num(self._times, nan=-inf)))]
        self._labels, self._times, self._due = _objects([]), np.empty(0), np.empty(0)
        return [*labels]

    def _hold(self, labels: list[Record], due: Any) -> None:
        self._labels = np.append(self._labels, _objects(labels))
        self._times = np.append(self._times, _times(labels))
        self._due = np.append(self._due, np.broadcast_to(due, len(labels)))

    def _claim(self, id: str) -> None:
        if self._claims_kept:
            self._claimed[id] = None
            if len(self._claimed) > self._claims_kept:
                self._claimed.popitem(last=False)

    def _all_unclaimed(self) -> list[Record]:
        return [*chain(self._unclaimed.values(), *self._repeats.values())]

    def _wait_for_event(self, label: Record) -> None:
        if label.message.fields is not None and label.message.value:  # a row of text: let go of its piece
            label = StoredLabel.of(label).to_record()
        if self._unclaimed.setdefault(label.id, label) is not label:
            self._repeats.setdefault(label.id, []).append(label)
        elif _HAS_A_DATE(label.id):
            self._spelt.setdefault(self._as_instants(label.id), label.id)

    def _as_instants(self, id: str) -> Hashable:
        return (*map(_as_instant, parts_of(id, self._id_parts)),)

    def _warn_of_skew(self, labels: Sequence[Record], times: Floats, of_events: Floats) -> None:
        if (is_early := times < of_events - self._skew_allowed).any():
            label = labels[int(is_early.argmax())]
            self._skew_allowed = inf  # so that this is said once
            warn(
                f"{label.message.source.place}: the label's time is before its event's,"
                ' so it delays nothing: check labels.time, and labels.time_format, which is "excel" for dates'
                " from Excel"
            )

    def _warn_of_delay(self, of_labels: Floats, times: Floats, owners: Indices) -> None:
        later = np.append(times, nan)[np.minimum(owners + self._delay, len(times))]
        delays = np.fmax(of_labels, later) - times[owners]
        if len(late := delays[delays > self._wait]) > np.count_nonzero(delays <= self._wait):
            warn(
                f"labels come about {duration(np.median(late))} after their events, but labels.wait is"
                f" {duration(self._wait)}, so most are too late to count: set it to at least"
                f' "{ceil(late.max() / 86_400)}d"'
            )
            self._wait = inf  # so that this is said once


def _objects(records: Sequence[Decoded]) -> NDArray[Any]:
    return np.fromiter(records, object, len(records))


def _times(records: Sequence[Record]) -> Floats:
    """With NaN for none."""
    return np.fromiter([nan if each.time is None else each.time for each in records], float, len(records))


def _rows_of_events(records: Sequence[Decoded]) -> Indices:
    return np.flatnonzero([type(record) is Record and record.is_event for record in records])


def _first_later(times: Floats, starts: Indices, limits: Floats) -> Indices:
    """From each start on, the index of the first time after that limit, or else the number of times.

    Times need not be in order. `latest[k][i]` is the latest of the 2**k times from i on.
    """
    latest = [np.append(np.nan_to_num(times, nan=-inf), inf)]
    while (stride := 2 ** (len(latest) - 1)) < len(times) and not np.isnan(limits).all():
        latest.append(np.maximum(latest[-1], np.append(latest[-1][stride:], np.full(stride, inf))))
    for level, each in reversed([*enumerate(latest)]):
        starts = starts + (each[starts] <= limits) * 2**level
    return starts
