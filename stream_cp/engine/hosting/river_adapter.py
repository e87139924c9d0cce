"""Adapts a River model to the operator, whose features come from records and whose classes are text."""

from collections.abc import Callable
from typing import Any

from stream_cp.config.schema import Config
from stream_cp.conformal.values import Closed
from stream_cp.errors import UsageError
from stream_cp.kinds.base import Kind
from stream_cp.kinds.classifiers import Classifier
from stream_cp.kinds.values import as_class
from stream_cp.models import adapters
from stream_cp.models.pipelines import last_step

Encode = Callable[[dict[Any, Any]], dict[Any, Any]]


class HostedAdapter(adapters.ModelAdapter[Any]):
    """Asks and teaches a hosted model.

    `encode` turns features into the model's input. It makes a new dict each time, since a model may alter it.
    `truth_classes` are the classes that False and True stand for, if the model knows only those two.
    """

    def __init__(self, encode: Encode, options: dict[str, Any], truth_classes: tuple[str, ...] = ()) -> None:
        super().__init__(**options)
        self.encode, self.truth_classes = encode, truth_classes

    def teach(self, model: Any, x: Any, y: Any, **kwargs: Any) -> None:
        model.learn_one(self.encode(x), y)


class HostedRegressor(HostedAdapter, adapters.RegressorAdapter):
    """The adapter for a regressor."""

    def ask(self, model: Any, x: Any) -> Any:
        return super().ask(model, self.encode(x))


class HostedMulticlass(HostedAdapter, adapters.ClassifierAdapter):
    """The adapter for a multi-class classifier."""

    def ask(self, model: Any, x: Any) -> dict[Any, float]:
        return {as_class(label): p for label, p in super().ask(model, self.encode(x)).items()}


class HostedBinary(HostedAdapter, adapters.ClassifierAdapter):
    """The adapter for a binary classifier, which in River knows only False and True."""

    def ask(self, model: Any, x: Any) -> dict[Any, float]:
        answer = super().ask(model, self.encode(x))
        return Closed({name: answer.get(truth, 0.0) for truth, name in enumerate(self.truth_classes)})

    def teach(self, model: Any, x: Any, y: Any, **kwargs: Any) -> None:
        super().teach(model, x, y == self.truth_classes[1])


def adapter_for(model: Any, config: Config, kind: Kind[Any], encode: Encode) -> HostedAdapter:
    from river import base

    if not isinstance(last_step(model), base.Classifier if isinstance(kind, Classifier) else base.Regressor):
        raise UsageError(f"task is {config.task}, but model.factory returned {model}")
    if kind.defers and config.model.schedule != "frozen":
        raise UsageError(
            "a decision task hosts no model that learns: send predictions, or a trained model with"
            ' model.schedule = "frozen"'
        )
    options = {} if kind.defers else kind.options | {"false_alarm_every": config.monitor.false_alarm_every}
    if not isinstance(kind, Classifier):
        return HostedRegressor(encode, options)
    if getattr(model, "_multiclass", False):
        return HostedMulticlass(encode, options)
    if len(kind.listed_classes) == 2:
        return HostedBinary(encode, options, kind.false_and_true)
    raise UsageError(f"{model} tells two classes apart, but events.classes has {len(kind.listed_classes)}")
