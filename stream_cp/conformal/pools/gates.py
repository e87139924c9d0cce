"""Gates: the controllers of decisions. A gate sets the doubt up to which a model's best guess is acted on.

A gate keeps one promise, from one pool of observations. An observation is a labelled event: its doubt,
whether acting on it is a loss, and the chance that its label was asked for. It weighs one over that chance
(Horvitz and Thompson, 1952). Both promises say that losses are at most the target's share of some events:

    precision   a loss is a wrong guess                     the events are those acted on
    recall      a loss is a guess of any other class        the events are all those of the class
"""

from bisect import bisect_right
from functools import cache
from math import log, sqrt
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_cp.conformal.pools.adaptation import Fixed
from stream_cp.conformal.pools.pool import Ranked, Scores
from stream_cp.conformal.rule import Level

# An observation is one whole number, which a pool stores as a score. From its highest bits down it has the
# doubt in so many steps, the loss, whether it takes back an earlier one, and the chance in millionths.
STEPS, _LOSS, _TAKES_BACK, _MILLION = 2**30, 2**21, 2**20, 10**6
_STEP = 2 * _LOSS

# A debt is repaid over the events that are allowed so many losses, where every one is labelled.
_LOSSES_TO_REPAY = 20
# The aim is at least this share of the target. The credit that good times leave can raise it by this share.
_LOWEST_AIM, _CREDIT = 0.5, 0.25
# A gate stops at so many standard deviations of its debt.
_MARGIN = 4

Floats = NDArray[np.float64]


def observation(doubt: float, is_loss: bool, chance: float, sign: int) -> float:
    """With a `sign` of -1 it takes back an equal one."""
    return float(int(doubt * STEPS) * _STEP + _rest(is_loss, chance, sign))


@cache
def _rest(is_loss: bool, chance: float, sign: int) -> int:
    return is_loss * _LOSS + (sign < 0) * _TAKES_BACK + round(chance * _MILLION)


class Recall(Level):
    """The level of a promise of recall."""


class _Account(Struct, array_like=True):
    """What a gate owes. Stored state holds these by position."""

    # The events over which a debt is repaid, and the labels that came while the latest one was awaited.
    horizon: float
    delay: int = 0
    debt: float = 0.0
    is_stopped: bool = False
    # The debt at its latest try, the tries since it last had none, and the labels of this pause.
    tried_at: float = 0.0
    tries: int = 0
    paused: int = 0
    # The target that the limit was found for.
    rate: float | None = None


