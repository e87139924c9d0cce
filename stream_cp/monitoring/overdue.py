"""Tells the predictions that are overdue for a label from those whose label is only slow.

The labels that have arrived since a cohort began show how many would still be on their way at its age. Only
what is missing beyond that is overdue. So neither a heavy tail of delays nor an outage long ago misleads.
"""

import numpy as np

from stream_cp.counting.counts import Counts, Floats
from stream_cp.counting.history import History

# The fewest arrivals that delays are judged from, and the margins on a delay and on a share that waits.
_FEWEST_ARRIVALS, _DELAY_MARGIN, _SHARE_MARGIN = 1_000, 1.25, 2
# A cohort is due once no more than this share of labels take longer. If no label at all has come since its
# events, all may be waiting for one load, and the second share applies.
_SLOWEST, _SLOWEST_IN_A_PAUSE = 0.4, 0.01
# Labels that come in one load, as each night, nearly all take longer than this share of its longest delay.
_MOST_OF_A_LOAD = 1 / 16


class Overdue:
    """Which cohorts are `due`, and how many of each one's predictions may wait all the same."""

    def __init__(self, history: History, wait: float) -> None:
        cohorts, counts, delays = history.cohorts, Counts.of(history.totals), history.delays
        with np.errstate(invalid="ignore"):
            self.ages = ages = np.nan_to_num(cohorts.now - cohorts.ends, nan=0, neginf=0).clip(0)
        # No delay longer than the stream has been seen, so the longest that could be stand in for those.
        reach = np.minimum(ages / _DELAY_MARGIN, ages[0] / 4)
        slower, recent = delays.share_over(reach, cohorts.now), history.recent.delays
        is_due = (slower <= _SLOWEST_IN_A_PAUSE) & delays.counts.any()
        arrivals, awaited = history.recent.times + recent, counts.awaited[::-1].cumsum()[::-1]
        for cohort in np.flatnonzero((cohorts.ends < arrivals.max(initial=-np.inf)) & (ages > 0)):
            count = max(int(awaited[cohort]), _FEWEST_ARRIVALS)
            events = np.interp(arrivals[-count:][0], cohorts.starts[1:], awaited[1:])
            share = np.count_nonzero(recent[-count:] > reach[cohort]) / max(min(count, len(recent)), events)
            slower[cohort] = max(share, slower[cohort]) if count > len(recent) else share
            is_due[cohort] = True
        # Until slow labels have stayed away for as long as they took, their next load may be on its way.
        longest = delays.longest_current(cohorts.now)
        in_a_load = delays.share_over(np.minimum(reach, _MOST_OF_A_LOAD * longest), cohorts.now)
        slower = np.maximum(slower, in_a_load * (reach <= longest))
        self.due = (is_due & (slower <= _SLOWEST) & (ages > 0)) | (ages > wait)
        self._may_wait = np.where(self.due & (ages <= wait), _SHARE_MARGIN * slower * counts.awaited, 0)

    def since_each(self, by_cohort: Floats) -> Floats:
        """The number that are overdue in the latest cohort, the latest two, and so on.

        These may be a slice's counts. All the slow labels could be its own, so it is allowed as many.
        """
        counts = Counts.of(by_cohort)
        missing = counts.awaited - counts.labelled
        allowed = np.minimum(self._may_wait, counts.awaited)[::-1].cumsum()
        overdue = (missing * self.due)[::-1].cumsum() - allowed - 3 * np.sqrt(allowed)
        # Where times are out of order, a label can be counted in another cohort than its event.
        return np.asarray(np.maximum.accumulate(overdue.clip(0, max(missing.sum(), 0))))
