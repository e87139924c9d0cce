"""What the kinds share whose predictions are a classifier's. In records, classes are text."""

import reprlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from operator import contains
from typing import Annotated, Any, ClassVar
from zlib import crc32

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.dense import FEWEST_CLASSES, Dense
from stream_cp.conformal.machines.base import RegionT
from stream_cp.conformal.values import Closed, as_probabilities, check_class, in_plain_shape
from stream_cp.kinds.base import Kind
from stream_cp.kinds.values import as_class, from_response, from_text

MAX_CLASSES = 10_000

_BINARY = ("0", "1")
_TRUTH_AS_BINARY = {"false": "0", "true": "1"}
_OTHER_SPELLING = _TRUTH_AS_BINARY | {number: truth for truth, number in _TRUTH_AS_BINARY.items()}
_Probability = Annotated[float, Meta(ge=0, le=1)]


class Classifier(Kind[RegionT]):
    """A prediction is a map of probabilities, a list of them, or one number for the second of two classes.

    A map leaves room for classes that it does not mention. A list or a number does not, and is read as
    `Closed`.
    """

    predicts_classes = label_is_a_class = True
    json_prediction_type = dict[str, _Probability] | list[_Probability] | _Probability
    usual_prediction_type: ClassVar[Any] = json_prediction_type
    usual_label_type: ClassVar[Any] = str | int | bool

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._classes = tuple(map(as_class, settings["events.classes"]))
        super().__init__(settings)
        # The classes of a prediction that is a list or a number.
        self.listed_classes = self._classes or _BINARY
        # What a binary model's False and True stand for: by name if the names tell, and otherwise by
        # position.
        by_truth = {_TRUTH_AS_BINARY.get(name, name): name for name in self.listed_classes}
        self.false_and_true = (
            (by_truth["0"], by_truth["1"]) if by_truth.keys() == {*_BINARY} else self.listed_classes
        )
        # The classes seen so far, as `as_class` spells them. Most records name no others.
        self._known: set[str] = set()
        # Whether a set takes only one comparison of all classes. Other scores go through them one by one.
        self._only_compares = self.options.get("score", "lac") == "lac" and not self.template.is_sharpened
        self.read_json_prediction = self._read_checked_probabilities

    def read_prediction(self, value: Any) -> dict[str, float]:
        value = in_plain_shape(from_response(value))
        if not isinstance(value, dict):
            if isinstance(value, list) or len(self.listed_classes) == 1:
                value = [*map(from_text, value if isinstance(value, list) else [value])]
            return Closed(as_probabilities(value, self.listed_classes))
        if not 0 < len(value) <= MAX_CLASSES:
            raise ValueError(f"prediction must name 1 to {MAX_CLASSES:,} classes, not {len(value):,}")
        if self._known.issuperset(value) and {*map(type, value.values())} == {float}:
            return as_probabilities(value, ())
        probabilities = {as_class(name): from_text(probability) for name, probability in value.items()}
        if len(probabilities) < len(value):
            raise ValueError("prediction names one class twice, under two spellings")
        if len(self._known) + len(value) <= MAX_CLASSES:
            self._known.update(probabilities)
        return as_probabilities(probabilities, ())

    def read_matrix(self, names: Sequence[str], matrix: NDArray[np.float64]) -> list[Any]:
        classes = [*self.read_prediction(dict.fromkeys(names, 0.0))]
        rows: list[Any]
        if len(classes) >= FEWEST_CLASSES and self._only_compares:
            places = {name: place for place, name in enumerate(classes)}
            rows = [*map(Dense, repeat(classes), repeat(places), np.ascontiguousarray(matrix))]
        else:
            rows = [*map(dict, map(zip, repeat(classes), matrix.tolist()))]
        for row in np.flatnonzero(~((matrix >= 0) & (matrix <= 1)).all(axis=1)).tolist():
            rows[row] = None
        return rows

    def _read_checked_probabilities(self, value: Any) -> Any:
        if type(value) is dict and value and self._known.issuperset(value):
            return value
        if type(value) is float and len(self.listed_classes) == 2:
            first, second = self.listed_classes
            return Closed({first: 1 - value, second: value})
        if type(value) is list and len(value) == len(self.listed_classes) > 1:
            return Closed(zip(self.listed_classes, value, strict=True))
        return self.read_prediction(value)

    def read_label(self, value: Any) -> Any:
        if type(value) is dict:
            return _one_hot(value)
        return value if type(value) is str and value in self._known else as_class(value)

    def match_label(self, label: Any, classes: Collection[Any], *, closed: bool = True) -> Any:
        if label not in classes and (other := _OTHER_SPELLING.get(label)) in classes:
            return other
        check_class(label, classes if closed else None)
        return label

    def is_unpredicted(self, regions: Columns[RegionT], labels: Array) -> Array:
        return ~np.fromiter(map(contains, regions["prediction"], labels), bool, len(labels))

    def _machine_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        options = super()._machine_options(settings) | {"classes": self._classes}
        if isinstance(levels := options["confidence_level"], dict):
            options["confidence_level"] = {as_class(name): level for name, level in levels.items()}
        return options


def _one_hot(marks: dict[str, Any]) -> str:
    """The class whose field is 1 or true, where all the others are 0, false or missing."""
    spelt = {
        name: _TRUTH_AS_BINARY.get(text := as_class(mark), text)
        for name, mark in marks.items()
        if mark is not None
    }
    if len(chosen := [name for name in spelt if spelt[name] != "0"]) != 1 or spelt[chosen[0]] != "1":
        raise ValueError(
            f"a label of several fields must have 1 in one and 0 in the rest, not {reprlib.repr(marks)}"
        )
    return as_class(chosen[0])


@lru_cache(maxsize=4_096)
def class_number(label: Any) -> int:
    """A number for a class, the same in every process, that a float32 holds exactly."""
    return crc32(str(label).encode(errors="replace")) >> 8
