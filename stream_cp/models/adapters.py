"""Adapters between a River model and a confidence machine: one for classifiers, one for regressors."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from functools import singledispatch
from math import nan
from typing import Any, ClassVar, Generic

from msgspec import structs

from stream_cp.conformal.alarms.evidence import FALSE_ALARM_EVERY
from stream_cp.conformal.alarms.monitors import Monitors
from stream_cp.conformal.machines.base import ConfidenceMachine, RegionT
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval
from stream_cp.conformal.machines.sets import PredictionSet, SetMachine
from stream_cp.conformal.scores.intervals import SCALED_SCORES
from stream_cp.conformal.values import LARGEST, check_class, check_group
from stream_cp.models.pipelines import last_step
from stream_cp.models.scaled import WithScale

# The prediction used where a regressor gives none. Every interval score can read it.
_STAND_IN = {"value": 0.0, "scale": 1.0, "lower": 0.0, "upper": 0.0}
_NEEDS_A_MAP: dict[Any, str] = {
    **{
        name: f'score "{name}" needs a scale, which a frozen model does not learn: have its predict_one'
        ' return {"value": ..., "scale": ...}, or choose a schedule that learns'
        for name in SCALED_SCORES
    },
    "cqr": (
        'score "cqr" needs two quantile models, such as LinearRegression(loss=losses.Quantile(0.05)) and'
        ' the same at 0.95: wrap both in a regressor whose predict_one returns {"lower": ..., "upper": ...},'
        " as docs/river.md shows"
    ),
}


class ModelAdapter(ABC, Generic[RegionT]):
    """Asks and teaches a model, and makes the confidence machine for each of its copies from `options`."""

    _machine_type: ClassVar[type[Any]]

    def __init__(
        self, confidence_level: Any = 0.95, *, false_alarm_every: float = FALSE_ALARM_EVERY, **options: Any
    ) -> None:
        self._options = {"confidence_level": confidence_level, **options}
        self._false_alarm_every = false_alarm_every
        self._empty: ConfidenceMachine[RegionT] = self._machine_type(**self._options)
        self.level = self._empty.level
        self.scores_needed = self._empty.scores_needed
        self.by_label = self._empty.by_label
        self.draws = self._empty.taus, self._empty.score_draws
        self.make_monitored()  # refuses a bad setting now, not when the model is first copied

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that make this adapter again."""
        return self._options | {"false_alarm_every": self._false_alarm_every}

    @property
    def template(self) -> ConfidenceMachine[RegionT]:
        """An empty machine, which answers questions about the options."""
        return self._empty

    def make_monitored(self) -> Monitors:
        """The monitors of a new confidence machine, which is their `machine`."""
        machine = self._machine_type(**self._options)
        # One stream for all: a new machine would otherwise repeat the draws of the one before it.
        machine.taus, machine.score_draws = self.draws
        machine.unnamed_labels = self._empty.unnamed_labels
        return Monitors(machine, self._false_alarm_every)

    def region(
        self, machine: ConfidenceMachine[RegionT], prediction: Any, group: Hashable = None, **request: Any
    ) -> RegionT:
        """Checks what a model has predicted, and gives that machine's region for it."""
        checked = machine.read(prediction)
        check_group(group)
        return machine.predict(checked, group, **request)

    def warn_if_never_warm(self, confidence_level: Any = None) -> None:
        self._empty.warn_if_never_warm(confidence_level)

    def for_learning(self, model: Any) -> Any:
        """The model to teach and to copy: this one, with whatever else the score needs to be learned."""
        return model

    def teach(self, model: Any, x: Any, y: Any, **kwargs: Any) -> None:
        model.learn_one(x, y, **kwargs)

    def warming_up(self, prediction: Any, **request: Any) -> RegionT:
        """The region that rules nothing out."""
        return self.region(self._empty, prediction, **request)

    @abstractmethod
    def ask(self, model: Any, x: Any) -> Any:
        """The model's prediction as `region` takes it, or None if no score can be made from it."""

    @abstractmethod
    def check_label(self, label: Any) -> None: ...


class ClassifierAdapter(ModelAdapter[PredictionSet]):
    """Turns a classifier's probabilities into sets."""

    _machine_type = SetMachine

    def ask(self, model: Any, x: Any) -> dict[Any, float]:
        return class_probabilities(last_step(model), model, x)

    def check_label(self, label: Any) -> None:
        check_hashable_class(label)


class RegressorAdapter(ModelAdapter[PredictionInterval]):
    """Turns a regressor's predictions into intervals."""

    _machine_type = IntervalMachine
    _empty: IntervalMachine

    def for_learning(self, model: Any) -> Any:
        return WithScale(model) if self._options.get("score") in SCALED_SCORES else model

    def ask(self, model: Any, x: Any) -> Any:
        prediction = model.predict_one(x)
        # A copy that has diverged must not raise: that would stop the learning that replaces it.
        if prediction is None or not (isinstance(prediction, Mapping) or abs(prediction) <= LARGEST):
            return None
        if not isinstance(prediction, Mapping) and (remedy := _NEEDS_A_MAP.get(self._options.get("score"))):
            raise ValueError(remedy)
        self._empty.read(prediction)
        return prediction

    def check_label(self, label: Any) -> None:
        self._empty.as_label(label)

    def warming_up(self, prediction: Any, **request: Any) -> PredictionInterval:
        if prediction is None:
            return structs.replace(super().warming_up(_STAND_IN, **request), prediction=nan)
        return super().warming_up(prediction, **request)


@singledispatch
def class_probabilities(classifier: Any, model: Any, x: Any) -> dict[Any, float]:
    """The probabilities that sets are made from. A type of classifier may register another way.

    `classifier` is the model itself, or the last step of a pipeline.
    """
    try:
        probabilities = model.predict_proba_one(x) or {}
    except NotImplementedError:
        label = model.predict_one(x)
        return {} if label is None else {label: 1.0}
    # A cold model may divide zero by zero, and a sum of votes may round to just above one.
    return {label: 1.0 if 1 < p < 1 + 1e-6 else p for label, p in probabilities.items() if p == p}


def check_hashable_class(label: Any) -> None:
    if not isinstance(label, Hashable):
        raise ValueError(f"label must be one class, not a {type(label).__name__}")
    check_class(label, None)
