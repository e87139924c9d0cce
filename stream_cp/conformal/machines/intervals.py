"""Regression: a number in, a closed interval out."""

from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import partial
from math import inf, isfinite
from typing import Any

from msgspec import Struct, structs

from stream_cp.conformal import rule
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, Status, as_dict, status_at
from stream_cp.conformal.options import IntervalOptions, Share, check_each, names_of
from stream_cp.conformal.pools.adaptation import AutoRadius, Offers
from stream_cp.conformal.pools.settings import PoolSettings, auto_window
from stream_cp.conformal.scores.intervals import interval_score, quantile, rounded_inward
from stream_cp.conformal.sharpening.base import Sharpeners
from stream_cp.conformal.sharpening.intervals import IntervalSharpener
from stream_cp.conformal.values import as_limits, as_number


class PredictionInterval(Struct, frozen=True, array_like=True, gc=False):
    """The values from `lower` to `upper`, both included. An unbounded end is infinite.

    `adjusted` is the prediction as `sharpen` has corrected it, and None without that option.
    """

    # Stored state holds these by position: a new field goes last, with a default.
    lower: float
    upper: float
    confidence_level: float
    pool_size: int
    status: Status
    prediction: float
    tau: float
    group: Any = None
    _marks: tuple[int, ...] = ()  # for adaptation: the pool's label count then, from `Strata.threshold`
    _basis: Any = None  # what the score needs besides the centre, such as a scale
    _one_off: bool = False  # its threshold was not its pool's: it had a level of its own, or was carried over
    _pooled: bool = True  # its label's score will join a pool
    _own: tuple[float, float] | None = None  # for adaptation: the pool's own ends, if others were served
    adjusted: float | None = None
    _inputs: bytes | None = None  # what the sharpener learns from, with the label
    _quantiles: dict[str, float] | None = None  # those that a job's output asks for
    _offers: tuple[Offers, ...] = ()  # for adaptation: those of each tail

    @property
    def empty(self) -> bool:
        return self.lower > self.upper

    @property
    def width(self) -> float:
        return self.upper - self.lower if self.lower < self.upper else 0.0

    def to_dict(self) -> dict[str, Any]:
        """Its fields as on the regions topic, ready for JSON. An infinite end is None."""
        ends = {"lower": self.lower, "upper": self.upper}
        own = {"prediction": self.prediction, "adjusted": self.adjusted, "empty": self.empty or None}
        return as_dict(self, own) | {name: end if isfinite(end) else None for name, end in ends.items()}

    def _status_of(self, label: Any) -> Status:
        return self.status

    def __contains__(self, label: Any) -> bool:
        return self.lower <= float(label) <= self.upper

    def __repr__(self) -> str:
        ends = "empty" if self.empty else f"[{self.lower:g}, {self.upper:g}]"
        return f"<PredictionInterval {ends} at {self.confidence_level}, {self.status}>"


def quantiles_of(region: PredictionInterval) -> dict[str, float] | None:
    """Those that `IntervalMachine.predict` was asked for."""
    return region._quantiles


