"""The lines that the report plots along a stream, with the bands that chance explains.

Each band holds over the whole of its line: if misses are independent and at the target rate, the chance that
the line leaves it anywhere is at most `significance.SIGNIFICANCE_LEVEL`. Identical records are far from
independent, so a run of them counts as one trial.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.counting.breakdowns import Indices
from stream_cp.counting.counts import Floats
from stream_cp.monitoring.significance import band
from stream_cp.monitoring.timeline import Point

# A rolling window of coverage is long enough to expect this many misses, and one of size has so many regions.
_MISSES_PER_WINDOW, _SIZES_PER_WINDOW = 5, 50


class Curve(NamedTuple):
    """A line, and at each of its points the target and the ends of the band. `at` indexes the totals."""

    at: Indices
    y: Floats
    target: Floats
    low: Floats
    high: Floats


def excess_misses(totals: Point) -> Curve:
    """The misses so far, less those that the target allows. The fields of `totals` are arrays."""
    targets = totals.expected / np.maximum(totals.judged, 1)
    allowed, (fewest, most) = targets * totals.trials, _bands(totals.trials, targets, comparisons=1)
    return Curve(
        np.arange(len(allowed)), totals.failures - allowed, 0 * allowed, fewest - allowed, most - allowed
    )


def rolling_coverage(totals: Point, target: float) -> tuple[Curve, Floats]:
    """The coverage in each rolling window, and the trials in each."""
    start, end = _windows(totals.trials, fewest=_MISSES_PER_WINDOW / target)
    within = Point(*(total[end] - total[start] for total in totals))
    targets = within.expected / within.judged
    # A band holds from one start onwards, and the windows have many starts.
    fewest, most = _bands(within.trials, targets, comparisons=len(np.unique(start)))
    coverage, low, high = (1 - misses / within.trials for misses in (within.failures, most, fewest))
    coverage = np.clip(coverage, 0, 1)  # a correction can take back a miss from before the window
    return Curve(end, coverage, 1 - targets, low, high), within.trials


def rolling_size(totals: Point) -> tuple[Indices, Floats, Floats]:
    """For each rolling window: the point at its end, its bounded regions' mean size, and their number."""
    start, end = _windows(totals.bounded, fewest=_SIZES_PER_WINDOW)
    count = totals.bounded[end] - totals.bounded[start]
    return end, (totals.total_size[end] - totals.total_size[start]) / count, count


def _bands(trials: Floats, targets: Floats, comparisons: int) -> Floats:
    """The fewest and the most misses at each point. Each has its own target, as levels can differ."""
    ends = [band(count, target, comparisons) for count, target in zip(trials, targets.tolist(), strict=True)]
    return np.array(ends, dtype=float).T


def _windows(totals: Floats, fewest: float) -> tuple[Indices, Indices]:
    """The indexes of the points at which each full rolling window starts and ends.

    A window spans a twentieth of the stream, or `fewest` if that is more, but at most half of the stream.
    """
    length = totals[-1] - totals[0]
    width = min(max(length / 20, fewest), np.ceil(length / 2))
    end = np.flatnonzero(totals - width >= totals[0])
    return np.searchsorted(totals, totals[end] - width, side="right") - 1, end
