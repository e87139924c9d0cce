"""Each score's rank among those before it, for a bounded number of scores.

A `Pool` could do this, but more slowly. Here the bulk is one array that is only searched, and the
newest scores wait in a short list until they are worth a merge.
"""

from array import array
from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal.pool import Scores

_MOST_WAITING = 256


class Ranks:
    """
    >>> ranks = Ranks([0.1, 0.3, 0.3, 0.7])
    >>> ranks.add(0.3), ranks.add(0.2)
    ((1, 2), (4, 0))
    """

    def __init__(self, scores: Scores = ()) -> None:
        self._bulk = array("d")
        self._newest: list[float] = []
        self.extend(scores)

    def add(self, score: float) -> tuple[int, int]:
        """Says how many of the earlier scores are above it, and how many equal."""
        bulk, newest = self._bulk, self._newest
        in_bulk, in_newest, ties = bisect_right(bulk, score), bisect_right(newest, score), 0
        if (in_bulk and bulk[in_bulk - 1] == score) or (in_newest and newest[in_newest - 1] == score):
            ties = in_bulk - bisect_left(bulk, score) + in_newest - bisect_left(newest, score)
        above = self.size - in_bulk - in_newest
        newest.insert(in_newest, score)
        self.size += 1
        if len(newest) == _MOST_WAITING:
            self.extend(())
        return above, ties

    def extend(self, scores: Scores) -> None:
        # The stable sort merges sorted runs in linear time.
        merged = np.sort(np.concatenate([self._bulk, self._newest, scores]), kind="stable")
        self._bulk, self._newest, self.size = array("d", merged.tobytes()), [], len(merged)

    def to_array(self) -> NDArray[np.float64]:
        return np.sort(np.concatenate([self._bulk, self._newest]), kind="stable")
