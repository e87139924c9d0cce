"""What is counted for each cohort and slice."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.rows import Rows

Floats = NDArray[np.float64]


class Counts(NamedTuple):
    """Each field is a number, or an array over cohorts or slices. Stored state holds them by position."""

    events: Any
    # The events that should get a label: all of them, or those in the audit sample.
    awaited: Any
    # The regions made after the warm-up; of those, the unbounded ones, and the sets that hold every class.
    warm: Any
    unbounded: Any
    full: Any
    # The warm regions of finite size, and the sum of their sizes.
    sized: Any
    total_size: Any

    labelled: Any
    # The warm regions that met their label, those of them that missed it, and the misses that were promised.
    judged: Any
    missed: Any
    expected: Any
    # The same two, with a run of identical records counted once. Tests of significance use these.
    trials: Any
    failures: Any
    # The trials and the failures whose regions came from the shared pool.
    fallback: Any
    fallback_failures: Any
    # The labels for which the like-named field of `rows.LABEL` is true.
    unpredicted: Any
    likeliest: Any
    past_group_limit: Any
    drift_alarms: Any
    error_alarms: Any
    # Over the events: the sum of the logarithms of the predictions' magnitudes, and that of their squares.
    logs: Any
    squared_logs: Any

    @classmethod
    def of(cls, array: Floats) -> "Counts":
        """From an array whose last axis is the fields."""
        return cls(*np.moveaxis(array, -1, 0))

    @classmethod
    def sum_of(cls, by_cohort: Floats) -> "Counts":
        """The sum over the cohorts, which are the array's first axis."""
        return cls.of(by_cohort.sum(axis=0))

    @property
    def in_own_pool(self) -> tuple[Any, Any]:
        """The failures and the trials, without those that the shared pool served."""
        return self.failures - self.fallback_failures, self.trials - self.fallback

    @property
    def target(self) -> Any:
        """The mean error rate that the judged regions were promised."""
        return self.expected / np.maximum(self.judged, 1)

    @property
    def error_rate(self) -> Any:
        return self.missed / np.maximum(self.judged, 1)


FIELDS = len(Counts._fields)
FIRST_LABEL_FIELD = Counts._fields.index("labelled")
FIRST_LOG_FIELD = Counts._fields.index("logs")
# So many steps of `logs` are a doubling.
STEPS = 16


def of_magnitudes(rows: Rows) -> list[Any]:
    """What each event adds to the last two fields. These are whole and not negative, as counts are."""
    logs = np.round(STEPS * (60 + np.log2(np.abs(np.nan_to_num(rows["magnitude"])).clip(2.0**-60))))
    return [logs, logs**2]


def of_events(rows: Rows) -> list[Any]:
    """What each event adds to each of the fields before `labelled`."""
    warm = rows["warm"]
    sized = warm & np.isfinite(rows["size"])
    unbounded, full = warm & rows["unbounded"], warm & rows["full"]
    return [None, rows["awaits_label"], warm, unbounded, full, sized, np.where(sized, rows["size"], 0)]


def of_labels(rows: Rows) -> list[Any]:
    """What each label adds to each of the fields from `labelled` on. None stands for 1."""
    judged = rows["warm"]
    missed, trial = judged & ~rows["covered"], judged & ~rows["repeat"]
    fallback = trial & rows["fallback"]
    flags = [
        rows[name] for name in ("unpredicted", "likeliest", "past_group_limit", "drift_alarm", "error_alarm")
    ]
    return [
        None,
        judged,
        missed,
        judged * rows["target"],
        trial,
        trial & missed,
        fallback,
        fallback & missed,
        *flags,
    ]


def of_revised(rows: Rows) -> list[Any]:
    """Like `of_labels`, for rows to take back and then as many that replace them."""
    signs = np.repeat([-1.0, 1.0], len(rows) // 2)
    return [signs if each is None else signs * each for each in of_labels(rows)]
