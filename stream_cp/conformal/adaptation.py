"""Controllers, which set a pool's threshold and, with `adapt`, move it after each label.

A pool is a calibration set. It has a controller for each tail of its score. The target is the error rate
asked for, `miss` is 1 if a region missed its label and else 0, and `tau` is the smoothing draw of rule.py.

Every controller but `Fixed` adds up miss - target. While that sum is bounded the long-run error is the
target, whatever the data (Gibbs and Candès, Adaptive Conformal Inference Under Distribution Shift, 2021).
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import exp, expm1, isinf, log
from typing import Any

from stream_cp.conformal import rule
from stream_cp.conformal.pool import Ranked
from stream_cp.conformal.values import LARGEST

# The default step of ACI.
STEP = 0.005


class Fixed:
    """The controller that does not adapt, and the base of the others: the conformal threshold as it is."""

    def __init__(self, pool: Ranked, level: rule.Level) -> None:
        self.pool = pool
        self._level = level
        self._target: rule.Target = level

    def threshold(self, tau: float) -> tuple[float, bool]:
        """The bound on scores, and whether a score equal to it is admitted."""
        return rule.threshold(self.pool, self._target, tau)

    def note_delay(self, labels: int, missed: bool) -> None:
        """Records a label's delay: how many other labels reached this pool since its prediction."""

    def learn(self, missed: bool) -> None:
        """Takes the outcome of a region whose threshold this controller set."""

    def save(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        pass


class Aci(Fixed):
    """Adaptive conformal inference: the error rate moves by step * (target - miss) at each label.

    This is equation 2 of Gibbs and Candès. `_shift` is the sum of those moves.
    """

    def __init__(self, pool: Ranked, level: rule.Level, step: Fraction) -> None:
        super().__init__(pool, level)
        target = level.exact_error_rate
        self._moves = step * target, step * (target - 1)
        # The paper's own bound. Late labels or `never_empty` could otherwise carry the rate far past it.
        self._highest = 1 + step - target
        self._shift = Fraction(0)

    def learn(self, missed: bool) -> None:
        self._move_to(self._shift + self._moves[missed])

    def save(self) -> Any:
        return str(self._shift)

    def restore(self, state: Any) -> None:
        self._move_to(Fraction(state))

    def _move_to(self, shift: Fraction) -> None:
        self._shift = min(shift, self._highest)
        self._target = self._level.shifted(self._shift)


class Paced(Fixed):
    """The base of the `adapt="auto"` controllers, whose steps shrink as labels come later.

    Late labels need small steps, because a wrong threshold stays in use until its first outcome is known.
    `_shift` is the sum of the steps.

    The delay is measured only on labels that come. A step uses a mean delay, not its own label's: if misses
    came later, they would otherwise weigh less. It is the longer of two means, of covered labels and of
    missed ones, since the slower one causes oscillation.
    """

    def __init__(self, pool: Ranked, level: rule.Level) -> None:
        super().__init__(pool, level)
        self._shift = 0.0
        self._delays = [100.0, 100.0]  # for covered and for missed labels; cautious until measured

    def note_delay(self, labels: int, missed: bool) -> None:
        # Misses are rare, so each counts for more. A rise is capped, or one very late label would dominate.
        mean, weight = self._delays[missed], 10 if missed else 1
        self._delays[missed] += weight * min((labels - mean) / (10 + mean), 1.0)

    def save(self) -> Any:
        return [self._shift, *self._delays]

    def restore(self, state: Any) -> None:
        shift, *self._delays = state
        self._move_to(shift)

    def _move_to(self, shift: float) -> None:
        self._shift = shift


class AutoLevel(Paced):
    """`adapt="auto"` for sets: ACI with a step that shrinks as labels come later."""

    def learn(self, missed: bool) -> None:
        target = self._level.error_rate
        shift = self._shift + 0.25 * (target - missed) / (10 + max(self._delays))
        # Cap the rise after a run without misses, and allow none while the threshold is the least score.
        at_the_bottom = rule.threshold(self.pool, self._level, 1.0)[0] == self.pool[0]
        self._move_to(min(shift, 0.0 if at_the_bottom else (1 - target) / 2))

    def _move_to(self, shift: float) -> None:
        self._shift = shift
        self._target = self._level.shifted(shift)


class AutoRadius(Paced):
    """`adapt="auto"` for intervals: stretches the threshold away from the pool's low scores by exp(shift).

    That needs no unit, suits scores of either sign, and can pass the pool's largest score while staying
    finite. The shift is clamped where going further could not help, so that it can come back quickly.
    """

    _LEAST_SHIFT = -3.0
    _HEADROOM = 4.0  # times the pool's range

    def threshold(self, tau: float) -> tuple[float, bool]:
        low, bound, high = self._low_bound_high()
        if isinf(bound):
            return bound, True
        if bound > low:
            bound += (bound - low) * expm1(self._shift)
        elif self._shift >= 1:
            bound += (high - low) * self._shift
        elif self._shift > 0:
            # Nearly all scores tie at the bottom, and the few above may be wild: climb them by rank.
            last = self.pool.count_up_to(bound) - 1
            bound = self.pool[last + int(self._shift * (self.pool.size - last))]
        return min(bound, low + self._HEADROOM * (high - low)), True

    def learn(self, missed: bool) -> None:
        low, bound, high = self._low_bound_high()
        shift = self._shift + (missed - self._level.error_rate) / (5 + max(self._delays))
        if low < bound <= high:
            most = log(min(self._HEADROOM * (high - low) / (bound - low), exp(50)))
            self._shift = min(max(shift, self._LEAST_SHIFT), most)
        else:
            self._shift = min(max(shift, -1.0), self._HEADROOM)

    def _low_bound_high(self) -> tuple[float, float, float]:
        """A low score, the rule's threshold, and the highest score."""
        pool = self.pool
        bound, _ = rule.threshold(pool, self._level, 1.0)
        return pool[pool.count_below(bound) // 10], bound, min(pool[pool.size - 1], 2 * LARGEST)


MakeController = Callable[[Ranked, rule.Level], Fixed]


def controller_for(adapt: str, step: float | None, auto: MakeController) -> MakeController:
    if adapt != "aci":
        if step is not None:
            raise ValueError(f"step belongs to adapt='aci', but adapt is {adapt!r}: leave step out")
        return auto if adapt == "auto" else Fixed
    return partial(Aci, step=Fraction(str(step or STEP)))
