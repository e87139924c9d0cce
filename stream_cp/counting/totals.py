"""A stream's running totals, which are updated once for each batch."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from math import inf
from operator import add
from typing import Any

import numpy as np

from stream_cp.conformal.columns import Array
from stream_cp.counting.tables import Judged, Served
from stream_cp.counting.tally import Change, Key, Tally, revised
from stream_cp.kinds.base import Amounts, Kind

_FEWEST_FOR_NUMPY = 200


class Sums(dict[Key, float]):
    """Like a `Tally`, for Prometheus counters that rise by fractions."""

    def __missing__(self, _: Key) -> float:
        return 0.0

    def add(self, amounts: Amounts, change: Change = None) -> None:
        for key, each in amounts.items():
            key = revised(key, change) if change else key
            if total := (
                self[key] + int(np.count_nonzero(each))
                if each.dtype == bool
                else _sum_in_order(self[key], each)
            ):
                self[key] = total

    def net(self) -> "Sums":
        return Sums(Tally(self).net())  # type: ignore[arg-type]

    def since(self, before: "Sums") -> dict[Key, float]:
        return {key: gain for key, total in self.items() if (gain := total - before[key])}


class Totals:
    """The tally, and some sums over the regions. `engine.stats.Stats` describes each."""

    def __init__(self, kind: Kind[Any]) -> None:
        self._kind = kind
        self.tally = Tally()
        self.total_size = self.expected_misses = 0.0
        # The sum of the finite interval scores of warm regions, and their number.
        self.interval_scores = 0.0, 0
        self.sums = Sums()

    @property
    def net_expected_misses(self) -> float:
        added, removed = (self.sums[revised(("expected_misses",), each)] for each in ("added", "removed"))
        return self.expected_misses + added - removed

    @property
    def interval_score(self) -> float | None:
        total, count = self.interval_scores
        return total / count if count else None

    def count_regions(self, served: Served) -> None:
        tally, statuses, sizes = self.tally, served.regions["status"].tolist(), served.bounded_sizes
        counts = {status: statuses.count(status) for status in {*statuses}}
        for status, count in counts.items():
            tally["predictions", status] += count
        tally.add(("unbounded",), len(served) - counts.get("warming_up", 0) - len(sizes))
        self.total_size = _sum_in_order(self.total_size, sizes)
        if self._kind.counters:
            self.sums.add(self._kind.count_regions(served.regions, served.sizes, served.is_warm, served.rows))

    def reserve_names(self, judged: Judged) -> None:
        """Only so many classes are counted by name. This admits them in the order of the labels."""
        for name in (
            dict.fromkeys(self._kind.promised_classes(judged.regions, judged.labels)[judged.is_warm].tolist())
            if self._kind.label_is_a_class
            else ()
        ):
            self.tally.add_by_name("class_outcomes", name, "covered", 0)

    def count_outcomes(self, judged: Judged, change: Change = None) -> None:
        """With `change`, these are the labels that corrections have removed, or those that they added."""
        tally, kind, warm = self.tally, self._kind, judged.is_warm
        for status, outcome, count in _outcomes_by(judged.statuses, judged.covered):
            tally.add(("outcomes", status, outcome), count, change)
        # A region that was warming up cannot miss, so the rest leaves those out.
        if change:
            key = revised(("expected_misses",), change)
            self.sums[key] = _sum_in_order(self.sums[key], judged.targets[warm])
        else:
            self.expected_misses = _sum_in_order(self.expected_misses, judged.targets[warm])
        if kind.predicts_classes:
            unpredicted = kind.is_unpredicted(judged.regions, judged.labels) & warm
            tally.add(("unpredicted_labels",), int(np.count_nonzero(unpredicted)), change)
        if kind.counters:
            self.sums.add(kind.count_outcomes(judged.regions, judged.labels, judged.covered, warm), change)
        names = (
            {"class_outcomes": kind.promised_classes(judged.regions, judged.labels)}
            if kind.label_is_a_class
            else {}
        )
        if (groups := judged.regions["group"])[0] is not None:  # either all events have a group, or none has
            names["group_outcomes"] = groups
        for counter, column in names.items():
            for name, outcome, count in _outcomes_by(column[warm], judged.covered[warm]):
                tally.add_by_name(counter, name, outcome, count, change)
        if kind.has_intervals:
            scores, sign = judged.interval_scores, -1 if change == "removed" else 1
            finite, (total, count) = scores[warm & (scores < inf)], self.interval_scores
            self.interval_scores = sign * _sum_in_order(sign * total, finite), count + sign * len(finite)


class Mark:
    """The totals at one moment, from which the metrics count on."""

    def __init__(self, totals: Totals) -> None:
        self._tally, self._sums = totals.tally.copy(), Sums(totals.sums)
        self.expected_misses = totals.expected_misses

    def gains(self, later: Totals) -> dict[Key, float]:
        return {**later.tally.since(self._tally), **later.sums.since(self._sums)}


def _outcomes_by(column: Array, covered: Array) -> Iterator[tuple[str, str, int]]:
    """Each name, in order of first appearance, with "covered" or "missed" and its count if that is not 0."""
    names, missed = column.tolist(), column[~covered].tolist()
    are_alike = names and names.count(names[0]) == len(names)
    misses = {names[0]: len(missed)} if are_alike else Counter(missed)
    for name, count in ({names[0]: len(names)} if are_alike else Counter(names)).items():
        if count > misses[name]:
            yield name, "covered", count - misses[name]
        if misses[name]:
            yield name, "missed", misses[name]


def _sum_in_order(total: float, values: Array) -> float:
    """Adds one value at a time, so that the rounding does not depend on the batch sizes."""
    if len(values) < _FEWEST_FOR_NUMPY:
        return float(reduce(add, values.tolist(), total))
    with np.errstate(over="ignore"):
        return float(np.append(total, values).cumsum()[-1])
