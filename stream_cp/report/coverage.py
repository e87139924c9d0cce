"""The figures of the report's tables of coverage and size: one table for each way of slicing the events."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from stream_cp.counting.counts import Counts
from stream_cp.monitoring.significance import above_target, band
from stream_cp.monitoring.slices import Slice

_ORDER = ("group", "decided", "class", "field", "size")
# A slice is short of labels if it has under this part of the labels that its table's share would give it, and
# those would be at least so many.
_PART_OF_USUAL, _LABELS_TO_COMPARE = 0.75, 20


class Estimate(NamedTuple):
    """A slice's coverage with repeats left out, its level, and the range that chance explains around that."""

    coverage: float
    level: float
    band_low: float
    band_high: float

    @classmethod
    def of(cls, failures: float, trials: float, target: float, comparisons: int) -> "Estimate":
        fewest, most = band(trials, target, comparisons)
        return cls(1 - failures / trials, 1 - target, float(1 - most / trials), float(1 - fewest / trials))


class CoverageRow(NamedTuple):
    """One slice. A figure is None where there is nothing to work it out from."""

    name: str
    promised: bool
    counts: Counts
    coverage: float | None
    mean_size: float | None
    labelled: float | None
    estimate: Estimate | None
    # Whether coverage is significantly below the slice's own level; and whether it is so for the regions from
    # its own pool, where it has a promise.
    too_low: bool
    breaks_promise: bool
    few_labels: bool

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Sorts the worst first. A small slice can be far below its level by chance, so evidence leads."""
        margin = inf if self.coverage is None else self.coverage - (1 - self.counts.target)
        return not self.too_low, self.too_low or not self.few_labels, margin


class CoverageTable(NamedTuple):
    """Rows, the worst first. All are drawn on one axis, from `axis_start` to full coverage."""

    by: str
    subject: str
    rows: list[CoverageRow]
    axis_start: float

    def position(self, coverage: float) -> float:
        """Where a coverage lies on the axis, from 0 to 1. A band may be cut off at its start."""
        return max(coverage - self.axis_start, 0) / (1 - self.axis_start)


def tables(slices: Sequence[Slice]) -> list[CoverageTable]:
    """A table for each way of slicing.

    As in the verdict, the promised slices are tested as one family, and the rest as another.
    """
    comparisons = Counter(each.promised for each in slices)
    by_subject = defaultdict(list)
    for each in sorted(slices, key=lambda each: _ORDER.index(each.by)):
        by_subject[each.by, each.subject].append(each)
    found = []
    for (by, subject), members in by_subject.items():
        whole = Counts.of(np.sum([each.total for each in members], axis=0))
        usual_share = whole.labelled / whole.awaited if whole.awaited else 0
        rows = [_row(each, comparisons[each.promised], usual_share) for each in members]
        rows.sort(key=lambda row: row.rank)
        found.append(CoverageTable(by, subject, rows, _axis_start([row.estimate for row in rows])))
    return found


def _row(each: Slice, comparisons: int, usual_share: float) -> CoverageRow:
    total = each.total
    failures, trials = total.failures, total.trials
    breaks_promise = each.promised and above_target(*total.in_own_pool, total.target, comparisons)
    usual_labels = usual_share * total.awaited
    return CoverageRow(
        name=each.value,
        promised=each.promised,
        counts=total,
        coverage=1 - total.error_rate if total.judged else None,
        mean_size=total.total_size / total.sized if total.sized else None,
        labelled=min(total.labelled / total.awaited, 1) if total.awaited else None,
        estimate=Estimate.of(failures, trials, total.target, comparisons) if trials else None,
        too_low=breaks_promise or above_target(failures, trials, total.target, comparisons),
        breaks_promise=breaks_promise,
        few_labels=bool(
            usual_labels >= _LABELS_TO_COMPARE and total.labelled < _PART_OF_USUAL * usual_labels
        ),
    )


def _axis_start(estimates: Sequence[Estimate | None]) -> float:
    """A whole percentage below every coverage and level, and below the narrowest band."""
    drawn = [each for each in estimates if each]
    narrowest = max((each.band_low for each in drawn), default=0)
    lowest = min([narrowest, *(min(each.coverage, each.level) for each in drawn)])
    return max(int(100 * lowest) - 2, 0) / 100
