"""Many prediction intervals at once: the built-in scores of interval_scores.py, on arrays."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from msgspec import structs

from stream_cp import pickles
from stream_cp.conformal.arrays import columns
from stream_cp.conformal.arrays.batch import Batch, Regions
from stream_cp.conformal.arrays.columns import Codes, Column, Flags, Floats, Indices, Predictions
from stream_cp.conformal.arrays.floats import reach, scaled_ends
from stream_cp.conformal.machines.intervals import IntervalMachine, PredictionInterval
from stream_cp.conformal.scores.intervals import SCALED_SCORES
from stream_cp.conformal.values import LARGEST, LEAST

# Short of the limit, since an integer just past it would round to it.
_LARGEST_PLAIN = LARGEST / 2
_NEEDED = dict.fromkeys(SCALED_SCORES, ("value", "scale")) | {"cqr": ("lower", "upper")}


@pickles.by_name
class IntervalBatch(Batch[PredictionInterval]):
    """Each prediction's centre, its scale if it has one, and the points that the score measures from.

    `origins` has those for each direction, -1 and +1: the two quantiles under "cqr", or else the centre.
    """

    def __init__(self, machine: IntervalMachine, fields: dict[str, Floats]) -> None:
        super().__init__(machine)
        self.centres = fields["value"] if "value" in fields else (fields["lower"] + fields["upper"]) / 2
        self.scales = fields.get("scale")
        self.origins = {-1: fields.get("lower", self.centres), 1: fields.get("upper", self.centres)}
        self.size = len(self.centres)

    @classmethod
    def read_input(cls, machine: IntervalMachine, predictions: Any) -> Predictions:
        if not columns.is_frame(predictions):
            return columns.read_predictions(predictions)
        frame = columns.read_frame(predictions)
        return next(iter(frame.values())) if len(frame) == 1 else frame

    @classmethod
    def of(cls, machine: Any, predictions: Predictions) -> Self | None:
        frame = predictions if isinstance(predictions, dict) else {"value": predictions}
        fields = {}
        for name in {*_NEEDED.get(machine.options.score, ["value"]), *frame.keys() & {"value"}}:
            if (numbers := _numbers(frame.get(name))) is None or (name == "scale" and (numbers <= 0).any()):
                return None
            fields[name] = numbers
        return cls(machine, fields)

    def predict(self, machine: Any, groups: Codes) -> "PredictionIntervals":
        first = self.centres.item(0), self._basis(0)
        self.templates = [machine.predict(first, group) for group in groups.distinct]
        tails = range(machine.tails)
        bounds = np.array(
            [[machine.threshold(group, None, tail) for group in groups.distinct] for tail in tails]
        )
        if len(groups.distinct) > 1:
            bounds = bounds[:, groups.of_row]
        options = machine.options
        lower = np.full(self.size, -np.inf) if options.side == "upper" else self._ends(bounds[-1], -1)
        upper = np.full(self.size, np.inf) if options.side == "lower" else self._ends(bounds[0], 1)
        self.lower, self.upper = self._trimmed(lower, upper, machine)
        return PredictionIntervals(self.size, lower=self.lower, upper=self.upper)

    def region(self, row: int, template: PredictionInterval, group: Hashable) -> PredictionInterval:
        return structs.replace(
            template,
            lower=self.lower.item(row),
            upper=self.upper.item(row),
            prediction=self.centres.item(row),
            group=group,
            _basis=self._basis(row),
        )

    def read_labels(self, machine: IntervalMachine, labels: Column) -> Floats | None:
        numbers = _numbers(labels)
        return None if numbers is not None and machine.options.integer and (numbers % 1).any() else numbers

    def scores(self, machine: Any, rows: Indices, labels: Floats) -> Floats:
        if (side := machine.options.side) != "both":
            return self._excess(rows, labels, 1 if side == "upper" else -1)
        over = self._excess(rows, labels, 1)
        if machine.tails == 2:
            return over
        return abs(over) if self.score_name == "absolute" else _max(over, self._excess(rows, labels, -1))

    def covered(self, rows: Indices, labels: Floats) -> Flags:
        return (self.lower[rows] <= labels) & (labels <= self.upper[rows])

    def _basis(self, row: int) -> Any:
        if self.score_name == "cqr":
            return [self.origins[-1].item(row), self.origins[1].item(row)]
        return None if self.scales is None else self.scales.item(row)

    def _excess(self, rows: Indices, labels: Floats, direction: int) -> Floats:
        excess = direction * (labels - self.origins[direction][rows])
        with np.errstate(over="ignore", under="ignore"):
            return excess if self.scales is None else np.clip(excess / self.scales[rows], LEAST, LARGEST)

    def _ends(self, bounds: Floats, direction: int) -> Floats:
        if self.scales is not None:
            return scaled_ends(self.centres, self.scales, bounds, direction)
        ends = direction * reach(direction * self.origins[direction], bounds)
        return ends + 0.0  # adding zero turns -0.0 into 0.0

    def _trimmed(self, lower: Floats, upper: Floats, machine: IntervalMachine) -> tuple[Floats, Floats]:
        """Applies `integer`, `clip` and `never_empty`, as the machine does to one interval."""
        options, floor, ceiling = machine.options, machine._floor, machine._ceiling
        if options.integer:
            lower, upper = np.ceil(lower) + 0.0, np.floor(upper) + 0.0
        if (nothing := (lower == np.inf) | (upper == -np.inf)).any():
            lower[nothing], upper[nothing] = np.inf, -np.inf
        if options.clip is not None:
            lower, upper = _max(lower, floor), _min(upper, ceiling)
        if options.never_empty:
            empty = lower > upper
            centres = np.rint(self.centres[empty]) + 0.0 if options.integer else self.centres[empty]
            lower[empty] = upper[empty] = _min(_max(centres, floor), ceiling)
        return lower, upper


@pickles.by_name
class PredictionIntervals(Regions[PredictionInterval]):
    """What `IntervalCalibrator.predict_many` gives: a sequence of `PredictionInterval`, and their ends."""

    _batch_type, _region_type = IntervalBatch, PredictionInterval

    @property
    def lower(self) -> Floats:
        """Each interval's lower end, which is included and may be infinite."""
        return self._array("lower")

    @property
    def upper(self) -> Floats:
        """Each interval's upper end. It is below the lower end if the interval is empty."""
        return self._array("upper")

    @classmethod
    def _from_regions(cls, machine: IntervalMachine, regions: list[PredictionInterval]) -> Self:
        lower, upper = [each.lower for each in regions], [each.upper for each in regions]
        return cls(len(regions), lower=np.array(lower, np.float64), upper=np.array(upper, np.float64))


def _numbers(column: Predictions | None) -> Floats | None:
    numbers = columns.as_floats(column, -_LARGEST_PLAIN, _LARGEST_PLAIN)
    return numbers if numbers is not None and numbers.ndim == 1 else None


# Of 0.0 and -0.0, these keep the first, as Python's `max` and `min` do. NumPy's may keep either.


def _max(first: Floats, second: Floats | float) -> Floats:
    return np.where(second > first, second, first)


def _min(first: Floats, second: Floats | float) -> Floats:
    return np.where(second < first, second, first)
