"""`MultiLabelCalibrator`: sets that hold all of an event's labels."""

from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import Any

from stream_cp import pickles
from stream_cp.conformal.arrays import calls
from stream_cp.conformal.calibrators.base import Calibrator
from stream_cp.conformal.calibrators.constructors import HasMultiLabelOptions, with_arguments_of
from stream_cp.conformal.machines.multilabel import MultiLabelMachine, MultiLabelSet
from stream_cp.conformal.machines.sets import PredictionSet
from stream_cp.conformal.options import MultiLabelOptions
from stream_cp.conformal.values import check_group

pickles.by_name(MultiLabelSet)


@pickles.by_name
class MultiLabelCalibrator(HasMultiLabelOptions, Calibrator[PredictionSet]):
    """For events with several true classes: sets that hold them all, at the confidence level.

    A prediction has a probability for each class, and these need not add up to 1. A label is a list of the
    true classes, or a map of each class to whether it is true. Each parameter means what it does in
    `SetCalibrator`.

    Examples
    --------
    >>> calibrator = MultiLabelCalibrator(confidence_level=0.75, classes=["cat", "dog", "sofa"])
    >>> calibrator.calibrate([[0.9, 0.1, 0.6]] * 3, [["cat"], ["cat", "sofa"], []])
    >>> region = calibrator.predict([0.3, 0.8, 0.7])
    >>> region.labels
    ('dog', 'sofa')
    >>> calibrator.update(region, ["cat", "dog"])
    False
    """

    _cp_machine_type, _cp_options_type = MultiLabelMachine, MultiLabelOptions
    _cp_machine: MultiLabelMachine

    @with_arguments_of(MultiLabelOptions)
    def __init__(self) -> None:
        self.classes = () if self.classes is None else tuple(self.classes)
        self._cp_start()

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], *, groups: Iterable[Hashable] | None = None
    ) -> None:
        """Add labelled history that the model was not trained on. A frame has a column for each class."""
        with self._cp_lock:
            calls.calibrate_by_row(self._cp_machine, predictions, labels, groups)

    def predict(
        self, prediction: Any, *, group: Hashable = None, confidence_level: float | Fraction | None = None
    ) -> PredictionSet:
        """The set, from `group`'s pool. `prediction` is a map, or a list in the order of `classes`."""
        machine = self._cp_machine
        checked = machine.read(prediction)
        check_group(group)
        if confidence_level is not None:
            machine.warn_if_never_warm(confidence_level)
        with self._cp_lock:
            return machine.predict(checked, group, None, confidence_level)

    def update(self, region: PredictionSet, label: Any) -> bool:
        """Learn the true classes of an earlier prediction, and say whether its set held them all."""
        machine = self._cp_machine
        with self._cp_lock:
            covered = machine.update(region, machine.read_label(region, label))[0]
            self._cp_repeats.note(region)
        return covered
