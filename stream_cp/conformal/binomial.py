"""Tails of the binomial distribution, and searches along them.

scipy is slow to load, so it is imported on first use: a calibrator without `pac_risk` never waits for it.
"""

from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

# Far wider than the rounding of the incomplete beta function, relative to its value.
_CLOSE_CALL = 1e-9
# Whole-number sums over more trials than this take seconds.
_MOST_SUMMED = 20_000


def at_least(count: Any, trials: Any, chance: float) -> Any:
    """P(X >= count), for numbers or arrays (Abramowitz and Stegun, 26.5.24)."""
    from scipy.special import betainc

    return np.where(
        count <= 0, 1.0, np.where(count > trials, 0.0, betainc(count, trials - count + 1, chance))
    )


def at_most(count: Any, trials: Any, chance: float) -> Any:
    """P(X <= count). One minus the other tail would lose a small one to rounding."""
    from scipy.special import betaincc

    return np.where(
        count < 0, 0.0, np.where(count >= trials, 1.0, betaincc(count + 1, trials - count, chance))
    )


def lower_tail_within_risk(count: int, trials: int, chance: Fraction, risk: Fraction) -> bool:
    """Whether P(X <= count) <= risk.

    A close call is settled in whole numbers. With too many trials for that, the answer is False.

    >>> lower_tail_within_risk(0, 2, Fraction("0.2"), Fraction("0.64")), 0.8 * 0.8 <= 0.64
    (True, False)
    """
    tail = float(at_most(count, trials, float(chance)))
    if abs(tail - risk) > _CLOSE_CALL * risk:
        return tail < risk
    if trials > _MOST_SUMMED:
        return False
    hits, out_of = chance.as_integer_ratio()
    total, term = 0, (out_of - hits) ** trials
    for each in range(count + 1):
        total += term
        term = term * (trials - each) * hits // ((each + 1) * (out_of - hits))
    return bool(total * risk.denominator <= risk.numerator * out_of**trials)


def first(holds: Callable[[int], Any]) -> int:
    """The least whole number from 0 up for which `holds`, given that it holds from then on."""
    stop = 1
    while not holds(stop):
        stop *= 2
        if stop > 2**53:  # where floats stop counting in ones
            raise ValueError("that would take more labels than can be counted: ask for less precision")
    return bisect_left(range(stop), True, stop // 2, key=lambda number: bool(holds(number)))
