"""How long labels take to come, and how often the regions of the slow ones and of the quick ones miss."""

import numpy as np

from stream_cp.counting.counts import Floats
from stream_cp.counting.rows import Rows

# The upper end of each bin, in seconds or rows: four bins for each doubling, from a millisecond to 30 years.
ENDS = 2 ** np.arange(-10, 30.25, 0.25)
# In multiples of a delay: it is current while the last event that had it is younger than this, and it recurs
# if the first and the last event that had it are further apart than this.
_CURRENT = 2.25


class Delays:
    """A histogram of delays.

    The rows of `counts` are the labels, the `trials` and `failures` of `Counts`, and the misses expected.
    `times` has the earliest and the latest event that each bin's labels were for.
    """

    def __init__(self) -> None:
        self.counts: Floats = np.zeros((4, len(ENDS)))
        self.times: Floats = np.repeat([[np.inf], [-np.inf]], len(ENDS), axis=1)

    def add(self, rows: Rows, delays: Floats) -> None:
        bins, trial = ENDS[:-1].searchsorted(delays), rows["warm"] & ~rows["repeat"]
        # In whole parts of a million, so that the sum does not depend on where batches are cut.
        amounts = None, trial, trial & ~rows["covered"], trial * np.ceil(rows["target"].astype(float) * 1e6)
        self.counts += [np.bincount(bins, each, len(ENDS)) for each in amounts]
        np.minimum.at(self.times[0], bins, rows["time"])
        np.maximum.at(self.times[1], bins, rows["time"])

    def longest_current(self, now: float) -> float:
        """The longest delay that is current, as `_CURRENT` defines it, or 0 if none is."""
        return float(ENDS[now <= self.times[1] + _CURRENT * ENDS].max(initial=0))

    def share_over(self, delays: Floats, now: float) -> Floats:
        """The share of labels that take longer than each of these. One past outage does not count."""
        recurs = self.times[1] > self.times[0] + _CURRENT * ENDS
        usual = self.counts[0] * (recurs | (self.longest_current(now) >= ENDS))
        longer = np.append(usual[::-1].cumsum()[::-1], 0)
        return np.asarray(longer[ENDS.searchsorted(delays)] / max(longer[0], 1))

    def means(self) -> tuple[float, float]:
        """The mean delay of the misses, and what it would be if only each region's level set its chance.

        The two are equal unless they differ by over three standard errors.
        """
        _, _, failures, expected = self.counts
        if not (failures.any() and expected.any()):
            return 0.0, 0.0
        missed, usual = float(ENDS @ failures / failures.sum()), float(ENDS @ expected / expected.sum())
        variance = (ENDS - usual) ** 2 @ expected / expected.sum() / failures.sum()
        return (missed if (missed - usual) ** 2 > 9 * variance else usual), usual

    def quantile(self, share: float) -> float | None:
        """A delay within which that share of the labels came, or None if none has."""
        so_far = self.counts[0].cumsum()
        return float(ENDS[so_far.searchsorted(share * so_far[-1])]) if so_far[-1] else None
