"""Regression: the answer is an interval of numbers."""

from collections.abc import Mapping
from fractions import Fraction
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from msgspec import UNSET, Meta, convert

from stream_cp.conformal.columns import Array, Columns
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval, quantiles_of
from stream_cp.conformal.scores.intervals import PLAIN_SCORES, SCALED_SCORES
from stream_cp.conformal.values import LARGEST
from stream_cp.kinds.base import Kind
from stream_cp.kinds.values import LARGEST_FOR_A_MODEL, from_response, from_text

_Numbers = list[Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]]


class Intervals(Kind[PredictionInterval]):
    """The kind for prediction intervals.

    A prediction is a number, or a map that adds what the score needs, such as a scale or two quantiles.
    """

    template: IntervalMachine
    machine_type = IntervalMachine
    region_type = PredictionInterval
    column_types = Kind.column_types | {"lower": float, "upper": float, "prediction": float}
    schema_name = "interval"
    usual_prediction_type = float | list[float] | dict[str, float]
    default_score = "absolute"
    optional_keys = ("output.quantiles", "model.factory")
    why_refused = "it gives intervals of numbers, which have no classes"
    has_intervals = True

    size_name = "Interval width"
    short_size_name = "Width"
    magnitude_name = "prediction"
    uneven_remedy = (
        'To let widths vary, send a scale with each prediction and set calibration.score = "normalized".'
    )
    adaptive_scores = (*SCALED_SCORES, "cqr")
    size_buckets = (0, *(float(f"{digit}e{power}") for power in range(-3, 7) for digit in (1, 3)))

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        self._largest_label = LARGEST_FOR_A_MODEL if settings["model.factory"] else LARGEST
        self._integer = self.options["integer"]
        limits = Meta(
            ge=-self._largest_label, le=self._largest_label, multiple_of=1 if self._integer else None
        )
        self.plain_label_type = Annotated[float, limits]
        if not self.has_score_function:
            self.read_json_prediction = self.template.read
        if shares := settings["output.quantiles"]:
            self.template.check_has_distributions("output.quantiles")
            self.predict_options = {"quantiles": {str(share): Fraction(str(share)) for share in shares}}

    def read_prediction(self, value: Any) -> Any:
        if type(value) is not float and isinstance(value := from_response(value), dict):
            value = {name: from_response(part) for name, part in value.items()}
        return value if self.has_score_function else self.template.read(value)

    def read_json_predictions(self, values: list[Any]) -> list[Any]:
        if self.options["score"] in PLAIN_SCORES and {*map(type, values)} == {float}:
            return [*zip(convert(values, _Numbers), repeat(None))]
        return super().read_json_predictions(values)

    def read_label(self, value: Any) -> float:
        if type(value) is float and abs(value) <= self._largest_label and not self._integer:
            return value
        label = self.template.as_label(from_text(value))
        if abs(label) > self._largest_label:
            raise ValueError(f"a model's label must be within ±{self._largest_label:g}, not {label:g}")
        return label

    def interval_scores(self, regions: Columns[PredictionInterval], labels: Array) -> Array:
        """The width, plus 2 / (1 - level) times the distance of a miss (Winkler, 1972). Lower is better.

        A one-sided interval has no width, so it gets its quantile loss, divided by 1 - level.
        """
        if (side := self.options["side"]) == "both":
            scores, excess = (
                self.sizes(regions),
                np.maximum(regions["lower"] - labels, labels - regions["upper"]),
            )
        else:
            excess = (labels - regions[side]) * (1 if side == "upper" else -1)
            scores = -excess
        if len(misses := (excess > 0).nonzero()[0]):
            distances, rates = excess[misses], np.maximum(1 - regions["confidence_level"][misses], 1e-16)
            # An empty interval that has no ends counts as its prediction alone.
            distances = np.where(distances < np.inf, distances, abs(labels - regions["prediction"])[misses])
            with np.errstate(over="ignore"):
                scores[misses] = (
                    scores[misses] + 2 * distances / rates if side == "both" else distances * (1 / rates - 1)
                )
        return np.asarray(scores)

    def profile(self, regions: Columns[PredictionInterval], sizes: Array) -> dict[str, Any]:
        unbounded = np.isinf(sizes)
        if (side := self.options["side"]) != "both":  # one end is meant to be infinite
            unbounded &= np.isinf(regions[side])
        return {"magnitude": regions["prediction"], "size": sizes, "unbounded": unbounded}

    def profile_labels(self, regions: Columns[PredictionInterval], labels: Array) -> dict[str, Any]:
        return {"magnitude": regions["prediction"]}

    def sizes(self, regions: Columns[PredictionInterval]) -> Array:
        lower, upper = regions["lower"], regions["upper"]
        return np.asarray(np.subtract(upper, lower, out=np.zeros(len(lower)), where=lower < upper))

    def fields(self, regions: Columns[PredictionInterval]) -> dict[str, Array]:
        columns = {"prediction": regions["prediction"]}
        if self.template.is_sharpened or len(regions) == 1:  # a stored one may be from other settings
            columns |= (
                {"adjusted": regions["adjusted"].astype(float)} if regions["adjusted"][0] is not None else {}
            )
        columns |= {"lower": regions["lower"], "upper": regions["upper"]}
        if (is_empty := columns["lower"] > columns["upper"]).any():
            columns["empty"] = np.where(is_empty, np.array(True, object), np.array(UNSET))
        if self.predict_options:
            columns["quantiles"] = np.fromiter((quantiles_of(each) or UNSET for each in regions), object)
        return columns
