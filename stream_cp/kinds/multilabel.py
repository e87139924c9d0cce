"""Multi-label classification: the answer is a set that holds all of an event's classes."""

import reprlib
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.multilabel import MultiLabelMachine, MultiLabelSet, as_classes
from stream_cp.conformal.machines.sets import PredictionSet
from stream_cp.conformal.values import in_plain_shape
from stream_cp.kinds.base import Counters
from stream_cp.kinds.classifiers import MAX_CLASSES
from stream_cp.kinds.sets import Sets
from stream_cp.kinds.values import as_class, from_column


class MultiLabelSets(Sets):
    """The kind for sets that hold several labels.

    A prediction is a map of probabilities, or a list as in `events.classes`. A label lists classes.
    """

    machine_type = MultiLabelMachine
    region_type = MultiLabelSet
    optional_keys = ("events.classes",)
    label_is_a_class = False
    usual_prediction_type, usual_label_type = dict[str, float] | list[float], list[str | int]
    why_refused = (
        "it applies one threshold to all of an event's classes, on probabilities that the event brings"
    )
    uneven_remedy = ""
    counters: ClassVar[Counters] = {}

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self.read_json_prediction = self.read_prediction

    def read_prediction(self, value: Any) -> dict[str, float]:
        value = in_plain_shape(from_column(value))
        if not (isinstance(value, dict) or (isinstance(value, list) and self._classes)):
            raise ValueError(
                "prediction must map each class to its probability, or list them in the order of"
                f" events.classes, not be {reprlib.repr(value)}"
            )
        # A plain dict, even from a list: a label with any other class is then a miss, and is not rejected.
        return {**super().read_prediction(value)}

    def read_label(self, value: Any) -> list[str]:
        """The true classes, sorted so that the same ones in another order count as the same label."""
        if len(classes := as_classes(from_column(value), self._classes)) > MAX_CLASSES:
            raise ValueError(f"label must name at most {MAX_CLASSES:,} classes, not {len(classes):,}")
        return sorted({*map(as_class, classes)})

    def is_unpredicted(self, regions: Columns[PredictionSet], labels: Array) -> Array:
        pairs = zip(regions, labels, strict=True)
        return np.array([not region.prediction.keys() >= {*label} for region, label in pairs], bool)

    def profile_labels(self, regions: Columns[PredictionSet], labels: Array) -> dict[str, Any]:
        pairs = zip(regions, labels, strict=True)
        return {
            "magnitude": [max(region.prediction.values()) for region in regions],
            "unpredicted": [not all(map(region.prediction.get, label)) for region, label in pairs],
        }
