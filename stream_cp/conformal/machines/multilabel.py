"""Multi-label classification: a probability for each class in, a set that holds all the true classes out.

An event's score is that of its least probable true class: one minus that probability. So a threshold that
admits the event admits every one of them (the outer set of Cauchois, Gupta and Duchi, 2021).
"""

import reprlib
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
from msgspec import structs

from stream_cp.conformal.machines.base import Judgement
from stream_cp.conformal.machines.sets import PredictionSet, SetMachine
from stream_cp.conformal.options import MultiLabelOptions, Share, names_of
from stream_cp.conformal.rule import Level
from stream_cp.conformal.scores.sets import Probabilities
from stream_cp.conformal.values import as_probabilities, check_class, in_plain_shape

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


class MultiLabelSet(PredictionSet, frozen=True):
    """A `PredictionSet` for which `in` also takes several classes, and says whether it holds them all."""

    def __contains__(self, label: Any) -> bool:
        classes = as_classes(label) if isinstance(label, (*_COLLECTIONS, Mapping)) else [label]
        return all(PredictionSet.__contains__(self, each) for each in classes)


class MultiLabelMachine(SetMachine):
    """The confidence machine for several labels. It takes the keywords of `MultiLabelCalibrator`."""

    option_names = names_of(MultiLabelOptions)

    def __init__(self, **given: Any) -> None:
        Level(MultiLabelOptions(**given).confidence_level)  # refuses a level for each class
        super().__init__(**given)

    def read(self, prediction: Any) -> Probabilities:
        if not isinstance(in_plain_shape(prediction), (Mapping, list, tuple, np.ndarray)):
            raise ValueError(
                f"prediction must have a probability for each class, not be {reprlib.repr(prediction)}"
            )
        return as_probabilities(prediction, tuple(self.options.classes or ()))

    def read_label(self, region: PredictionSet, label: Any) -> list[Any]:
        return self._checked_classes(label, region.prediction)

    def predict(
        self,
        checked: Probabilities,
        group: Hashable = None,
        time: float | None = None,
        confidence_level: Share | None = None,
        with_p_values: bool = False,
    ) -> MultiLabelSet:
        return MultiLabelSet(*structs.astuple(super().predict(checked, group, time, confidence_level)))

    def update(self, region: PredictionSet, label: list[Any]) -> Judgement:
        score = self.score(region, label)
        if region._marks or self._strata.adapting:
            self._feed_back(region, label, score, 1)
        key = self._strata.add(region.group, None, score) if region._pooled else None
        return label in region, region.status, score, key

    def score(self, region: PredictionSet, label: list[Any]) -> float:
        return _score(region.prediction, label)

    def _feed_back(self, region: PredictionSet, label: list[Any], score: float, weight: int) -> None:
        labels, includes_unknown = region._own or (region.labels, region.includes_unknown)
        own = structs.replace(region, labels=labels, includes_unknown=includes_unknown)
        self._tell_pool(region, label, score, (label not in own,), weight)

    def _score_example(self, prediction: Any, label: Any) -> float:
        probabilities = self.read(prediction)
        return _score(probabilities, self._checked_classes(label, probabilities))

    def _checked_classes(self, label: Any, probabilities: Probabilities) -> list[Any]:
        classes = as_classes(label, tuple(self.options.classes or ()))
        for each in classes:
            self._check_label(each, probabilities, closed=False)
        return classes


def as_classes(label: Any, known: Collection[Any] = ()) -> list[Any]:
    """The true classes, from a collection of them, or from a map of each class to whether it is true.

    A list of 0s and 1s is refused, unless it can be naming classes: it has no repeat, and `known` has them.

    >>> as_classes(("cat", "dog")), as_classes({"cat": False, "dog": True}), as_classes([])
    (['cat', 'dog'], ['dog'], [])
    """
    if isinstance(label, Mapping) and all(_is_truth_value(value) for value in label.values()):
        return [name for name, value in label.items() if value]
    if not isinstance(label, _COLLECTIONS) or any(
        isinstance(each, (*_COLLECTIONS, Mapping)) for each in label
    ):
        raise ValueError(
            f'label must be a list of classes, such as ["cat", "dog"] or [], not {reprlib.repr(label)}'
        )
    classes = label.tolist() if isinstance(label, np.ndarray) else [*label]
    if all(map(_is_truth_value, classes)):
        unknown = known and {str(int(each)) for each in classes} - {*map(str, known)}
        if unknown or len({*classes}) < len(classes):
            raise ValueError(
                f"label must name the true classes, or map each to 0 or 1, not be {reprlib.repr(classes)}"
            )
    for each in classes:
        check_class(each, None)
    return classes


def _is_truth_value(value: Any) -> bool:
    return isinstance(value, (int, float, np.number, np.bool_)) and value in (0, 1)


def _score(probabilities: Probabilities, classes: list[Any]) -> float:
    return 1.0 - min((probabilities.get(each, 0.0) for each in classes), default=1.0)
