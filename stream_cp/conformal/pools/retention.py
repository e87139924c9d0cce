"""Which scores a pool keeps: the first so many, or the latest so many."""

from array import array
from math import nan

import numpy as np

from stream_cp.conformal.draws import Draws
from stream_cp.conformal.pools.pool import Pool, Scores
from stream_cp.conformal.storage import IN_ORDER


class Growing:
    """Keeps every score until it holds `limit`, then freezes."""

    # Goes before the pool's name in a save.
    prefix = ""

    def __init__(self, limit: int) -> None:
        self.pool = Pool()
        self.frozen_at = limit

    @property
    def appends_until(self) -> int:
        """Below this size a caller may add a score straight to the pool. At it, the pool is frozen."""
        return self.frozen_at

    @property
    def limit(self) -> tuple[str, int]:
        """The option that limits the pool's size, and its value."""
        return "freeze_after", self.frozen_at

    def extend(self, scores: Scores) -> Scores:
        """Returns the scores that were taken."""
        taken = scores[: max(self.frozen_at - self.pool.size, 0)]
        self.restore(taken, in_order=True)
        return taken

    def replace(self, age: int, old: float, new: float | None) -> bool:
        """As `Window.replace`. Equal scores are alike here, so the age does not matter."""
        if not self.pool.above_and_equal(old)[1]:
            return False
        self.pool.remove(old)
        if new is not None:
            self.pool.add(new)
        return True

    def save(self) -> Scores:
        return self.pool.to_array()

    def restore(self, scores: Scores, *, in_order: bool) -> None:
        # All of them, even past a lowered limit: a save is sorted, so its first scores are no fair sample.
        self.pool.extend(_without_gaps(scores) if in_order else scores)


class Window:
    """Keeps the latest `limit` scores. One that was taken out leaves a gap, NaN, until its turn is over."""

    prefix = IN_ORDER
    appends_until = 0  # every score must pass through the ring

    def __init__(self, limit: int, pool: Pool | None = None) -> None:
        self.pool = Pool() if pool is None else pool
        self._limit = limit
        self._ring = array("d")
        self._oldest = 0

    @property
    def limit(self) -> tuple[str, int]:
        return "window_size", self._limit

    def add(self, score: float) -> int:
        """Returns by how much the pool has grown."""
        ring, place = self._ring, self._oldest
        if len(ring) < self._limit:
            oldest = nan
            ring.append(score)
        else:
            oldest, ring[place] = ring[place], score
            self._oldest = (place + 1) % self._limit
        if oldest == oldest and score == score:
            self.pool.exchange(oldest, score)
            return 0
        if oldest == oldest:
            self.pool.remove(oldest)
        elif score == score:
            self.pool.add(score)
        return (score == score) - (oldest == oldest)

    def extend(self, scores: Scores) -> Scores:
        taken = scores[-self._limit :]
        if self._ring:
            for score in taken:
                self.add(float(score))
        else:
            self._ring.frombytes(np.asarray(taken, np.float64).tobytes())
            self.pool.extend(_without_gaps(taken))
        return taken

    def replace(self, age: int, old: float, new: float | None) -> bool:
        """Puts `new`, or nothing, in the place of the score that has `age` later ones. False if it left."""
        if not 0 <= age < len(self._ring):
            return False
        place = (self._oldest - 1 - age) % len(self._ring)
        if self._ring[place] != old:  # the window's size or kind has been changed since
            return False
        self.pool.remove(old)
        self._ring[place] = nan if new is None else new
        if new is not None:
            self.pool.add(new)
        return True

    def fill_from(self, pool: Pool) -> Scores:
        """Takes that pool's scores at evenly spaced ranks, in random order, and returns them."""
        count = min(pool.size, self._limit)
        spaced = np.array([pool[(2 * each + 1) * pool.size // (2 * count)] for each in range(count)])
        return self.extend(spaced[Draws(0, "window").sample(count, count)])

    def save(self) -> Scores:
        return self._ring[self._oldest :] + self._ring[: self._oldest]

    def restore(self, scores: Scores, *, in_order: bool) -> None:
        if not in_order:  # a growing pool's save: its last scores are its largest, so take a fair sample
            scores = np.asarray(scores)[Draws(0, "window").sample(len(scores), self._limit)]
        self.extend(scores)


Retention = Growing | Window


def _without_gaps(scores: Scores) -> Scores:
    return np.asarray(scores)[~np.isnan(scores)]
