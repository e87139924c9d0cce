"""Many prediction sets at once, as a matrix of booleans with a column for each class."""

from collections.abc import Hashable
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import structs

from stream_cp import pickles
from stream_cp.conformal.arrays import columns
from stream_cp.conformal.arrays.batch import Batch, Regions
from stream_cp.conformal.arrays.columns import Codes, Column, Flags, Floats, Frame, Indices, Predictions
from stream_cp.conformal.arrays.set_scores import SET_SCORES
from stream_cp.conformal.machines.sets import PredictionSet, SetMachine
from stream_cp.conformal.values import Closed, check_names_agree


class Labels(NamedTuple):
    """The true classes, and each one's column in the batch: the last if the predictions do not mention it."""

    codes: Codes
    columns: Indices


@pickles.by_name
class SetBatch(Batch[PredictionSet]):
    """Probabilities with a column for each of `classes`, and a last one of zeros for any other class.

    `closed` says that they came without names, so that a label must be among `classes`.
    """

    def __init__(self, machine: SetMachine, classes: tuple[Any, ...], given: Floats, closed: bool) -> None:
        super().__init__(machine)
        self.classes, self.closed, self.size = classes, closed, len(given)
        self.probabilities = np.zeros((self.size, len(classes) + 1))
        self.probabilities[:, : given.shape[1]] = given
        self.randomised = machine._scoring.randomised
        self.draws = np.ones(self.size)

    @classmethod
    def read_input(cls, machine: Any, predictions: Any) -> Predictions:
        classes = _classes_of(machine)
        if columns.is_frame(predictions):
            return _match_columns(columns.read_frame(predictions), classes)
        # With a single class, a list of one probability is a whole prediction.
        return columns.read_predictions(predictions, () if len(classes) == 1 else columns.LISTS_AND_TUPLES)

    @classmethod
    def of(cls, machine: Any, predictions: Predictions) -> Self | None:
        classes = _classes_of(machine)
        if isinstance(predictions, dict):
            read = [columns.as_floats(column, 0.0, 1.0) for column in predictions.values()]
            valid = [column for column in read if column is not None and column.ndim == 1]
            if not read or len(valid) < len(read):
                return None
            return cls(machine, (*dict.fromkeys([*predictions, *classes]),), np.stack(valid, 1), closed=False)
        if (given := columns.as_floats(predictions, 0.0, 1.0)) is None:
            return None
        if given.ndim == 1:
            classes, given = classes or (0, 1), np.stack([1 - given, given], 1)
        return (
            cls(machine, classes, given, closed=True)
            if classes and given.shape[1:] == (len(classes),)
            else None
        )

    def draw(self, machine: SetMachine) -> None:
        if self.randomised:
            self.draws = machine.score_draws.peek(self.size)
            machine.score_draws.count += self.size

    def predict(self, machine: SetMachine, groups: Codes) -> "PredictionSets | None":
        drawn, first = machine.score_draws.count, self._prediction(0)
        dict_type = Closed if self.closed else dict
        self.templates = [machine.predict(dict_type(first), group) for group in groups.distinct]
        machine.score_draws.count = drawn
        if any(len(template.prediction) > len(first) for template in self.templates):
            return None  # by label, a group has pools for classes that have no column
        self.draw(machine)
        pools = self.classes if machine.by_label else [None]
        bounds = np.array([[machine.threshold(group, label) for label in pools] for group in groups.distinct])
        if machine.by_label:  # a class with no pool is ruled out only by `classes`
            bounds = np.column_stack(
                [bounds, [np.inf if t.includes_unknown else -np.inf for t in self.templates]]
            )
        if len(groups.distinct) > 1:
            bounds = bounds[groups.of_row]
        self.admitted = SET_SCORES[self.score_name](self.probabilities, self.draws) <= bounds
        mask = self.admitted[:, :-1]
        if machine.options.never_empty:
            empty = np.flatnonzero(~mask.any(axis=1))
            mask[empty, self.probabilities[empty].argmax(axis=1)] = True
        shown = _classes_of(machine) or self.classes
        order = [self.classes.index(label) for label in shown]
        regions = PredictionSets(self.size, mask=mask[:, order], includes_unknown=self.admitted[:, -1])
        regions.classes = shown
        return regions

    def region(self, row: int, template: PredictionSet, group: Hashable) -> PredictionSet:
        prediction, (*admitted, includes_unknown) = self._prediction(row), self.admitted[row].tolist()
        labels = [label for label, inside in zip(self.classes, admitted, strict=True) if inside]
        return structs.replace(
            template,
            labels=tuple(sorted(labels, key=prediction.__getitem__, reverse=True)),
            includes_unknown=includes_unknown,
            prediction=prediction,
            group=group,
            _draw=self.draws.item(row) if self.randomised else None,
        )

    def read_labels(self, machine: SetMachine, labels: Column) -> Labels | None:
        codes = columns.encode(columns.as_list(labels))
        if codes is None or None in codes.distinct:
            return None
        other, places = len(self.classes), {label: place for place, label in enumerate(self.classes)}
        found = [places.get(label, other) for label in codes.distinct]
        for label, times in zip(codes.distinct, np.bincount(codes.of_row).tolist(), strict=True):
            if label not in places:
                if self.closed:
                    return None
                machine._check_label(label, self._prediction(0), closed=False, times=times)
        return Labels(codes, np.array(found, np.intp)[codes.of_row])

    def scores(self, machine: SetMachine, rows: Indices, labels: Labels) -> Floats:
        of_all = SET_SCORES[self.score_name](self.probabilities[rows], self.draws[rows])
        return of_all[np.arange(len(rows)), labels.columns]

    def covered(self, rows: Indices, labels: Labels) -> Flags:
        return self.admitted[rows, labels.columns]

    def _prediction(self, row: int) -> dict[Any, float]:
        return dict(zip(self.classes, self.probabilities[row, :-1].tolist(), strict=True))


