"""Records an exported estimator's regions and labels, for the statistics that a verdict is computed from."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from math import inf
from typing import Any, NamedTuple

from stream_cp.conformal.alarms.monitors import Alarm
from stream_cp.conformal.machines.base import ConfidenceMachine, Status
from stream_cp.counting.batches import Batcher, Monitored
from stream_cp.counting.history import History
from stream_cp.counting.recorder import Recorder
from stream_cp.counting.tables import Judged, Labelled, Prediction, Served
from stream_cp.kinds.base import Kind

# So many events and labels make a batch. NumPy adds many rows for the price of a few.
_BATCH_ROWS = 512


class Snapshot(NamedTuple):
    """A copy of a recording at one moment. `engine.stats.Stats` describes the fields."""

    tally: dict[tuple[str, ...], int]
    expected_misses: float
    wait: float
    history: History


class Recording:
    """Buffers rows and adds them to a `Recorder` in batches. Time is the number of predictions so far.

    Every call is made under the estimator's lock. `tally` is its own, and `serving` gives its machine.
    An `event_id` of None stands for the latest prediction that had none, as it does in the estimator.
    """

    def __init__(
        self,
        kind: Kind[Any],
        serving: Callable[[], ConfidenceMachine[Any] | None],
        tally: Counter[tuple[str, ...]],
    ) -> None:
        self._kind, self._serving, self._tally = kind, serving, tally
        self._recorder = Recorder()
        self._now = 0
        # The time of each recorded prediction that waits for its label.
        self._times: dict[Hashable, int] = {}
        # The age at which `max_pending` last pushed a prediction out, and whether any label has come.
        self._age_at_expiry, self._has_labels = inf, False
        self._grouped = False
        # The rows of the next batch.
        self._events: list[Prediction] = []
        self._labels: list[Labelled] = []
        self._repeats: list[int] = []
        self._alarms: list[tuple[int, Alarm]] = []
        # Regions that were judged before now are held to the level that they stated.
        judged = sum(tally[key] for key in tally if key[0] == "outcomes" and key[1] != "warming_up")
        self._expected_misses = judged * kind.template.level.error_rate

    def add_region(self, event_id: Hashable, region: Any, *, asked_again: bool) -> None:
        """Records a region.

        `asked_again` says that it replaces a region for the same event, so one label answers both.
        """
        is_new = not asked_again or event_id not in self._times
        if is_new or event_id is None:
            self._times[event_id] = self._now
        self._events.append(Prediction(self._now, region, awaited=is_new))
        self._now += 1
        self._flush_if_full()

    def add_outcome(
        self, event_id: Hashable, region: Any, label: Any, covered: bool, status: Status, *, repeat: bool
    ) -> None:
        """Records a label that met its region.

        `repeat` says that the monitors took the label for one of a run of identical records.
        """
        time = self._times.pop(event_id, None)
        if time is None:  # the region is older than this recording, so it is in no cohort
            if status != "warming_up":
                self._expected_misses += self._kind.template.target(label, region.confidence_level)
            return
        if repeat:
            self._repeats.append(len(self._labels))
        judgement = covered, status, 0.0, None
        row = Labelled(Prediction(time, region), label, judgement, self._now - time, len(self._events))
        self._labels.append(row)
        self._flush_if_full()

    def note_label(self, alarms: Sequence[Alarm]) -> None:
        """Call for every label, before `add_outcome`. Its alarms are counted with the next outcome."""
        self._has_labels = True
        self._alarms += [(len(self._labels), alarm) for alarm in alarms]

    def expire(self, event_id: Hashable) -> None:
        """Forgets a prediction that `max_pending` has pushed out."""
        if (time := self._times.pop(event_id, None)) is not None:
            self._age_at_expiry = self._now - time

    def snapshot(self) -> Snapshot:
        self._flush()
        # A model that is given no labels at all is only serving, and none of them is overdue.
        wait = self._age_at_expiry if self._has_labels else inf
        history = deepcopy(self._recorder.history())
        return Snapshot(dict(self._tally), self._expected_misses, wait, history)

    def _flush_if_full(self) -> None:
        if len(self._events) + len(self._labels) >= _BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        if not (self._events or self._labels):
            return
        served, judged = Served.of(self._kind, self._events), Judged.of(self._kind, self._labels)
        alarms = [(index, alarm) for index, alarm in self._alarms if index < len(judged)]
        monitored = Monitored(alarms, self._repeats)
        self._events, self._labels, self._repeats = [], [], []
        self._alarms = [(0, alarm) for index, alarm in self._alarms if index == len(judged)]
        self._expected_misses += sum(judged.targets[judged.is_warm].tolist())
        self._grouped = self._grouped or any(region.group is not None for region in served.regions)
        if self._kind.label_is_a_class:
            self._recorder.count_unlisted(served, judged)
        batcher = Batcher(self._kind, (), grouped=self._grouped)
        self._recorder.add(batcher.batch(served, judged, monitored, self._serving()))
