"""The nonconformity scores for regression, and the interval of labels that score within a threshold.

A prediction is read into a centre and a basis: whatever else the score needs, as plain data. A
`direction` is +1 towards the upper end and -1 towards the lower.
"""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from fractions import Fraction
from math import floor, inf, isinf, nextafter
from typing import Any

from stream_cp.conformal.scores.floats import last_where, reach
from stream_cp.conformal.values import LARGEST, LEAST, as_number, as_score, check_choice, in_plain_shape

Function = Callable[[Any, float], float]

_DOWN = -inf


class IntervalScore(ABC):
    """A nonconformity score for numbers. With two `tails`, both low and high scores are nonconforming."""

    tails = 1

    @abstractmethod
    def read(self, prediction: Any) -> tuple[float, Any]:
        """Checks a raw prediction, and gives its centre and basis."""

    @abstractmethod
    def of(self, centre: float, basis: Any, label: float) -> float:
        """The score of that label."""

    @abstractmethod
    def ends(self, centre: float, basis: Any, below: float, above: float) -> tuple[float, float]:
        """The interval within a threshold for each end. They differ only for a score with two tails."""

    @abstractmethod
    def can_score(self, centre: float, basis: Any) -> bool:
        """Whether this centre and basis, which another score may have read, are what this one would have."""


class TwoSided(IntervalScore):
    """A score that is the larger of two excesses, one in each direction."""

    @abstractmethod
    def excess(self, centre: float, basis: Any, label: float, direction: int) -> float:
        """How far the label lies beyond the prediction in that direction. Negative on the other side."""

    @abstractmethod
    def end(self, centre: float, basis: Any, bound: float, direction: int) -> float:
        """The furthest label in that direction whose excess is at most `bound`."""

    def of(self, centre: float, basis: Any, label: float) -> float:
        return max(self.excess(centre, basis, label, 1), self.excess(centre, basis, label, -1))

    def ends(self, centre: float, basis: Any, below: float, above: float) -> tuple[float, float]:
        return self.end(centre, basis, below, -1), self.end(centre, basis, above, 1)


class Absolute(TwoSided):
    """The distance from the prediction (Papadopoulos, Proedrou, Vovk and Gammerman, 2002)."""

    def read(self, prediction: Any) -> tuple[float, Any]:
        if type(prediction) is float and LEAST <= prediction <= LARGEST:
            return prediction, None
        if isinstance(prediction := in_plain_shape(prediction), Mapping):
            return _field(prediction, "value"), None
        return as_number(prediction, "prediction"), None

    def of(self, centre: float, basis: Any, label: float) -> float:
        return abs(label - centre)

    def can_score(self, centre: float, basis: Any) -> bool:
        return not (isinstance(basis, list) and centre == sum(basis) / 2)  # `Cqr` may have made the centre up

    def excess(self, centre: float, basis: Any, label: float, direction: int) -> float:
        return direction * (label - centre)

    def end(self, centre: float, basis: Any, bound: float, direction: int) -> float:
        return direction * reach(direction * centre, bound) + 0.0  # adding zero turns -0.0 into 0.0

    def ends(self, centre: float, basis: Any, below: float, above: float) -> tuple[float, float]:
        # Mostly the plain sum is the end, or one float too far: the next float out tells. So no search.
        lower, upper = centre - above, centre + above
        if centre - lower > above:
            lower = nextafter(lower, inf)
        elif not centre - nextafter(lower, _DOWN) > above:
            lower = -reach(-centre, above)
        if upper - centre > above:
            upper = nextafter(upper, _DOWN)
        elif not nextafter(upper, inf) - centre > above:
            upper = reach(centre, above)
        return lower or 0.0, upper  # not -0.0


class Signed(Absolute):
    """The residual, with half of the misses allowed in each tail (Linusson, Johansson and Löfström, 2014)."""

    tails = 2

    def of(self, centre: float, basis: Any, label: float) -> float:
        return label - centre

    ends = TwoSided.ends


