"""Anomaly detection: a detector's score in, a p-value and a flag out (Laxhammar and Falkman, 2010).

The score is its own nonconformity score, so an event needs no label. To the layers above, the score is also
the event's label, and a flag is a miss.
"""

from collections.abc import Hashable
from typing import Any

from msgspec import Struct, structs

from stream_cp.conformal import rule
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, Status, as_dict, status_at
from stream_cp.conformal.options import AnomalyOptions, Share, check_each, names_of
from stream_cp.conformal.pools.adaptation import AutoRadius, Offers
from stream_cp.conformal.pools.settings import PoolSettings
from stream_cp.conformal.values import as_number


class AnomalyResult(Struct, frozen=True, array_like=True, gc=False):
    """How unusual a score is. `prediction` is that score.

    `p_value` is the share of the pool, with this score added, that is at least as high. The event is
    `anomalous` if that is at most 1 - confidence_level, except that `adapt` moves the threshold. A result is
    true if it is anomalous.
    """

    p_value: float
    anomalous: bool
    confidence_level: float
    pool_size: int
    status: Status
    prediction: float
    tau: float
    group: Any = None
    _marks: tuple[int, ...] = ()  # for adaptation: the pool's label count then, from `Strata.threshold`
    _one_off: bool = False  # its threshold was not its pool's: it had a level of its own, or was carried over
    _pooled: bool = True  # its score will join a pool
    _own: bool | None = None  # for adaptation: the pool's own flag, if another was served
    _offers: tuple[Offers, ...] = ()  # for adaptation: the pool's

    def to_dict(self) -> dict[str, Any]:
        """Its fields as on the regions topic, ready for JSON."""
        return as_dict(
            self, {"prediction": self.prediction, "p_value": self.p_value, "anomalous": self.anomalous}
        )

    def _status_of(self, label: Any) -> Status:
        return self.status

    def __bool__(self) -> bool:
        return self.anomalous

    def __contains__(self, label: Any) -> bool:
        return not self.anomalous

    def __repr__(self) -> str:
        flag = "anomalous" if self.anomalous else "normal"
        return f"<AnomalyResult {flag}, p_value={self.p_value:.3g} at {self.confidence_level}, {self.status}>"


class AnomalyMachine(ConfidenceMachine[AnomalyResult]):
    """The confidence machine for anomaly scores. It takes the keywords of `AnomalyCalibrator`."""

    option_names = names_of(AnomalyOptions)

    def __init__(self, **given: Any) -> None:
        options = AnomalyOptions(**given)
        check_each(options)
        # This controller keeps the threshold finite, so that an extreme score is always flagged.
        super().__init__(options, PoolSettings(options, AutoRadius))

    def read(self, prediction: Any) -> float:
        return as_number(prediction, "an anomaly score")

    def read_label(self, region: AnomalyResult, label: Any) -> float:
        return region.prediction

    def predict(
        self,
        checked: float,
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
    ) -> AnomalyResult:
        level = self.level
        own = self._strata.cached.get(group)
        if own is not None and confidence_level is None and (size := own.pool.size) >= level.scores_needed:
            # The usual case: a warm pool, with no draw or adaptation. This is rule.py at tau = 1.
            out_of = size + 1
            rank = out_of - own.pool.count_below(checked)
            flag = rank * level.out_of <= level.misses * out_of
            return AnomalyResult(rank / out_of, flag, level.value, size, "calibrated", checked, 1.0, group)
        override = None
        if confidence_level is not None:
            level = rule.Level(confidence_level)
            override = self._settings.for_a_tail(level)
        tau = self.taus.draw() if self.options.smoothed else 1.0
        bound, admitted, status, size, mark, offered = self._strata.threshold(group, None, override, tau)
        p_value = rule.p_value(
            self._strata.serving(group, None, override)[0].reads(0, override), checked, tau
        )
        flag = checked > bound or (checked == bound and not admitted)
        marks = (mark,) if offered or (self._adapts and not override) else ()
        one_off, offers = override is not None, (offered,) if offered else ()
        return AnomalyResult(
            p_value, flag, level.value, size, status, checked, tau, group, marks, one_off, True, None, offers
        )

    def update(self, region: AnomalyResult, label: Any = None) -> Judgement:
        if region._marks or self._strata.adapting:
            self._feed_back(region, label, region.prediction, 1)
        key = self._strata.add(region.group, None, region.prediction) if region._pooled else None
        return not region.anomalous, region.status, region.prediction, key

    def score(self, region: AnomalyResult, label: Any) -> float:
        return region.prediction

    def carried_over(self, region: AnomalyResult, group: Hashable, *, may_join: bool) -> AnomalyResult:
        return structs.replace(region, group=group, _marks=(), _offers=(), _one_off=True, _pooled=may_join)

    def at_threshold(self, region: AnomalyResult, threshold: float) -> AnomalyResult:
        flag, status = region.prediction > threshold, status_at(threshold, region.status)
        return structs.replace(region, anomalous=flag, status=status, _own=region.anomalous)

    def _feed_back(self, region: AnomalyResult, label: Any, score: float, weight: int) -> None:
        flagged = region.anomalous if region._own is None else region._own
        self._tell_pool(region, label, score, (flagged,), weight)

    def _score_example(self, prediction: Any, label: Any) -> float:
        return self.read(prediction)
