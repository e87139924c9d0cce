"""Tells a stream's time from its records' timestamps, some of which may be wrong.

The time is the median of the last five timestamps, so one or two strays do not move it. A longer burst of
strays makes the median jump. A jump past the clock's limit is therefore held back, until it is confirmed by

- CONFIRMATIONS records in a row, or
- timestamps that run on, in order, for half as long again as the jump. A sparse stream's do so sooner.

Meanwhile the time is the earlier of the jump's two sides, since that expires nothing.
"""

from collections import deque
from collections.abc import Callable
from math import inf

from stream_cp.state.saves import Jump

CONFIRMATIONS = 100
_QUARTER_HOUR, _DAY = 900, 86_400


def jump_limit(wait: float, maturity: float) -> float:
    """The longest jump, in seconds, that a clock follows at once. `maturity` is 0 if labels are not held.

    It is half of `wait`, or twice the maturity if that is less. Short pauses are common, so the first counts
    as at least a quarter of an hour and the second as at least a day. It is never over five waits.

    >>> [jump_limit(wait * 60, 0) / 60 for wait in (1, 10, 60)]
    [5.0, 15.0, 30.0]
    """
    return min(max(wait / 2, _QUARTER_HOUR), max(2 * maturity or inf, _DAY), 5 * wait)


class Clock:
    """The time of the events, or of the labels."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.recent = deque([-inf] * 5, maxlen=5)
        # The jump that is being held back, if any.
        self.jump: Jump | None = None

    def now(self) -> float:
        median = sorted(self.recent)[2]
        return min(median, self.jump.start) if self.jump else median

    def confirmed(self) -> float:
        """Like `now`, but a jump into the past does not move it either."""
        return self.jump.start if self.jump else sorted(self.recent)[2]

    def known_times(self) -> list[float]:
        """All that `now` and `confirmed` can give, other than the times of records to come."""
        times = [time for time in self.recent if time > -inf]
        return [*times, self.jump.start] if self.jump else times

    def spread(self) -> float:
        """The time that the latest records span, without strays. Clocks can be that far apart unskewed."""
        times = sorted(time for time in self.recent if time > -inf)
        times = times[1:-1] if len(times) == 5 else times
        return times[-1] - times[0] if times else 0

    def ticker(self, earliest: float, latest: float) -> Callable[[float], None]:
        """The function to call with the time of each record of a batch, whose times lie in that range.

        Mostly the range leaves no room for a jump, and none need be looked for.
        """
        times = [earliest, latest, *self.known_times()]
        return self._tick if self.jump or max(times) - min(times) > self.limit else self.recent.append

    def _tick(self, time: float) -> None:
        if not self.jump and abs(time - self.recent[0]) <= self.limit:
            self.recent.append(
                time
            )  # it moves the median no further than it is from the time that it replaces
            return
        start = self.confirmed()
        is_new = self.recent[0] == -inf  # until there are five times, one stray can be the median
        self.recent.append(time)
        in_order = sorted(self.recent)
        median, jump = in_order[2], self.jump
        if is_new or abs(median - start) <= self.limit:
            self.jump = None
        elif jump is None or (median > start) != (jump.end > start):
            self.jump = Jump(start, median, records=3)  # it takes three to move the median
        else:
            end = min(jump.end, median)
            has_run_on = median - end >= abs(end - start) / 2 and in_order == [*self.recent]
            confirmed = has_run_on or jump.records + 1 >= CONFIRMATIONS
            self.jump = None if confirmed else Jump(start, end, jump.records + 1)


class VariantClock(Clock):
    """The time of one variant's events. It is never more than `lag` behind the clock of all events.

    Otherwise the last predictions of a variant that has stopped would wait for ever.
    """

    def __init__(self, of_all: Clock, lag: float) -> None:
        super().__init__(of_all.limit)
        self._of_all, self._lag = of_all, lag

    def now(self) -> float:
        return max(super().now(), self._of_all.now() - self._lag)

    def confirmed(self) -> float:
        return own if (own := super().confirmed()) > -inf else self._of_all.confirmed()

    def has_stopped(self) -> bool:
        return super().now() < self._of_all.now() - self._lag
