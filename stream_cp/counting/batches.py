"""Makes a `Batch` of rows from the served and the judged, for the operator and the River estimators alike."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from stream_cp.conformal.alarms.monitors import Alarm
from stream_cp.conformal.columns import Columns
from stream_cp.conformal.machines.base import ConfidenceMachine
from stream_cp.counting.rows import CLASS, DECIDED, EVENT, GROUP, LABEL, Batch, Names, Revised, as_rows
from stream_cp.counting.tables import Judged, Prediction, Served
from stream_cp.kinds.base import Kind

# The slices that come from an event's time, in UTC: the seconds in one, and the names of a cycle of them.
BY_TIME = {
    "@hour": (3_600, [f"{hour:02}:00" for hour in range(24)]),
    "@weekday": (86_400, ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"]),
}
# The slice of an event that lacks the field.
ABSENT = "(none)"
_EXAMPLE_CLASSES = 20


class Monitored(NamedTuple):
    """What the monitors made of some labels: each alarm after its label's index, and the repeats left out."""

    alarms: Sequence[tuple[int, Alarm]]
    repeats: Sequence[int]


class Batcher:
    """Makes the rows of one stream's batches.

    `slices` is `monitor.slices`. `grouped` says whether events have groups.
    """

    def __init__(self, kind: Kind[Any], slices: Sequence[str], *, grouped: bool) -> None:
        self._kind, self._slices, self._grouped = kind, slices, grouped

    def batch(
        self, served: Served, judged: Judged, monitored: Monitored, machine: ConfidenceMachine[Any] | None
    ) -> Batch:
        """`machine` is the one that serves, after it has taken these labels."""
        named = served.regions["prediction"][-1] if self._kind.label_is_a_class and served else ()
        labels, label_slices = self._labels(judged, monitored, machine)
        classes = [*map(str, islice(named, _EXAMPLE_CLASSES))]
        names = self._names(served.regions, served.rows)
        values = (
            judged.labels.clip(-1e38, 1e38).astype("<f4").tobytes()
            if judged and self._kind.has_intervals
            else b""
        )
        return Batch(self._events(served), labels, names, label_slices, classes, values=values)

    def revised(
        self, both: Judged, repeats: Sequence[int], events_before: list[int], machine: ConfidenceMachine[Any]
    ) -> Revised:
        """`both` has the labels to take back, and then as many that replace them.

        `events_before` has, for each pair, the number of events at its first judgement.
        """
        return Revised(*self._labels(both, Monitored([], repeats), machine), events_before * 2)

    def _events(self, served: Served) -> bytes:
        if not served:
            return b""
        columns = {
            "time": served.rows["time"],
            "warm": served.is_warm,
            "awaits_label": served.rows["awaited"],
        }
        return as_rows(
            EVENT, len(served), columns | self._kind.profile(served.regions, served.sizes)
        ).tobytes()

    def _labels(
        self, judged: Judged, monitored: Monitored, machine: ConfidenceMachine[Any] | None
    ) -> tuple[bytes, dict[str, Names]]:
        names = self._names(judged.regions, judged.predictions)
        if self._kind.label_is_a_class:
            names[CLASS] = Names.of(judged.labels.tolist())
        if self._kind.defers:
            names[DECIDED] = Names.of(self._kind.promised_classes(judged.regions, judged.labels).tolist())
        if not judged:
            return b"", names
        columns = self._kind.profile_labels(judged.regions, judged.labels) | {
            "time": judged.predictions["time"],
            "position": judged.rows["position"],
            "delay": judged.rows["delay"],
            "target": judged.targets,
            "warm": judged.is_warm,
            "covered": judged.covered,
        }
        if self._grouped:
            groups = judged.regions["group"].tolist()
            columns["fallback"] = judged.statuses == "fallback"
            if past := machine and set(filter(machine.is_past_group_limit, set(groups))):
                columns["past_group_limit"] = [group in past for group in groups]
        rows = as_rows(LABEL, len(judged), columns)
        for index in monitored.repeats:
            rows["repeat"][index] = True
        for index, alarm in monitored.alarms:
            rows["drift_alarm" if alarm.kind == "drift" else "error_alarm"][index] = True
        return rows.tobytes(), names

    def _names(self, regions: Columns[Any], predictions: Columns[Prediction]) -> dict[str, Names]:
        """For each breakdown, the slice of each row."""
        names = {GROUP: Names.of(regions["group"].tolist())} if self._grouped else {}
        return names | {path: Names.of(slices_of(path, predictions)) for path in self._slices}


def slices_of(path: str, predictions: Columns[Prediction]) -> list[str]:
    """The slice of each prediction's event, for a path of `monitor.slices`."""
    if path not in BY_TIME:
        return [each.get(path, ABSENT) if each else ABSENT for each in predictions["slices"]]
    seconds, cycle = BY_TIME[path]
    return [cycle[place] for place in (predictions["time"] // seconds % len(cycle)).astype(int).tolist()]
