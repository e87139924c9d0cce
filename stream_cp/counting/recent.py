"""A stream's latest labels one by one, for what the counts by cohort are too coarse to show."""

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.counts import Floats
from stream_cp.counting.rows import Rows

_MOST_LABELS, _MOST_VALUES = 8_192, 1_000


class RecentLabels:
    """In order of arrival: their events' times, their delays, and `trials` and `failures` as in `Counts`.

    `values` has the last labels themselves, where those are numbers.
    """

    def __init__(self) -> None:
        self.times: Floats = np.empty(0)
        self.delays: NDArray[np.float32] = np.empty(0, np.float32)
        self.trials: NDArray[np.bool_] = np.empty(0, bool)
        self.failures: NDArray[np.bool_] = np.empty(0, bool)
        self.values: NDArray[np.float32] = np.empty(0, np.float32)

    def add(self, rows: Rows, delays: Floats, values: bytes) -> None:
        trials = rows["warm"] & ~rows["repeat"]
        self.times = np.append(self.times, rows["time"])[-_MOST_LABELS:].copy()
        self.delays = np.append(self.delays, delays.clip(max=1e30).astype(np.float32))[-_MOST_LABELS:].copy()
        self.trials = np.append(self.trials, trials)[-_MOST_LABELS:].copy()
        self.failures = np.append(self.failures, trials & ~rows["covered"])[-_MOST_LABELS:].copy()
        self.values = np.append(self.values, np.frombuffer(values, "<f4"))[-_MOST_VALUES:].copy()

    def failures_by_event(self) -> NDArray[np.bool_]:
        """Whether each trial failed, in the order of the events."""
        return self.failures[self.trials][self.times[self.trials].argsort(kind="stable")]
