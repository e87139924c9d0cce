"""Classification: the answer is a set of classes."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.sets import PredictionSet, SetMachine
from stream_cp.kinds.base import Amounts, Counters, Kind
from stream_cp.kinds.classifiers import Classifier, class_number


class _StoredSet(PredictionSet, frozen=True, gc=False):
    """A set that is read back from the join.

    Its classes are known to be text, which msgspec decodes faster.
    """

    prediction: dict[str, float]


class Sets(Classifier[PredictionSet]):
    """The kind for prediction sets."""

    machine_type = SetMachine
    region_type: ClassVar[type[Any]] = _StoredSet
    column_types = Kind.column_types | {"includes_unknown": bool}
    schema_name = "set"
    default_score = "lac"
    optional_keys: ClassVar[tuple[str, ...]] = ("events.classes", "output.p_values", "model.factory")
    why_refused = "it gives sets of classes, which have no ends or quantiles"

    size_name = short_size_name = "Set size"
    size_note = "classes, on average"
    magnitude_name = "top probability"
    uneven_remedy = 'To let sets grow where the model is unsure, try calibration.score = "aps".'
    adaptive_scores = ("aps", "raps")
    size_buckets = (0, 1, 2, 3, 5, 10, 20, 50, 100, 1_000)

    counters: ClassVar[Counters] = {
        "sets": (
            "Sets after the warm-up, by whether they hold just one class.",
            {"classes": ("one", "other")},
        ),
        "one_class_outcomes": (
            "Outcomes of sets with one class, after the warm-up.",
            {"outcome": ("covered", "missed")},
        ),
    }

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        if settings["output.p_values"]:
            self.predict_options = {"with_p_values": True}

    def count_regions(
        self, regions: Columns[PredictionSet], sizes: Array, is_warm: Array, events: Columns[Any]
    ) -> Amounts:
        has_one = (sizes == 1) & ~regions["includes_unknown"]
        return {("sets", "one"): is_warm & has_one, ("sets", "other"): is_warm & ~has_one}

    def count_outcomes(
        self, regions: Columns[PredictionSet], labels: Array, covered: Array, is_warm: Array
    ) -> Amounts:
        own = (self.sizes(regions) == 1) & ~regions["includes_unknown"] & (regions["status"] != "warming_up")
        return {
            ("one_class_outcomes", "covered"): own & covered,
            ("one_class_outcomes", "missed"): own & ~covered,
        }

    def profile(self, regions: Columns[PredictionSet], sizes: Array) -> dict[str, Any]:
        likeliest = self._likeliest(regions)
        columns = {
            "magnitude": _probabilities(regions, likeliest),
            "category": np.fromiter(map(class_number, likeliest), int, len(regions)),
            "size": sizes,
            "full": (sizes > 1) & (sizes == np.fromiter(map(len, regions["prediction"]), int, len(regions))),
        }
        if not self.template.by_label:  # by label, a class that has no pool is never ruled out
            columns["unbounded"] = regions["includes_unknown"]
            columns["full"] |= columns["unbounded"]
        return columns

    def profile_labels(self, regions: Columns[PredictionSet], labels: Array) -> dict[str, Any]:
        top, own = _probabilities(regions, self._likeliest(regions)), _probabilities(regions, labels.tolist())
        # An untrained model names no class at all, which says nothing about the label.
        return {"magnitude": top, "unpredicted": (own == 0) & (top > 0), "likeliest": own == top}

    def sizes(self, regions: Columns[PredictionSet]) -> Array:
        return np.fromiter(map(len, regions["labels"]), int, len(regions))

    def fields(self, regions: Columns[PredictionSet]) -> dict[str, Array]:
        given = [name for name in ("p_values", "adjusted") if getattr(regions.objects[0], name) is not None]
        return {"set": regions["labels"], **{name: regions[name] for name in ("includes_unknown", *given)}}

    def _likeliest(self, regions: Columns[PredictionSet]) -> list[Any]:
        """Each prediction's likeliest class. A set from one pool lists that class first, unless sharpened."""
        is_first = not (self.template.by_label or self.template.is_sharpened)
        return [
            each.labels[0]
            if each.labels and is_first
            else max(each.prediction, key=each.prediction.__getitem__, default=None)
            for each in regions
        ]


def _probabilities(regions: Columns[PredictionSet], classes: Sequence[Any]) -> NDArray[np.float64]:
    """The probability that each region's prediction gave to the class beside it."""
    found = [region.prediction.get(name, 0.0) for region, name in zip(regions, classes, strict=True)]
    return np.fromiter(found, float, len(found))
