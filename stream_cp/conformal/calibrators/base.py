"""What the public calibrators share. Each checks a user's values and hands them to a confidence machine."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import fields, replace
from typing import Any, ClassVar, Generic

from stream_cp.conformal.arrays import calls
from stream_cp.conformal.arrays.columns import Flags
from stream_cp.conformal.calibrators.saving import restore_machine, save_with_options
from stream_cp.conformal.calibrators.sharing import Lock, Shareable, set_missing
from stream_cp.conformal.machines.base import ConfidenceMachine, RegionT
from stream_cp.conformal.machines.thresholds import NO_THRESHOLDS_WITH_SHARPEN, Threshold, thresholds
from stream_cp.conformal.mistakes import RepeatedUpdates, warn_of_late_setting
from stream_cp.conformal.options import AnyOptions, defaults_of

# The options that a machine reads at every prediction, so that setting one later does take effect.
_READ_AT_EACH_CALL = ("classes", "never_empty")


class Calibrator(Shareable, Generic[RegionT]):
    """The base of the calibrators, which keep their options as attributes.

    Private names begin with `_cp_`, so that they cannot clash with those of a user's subclass.
    """

    _cp_machine_type: ClassVar[type[Any]]
    _cp_options_type: ClassVar[type[AnyOptions]]
    _cp_machine: ConfidenceMachine[RegionT]

    def _cp_start(self) -> None:
        """Makes the machine from the options."""
        self._cp_lock, self._cp_repeats = Lock(), RepeatedUpdates()
        self._cp_machine = self._cp_machine_type(**self._cp_options())
        self._cp_machine.warn_if_never_warm()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._cp_machine_type.option_names and hasattr(self, "_cp_machine"):
            if name in _READ_AT_EACH_CALL:
                # A shallow copy of this calibrator shares the machine, and must keep its own options.
                with self._cp_lock:
                    machine = copy(self._cp_machine)
                    machine.options = replace(machine.options, **{name: value})
                    self._cp_machine = machine
                    if machine.watcher:
                        machine.watcher.attach(machine)
            else:
                warn_of_late_setting(self, name, value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        options, arguments = self._cp_machine.options, []
        for option in fields(options):
            value = getattr(options, option.name)
            if repr(value) not in (repr(option.default), "()"):  # no `classes` are kept as an empty tuple
                arguments.append(f"{option.name}={value!r}")
        return f"<{type(self).__name__}({', '.join(arguments)}), pool_size={self.pool_size}>"

    def _cp_save(self) -> dict[str, Any]:
        return save_with_options(self._cp_machine)

    def _cp_restore(self, saved: dict[str, Any]) -> None:
        set_missing(self, defaults_of(self._cp_options_type))
        options = dict(saved["options"])
        # These may have been set since, to values that the constructor would refuse.
        set_later = {name: options.pop(name) for name in _READ_AT_EACH_CALL if name in options}
        machine = self._cp_machine_type(**options)
        machine.options = replace(machine.options, **set_later)
        self._cp_repeats, self._cp_machine = RepeatedUpdates(), restore_machine(machine, saved)

    @property
    def pool_size(self) -> int:
        """The number of calibration scores, over all pools. A region's `pool_size` is that of its own."""
        with self._cp_lock:
            return self._cp_machine.pool_size

    def thresholds(self) -> list[Threshold]:
        """Each pool's threshold now: the highest score that a region admits, without smoothing.

        Each is a dict of `group`, `label`, `threshold`, `confidence_level`, `status` and `pool_size`.
        """
        if self._cp_machine.is_sharpened:
            raise ValueError(NO_THRESHOLDS_WITH_SHARPEN)
        with self._cp_lock:
            return [*thresholds(self._cp_machine)]

    def _cp_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._cp_machine_type.option_names}


class OneLabelCalibrator(Calibrator[RegionT], ABC):
    """The base of `SetCalibrator` and `IntervalCalibrator`, whose events have one label. They take arrays."""

    _cp_regions_type: ClassVar[type[Any]]
    _cp_machine: Any

    def calibrate(
        self, predictions: Iterable[Any], labels: Iterable[Any], *, groups: Iterable[Hashable] | None = None
    ) -> None:
        """Add past predictions with their true labels. The model must not have been trained on these.

        If any example is invalid, this raises ValueError and adds none.
        """
        with self._cp_lock:
            calls.calibrate(self._cp_regions_type, self._cp_machine, predictions, labels, groups)

    def update_many(self, regions: Iterable[RegionT], labels: Iterable[Any]) -> Flags:
        """Like `update` for each region in turn. Returns an array that says which covered their labels.

        `regions` is the result of `predict_many`, a slice of it, or a list of regions. If any row is invalid,
        this raises an error and adds none.
        """
        with self._cp_lock:
            return calls.update_many(
                self._cp_regions_type, self._cp_machine, self._cp_repeats, regions, labels
            )

    @abstractmethod
    def update(self, region: RegionT, label: Any) -> bool: ...

    def p_value(self, region: RegionT, label: Any) -> float:
        """The p-value of a label for the prediction behind `region`, against the pool as it is now."""
        with self._cp_lock:
            machine = self._cp_machine
            label = machine.read_label(region, label)
            p_value: float = machine.p_value(region, label, machine.score(region, label))
        return p_value


def lock_of(calibrator: Calibrator[Any]) -> Any:
    return calibrator._cp_lock


def machine_of(calibrator: Calibrator[RegionT]) -> ConfidenceMachine[RegionT]:
    """The machine behind a public calibrator, for code that monitors or stores it."""
    return calibrator._cp_machine
