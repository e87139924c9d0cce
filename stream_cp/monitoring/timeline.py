"""What the report plots, collected as a stream goes: its running totals, dates, p-values and intervals."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from stream_cp.counting import counts
from stream_cp.counting.breakdowns import Breakdown, Indices
from stream_cp.counting.counts import FIELDS, FIRST_LABEL_FIELD, Counts, Floats
from stream_cp.counting.rows import EVENT, LABEL, Batch
from stream_cp.engine.results import Results
from stream_cp.engine.stats import Stats
from stream_cp.monitoring.latest import LatestIntervals
from stream_cp.monitoring.p_values import PValues
from stream_cp.monitoring.summary import Summary, without_repeats

MAX_POINTS = 256


class Point(NamedTuple):
    """The totals from the start of the stream up to one moment. Each is a number, or an array of them."""

    events: Any
    # The warm regions that met their label, those of them that missed it, and the misses that were promised.
    judged: Any
    missed: Any
    expected: Any
    # The first two again, with a run of identical records counted once.
    trials: Any
    failures: Any
    # The warm regions of finite size, and the sum of their sizes.
    bounded: Any
    total_size: Any
    drift_alarms: Any
    error_alarms: Any

    @classmethod
    def of(cls, stats: Stats) -> "Point":
        summary = Summary.of(stats)
        failures, trials = without_repeats(summary, Counts.sum_of(stats.history().totals))
        return cls(
            events=summary.events,
            judged=summary.judged,
            missed=summary.missed,
            expected=summary.target_error_rate * summary.judged,
            trials=trials,
            failures=failures,
            bounded=summary.events - summary.warming_up - summary.unbounded,
            total_size=stats.total_size,
            drift_alarms=summary.alarms["drift"],
            error_alarms=summary.alarms["errors"],
        )


class Timeline:
    """At most MAX_POINTS evenly spaced points after the `first`, however long the stream is.

    It counts each stretch of events, with the labels that came during it. When it is full, stretches merge in
    pairs. Its p-values are those of an operator that was told to `rank_labels`.
    """

    def __init__(self, first: Point) -> None:
        self._first, self._stretches = first, Breakdown(MAX_POINTS)
        self._stretches.counts = np.zeros((MAX_POINTS, 1, FIELDS))
        self._events, self._spacing = 0, 1
        self.first_time, self.last_time = inf, -inf
        # The time of the event that ended each stretch.
        self._ends: list[float] = []
        self.p_values, self.intervals = PValues(), LatestIntervals()
        # With `events.variant`, the plots are of these.
        self.variants: dict[str, Timeline] = {}

    @classmethod
    def of(cls, stats: Stats) -> "Timeline":
        """One that goes on from these figures."""
        timeline = cls(Point.of(stats))
        timeline.variants = {name: cls.of(own) for name, own in stats.variants.items()}
        return timeline

    def add(self, results: Results) -> None:
        for variant, rows, p_values in results.counted:
            own = self if variant is None else self.of_variant(variant)
            own._add(rows)
            for p_value in p_values:
                own.p_values.add(p_value)
        if (judged := results.judged) and judged.kind.has_intervals:
            for variant in {*(variants := judged.predictions["variant"]).tolist()}:
                own = self if variant is None else self.of_variant(variant)
                own.intervals.add(judged.only(variants == variant))

    def of_variant(self, name: str) -> "Timeline":
        if name not in self.variants:
            self.variants[name] = Timeline(Point(*[0] * len(Point._fields)))
        return self.variants[name]

    def totals(self, latest: Stats) -> Point:
        """The points so far and one for `latest`, with an array in each field."""
        sums = Counts.of(self._stretches.counts[: self._past_stretches, 0].cumsum(axis=0))
        gains = [sums.events, sums.judged, sums.missed, sums.expected, sums.trials, sums.failures]
        gains += [sums.sized, sums.total_size, sums.drift_alarms, sums.error_alarms]
        fields = zip(self._first, gains, Point.of(latest), strict=True)
        return Point(*(np.concatenate([[first], first + gain, [last]]) for first, gain, last in fields))

    def times(self) -> Floats:
        """The time of each point of `totals`."""
        return np.array([self.first_time, *self._ends[: self._past_stretches], self.last_time])

    @property
    def _past_stretches(self) -> int:
        """How many come before that of the latest event."""
        return max(self._events - 1, 0) // self._spacing

    def _add(self, batch: Batch) -> None:
        events, before = np.frombuffer(batch.events, EVENT), self._events
        self._events += len(events)
        while self._events > MAX_POINTS * self._spacing:
            self._stretches.regroup(np.arange(MAX_POINTS) // 2, MAX_POINTS)
            self._spacing, self._ends = 2 * self._spacing, self._ends[1::2]
        self._ends += events["time"][(-before - 1) % self._spacing :: self._spacing].tolist()
        self.first_time = float(events["time"].min(initial=self.first_time))
        self.last_time = float(events["time"].max(initial=self.last_time))
        self._count(before + np.arange(len(events)), 0, counts.of_events(events))
        labels = np.frombuffer(batch.labels, LABEL)
        self._count(before + labels["position"].astype(int) - 1, FIRST_LABEL_FIELD, counts.of_labels(labels))
        if batch.revised:
            labels = np.frombuffer(batch.revised.labels, LABEL)
            self._count(
                before + labels["position"].astype(int) - 1, FIRST_LABEL_FIELD, counts.of_revised(labels)
            )

    def _count(self, events: Indices, first_field: int, amounts: list[Any]) -> None:
        """Adds each row to the stretch of the event beside it."""
        self._stretches.add(
            np.maximum(events, 0) // self._spacing, np.zeros_like(events), first_field, amounts
        )