class IntervalMachine(ConfidenceMachine[PredictionInterval]):
    """The confidence machine for numbers. It takes the keywords of `IntervalCalibrator`."""

    option_names = names_of(IntervalOptions)

    def __init__(self, **given: Any) -> None:
        options = IntervalOptions(**given)
        check_each(options)
        self.options: IntervalOptions
        self._floor, self._ceiling = as_limits(options.clip, "clip")
        self._integer = options.integer
        if options.integer:
            self._floor, self._ceiling = rounded_inward(self._floor, self._ceiling)
            if self._floor > self._ceiling:
                raise ValueError(f"integer needs a whole number within clip, and {options.clip!r} has none")
        self._scoring = interval_score(options.score, options.side, self._floor, self._ceiling)
        super().__init__(options, PoolSettings(options, AutoRadius, tails=self._scoring.tails))
        if options.sharpen:
            window, level = auto_window(self.scores_needed), self._settings.level
            self._sharpeners = Sharpeners(partial(IntervalSharpener, window, level, self.tails, options.side))

    def read(self, prediction: Any) -> tuple[float, Any]:
        """The centre, and the basis: whatever else the score needs, such as a scale, or None."""
        return self._scoring.read(prediction)

    def read_label(self, region: PredictionInterval, label: Any) -> float:
        return self.as_label(label)

    def as_label(self, label: Any, name: str = "label") -> float:
        number = as_number(label, name)
        if self._integer and not number.is_integer():
            raise ValueError(f"{name} must be a whole number, since integer is set, not {number!r}")
        return number

    def predict(
        self,
        checked: tuple[float, Any],
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
        quantiles: Mapping[str, Fraction] | None = None,
    ) -> PredictionInterval:
        """`quantiles` are those of the predictive distribution to add, by name, if the score gives one."""
        centre, basis = checked
        own = self._strata.cached.get(group)
        if own is not None and confidence_level is None:
            size = own.pool.size
            if size < own.stands_until or own.renew_threshold():
                # The usual case: the threshold is cached, so there is no draw, adaptation or second tail.
                lower, upper = self._scoring.ends(centre, basis, own.bound, own.bound)
                if self._floor < lower and lower <= upper and upper < self._ceiling and not self._integer:
                    return PredictionInterval(
                        lower, upper, self.level.value, size, "calibrated", centre, 1.0, group, (), basis
                    )
        level, override = self.level, None
        if confidence_level is not None:
            level = rule.Level(confidence_level)
            override = self._settings.for_a_tail(level)
        tau = self.taus.draw() if self.options.smoothed else 1.0
        above, _, status, size, mark, offered = self._strata.threshold(group, None, override, tau)
        offers: tuple[Offers, ...] = (offered,) if offered else ()
        below = above
        if self.tails == 2:
            below, _, _, _, _, offered_below = self._strata.threshold(group, None, override, tau, 1)
            offers = (offered, offered_below) if offered and offered_below else ()
        lower, upper = self._scoring.ends(centre, basis, below, above)
        marks = (mark,) if offers or (self._adapts and not override) else ()
        own_ends = adjusted = inputs = None
        if self._sharpeners:
            adjusted = centre
            if marks and (sharpener := self._sharpeners.by_group.get(self._strata.pooled_as(group))):
                if sharpener.guard.active:  # it learns from predictions too
                    self._sharpeners.open(self._strata.pooled_as(group))
                own_ends = self._trim(lower, upper, centre)
                start = self._before_debt(centre, basis, group, offers) if offers else (lower, upper)
                adjusted, blend, inputs = sharpener.sharpen(centre, *start, time)
                lower, upper = blend or (lower, upper)
            adjusted = self._clipped(adjusted)
        lower, upper = self._trim(lower, upper, centre if adjusted is None else adjusted)
        one_off = override is not None
        return PredictionInterval(
            lower,
            upper,
            level.value,
            size,
            status,
            centre,
            tau,
            group,
            marks,
            basis,
            one_off,
            True,
            own_ends,
            adjusted,
            inputs,
            self._quantiles(centre, basis, group, quantiles) if quantiles else None,
            offers,
        )

    def check_has_distributions(self, asker: str) -> None:
        """Raises ValueError unless the pools give predictive distributions. `asker` is what needs them."""
        if self.tails != 2:
            raise ValueError(
                f'{asker} needs the sign of each residual: set score to "signed" or, with a scale for each'
                ' event, "signed_normalized", and leave side at "both"'
            )
        if self._sharpeners:
            raise ValueError(
                f"{asker} cannot be used with sharpen, which corrects only intervals: turn sharpen off"
            )

    def update(self, region: PredictionInterval, label: float) -> Judgement:
        if not region._pooled:
            return label in region, region.status, 0.0, None
        score = self._scoring.of(region.prediction, region._basis, label)
        if region._marks or self._strata.adapting:
            self._feed_back(region, label, score, 1)
            if self._sharpeners and region._marks:
                sharpener = self._sharpeners.open(self._strata.pooled_as(region.group))
                sharpener.learn(region.prediction, region._inputs, self._clipped(label))
        key = self._strata.add(region.group, None, score)
        return region.lower <= label <= region.upper, region.status, score, key

    def score(self, region: PredictionInterval, label: float) -> float:
        return self._scoring.of(region.prediction, region._basis, label)

    def carried_over(
        self, region: PredictionInterval, group: Hashable, *, may_join: bool
    ) -> PredictionInterval:
        pooled = may_join and self._scoring.can_score(region.prediction, region._basis)
        return structs.replace(region, group=group, _marks=(), _offers=(), _one_off=True, _pooled=pooled)

    def at_threshold(self, region: PredictionInterval, threshold: Any) -> PredictionInterval:
        below, above = threshold if self.tails == 2 else (threshold, threshold)
        ends = self._scoring.ends(region.prediction, region._basis, below, above)
        lower, upper = self._trim(*ends, region.prediction)
        status = status_at(min(below, above), region.status)
        own = (region.lower, region.upper) if region._marks else None
        return structs.replace(region, lower=lower, upper=upper, status=status, _own=own)

    def _before_debt(
        self, centre: float, basis: Any, group: Hashable, offers: tuple[Offers, ...]
    ) -> tuple[float, float]:
        """The ends before the pool's debt widens them. A blend is widened by the sharpener's own debt."""
        controllers = self._strata.serving(group, None, None)[0].controllers
        below, above = controllers[-1].best_of(offers[-1]), controllers[0].best_of(offers[0])
        return self._scoring.ends(centre, basis, below, above)

    def _quantiles(
        self, centre: float, basis: Any, group: Hashable, shares: Mapping[str, Fraction]
    ) -> dict[str, float]:
        stratum, scoring = self._strata.serving(group, None, None)[0], self._scoring
        pool = (stratum.recent or stratum.kept).pool
        at = partial(quantile, scoring, centre, basis, pool.__getitem__, pool.size, integer=self._integer)
        return {name: self._clipped(at(share)) for name, share in shares.items()}

    def _trim(self, lower: float, upper: float, centre: float) -> tuple[float, float]:
        """Applies `integer`, `clip` and `never_empty`."""
        if self._integer:
            lower, upper = rounded_inward(lower, upper)
        if self._floor < lower <= upper < self._ceiling:
            return lower, upper
        if lower == inf or upper == -inf:
            lower, upper = inf, -inf
        lower, upper = max(lower, self._floor), min(upper, self._ceiling)
        if lower > upper and self.options.never_empty:
            lower = upper = self._clipped(round(centre, 0) + 0.0 if self._integer else centre)
        return lower, upper

    def _clipped(self, number: float) -> float:
        return self._floor if number < self._floor else self._ceiling if number > self._ceiling else number

    def _score_example(self, prediction: Any, label: Any) -> float:
        return self._scoring.of(*self._scoring.read(prediction), self.as_label(label))

    def _feed_back(self, region: PredictionInterval, label: float, score: float, weight: int) -> None:
        if not self._floor <= label <= self._ceiling:  # no threshold could reach further
            label = self._clipped(label)
            score = self.score(region, label)
        lower, upper = region._own or (region.lower, region.upper)
        self._tell_pool(region, label, score, self._misses(lower, upper, label), weight)
        if self._sharpeners and region._marks and region._inputs:
            sharpener = self._sharpeners.open(self._strata.pooled_as(region.group))
            sharpener.steer(region._inputs, self._misses(region.lower, region.upper, label), weight)

    def _misses(self, lower: float, upper: float, label: float) -> tuple[bool, ...]:
        """Whether each tail missed, the upper first."""
        return (label > upper, label < lower) if self.tails == 2 else (not lower <= label <= upper,)
