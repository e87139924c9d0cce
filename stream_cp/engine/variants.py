"""`events.variant`: hands each event to its variant's join, and each label to all that have its event.

A label is counted once, here. It waits in `early` until some variant has its event. From then on it is in
`known`, for `labels.wait`, so that it also judges a variant whose event comes later.
"""

from collections.abc import Callable, Collection, Sequence
from typing import get_args

from stream_cp.config.schema import Config
from stream_cp.counting.totals import Totals
from stream_cp.engine.clock import VariantClock
from stream_cp.engine.entries import WaitingLabel
from stream_cp.engine.intake import Intake, Result
from stream_cp.engine.join import IMMATURE, NEW, PENDING, Join
from stream_cp.engine.results import Letter, Log
from stream_cp.engine.tables import Span, Tables
from stream_cp.formats.outputs import LATE_LABEL
from stream_cp.formats.records import BadRecord, Record

# Where variants differ on a label, the first of these results stands.
_BEST_FIRST = get_args(Result)


class Router(Intake):
    """The intake of a job with variants. `open_lane` makes a new variant's lane, which joins `joins`."""

    def __init__(
        self,
        config: Config,
        tables: Tables,
        totals: Totals,
        open_lane: Callable[[str], object],
        *,
        timed: bool,
    ) -> None:
        super().__init__(config, tables, totals, timed=timed)
        self.joins: dict[str, Join] = {}
        self._open_lane = open_lane
        # What a lane's `begin_with` takes for this batch.
        self._batch: tuple[Collection[str], int, Span, Log] = (), 0, (0, 0), self.log
        # The join of the event in hand, and its count of events before it. None for a label on its own.
        self._current: Join | None = None
        self._events_before = 0

    def begin_with(self, ids: Collection[str], records: int, times: Span, log: Log) -> Span:
        reach = super().begin_with(ids, records, times, log)
        self._batch = ids, records, reach, log
        if not self.timed:
            self._tick_labels = self._tick_all_label_clocks
        for join in self.joins.values():
            self._begin(join)
        return reach

    def on_event(self, event: Record, time: float) -> bool:
        tables, id = self.tables, event.id
        if (join := self.joins.get(str(event.variant)) or self._new_join(event)) is None:
            return False
        self._current, self._events_before = join, join.tables.events
        is_served = join.on_event(event, time if self.timed else self._events_before)
        if join.tables.events > self._events_before:
            self._tick_events(time)
            tables.events += 1
            if early := tables.early.pop(id, None):
                self._offer(early.record, early.time, [join])
            elif known := tables.known.get(id):
                join.on_label(known.record, self._time_for(join, known.time))
        if join.letters:
            self._emit(join.letters)
        self.sweeps |= join.sweeps
        return is_served

    def on_label(self, label: Record, time: float) -> Result | None:
        if not label.is_event:
            self._current = None
        tables, id = self.tables, label.id
        earlier = tables.known.get(id) or tables.early.get(id)
        if earlier and (earlier.record.label == label.label or not self._revises):
            return self._repeat(label, earlier)
        if takers := [join for join in self.joins.values() if join.state_of(id) != NEW]:
            return self._offer(label, time, takers)
        if id in tables.known:
            return self._count("duplicate")
        if earlier:
            self._keep(tables.early, label, time)
            return self._count("revised")
        return self._wait_for_event(label, time)

    def offer_again(self, known: WaitingLabel) -> None:
        """Gives a label that is counted already to the variants that still wait for it."""
        for join in self.joins.values():
            if join.state_of(known.record.id) in (PENDING, IMMATURE):
                join.on_label(known.record, known.time)
                join.letters.clear()

    def sweep(self, *, final: bool = False) -> None:
        """A variant sweeps after the records that it would see alone, unless its events have stopped."""
        for join in self.joins.values():
            clock = join.tables.event_clock
            if (
                final
                or self._current in (None, join)
                or (type(clock) is VariantClock and clock.has_stopped())
            ):
                join.sweep(final=final)
                if join.letters:
                    self._emit(join.letters)
        self._drop_old_labels(self.tables.known, final=final)

    def _new_join(self, event: Record) -> Join | None:
        name, most = str(event.variant), self.config.events.max_variants
        if len(self.joins) >= most:
            cause = f"{name[:100]!r} is one variant too many: raise events.max_variants from {most}"
            self._reject(event, BadRecord("bad_variant", f"{cause}, or check events.variant"))
            return None
        self._open_lane(name)
        self._begin(self.joins[name])
        for join in self.joins.values():  # each now has less of the memory
            join.tables.revisable.most = join.tables.room.most
        self.sweeps |= self._revises
        return self.joins[name]

    def _begin(self, join: Join) -> None:
        join.tables.complete_to = self.tables.complete_to
        join.begin_with(*self._batch)
        self.sweeps |= join.sweeps

    def _offer(self, label: Record, time: float, takers: Sequence[Join]) -> Result | None:
        """Gives the label to these variants. It gets one dead letter, and only if none of them can use it."""
        best: Result | None = None
        letters: list[Letter] = []
        for join in takers:
            result = join.on_label(label, self._time_for(join, time))
            if result and (best is None or _BEST_FIRST.index(result) < _BEST_FIRST.index(best)):
                best = result
            if join.letters:
                letters += join.letters
                join.letters.clear()
        if best is None:
            self._emit(letters[:1])
            return None
        if best == "orphaned":
            self._emit([each for each in letters if each.letter.reason == LATE_LABEL][:1])
        if (best != "unaudited" or self._defers) and (best != "duplicate" or self._revises):
            self._keep(self.tables.known, label, time)
        return self._count("joined" if best == "held" else best)

    def _emit(self, letters: list[Letter]) -> None:
        """Makes these dead letters the job's, and empties the list."""
        for each in letters:
            self.totals.tally.add(("rejected", each.letter.reason), each.letter.reason != LATE_LABEL)
        self.letters += letters
        letters.clear()

    def _tick_all_label_clocks(self, _: float) -> None:
        """Only for a stream without times. Otherwise the variants share one label clock."""
        for intake in (self, *self.joins.values()):
            intake.tables.label_clock.recent.append(intake.tables.events)

    def _time_for(self, join: Join, time: float) -> float:
        """A record's time as that variant sees it. Where time counts events, each variant counts its own."""
        if self.timed:
            return time
        return self._events_before if join is self._current else join.tables.events
