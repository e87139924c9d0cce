"""`DecisionCalibrator`: act or defer, on a user's own probabilities."""

from collections.abc import Hashable, Iterable
from typing import Any

from stream_cp import pickles
from stream_cp.conformal.arrays import calls
from stream_cp.conformal.calibrators.base import Calibrator
from stream_cp.conformal.calibrators.constructors import HasDecisionOptions, with_arguments_of
from stream_cp.conformal.machines.decisions import Decision, DecisionMachine
from stream_cp.conformal.mistakes import warn
from stream_cp.conformal.options import DecisionOptions
from stream_cp.conformal.values import check_group

pickles.by_name(Decision)

_MANY_LABELS = 200


@pickles.by_name
class DecisionCalibrator(HasDecisionOptions, Calibrator[Any]):
    """Acts on all of a classifier's guesses that it can, while a share `confidence_level` are right.

    Parameters
    ----------
    confidence_level
        With `by_label` it holds for each decided class, and may map each class to its own.
    audit_fraction
        The share of the events acted on that are reviewed all the same. Deferred ones always are.
    recall
        For each class that it names, the share of that class which must be deferred or rightly decided.
    pac_risk
        Without it the promise is the long-run one, on any data. With it, on independent data, this is the
        chance that any threshold which a pool ever uses is truly over the target.

    Examples
    --------
    >>> calibrator = DecisionCalibrator(confidence_level=0.9, classes=["ham", "spam"])
    >>> calibrator.calibrate([0.01, 0.4] * 50, ["ham", "spam"] * 50)
    >>> calibrator.predict(0.01).decision, calibrator.predict(0.45).decision
    ('ham', None)
    """

    _cp_machine_type, _cp_options_type = DecisionMachine, DecisionOptions
    _cp_machine: DecisionMachine

    @with_arguments_of(DecisionOptions)
    def __init__(self) -> None:
        self.classes = () if self.classes is None else tuple(self.classes)
        self._cp_start()

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], *, groups: Iterable[Hashable] | None = None
    ) -> None:
        """Add history that the model was not trained on, labelled whatever the model said."""
        with self._cp_lock:
            calls.calibrate_by_row(self._cp_machine, predictions, labels, groups)

    def predict(self, prediction: Any, *, group: Hashable = None) -> Decision:
        """`prediction` is a map of probabilities, a list in the order of `classes`, or one number."""
        checked = self._cp_machine.read(prediction)
        check_group(group)
        with self._cp_lock:
            region = self._cp_machine.predict(checked, group)
        if region.status == "warming_up" and region.pool_size >= _MANY_LABELS:
            for name in self._cp_machine.options.recall or ():
                if name not in region.prediction:
                    warn(f"all is deferred until {name!r} of recall has had labels: check its spelling")
        return region

    def update(self, region: Decision, label: Any) -> bool:
        """Learn the label of an event that was to be reviewed. False if its decision was wrong.

        Any other label is only judged: which of those come is not left to chance, so they would bias it.
        """
        label = self._cp_machine.read_label(region, label)
        if region.review:
            with self._cp_lock:
                self._cp_machine.update(region, label)
                self._cp_repeats.note(region)
        return label in region
