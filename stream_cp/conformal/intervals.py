"""Regression: a number in, a closed interval out."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from math import inf
from typing import Any

from msgspec import Struct

from stream_cp.conformal import rule
from stream_cp.conformal.adaptation import AutoRadius
from stream_cp.conformal.calibrator import Calibrator, Status
from stream_cp.conformal.interval_scores import Function, interval_score
from stream_cp.conformal.options import FREEZE_AFTER, MAX_GROUPS, Plan
from stream_cp.conformal.values import LARGEST, LEAST, as_number, check_group


class PredictionInterval(Struct, frozen=True, array_like=True, gc=False):
    """The values from `lower` to `upper`, both included. An unbounded end is infinite."""

    # Stored state holds these by position: a new field goes last, with a default.
    lower: float
    upper: float
    confidence_level: float
    pool_size: int
    status: Status
    prediction: float
    tau: float
    group: Any = None
    _marks: tuple[int, ...] = ()
    _basis: Any = None
    _one_off: bool = False

    @property
    def empty(self) -> bool:
        return self.lower > self.upper

    @property
    def width(self) -> float:
        return self.upper - self.lower if self.lower < self.upper else 0.0

    def _status_of(self, label: Any) -> Status:
        return self.status

    def __contains__(self, label: Any) -> bool:
        return self.lower <= float(label) <= self.upper

    def __repr__(self) -> str:
        ends = "empty" if self.empty else f"[{self.lower:g}, {self.upper:g}]"
        return f"<PredictionInterval {ends} at {self.confidence_level}, {self.status}>"


class IntervalCalibrator(Calibrator[PredictionInterval]):
    """Turns any regressor's output into intervals that miss at most 1 - confidence_level of the time.

    Parameters
    ----------
    score
        "absolute" and "signed" take a number as the prediction, "normalized" takes
        `{"value": 31.0, "scale": 4.2}` and "cqr" takes `{"lower": 24.0, "upper": 38.0}`, with or without a
        "value". Or a function of the prediction and a label, which grows as the label moves away.
    side
        "upper" or "lower" gives that bound alone, and leaves the other end open.
    clip
        The least and the greatest possible label, such as `(0, None)`. A label outside them is a miss.
    never_empty
        Give the prediction itself in place of an empty interval.

    The others are those of `SetCalibrator`.

    Examples
    --------
    >>> calibrator = IntervalCalibrator(confidence_level=0.8)
    >>> calibrator.calibrate([30, 30, 30, 30], [29, 32, 35, 23])
    >>> interval = calibrator.predict(31.0)
    >>> interval.lower, interval.upper, 30 in interval
    (24.0, 38.0, True)
    """

    def __init__(
        self,
        confidence_level: float | Fraction = 0.95,
        *,
        score: str | Function = "absolute",
        side: str = "both",
        clip: Sequence[float | None] | None = None,
        never_empty: bool = False,
        smoothed: bool = False,
        seed: int = 0,
        freeze_after: int = FREEZE_AFTER,
        pac_risk: float | Fraction | None = None,
        window_size: int | None = None,
        adapt: str = "off",
        step: float | None = None,
        fallback: bool = False,
        max_groups: int = MAX_GROUPS,
    ) -> None:
        self.confidence_level = confidence_level
        self.score = score
        self.side = side
        self.clip = clip
        self.never_empty = never_empty
        self.smoothed = smoothed
        self.seed = seed
        self.freeze_after = freeze_after
        self.pac_risk = pac_risk
        self.window_size = window_size
        self.adapt = adapt
        self.step = step
        self.fallback = fallback
        self.max_groups = max_groups
        self._floor, self._ceiling = _read_clip(clip)
        self._scoring = interval_score(score, side, self._floor, self._ceiling)
        super().__init__(Plan(self, AutoRadius, tails=self._scoring.tails))

    def predict(
        self, prediction: Any, *, group: Hashable = None, confidence_level: float | Fraction | None = None
    ) -> PredictionInterval:
        """The interval from `group`'s pool. A level given here holds for this call, and is not adapted."""
        scoring = self._scoring
        centre, basis = scoring.read(prediction)
        if group is not None:
            check_group(group)
        level, one_off = self._level, None
        if confidence_level is not None:
            level = rule.Level(confidence_level)
            one_off = self._plan.for_a_tail(level)
        tau = self._taus.draw() if self.smoothed else 1.0
        above, _, status, size, mark = self._strata.threshold(group, None, one_off, tau)
        below = above if self._tails == 1 else self._strata.threshold(group, None, one_off, tau, 1)[0]
        lower, upper = scoring.ends(centre, basis, below, above)
        if not self._floor < lower <= upper < self._ceiling:
            lower, upper = self._trim(lower, upper, centre)
        marks = (mark,) if self._adapts and not one_off else ()
        return PredictionInterval(
            lower, upper, level.value, size, status, centre, tau, group, marks, basis, one_off is not None
        )

    def update(self, region: PredictionInterval, label: Any) -> bool:
        """Learn the true label of an earlier prediction, and say whether its interval covered it."""
        value = label if type(label) is float and LEAST <= label <= LARGEST else as_number(label, "label")
        score = self._scoring.of(region.prediction, region._basis, value)
        if region._marks:
            self._feed_back(region, value)
        self._strata.add(region.group, None, score)
        return region.lower <= value <= region.upper

    def _trim(self, lower: float, upper: float, centre: float) -> tuple[float, float]:
        if lower == inf or upper == -inf:
            lower, upper = inf, -inf
        lower, upper = max(lower, self._floor), min(upper, self._ceiling)
        if lower > upper and self.never_empty:
            lower = upper = self._clipped(centre)
        return lower, upper

    def _clipped(self, number: float) -> float:
        return min(max(number, self._floor), self._ceiling)

    def _score(self, region: PredictionInterval, label: Any) -> float:
        return self._scoring.of(region.prediction, region._basis, as_number(label, "label"))

    def _score_example(self, prediction: Any, label: Any) -> float:
        return self._scoring.of(*self._scoring.read(prediction), as_number(label, "label"))

    def _feed_back(self, region: PredictionInterval, label: float) -> None:
        value = self._clipped(label)  # no threshold could reach further
        over, under = value > region.upper, value < region.lower
        misses = (over, under) if self._tails == 2 else (over or under,)
        self._strata.feed_back(region.group, None, region._marks[0], misses)


def _read_clip(clip: Any) -> tuple[float, float]:
    if clip is None:
        return -inf, inf
    if not isinstance(clip, (tuple, list)) or len(clip) != 2:
        raise ValueError(f"clip must be a pair, such as (0, None), not {clip!r}")
    floor = -inf if clip[0] in (None, -inf) else as_number(clip[0], "clip's lower limit")
    ceiling = inf if clip[1] in (None, inf) else as_number(clip[1], "clip's upper limit")
    if floor >= ceiling:
        raise ValueError(f"clip's lower limit must be below its upper, not {clip!r}")
    return floor, ceiling