@pickles.by_name
class PredictionSets(Regions[PredictionSet]):
    """What `SetCalibrator.predict_many` gives: a sequence of `PredictionSet`, and their members as a matrix.

    `classes` names the columns of `mask`: the calibrator's own, then any other that a prediction mentions.
    """

    _batch_type, _region_type = SetBatch, PredictionSet
    classes: tuple[Any, ...]

    @property
    def mask(self) -> Flags:
        """`mask[i, j]` says whether set `i` holds `classes[j]`."""
        return self._array("mask")

    @property
    def includes_unknown(self) -> Flags:
        """Whether each set holds the classes that its prediction does not mention."""
        return self._array("includes_unknown")

    @classmethod
    def _from_regions(cls, machine: Any, regions: list[PredictionSet]) -> Self:
        classes = tuple(dict.fromkeys(chain(_classes_of(machine), *(each.prediction for each in regions))))
        mask = np.array([label in each for each in regions for label in classes], np.bool_)
        unknown = np.array([each.includes_unknown for each in regions], np.bool_)
        sets = cls(len(regions), mask=mask.reshape(len(regions), len(classes)), includes_unknown=unknown)
        sets.classes = classes
        return sets


def _classes_of(machine: SetMachine) -> tuple[Any, ...]:
    return tuple(machine.options.classes or ())


def _match_columns(frame: Frame, classes: tuple[Any, ...]) -> Predictions:
    """A frame keyed by class, or bare rows if its columns have no names of their own, or it has only one."""
    names = list(frame)
    # Polars names columns only with text, so a class is also found by its text.
    by_name = {str(label): label for label in classes} | {label: label for label in classes}
    unnamed = names in (list(range(len(names))), [f"column_{place}" for place in range(len(names))])
    if len(names) == 1 and len(classes) != 1:
        first, second = (*classes, 0, 1)[:2]
        if not unnamed and str(names[0]) == str(first):
            raise ValueError(
                f"a single column is the probability of the second class, {second!r}, not {first!r}"
            )
        return frame[names[0]]
    if not classes:
        return frame
    if all(name in by_name for name in names):
        check_names_agree(names, classes)
        return {by_name[name]: column for name, column in frame.items()}
    if unnamed and len(names) == len(classes):
        return [list(row.values()) for row in columns.each_row(frame)]
    raise ValueError(
        f"predictions has the columns {names}, but `classes` is {list(classes)}: name each column after its"
        " class, or pass an array with the columns in that order"
    )
