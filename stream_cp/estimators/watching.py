"""Records a calibrator's regions and labels once its verdict is asked for, and costs it nothing before."""

from collections import Counter, OrderedDict
from functools import partial
from typing import Any

from stream_cp.conformal.alarms.monitors import Monitors
from stream_cp.conformal.calibrators.base import Calibrator, lock_of, machine_of
from stream_cp.conformal.machines.base import ConfidenceMachine, Judgement, has_own_level
from stream_cp.estimators.recording import Recording
from stream_cp.estimators.wrapper import MAX_PENDING, Figures, MakeKind


class Watcher:
    """Stands in for one machine's `predict` and `update`, which are called under the calibrator's `lock`."""

    def __init__(self, machine: ConfidenceMachine[Any], lock: Any, make_kind: MakeKind) -> None:
        self._lock, self._tally, self._monitors = lock, Counter[tuple[str, ...]](), Monitors(machine)
        self._recording = Recording(make_kind(machine), lambda: self._machine, self._tally)
        # The regions that wait for a label, by their identity. Each is kept, so that no other can have that.
        self._waiting = OrderedDict[int, Any]()
        self.attach(machine)

    def attach(self, machine: ConfidenceMachine[Any]) -> None:
        self._machine, machine.watcher = machine, self
        calls = partial(self._predict, machine), partial(self._update, machine)
        machine.predict, machine.update = calls  # type: ignore[method-assign]

    def figures(self) -> Figures:
        with self._lock:
            machine, recorded = self._machine, self._recording.snapshot()
            return Figures(
                machine, None, len(self._waiting), machine.pool_size, frozenset(machine.adapting), recorded
            )

    def _predict(self, machine: ConfidenceMachine[Any], *given: Any, **more: Any) -> Any:
        region = type(machine).predict(machine, *given, **more)
        if not has_own_level(region):
            self._tally["predictions", region.status] += 1
            self._recording.add_region(id(region), region, asked_again=False)
            self._waiting[id(region)] = region
            if len(self._waiting) > MAX_PENDING:
                self._tally["expired",] += 1
                self._recording.expire(self._waiting.popitem(last=False)[0])
        return region

    def _update(self, machine: ConfidenceMachine[Any], region: Any, label: Any) -> Judgement:
        covered, status, *_ = judgement = type(machine).update(machine, region, label)
        self._recording.note_label(alarms := self._monitors.update(region, label, judgement))
        self._tally.update(("alarms", alarm.kind) for alarm in alarms)
        if not has_own_level(region):
            self._tally["outcomes", status, "covered" if covered else "missed"] += 1
            self._waiting.pop(id(region), None)
            repeat = bool(self._monitors.repeats)
            self._recording.add_outcome(id(region), region, label, covered, status, repeat=repeat)
        return judgement


def watched(calibrator: Calibrator[Any], make_kind: MakeKind) -> Watcher:
    """The calibrator's watcher, which the first call makes."""
    with (lock := lock_of(calibrator)):
        machine = machine_of(calibrator)
        return machine.watcher or Watcher(machine, lock, make_kind)
