"""Tail bounds on a count of errors, confidence bounds on the true error rate, and sample sizes.

`errors` is a count among `labels` independent examples, the target is 1 - `confidence_level`, and `risk` is
the chance that a statement is wrong. Each function says which kind it is:

- exact: the binomial distribution itself;
- finite-sample: true for any number of labels, but conservative;
- asymptotic: true only in the limit, and so no guarantee.
"""

from fractions import Fraction
from math import ceil, e, exp, log
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainccinv, betaincinv, ndtri

from stream_cp.conformal.binomial import at_least, at_most
from stream_cp.conformal.rule import Level
from stream_cp.conformal.values import as_counts, as_share, check_choice, check_part

__all__ = [
    "binomial_band",
    "binomial_tail",
    "central_limit_band",
    "chernoff_tail",
    "compression_bound",
    "hoeffding_tail",
    "holdout_bound",
    "iterated_logarithm_band",
    "occam_labels",
    "uniform_convergence_labels",
]

_Side = Literal["upper", "lower"]


def binomial_tail(errors: int, labels: int, confidence_level: float, *, side: _Side = "upper") -> float:
    """Exact. The chance of so many errors or more (for "lower", or fewer) when the true error is the target.

    >>> round(binomial_tail(116, 2000, 0.95), 3)
    0.058
    """
    _check_sample(errors, labels, side)
    tail = at_least if side == "upper" else at_most
    return float(tail(errors, labels, Level(confidence_level).error_rate))


def hoeffding_tail(errors: int, labels: int, confidence_level: float, *, side: _Side = "upper") -> float:
    """Finite-sample. No less than `binomial_tail` (Hoeffding, 1963, theorem 1)."""
    return exp(-2 * _excess(errors, labels, confidence_level, side) ** 2 / (labels or 1))


def chernoff_tail(errors: int, labels: int, confidence_level: float, *, side: _Side = "upper") -> float:
    """Finite-sample. No less than `binomial_tail`, and nearer to it than Hoeffding's for a small target.

    With d the excess as a share of the mean, it is exp(-mean d² / 2) below and exp(-mean d² / (2 + d)) above.
    The familiar exp(-mean d² / 3) of Angluin and Valiant (1979) is looser up to d = 1, and unproven beyond.
    """
    excess = _excess(errors, labels, confidence_level, side)
    mean = labels * Level(confidence_level).error_rate
    return exp(-(excess**2) / (2 * mean + excess * (side == "upper"))) if excess else 1.0


def binomial_band(labels: ArrayLike, confidence_level: float, risk: float) -> tuple[Any, Any]:
    """Exact. The fewest and the most errors to expect: beyond each lies at most half of the risk.

    `labels` may be an array. The band holds for each count on its own, not for all of them at once.

    >>> [end.tolist() for end in binomial_band([100, 2000], 0.95, 0.05)]
    [[1, 81], [10, 120]]
    """
    counts, target = as_counts(labels, "labels"), Level(confidence_level).error_rate
    half = float(as_share(risk, "risk")) / 2
    return (
        _least(lambda errors: at_most(errors, counts, target) > half, counts),
        _least(lambda errors: at_least(errors + 1, counts, target) <= half, counts),
    )


def central_limit_band(labels: ArrayLike, confidence_level: float, risk: float) -> tuple[Any, Any]:
    """Asymptotic. The normal approximation of `binomial_band` (de Moivre and Laplace)."""
    deviations = -ndtri(float(as_share(risk, "risk")) / 2)
    return _around_the_mean(as_counts(labels, "labels"), confidence_level, deviations)


def iterated_logarithm_band(labels: ArrayLike, confidence_level: float) -> tuple[Any, Any]:
    """Asymptotic. The edge that an endless run keeps coming back to (Khinchin, 1924).

    Any wider multiple of it is crossed only finitely often. It has no width below three labels.
    """
    counts = as_counts(labels, "labels")
    return _around_the_mean(counts, confidence_level, np.sqrt(2 * np.log(np.log(np.maximum(counts, e)))))