class Gate(Fixed):
    """Keeps its promise in the long run, on any data. It acts on the doubts whose step is under `limit`.

    The limit is the highest at which the pool's losses are within an aim. The aim falls with the debt: the
    losses so far beyond those allowed. None is ever forgiven. Past a margin the gate stops, and tries again
    only after a pause, which doubles until the debt is repaid. docs/guarantees.md has the bound.
    """

    def __init__(self, pool: Ranked, level: Level, audit: float) -> None:
        super().__init__(pool, level)
        self._rate, self._audit, self._is_recall = level.error_rate, audit, isinstance(level, Recall)
        # The limit is found again once the pool has seen `due` labels.
        self.limit = self.due = 0
        self._least_horizon = _LOSSES_TO_REPAY / self._rate / audit
        self.account = _Account(self._least_horizon, rate=self._rate)

    def limit_within(self, cap: int) -> int:
        return 0 if self.account.is_stopped else min(self.limit, cap)

    def take(self, acted: bool, is_loss: bool, weight: float, delay: int) -> None:
        """The outcome of an event that it decided on. A negative weight takes one back."""
        own = self.account
        own.delay = delay
        if acted and is_loss:
            own.debt = max(own.debt, -_CREDIT * self._rate * own.horizon) + weight * (1 - self._rate)
        elif acted or self._is_recall:
            own.debt -= weight * self._rate
        if own.tries or own.is_stopped or is_loss or weight < 0:
            self._stop_or_go(counts=weight > 0)

    def refresh(self, scores: Scores, seen: int) -> None:
        """Finds the limit. That reads the whole pool, so it is done more seldom as the pool grows."""
        self.due = seen + min(max(len(scores) // 8, 8), max(len(scores) // 16, 128))
        self._find_limit(np.asarray(scores).astype(np.int64))

    def save(self) -> Any:
        return [self.limit, self.due, *astuple(self.account)]

    def restore(self, state: Any) -> None:
        self.limit, self.due, *account = state
        self.account = own = _Account(*account)
        if (own.rate or self._rate) != self._rate:
            self.due = 0
        own.rate = self._rate

    def _stop_or_go(self, *, counts: bool) -> None:
        own = self.account
        if own.debt <= 0:
            own.tries = own.paused = 0
        own.tried_at = min(own.tried_at, max(own.debt, 0))
        margin = _MARGIN * sqrt(self._rate * own.horizon / self._audit / 2)
        own.is_stopped = own.debt > own.tried_at + margin
        own.paused += own.is_stopped and counts
        if own.is_stopped and own.paused >= own.horizon * 2**own.tries:
            own.tried_at, own.tries, own.paused, own.is_stopped = own.debt, own.tries + 1, 0, False

    def _find_limit(self, observations: NDArray[np.int64]) -> None:
        own, rate = self.account, self._rate
        own.horizon += (self._least_horizon + 4 * max(own.delay, 0) - own.horizon) / 4  # or it would swing
        own.debt = max(own.debt, -_CREDIT * rate * own.horizon)
        aim = max(rate - own.debt / own.horizon, _LOWEST_AIM * rate)

        observations.sort()
        weights = _signs(observations) / _chances(observations)
        limits = np.append(observations // _STEP, STEPS + 1)
        parts = np.flatnonzero(np.diff(limits, prepend=-1))

        def under_each_limit(amounts: Floats) -> Floats:
            return np.append(0, amounts.cumsum())[parts]

        losses = under_each_limit(weights * _are_losses(observations))
        events = weights.sum() if self._is_recall else under_each_limit(weights)
        # As in the conformal rule, the next event counts as a loss. It would weigh 1, or 1 over the audit.
        next_weight = 1 / sqrt(self._audit)
        fits = losses + next_weight <= aim * (events + next_weight)
        if not self._is_recall:
            # A lower limit than the one that repays the most is of no use. Each try asks for more evidence.
            luck = 2 * (1 + own.tries) * np.sqrt(rate * under_each_limit(weights**2))
            surplus = rate * events - losses - luck
            fits[surplus.argmax()] |= surplus.max() > 0
        self.limit = int(limits[parts[fits][-1]]) if fits.any() else 0


# The limits that can be certified, evenly spaced in the doubt's log-odds, and the bets against each.
_GRID = [*np.unique((STEPS / (1 + np.exp(-np.linspace(-14, 3, 255)))).astype(int)).tolist(), STEPS + 1]
_BETS = 0.9 / 2 ** np.arange(8)


class CertifiedGate(Gate):
    """Uses only certified limits. On independent data, any is ever wrong with a chance of at most `risk`.

    Against each limit of a fixed grid, it bets that losses are under the target. If they are not, the wealth
    is a supermartingale, so by Ville's inequality it seldom grows large, however long the stream
    (Waudby-Smith and Ramdas, Estimating Means of Bounded Random Variables by Betting, 2024). The limits share
    the risk equally.
    """

    def __init__(self, pool: Ranked, level: Level, audit: float, risk: float) -> None:
        super().__init__(pool, level, audit)
        self._least_log_wealth = log(len(_GRID) * len(_BETS) / risk)
        # For each limit of the grid, 1 if it is certified.
        self._certified = b""

    def limit_within(self, cap: int) -> int:
        if cap >= self.limit:
            return self.limit
        highest = self._certified.rfind(1, 0, bisect_right(_GRID, cap))
        return _GRID[highest] if highest >= 0 else 0

    def take(self, acted: bool, is_loss: bool, weight: float, delay: int) -> None:
        """It goes by the pool alone."""

    def save(self) -> Any:
        return [self.limit, self.due, self._certified, self._rate, self._least_log_wealth]

    def restore(self, state: Any) -> None:
        self.limit, self.due, self._certified, *terms = state
        if terms and terms != [self._rate, self._least_log_wealth]:  # it was for another level or risk
            self.due = 0

    def _find_limit(self, observations: NDArray[np.int64]) -> None:
        chances, signs = _chances(observations), _signs(observations)
        cells = 2 * np.searchsorted(_GRID, observations // _STEP, "right") + _are_losses(observations)
        distinct = np.unique(chances)
        bets = _BETS[:, np.newaxis] * min(self._audit, *distinct)  # so that no loss can take all
        log_wealth = np.zeros((len(_BETS), len(_GRID)))
        for chance in distinct:
            counts = (
                np.bincount(cells, signs * (chances == chance), 2 * len(_GRID)).reshape(-1, 2).cumsum(axis=0)
            )
            losses, events = counts[:, 1], counts[-1].sum() if self._is_recall else counts.sum(axis=1)
            log_wealth += losses * np.log1p(bets * (self._rate - 1) / chance)
            log_wealth += (events - losses) * np.log1p(bets * self._rate / chance)
        self._certified = (np.logaddexp.reduce(log_wealth) >= self._least_log_wealth).tobytes()
        self.limit = _GRID[highest] if (highest := self._certified.rfind(1)) >= 0 else 0


def _chances(observations: NDArray[np.int64]) -> Floats:
    return (observations & (_TAKES_BACK - 1)) / _MILLION


def _signs(observations: NDArray[np.int64]) -> Floats:
    return np.where(observations & _TAKES_BACK, -1.0, 1.0)


def _are_losses(observations: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray(observations & _LOSS > 0)
