"""Predictive distributions, from a pool of signed residuals.

This is the split conformal predictive system of Vovk, Nouretdinov, Manokhin and Gammerman (Cross-Conformal
Predictive Distributions, 2018). With n scores in the pool, a value whose score is a has

    CDF = (#{scores < a} + tau * (#{scores = a} + 1)) / (n + 1)
"""

from collections.abc import Hashable
from fractions import Fraction
from math import isinf
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from stream_cp import pickles
from stream_cp.conformal import rule
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval
from stream_cp.conformal.scores.intervals import INTERVAL_SCORES, IntervalScore, quantile
from stream_cp.conformal.storage import Key
from stream_cp.conformal.values import as_number, as_share
from stream_cp.plurals import counted


class PredictiveDistribution(PredictionInterval, frozen=True, eq=False, kw_only=True):
    """A label's predictive distribution, which later updates do not change. It is also an interval."""

    _scores: NDArray[np.float64]
    _score: str
    _limits: tuple[float, float]
    _integer: bool = False

    @property
    def _scoring(self) -> IntervalScore:
        return INTERVAL_SCORES[self._score]()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.make_by_keywords, ("PredictiveDistribution", structs.asdict(self))

    def cdf(self, y: Any) -> float:
        """The chance that the label is at most `y`. With `smoothed`, this is uniform at the true label."""
        value = y if isinstance(y, float) and isinf(y) else as_number(y, "y")
        floor, ceiling = self._limits
        if not floor <= value < ceiling or isinf(value):
            return float(value >= ceiling)
        score, scores = self._scoring.of(self.prediction, self._basis, value), self._scores
        below, up_to = int(scores.searchsorted(score, "left")), int(scores.searchsorted(score, "right"))
        numerator, denominator = rule.ratio(below, up_to - below, len(scores), self.tau)
        return numerator / denominator

    def quantile(self, q: float | Fraction) -> float:
        """The value that the label is below with chance `q`, rounded away from the median.

        From 0.5 up it is an upper bound, and below 0.5 a lower one. Too small a pool makes it infinite.
        """
        scores, share = self._scores, as_share(q, "q")
        value = quantile(
            self._scoring,
            self.prediction,
            self._basis,
            scores.item,
            len(scores),
            share,
            integer=self._integer,
        )
        return min(max(value, self._limits[0]), self._limits[1])

    def __repr__(self) -> str:
        scores = counted(self.pool_size, "score")
        return f"<PredictiveDistribution with median {self.quantile(0.5):g}, from {scores}>"


class Distributions:
    """Makes one machine's distributions. They share one sorted copy of a pool until its next label."""

    def __init__(self) -> None:
        self._copies: dict[Key, tuple[int, NDArray[np.float64]]] = {}

    def predict(self, machine: IntervalMachine, checked: Any, group: Hashable) -> PredictiveDistribution:
        interval, (stratum, _) = machine.predict(checked, group), machine._strata.serving(group, None, None)
        if (copy := self._copies.get(stratum.key)) is None or copy[0] != stratum.seen:
            copy = self._copies[stratum.key] = stratum.seen, (stratum.recent or stratum.kept).pool.to_array()
        limits = machine._floor, machine._ceiling
        return PredictiveDistribution(
            *structs.astuple(interval),
            _scores=copy[1],
            _score=str(machine.options.score),
            _limits=limits,
            _integer=machine._integer,
        )
