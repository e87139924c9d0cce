"""An interval for each step ahead, around any River forecaster."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from river import base, time_series

from stream_cp import pickles
from stream_cp.conformal.calibrators.constructors import HasIntervalOptions, with_arguments_of
from stream_cp.conformal.calibrators.saving import save_with_options
from stream_cp.conformal.calibrators.sharing import Lock
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval
from stream_cp.conformal.mistakes import warn
from stream_cp.conformal.options import IntervalOptions
from stream_cp.conformal.scores.intervals import PLAIN_SCORES
from stream_cp.conformal.values import LARGEST, as_number, check_count
from stream_cp.estimators.one_stream import OneStream, WithoutGroups
from stream_cp.models.pipelines import last_step
from stream_cp.plurals import counted

MAX_HORIZON = 1_000


@dataclass(eq=False, repr=False)
class _LeadingArguments:
    """The arguments that come before the calibration options in the signature."""

    model: Any
    horizon: int = field(kw_only=True)


@dataclass(eq=False, repr=False)
class _Arguments(WithoutGroups, IntervalOptions, _LeadingArguments):
    """All the arguments of `ConformalForecaster`."""


@pickles.by_name
class ConformalForecaster(OneStream, base.Wrapper[Any], time_series.base.Forecaster, HasIntervalOptions):
    """Gives a forecaster an interval for each step ahead. Each step has its own pool.

    The errors of a time series are seldom exchangeable, so the promise is each step's long-run error rate.
    On a short series, `adapt="auto"` keeps it without waiting for evidence of drift.

    It forecasts by itself before each `learn_one`, so the pools fill whether or not you ask. Given
    features, it cannot know the future ones: then it scores only the first step, and those you ask for.

    Parameters
    ----------
    model
        A River forecaster, such as `SNARIMAX` or `HoltWinters`, or a pipeline that ends in one.
    horizon
        The most steps ahead that get an interval.

    The others are those of `IntervalCalibrator`, without `fallback` and `max_groups`.

    Examples
    --------
    >>> from river import time_series
    >>> model = ConformalForecaster(time_series.HoltWinters(alpha=1), 0.8, horizon=2)
    >>> for y in (10, 11, 13, 12, 14, 15, 13, 14):
    ...     model.learn_one(y)
    >>> [(each.lower, each.upper) for each in model.forecast(2, with_interval=True)]
    [(11.5, 16.5), (11.0, 17.0)]
    """

    model: Any
    horizon: int
    _cp_models = ("model",)
    _cp_fixed_too = ("horizon",)

    @with_arguments_of(_Arguments)
    def __init__(self) -> None:
        if not isinstance(last_step(self.model), time_series.base.Forecaster):
            raise TypeError(
                f"model must be a River forecaster, or a pipeline that ends in one, not {self.model}"
            )
        check_count(self.horizon, "horizon")
        if self.horizon > MAX_HORIZON:
            raise ValueError(f"horizon must be at most {MAX_HORIZON:,}, not {self.horizon:,}")
        if not callable(self.score) and self.score not in PLAIN_SCORES:
            raise ValueError(
                f'score {self.score!r} needs more than a forecast: use "absolute", "signed" or a function'
            )
        self._cp_lock = Lock()
        self._cp_machines = [self._cp_new_machine(IntervalMachine) for _ in range(self.horizon)]
        # The intervals that were made before each of the latest labels, newest first, and those made since.
        self._cp_earlier: deque[list[PredictionInterval | None]] = deque(maxlen=self.horizon)
        self._cp_latest: list[PredictionInterval | None] = []
        # The fewest steps that were forecast before a label with features, since the last warning of that.
        self._cp_fewest_steps = self.horizon

    def _cp_save(self) -> dict[str, Any]:
        return super()._cp_save() | {
            "steps": [*map(save_with_options, self._cp_machines)],
            "earlier": [*self._cp_earlier],
            "latest": [*self._cp_latest],
            "fewest_steps": self._cp_fewest_steps,
        }

    def _cp_restore(self, saved: dict[str, Any]) -> None:
        super()._cp_restore(saved)
        self._cp_machines = [self._cp_restored_machine(IntervalMachine, step) for step in saved["steps"]]
        self._cp_earlier = deque(saved["earlier"], maxlen=len(self._cp_machines))
        self._cp_latest, self._cp_fewest_steps = saved["latest"], saved["fewest_steps"]

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def forecast(
        self, horizon: int, xs: Sequence[Any] | None = None, with_interval: bool = False, **kwargs: Any
    ) -> list[Any]:
        """A number for each step or, `with_interval`, a `PredictionInterval` that has it as `prediction`."""
        if with_interval and horizon > self.horizon:
            raise ValueError(
                f"intervals reach {counted(self.horizon, 'step')} ahead, not {horizon}: make the"
                f" {type(self).__name__} with horizon={horizon}"
            )
        with self._cp_lock:
            forecasts: list[Any] = self.model.forecast(horizon=horizon, xs=xs, **kwargs)
            intervals = self._cp_keep(forecasts)
        if with_interval and None in intervals:
            step = intervals.index(None)
            as_number(forecasts[step], f"the model's forecast for step {step + 1}")
        if (
            with_interval
            and horizon > self._cp_fewest_steps
            and intervals[-1]
            and not intervals[-1].pool_size
        ):
            self._cp_fewest_steps = self.horizon
            warn(
                f"step {horizon} has no scores, since learn_one was given features and does not know later"
                f" ones: call forecast({horizon}, xs) before each learn_one, or leave x out if it is unused"
            )
        return intervals if with_interval else forecasts

    def learn_one(self, y: float, x: dict[Any, Any] | None = None, **kwargs: Any) -> None:
        label = self._cp_machines[0].as_label(y, "y")
        ignores_features = isinstance(last_step(self.model), time_series.HoltWinters)
        used = None if ignores_features else x
        with self._cp_lock:
            if len(self._cp_latest) < (steps := 1 if used else self.horizon):
                with suppress(IndexError):  # from HoltWinters, until it has seen a whole season
                    self._cp_keep(self.model.forecast(horizon=steps, xs=[used] if used else None))
            self.model.learn_one(y=y, x=x, **kwargs)
            if used:
                self._cp_fewest_steps = min(self._cp_fewest_steps, len(self._cp_latest) or self.horizon)
            self._cp_earlier.appendleft(self._cp_latest)
            self._cp_latest = []
            for step, intervals in enumerate(self._cp_earlier):
                if step < len(intervals) and (interval := intervals[step]) is not None:
                    self._cp_machines[step].update(interval, label)

    def _cp_keep(self, forecasts: list[Any]) -> list[PredictionInterval | None]:
        """Makes and keeps an interval for each step. One whose forecast is unchanged is not made again."""
        latest = self._cp_latest
        latest += [None] * (min(len(forecasts), self.horizon) - len(latest))
        for step, (machine, forecast) in enumerate(zip(self._cp_machines, forecasts, strict=False)):
            if forecast is None or not abs(forecast) <= LARGEST:  # a model that has diverged must still learn
                latest[step] = None
            elif (interval := latest[step]) is None or interval.prediction != forecast:
                latest[step] = machine.predict(machine.read(forecast))
        return latest[: len(forecasts)]

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"model": time_series.HoltWinters(0.3, 0.1), "horizon": 3}
        yield {"model": time_series.SNARIMAX(p=2, d=1, q=1), "horizon": 2}
