"""What the findings are drawn from: a stream's statistics, summed over the spans of time that matter."""

from collections.abc import Sequence

import numpy as np

from stream_cp.counting.counts import Counts, Floats
from stream_cp.engine.stats import Stats
from stream_cp.kinds import KINDS
from stream_cp.monitoring.bounds import Bounds, Promise, Span
from stream_cp.monitoring.findings.resets import without_outcomes_before
from stream_cp.monitoring.overdue import Overdue
from stream_cp.monitoring.promises import promises
from stream_cp.monitoring.slices import slices
from stream_cp.monitoring.summary import Summary

# "Lately" is about this many events or labels.
LATELY = 1_000


class Evidence:
    """A stream's figures, as every finding reads them.

    A `live` stream is judged by what it did lately, and a file also by the whole of it. `idle_seconds` is
    for how long it has had no event, if by the wall clock some of its predictions have waited long enough.
    It is one of a job's `partitions`, which share the chance of a false alarm.
    """

    def __init__(self, stats: Stats, *, live: bool, idle_seconds: float = 0, partitions: int = 1) -> None:
        self.idle_seconds = idle_seconds
        self.stats, self.config, self.live = stats, stats.config, live
        self.kind = KINDS[stats.config.task]
        self.wording = self.kind.wording
        self.summary = Summary.of(stats)
        self.target = self.summary.target_error_rate
        self.history = stats.history()
        self.by_cohort, self.slices = self.history.totals, slices(stats)
        # On a live stream, what emptied pools once missed no longer counts against it.
        self.resets = [reset for reset in stats.resets if live and reset.scores]
        for reset in self.resets:
            self.by_cohort, self.slices = without_outcomes_before(
                reset, self.history, self.by_cohort, self.slices
            )
        self.total = Counts.sum_of(self.by_cohort)
        self.overdue = Overdue(self.history, stats.wait)
        own = [] if stats.variants else promises(stats, self.by_cohort, self.slices, self.overdue)
        if own and not self.resets:
            _add_earlier_outcomes(own[0], self.summary, self.total)
        self.weigh(own, partitions)

    def weigh(self, promises: Sequence[Promise], partitions: int = 1) -> None:
        """Sets the `bounds` of these promises. `streams` has those to all events, of each variant."""
        trials = {each.variant: Span(*each.spans[-1]).trials for each in promises if not each.name}
        slices = len(promises) - len(trials)
        self.bounds = [
            Bounds(each, partitions * (slices if each.name else 1), trials[each.variant]) for each in promises
        ]
        self.streams = [each for each in self.bounds if not each.promise.name]

    @property
    def needs_new_pools(self) -> str:
        """The end of a remedy whose setting cannot be changed over stored pools."""
        return " That change needs a [[resets]] entry for every pool: backtest it first." if self.live else ""

    def spans(self, by_cohort: Floats, field: str, lately: int = LATELY) -> list[Counts]:
        """The counts of the whole stream, unless it is live, and then of the last `lately` of a field."""
        latest = latest_cohorts(by_cohort, field, lately)
        return [latest] if self.live else [Counts.sum_of(by_cohort), latest]


def _add_earlier_outcomes(stream: Promise, summary: Summary, total: Counts) -> None:
    """The totals also have the outcomes that a stored state came without any cohorts for."""
    if (trials := summary.judged - total.judged) > 0:
        expected = summary.target_error_rate * summary.judged - total.expected
        stream.spans[-1] += Span(0, trials, summary.missed - total.missed, expected, 0, trials, trials)


def latest_cohorts(by_cohort: Floats, field: str, at_least: float) -> Counts:
    """The sum of the fewest latest cohorts that have `at_least` of that field, or else of all."""
    newest_first = by_cohort[::-1]
    count = np.searchsorted(getattr(Counts.of(newest_first), field).cumsum(), at_least) + 1
    return Counts.sum_of(newest_first[:count])
