"""Takes a batch's records in order: the loop that the join and the router of variants share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from math import inf
from typing import Any, Literal

from stream_cp.config.schema import Config
from stream_cp.counting.totals import Totals
from stream_cp.engine.audit import auditor
from stream_cp.engine.entries import WaitingLabel
from stream_cp.engine.queues import Queue
from stream_cp.engine.results import Letter, Log
from stream_cp.engine.tables import Span, Tables
from stream_cp.errors import UsageError
from stream_cp.formats.codec import Decoded
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import BadRecord, Record
from stream_cp.kinds import KINDS

# What became of a label that was not rejected, best first.
Result = Literal["joined", "held", "early", "revised", "orphaned", "unaudited", "left_out", "duplicate"]


class Intake(ABC):
    """Hands each record to `on_event` or `on_label`, and after each one lets entries fall due."""

    def __init__(self, config: Config, tables: Tables, totals: Totals, *, timed: bool) -> None:
        self.config, self.tables, self.totals, self.timed = config, tables, totals, timed
        self.log = Log()
        # The dead letters of the batch so far.
        self.letters: list[Letter] = []
        # Whether any entry can fall due during the batch.
        self.sweeps = True
        # The earliest and the latest time that a clock can show during the batch.
        self._now_within: Span = -inf, inf
        self._audit = auditor(config.labels.audit_fraction, config.calibration.seed)
        # A deferred event's label is wanted though its id is not in the audit sample.
        self._defers = KINDS[config.task].defers
        self._revises = bool(config.labels.revise_within)
        self._tick_events: Callable[[float], None] = tables.event_clock.recent.append
        self._tick_labels: Callable[[float], None] = tables.label_clock.recent.append

    @abstractmethod
    def on_event(self, event: Record, time: float) -> bool:
        """Serves the event, and applies a label that came before it. False if it is rejected."""

    @abstractmethod
    def on_label(self, label: Record, time: float) -> Result | None:
        """Applies the record's label, or else keeps or drops it. None if it is rejected."""

    @abstractmethod
    def sweep(self, *, final: bool = False) -> None:
        """Deals with the entries that have fallen due. At the `final` one, no label is on its way."""

    def begin(self, records: Sequence[Record], log: Log) -> None:
        """Starts a batch whose usable records are these. Its rows go to `log`."""
        self.begin_with({record.id: None for record in records}, len(records), self._span(records), log)

    def begin_open(self, most: int, log: Log) -> None:
        """Starts a batch of at most so many records, which are not known yet: `Tables.admit` their ids."""
        self.begin_with((), most, (-inf, inf), log)

    def begin_with(self, ids: Collection[str], records: int, times: Span, log: Log) -> Span:
        """Like `begin`, given what it needs to know of the records. Returns the batch's reach."""
        tables, self.log, self.letters = self.tables, log, []
        tables.begin(ids, records)
        self._now_within = tables.with_clocks(
            times if self.timed else (tables.events, tables.events + records)
        )
        reach = tables.reach(self._now_within)
        self.sweeps = times[1] == inf or tables.may_fall_due(reach, records)
        self._tick_events, self._tick_labels = (
            tables.event_clock.ticker(*times),
            tables.label_clock.ticker(*times),
        )
        return reach

    def take(self, records: Sequence[Decoded]) -> None:
        tables, timed, tick, on_event, on_label = (
            self.tables,
            self.timed,
            self._tick_labels,
            self.on_event,
            self.on_label,
        )
        # With a labels topic, only its records move the label clock. Inline labels would hide its lag.
        inline_labels_tick = not self.config.labels.topic
        for record in records:
            if type(record) is not Record:
                self._set_aside(record)
                continue
            time = record.time if timed else tables.events
            if time is None:
                time = self._time_of_arrival()
            if not record.is_event:
                if on_label(record, time):
                    tick(time)
            elif not on_event(record, time):
                continue
            elif record.label is not None and on_label(record, time) and inline_labels_tick:
                tick(time)
            if self.sweeps:
                self.sweep()

    def _wait_for_event(self, label: Record, time: float) -> Result:
        if self._audit(label.id) is False and not self._defers:
            return self._count("unaudited")
        self.tables.early[label.id] = WaitingLabel(time, label)
        return "early"

    def _keep(self, queue: Queue[WaitingLabel], label: Record, time: float) -> None:
        """Keeps a label for an event that is still to come, in place of any earlier one.

        An earlier one still waits, so a time more than `wait` after its own is a stray, and is not taken.
        """
        earlier = queue.pop(label.id, None)
        queue[label.id] = WaitingLabel(
            earlier.time if earlier and time > earlier.time + queue.age else time, label
        )

    def _repeat(self, label: Record, first: WaitingLabel | None) -> Result:
        """Counts a further label for an id. `first` is the one that stands, if it is still known.

        A database's update is not dropped unless the config says what becomes of corrections.
        """
        is_same = first is not None and first.record.label == label.label
        if label.may_correct and not is_same and self.config.labels.revise_within is None:
            raise UsageError(
                f"{label.message.source.place} updates the row of id {label.id[:100]!r}, which has a label"
                ' already. Set labels.revise_within to how long an update may correct it, such as "7d", or'
                " to 0 if a row's first label is final. Stored state is kept"
            )
        return self._count("duplicate")

    def _drop_old_labels(self, kept: Queue[Any], *, final: bool) -> None:
        """Gives up the early labels whose event did not come in time, and forgets the old ones in `kept`."""
        tables, early = self.tables, self.tables.early
        if final or not (early.is_calm(*self._now_within) and kept.is_calm(*self._now_within)):
            now = min(tables.now(), tables.complete_to)
            while id := early.next_due(inf if final else now - early.age, now):
                del early[id]
                self._count("orphaned")
            while id := kept.next_due(now - kept.age, now):
                del kept[id]

    def _count(self, result: Result) -> Result:
        self.totals.tally["labels", result] += 1
        return result

    def _reject(self, record: Record, error: Exception) -> None:
        cause = error if isinstance(error, BadRecord) else BadRecord.from_users_code(error)
        self._set_aside(DeadLetter.of(record.message.source, cause))
        self.letters[-1].record = record

    def _set_aside(self, record: Decoded) -> None:
        """Counts a tombstone, or counts and emits a dead letter."""
        if isinstance(record, DeadLetter):
            self.totals.tally["rejected", record.reason] += 1
            self.letters.append(self.log.placed(record))
        else:
            self.totals.tally["tombstones",] += 1

    def _span(self, records: Sequence[Record]) -> Span:
        """The earliest and the latest time that these records can be given."""
        tables = self.tables
        if not self.timed:
            return tables.events, tables.events + len(records)
        now = self._time_of_arrival()
        times = [now if record.time is None else record.time for record in records] or [now]
        if tables.event_clock.jump:  # the time of arrival can move to either side of it
            times += tables.event_clock.known_times()
        return min(times), max(times)

    def _time_of_arrival(self) -> float:
        """The time given to a label that has none: it counts as arriving now."""
        clock = self.tables.event_clock
        return now if (now := clock.now()) > -inf else max(clock.recent[-1], 0)