class Normalized(TwoSided):
    """The distance in units of the prediction's own scale (Papadopoulos, Gammerman and Vovk, 2008)."""

    def read(self, prediction: Any) -> tuple[float, Any]:
        centre, scale = _field(prediction, "value"), _field(prediction, "scale")
        if scale <= 0:
            raise ValueError(f"prediction's scale must be above 0, not {scale:g}")
        return centre, scale

    def can_score(self, centre: float, basis: Any) -> bool:
        return isinstance(basis, float)

    def excess(self, centre: float, basis: Any, label: float, direction: int) -> float:
        ratio: float = direction * (label - centre) / basis
        return min(max(ratio, LEAST), LARGEST)

    def end(self, centre: float, basis: Any, bound: float, direction: int) -> float:
        if isinf(bound):
            return direction * bound

        def inside(label: float) -> bool:
            return self.excess(centre, basis, label, direction) <= bound

        guess = centre + direction * bound * basis
        if inside(guess):
            return last_where(inside, guess, direction * inf)
        return nextafter(
            last_where(lambda label: not inside(label), guess, -direction * inf), -direction * inf
        )


class SignedNormalized(Normalized):
    """The residual in units of the prediction's own scale, with half of the misses allowed in each tail."""

    tails = 2

    def of(self, centre: float, basis: Any, label: float) -> float:
        return self.excess(centre, basis, label, 1)


class Cqr(TwoSided):
    """The distance outside two predicted quantiles, negative between (Romano, Patterson and Candès, 2019)."""

    def read(self, prediction: Any) -> tuple[float, Any]:
        lower, upper = _field(prediction, "lower"), _field(prediction, "upper")
        return _field(prediction, "value") if "value" in prediction else (lower + upper) / 2, [lower, upper]

    def can_score(self, centre: float, basis: Any) -> bool:
        return isinstance(basis, list)

    def excess(self, centre: float, basis: Any, label: float, direction: int) -> float:
        quantile: float = basis[direction > 0]
        return direction * (label - quantile)

    def end(self, centre: float, basis: Any, bound: float, direction: int) -> float:
        return direction * reach(direction * basis[direction > 0], bound) + 0.0


class OneSided(IntervalScore):
    """Counts the excess in one direction only, so that all of the misses are spent there."""

    def __init__(self, score: TwoSided, direction: int) -> None:
        self._score, self._direction = score, direction

    def read(self, prediction: Any) -> tuple[float, Any]:
        return self._score.read(prediction)

    def can_score(self, centre: float, basis: Any) -> bool:
        return self._score.can_score(centre, basis)

    def of(self, centre: float, basis: Any, label: float) -> float:
        return self._score.excess(centre, basis, label, self._direction)

    def ends(self, centre: float, basis: Any, below: float, above: float) -> tuple[float, float]:
        end = self._score.end(centre, basis, above, self._direction)
        return (-inf, end) if self._direction > 0 else (end, inf)


