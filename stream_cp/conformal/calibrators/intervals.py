"""`IntervalCalibrator`: prediction intervals for a user's own forecasts."""

from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from stream_cp import pickles
from stream_cp.conformal.arrays import calls
from stream_cp.conformal.arrays.intervals import PredictionIntervals
from stream_cp.conformal.calibrators.base import OneLabelCalibrator
from stream_cp.conformal.calibrators.constructors import HasIntervalOptions, with_arguments_of
from stream_cp.conformal.calibrators.distributions import Distributions, PredictiveDistribution
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval
from stream_cp.conformal.options import IntervalOptions
from stream_cp.conformal.values import LARGEST, LEAST, as_seconds, check_group

pickles.by_name(PredictionInterval)


@pickles.by_name
class IntervalCalibrator(HasIntervalOptions, OneLabelCalibrator[PredictionInterval]):
    """Turns any regressor's output into intervals that miss at most 1 - confidence_level of the time.

    Parameters
    ----------
    score
        "absolute" and "signed" take a number as the prediction. "normalized" and "signed_normalized" take
        `{"value": 31.0, "scale": 4.2}`. "cqr" takes `{"lower": 24.0, "upper": 38.0}`, with or without a
        "value". Or a function of the prediction and a label, which grows as the label moves away.
    side
        "upper" or "lower" gives that bound alone, and leaves the other end open.
    clip
        The least and the greatest possible label, such as `(0, None)`. A label outside them is a miss.
    integer
        Labels are whole numbers, and any other is refused. Ends and quantiles are rounded inward.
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

    _cp_machine_type, _cp_options_type = IntervalMachine, IntervalOptions
    _cp_regions_type = PredictionIntervals
    _cp_machine: IntervalMachine
    _cp_distributions: Distributions | None = None

    @with_arguments_of(IntervalOptions)
    def __init__(self) -> None:
        self._cp_start()

    def predict(
        self,
        prediction: Any,
        *,
        group: Hashable = None,
        time: Any = None,
        confidence_level: float | Fraction | None = None,
    ) -> PredictionInterval:
        """The prediction interval, from `group`'s pool.

        A `confidence_level` given here is for this call only, and `adapt` does not apply to it.
        `time` is the event's, as a datetime or seconds since 1970. `sharpen` uses it to learn daily cycles.
        """
        machine = self._cp_machine
        checked = machine._scoring.read(prediction)  # `machine.read`, inlined for speed
        if group is not None:
            check_group(group)
        if confidence_level is not None:
            machine.warn_if_never_warm(confidence_level)
        seconds = None if time is None else as_seconds(time)
        try:
            self._cp_lock.acquire()
            return machine.predict(checked, group, seconds, confidence_level)
        finally:
            self._cp_lock.release()

    def predict_distribution(self, prediction: Any, *, group: Hashable = None) -> PredictiveDistribution:
        """The label's distribution, with `cdf` and `quantile`. `update` takes it, as it does an interval.

        It needs the score "signed" or "signed_normalized". The first call after each update copies the pool.
        """
        machine = self._cp_machine
        machine.check_has_distributions("predict_distribution")
        if machine.options.score == "signed" and isinstance(prediction, Mapping) and "scale" in prediction:
            raise ValueError('score "signed" makes no use of a scale: set score="signed_normalized"')
        checked = machine.read(prediction)
        check_group(group)
        with self._cp_lock:
            self._cp_distributions = self._cp_distributions or Distributions()
            return self._cp_distributions.predict(machine, checked, group)

    def predict_many(
        self,
        predictions: Iterable[Any],
        groups: Iterable[Hashable] | None = None,
        *,
        times: Iterable[Any] | None = None,
    ) -> PredictionIntervals:
        """Like `predict` for each row in turn. A frame has a column for each key of a prediction."""
        with self._cp_lock:
            return calls.predict_many(PredictionIntervals, self._cp_machine, predictions, groups, times)

    def update(self, region: PredictionInterval, label: Any) -> bool:
        """Learn the true label of an earlier prediction, and say whether its interval covered it."""
        machine = self._cp_machine
        is_plain = type(label) is float and LEAST <= label <= LARGEST and not machine._integer
        value = label if is_plain else machine.as_label(label)
        try:
            self._cp_lock.acquire()
            covered = machine.update(region, value)[0]
            self._cp_repeats.note(region)  # only now, since an update that failed may be tried again
        finally:
            self._cp_lock.release()
        return covered
