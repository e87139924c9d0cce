"""Divides a stream's time into cohorts: short ones lately, and ever longer ones further back.

A new cohort starts every BLOCK events, and old ones merge, so their number grows only with the logarithm of
the stream's length. A label is counted in the cohort of its event, which is found by the event's time.
"""

from math import inf

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.breakdowns import Indices
from stream_cp.counting.counts import Floats

BLOCK = 64
# So many cohorts have each length, so a cohort is at most a quarter as long as it is old.
_PER_LENGTH = 4
# A cohort starts at the median of so many times, so that a stray timestamp does not move it.
_TIMES_PER_START = 9
# Times were wrong if they jumped this many times as far ahead as the stream has since come.
_WRONG_JUMP = 10


def is_kept(numbers: NDArray[np.int64], latest: int) -> NDArray[np.bool_]:
    """Which of some numbered things to keep, so that they thin out with age. None comes back once dropped."""
    doublings = np.frexp(np.maximum((latest - numbers) // _PER_LENGTH, 1))[1] - 1
    return np.asarray(numbers % (1 << doublings.astype(np.int64)) == 0)


class Cohorts:
    """The spans of time that a stream's events are counted in.

    Cohort i begins with block number `blocks[i]`, and holds the times above `starts[i]`.
    """

    def __init__(self) -> None:
        self.blocks: NDArray[np.int64] = np.zeros(1, np.int64)
        self.starts: Floats = np.array([-inf])
        self.events = 0
        self.last_times: Floats = np.full(_TIMES_PER_START, -inf)
        # The events whose time is before the start of the block before their own.
        self.out_of_order = 0

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def now(self) -> float:
        """The time of the latest events."""
        return float(np.median(self.last_times))

    @property
    def length(self) -> float:
        """The time that the stream has taken, or 0 while that is not known."""
        if len(self) < 2:
            return 0.0
        first = int(self.blocks[1]) * BLOCK  # the events before the first time that is kept
        return max(self.now - float(self.starts[1]), 0) * self.events / max(self.events - first, 1)

    @property
    def ends(self) -> Floats:
        return np.append(self.starts[1:], inf)

    def setbacks(self, times: Floats) -> list[int]:
        """The indices of those of the next events that begin a block at an earlier time than a cohort has."""
        new, medians = self._new_blocks(times)
        behind = medians < np.maximum.accumulate(np.maximum(medians, self.starts[-1]))
        return [int(block) * BLOCK - self.events for block in new[behind]]

    def extend(self, times: Floats) -> Indices:
        """Takes the next events' times, and gives the new index of each earlier cohort.

        Only the first of them may be one of the `setbacks`, or the result depends on where batches are cut.
        """
        if len(times) and self.events % BLOCK == 0:
            self._undo_wrong_jump()
        new, medians = self._new_blocks(times)
        before, self.events = self.events, self.events + len(times)
        blocks = np.append(self.blocks, new)
        starts = np.maximum.accumulate(np.append(self.starts, medians))
        own = blocks.searchsorted(np.arange(before, self.events) // BLOCK)
        self.out_of_order += int(np.count_nonzero(times < starts[np.maximum(own - 1, 0)]))

        kept = is_kept(blocks, blocks[-1])
        new_index = np.cumsum(kept)[: len(self.blocks)] - 1
        self.blocks, self.starts = blocks[kept], starts[kept]
        self.last_times = np.append(self.last_times, times[-_TIMES_PER_START:])[-_TIMES_PER_START:]
        return new_index

    def find(self, times: Floats, events_so_far: NDArray[np.int64]) -> Indices:
        """The cohort of each time, among the cohorts that there were after so many events."""
        latest = self.blocks.searchsorted(np.maximum(events_so_far - 1, 0) // BLOCK, "right") - 1
        return np.asarray(np.clip(self.starts.searchsorted(times) - 1, 0, latest))

    def _new_blocks(self, times: Floats) -> tuple[NDArray[np.int64], Floats]:
        """The numbers of the blocks that begin among the next events, and the time just before each."""
        new = np.arange(self.blocks[-1] + 1, max(self.events + len(times) - 1, 0) // BLOCK + 1)
        places = (new * BLOCK - self.events)[:, np.newaxis] + np.arange(_TIMES_PER_START)
        return new, np.median(np.concatenate([self.last_times, times])[places], axis=1)

    def _undo_wrong_jump(self) -> None:
        """Brings back the starts that a run of times far in the future has set, once that run is over.

        Otherwise all later events would share one cohort, and nothing would be recent or overdue again.
        """
        now = self.now
        ahead = int(self.starts.searchsorted(now, "right"))
        if (
            2 <= ahead < len(self)
            and 0 < now - self.starts[ahead - 2] < (self.starts[ahead] - now) / _WRONG_JUMP
        ):
            self.starts = np.minimum(self.starts, now)
