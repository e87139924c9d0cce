"""Evidence of a change, from bets that are fair while nothing is wrong.

A bet pays e, whose mean given the past is at most 1. The Shiryaev-Roberts statistic R <- (R + 1) * e stakes
one new unit on each label, so it gains at most 1 a label on average, and never goes deaf in a long calm
(Vovk, Testing Randomness Online, 2021). An alarm spends all of R. With a threshold A, then, n labels pay for
at most n / A alarms on average, however many statistics they are dealt among.
"""

from math import log


class ShiryaevRoberts:
    """A weighted mean of one statistic for each bet, which is such a statistic too."""

    # Each bet's place in `stakes`, its parameter and its weight.
    _bets: tuple[tuple[int, float, float], ...]

    def __init__(self) -> None:
        self.stakes = [0.0] * len(self._bets)

    def progress(self, threshold: float) -> float:
        """From 0 to 1, where the alarm is, on a logarithmic scale."""
        return min(log(1 + sum(self.stakes)) / log(1 + threshold), 1.0)

    def _spend(self) -> bool:
        self.stakes = [0.0] * len(self._bets)
        return True


class RankEvidence(ShiryaevRoberts):
    """Against p-values being uniform and independent."""

    # The bet k * p ** (k - 1). With k below 1, that scores have grown; above, shrunk. Most weight lies where
    # a pool's error rate has about tripled; the others catch subtle and gross changes.
    _bets = ((0, 0.55, 0.6), (1, 0.85, 0.15), (2, 0.2, 0.1), (3, 1.6, 0.15))

    def update(self, p_value: float, threshold: float) -> bool:
        """Says whether the alarm sounds."""
        stakes = self.stakes
        for at, k, weight in self._bets:
            stakes[at] = (stakes[at] + weight) * (k * p_value ** (k - 1.0))
        return sum(stakes) >= threshold and self._spend()


class MissEvidence(ShiryaevRoberts):
    """Against each region missing with probability at most `target`, given the outcomes before it."""

    # The bet that the odds of a miss are so many times the target's.
    _bets = ((0, 1.3, 0.4), (1, 2.0, 0.4), (2, 5.0, 0.2))

    def update(self, missed: bool, target: float, threshold: float) -> bool:
        stakes = self.stakes
        for at, odds, weight in self._bets:
            stakes[at] = (stakes[at] + weight) * ((odds if missed else 1.0) / (1.0 + target * (odds - 1.0)))
        return sum(stakes) >= threshold and self._spend()