class Custom(IntervalScore):
    """A user's function, which must not fall as the label moves away from the prediction, or be monotone.

    The ends are found by search. A number on which the function fails can be no label, so it is outside.
    """

    _STRIDE = 2**48  # floats: a few per cent of the start

    def __init__(self, function: Function, floor: float, ceiling: float) -> None:
        self._function = function
        self._floor, self._ceiling = max(floor, LEAST), min(ceiling, LARGEST)

    def read(self, prediction: Any) -> tuple[float, Any]:
        if isinstance(prediction := in_plain_shape(prediction), Mapping):
            centre, basis = _field(prediction, "value"), {key: _field(prediction, key) for key in prediction}
        else:
            centre, basis = as_number(prediction, "prediction"), None
        self.of(centre, basis, self._start(centre))  # a broken function must not pass for an empty interval
        return centre, basis

    def of(self, centre: float, basis: Any, label: float) -> float:
        return as_score(self._function(centre if basis is None else dict(basis), label))

    def ends(self, centre: float, basis: Any, below: float, above: float) -> tuple[float, float]:
        if isinf(above):
            return -above, above

        def inside(label: float) -> bool:
            try:
                return self.of(centre, basis, label) <= above
            except (ArithmeticError, ValueError):
                return False

        start = next(filter(inside, (self._start(centre), self._floor, self._ceiling)), None)
        if start is None:
            return inf, -inf
        lower = last_where(inside, start, self._floor, self._STRIDE)
        upper = last_where(inside, start, self._ceiling, self._STRIDE)
        return -inf if lower == LEAST else lower, inf if upper == LARGEST else upper

    def can_score(self, centre: float, basis: Any) -> bool:
        if basis is not None and not isinstance(basis, dict):
            return False
        try:
            self.of(centre, basis, self._start(centre))
        except Exception:  # the function needs a field that the other score did not keep
            return False
        return True

    def _start(self, centre: float) -> float:
        return min(max(centre, self._floor), self._ceiling)


INTERVAL_SCORES: dict[str, Callable[[], TwoSided]] = {
    "absolute": Absolute,
    "signed": Signed,
    "normalized": Normalized,
    "signed_normalized": SignedNormalized,
    "cqr": Cqr,
}
# The scores whose prediction is one number, and those whose prediction has a scale too.
PLAIN_SCORES, SCALED_SCORES = ("absolute", "signed"), ("normalized", "signed_normalized")


def interval_score(score: str | Function, side: str, floor: float, ceiling: float) -> IntervalScore:
    if callable(score):
        if side != "both":
            raise ValueError(
                "side cannot be used with a score function: write a function that grows in one direction only"
            )
        return Custom(score, floor, ceiling)
    check_choice(score, "score", INTERVAL_SCORES)
    chosen = INTERVAL_SCORES[score]()
    return chosen if side == "both" else OneSided(chosen, 1 if side == "upper" else -1)


def count_tails(score: str | None, side: str) -> int:
    """How many tails share the misses under a score of that name. Any name not listed here has one."""
    return interval_score(score, side, -inf, inf).tails if score in INTERVAL_SCORES else 1


def quantile(
    scoring: IntervalScore,
    centre: float,
    basis: Any,
    score_at: Callable[[int], float],
    size: int,
    share: Fraction,
    *,
    integer: bool,
) -> float:
    """A quantile of the label, given a pool of signed scores by rank. It is an end of a one-sided interval.

    That is the lower end below a share of one half, and otherwise the upper. With `integer` it is rounded
    inward, but not past the median, so that quantiles never cross.
    """
    is_upper = 2 * share.numerator >= share.denominator
    outside = share.denominator - share.numerator if is_upper else share.numerator
    if not (rank := (size + 1) * outside // share.denominator):  # counted from the outside
        return inf if is_upper else -inf
    bound = score_at(size - rank) if is_upper else -score_at(rank - 1)
    ends = scoring.ends(centre, basis, bound, bound)
    if not integer:
        return ends[is_upper]
    lower, upper = rounded_inward(*ends)
    if is_upper:
        return upper
    return min(lower, quantile(scoring, centre, basis, score_at, size, Fraction(1, 2), integer=True))


def rounded_inward(lower: float, upper: float) -> tuple[float, float]:
    """The least and the greatest whole number from `lower` to `upper`. They cross if there is none."""
    return lower if isinf(lower) else float(-floor(-lower)), upper if isinf(upper) else float(floor(upper))


def _field(prediction: Any, key: str) -> float:
    if type(prediction) is not dict:
        prediction = in_plain_shape(prediction)
    if not isinstance(prediction, Mapping) or key not in prediction:
        raise ValueError(
            f"this score needs a prediction with the key {key!r}, not {reprlib.repr(prediction)}"
        )
    return as_number(prediction[key], f"prediction's {key}")