def holdout_bound(errors: int, labels: int, risk: float, *, side: _Side = "upper") -> float:
    """Exact. The highest (or lowest) true error that fits a test on fresh labels (Clopper and Pearson, 1934).

    >>> round(holdout_bound(186, 4649, 0.01), 4)
    0.0472
    """
    _check_sample(errors, labels, side)
    chance = float(as_share(risk, "risk"))
    if side == "upper":
        return float(betainccinv(errors + 1, labels - errors, chance)) if errors < labels else 1.0
    return float(betaincinv(errors, labels - errors + 1, chance)) if errors else 0.0


def compression_bound(kept: int, labels: int, risk: float) -> float:
    """Finite-sample. The highest true error of a model that `kept` of its training examples determine.

    The model must get every training example right, as a hard-margin SVM does (Littlestone and Warmuth,
    1986). A result of 1 says nothing.

    >>> round(compression_bound(274, 7291, 0.01), 2)
    0.17
    """
    check_part(kept, "kept", labels, "labels")
    chance = float(as_share(risk, "risk"))
    if kept == labels:
        return 1.0
    subsets = kept * log(e * labels / kept) if kept else 0.0
    return min((subsets + log(labels) - log(chance)) / (labels - kept), 1.0)


def occam_labels(hypotheses: int, confidence_level: float, risk: float) -> int:
    """Finite-sample. After so many labels, any of the hypotheses that fits them all is within the target.

    Models that take s bits to write down are 2**s hypotheses (Blumer, Ehrenfeucht, Haussler and Warmuth,
    Occam's Razor, 1987).

    >>> occam_labels(2**100, 0.95, 0.05)
    1447
    """
    return ceil(_log_odds(hypotheses, risk) / Level(confidence_level).error_rate)


def uniform_convergence_labels(hypotheses: int, tolerance: float, risk: float) -> int:
    """Finite-sample. After so many labels, every hypothesis's error rate is within `tolerance` of the truth.

    This is Hoeffding's inequality, on both sides of each.
    """
    spread = 2 * Fraction(as_share(tolerance, "tolerance")) ** 2  # a float would underflow
    return ceil(Fraction(_log_odds(hypotheses, risk) + log(2)) / spread)


def _check_sample(errors: int, labels: int, side: str) -> None:
    check_part(errors, "errors", labels, "labels")
    check_choice(side, "side", ("upper", "lower"))


def _excess(errors: int, labels: int, confidence_level: float, side: str) -> float:
    """How far the count lies from its mean towards that side."""
    _check_sample(errors, labels, side)
    excess = errors - labels * Level(confidence_level).error_rate
    return max(excess if side == "upper" else -excess, 0.0)


def _least(holds: Any, labels: Any) -> Any:
    """For each number of labels, the least count of errors that `holds` for. One bisection serves all."""
    low, high = np.zeros_like(labels), labels
    while np.any(low < high):
        middle = (low + high) // 2
        enough = holds(middle)
        low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
    return low[()]


def _around_the_mean(labels: Any, confidence_level: float, deviations: Any) -> tuple[Any, Any]:
    level = Level(confidence_level)
    mean = labels * level.error_rate
    reach = deviations * np.sqrt(mean * level.value)
    return np.maximum(mean - reach, 0), np.minimum(mean + reach, labels)


def _log_odds(hypotheses: int, risk: float) -> float:
    """The union bound: ln(hypotheses / risk), for a count that may be too large for a float."""
    if not isinstance(hypotheses, int | np.integer) or isinstance(hypotheses, bool) or hypotheses < 1:
        raise ValueError(f"hypotheses must be a whole number from 1 up, not {hypotheses!r}")
    return log(hypotheses) - log(as_share(risk, "risk"))
