"""The join's memory: the tables of ids that wait or have finished, and the clocks by which they fall due.

    pending    predicted, with no label yet
    early      labelled, with no event yet
    finished   remembered, so that a repeat is recognised
    immature   with `labels.mature_after`: pending, and not yet that old
    held       the labels of immature ids
    revisable  with `labels.revise_within`: the labels that may still be corrected
    known      with `events.variant`: the labels that a later variant's event may still need

Time is the records' own. Events and labels each move a clock. An entry expires only once both clocks have
passed its deadline, because labels that lag behind may still be on their way.
"""

from collections.abc import Collection
from itertools import filterfalse
from math import inf, isfinite
from typing import Any

from stream_cp.config.durations import span
from stream_cp.config.schema import Labels
from stream_cp.counting.tables import Prediction
from stream_cp.engine.clock import Clock, VariantClock, jump_limit
from stream_cp.engine.entries import LABELS, STAMPS, Layout, Revisable
from stream_cp.engine.finished import Finished
from stream_cp.engine.queues import Queue
from stream_cp.engine.room import Room
from stream_cp.state.store import Store

# The earliest and the latest time that a batch can involve.
Span = tuple[float, float]


class Tables:
    """The tables of one lane, or those that a job's variants share. Unless `timed`, time counts events.

    A variant of a timed job takes its clocks from the `shared` tables.
    """

    def __init__(
        self,
        settings: Labels,
        store: Store,
        layouts: tuple[Layout[Prediction], Layout[Revisable]],
        *,
        timed: bool,
        shared: "Tables | None" = None,
    ) -> None:
        self.store, most = store, settings.max_pending
        self.wait = wait = span("wait", settings.wait, timed=timed)
        self.maturity = (
            span("mature_after", settings.mature_after, timed=timed) if settings.mature_after else 0
        )
        within = span("revise_within", settings.revise_within, timed=timed) if settings.revise_within else 0
        limit = jump_limit(wait, self.maturity) if timed else inf
        events, labels = Clock(limit), Clock(limit)
        if shared and timed:
            events, labels = VariantClock(shared.event_clock, wait), shared.label_clock
        self.event_clock: Clock = events
        self.label_clock: Clock = labels
        # The number of events that got a region.
        self.events = 0
        # The host's watermark: no record from before this time is still to come. Expiry never passes it.
        self.complete_to = inf

        def latest() -> float:
            return max(events.now(), labels.confirmed())

        self.pending = Queue(store["pending"], layouts[0], wait, most, events.confirmed)
        self.early = Queue(store["early"], LABELS, wait, most, labels.confirmed)
        self.immature = Queue(store["immature"], STAMPS, self.maturity, most, events.confirmed)
        self.held = Queue(store["held"], LABELS, inf, most, latest)
        self.revisable = Queue(store["revisable"], layouts[1], within, most, latest)
        self.known = Queue(store["known"], LABELS, wait, most, latest)
        self.immature.companions = self.pending, self.held
        self.finished, self.room = Finished(store["settled"], settings.max_settled, wait), Room(self.pending)
        self._expiring: list[Queue[Any]] = [self.pending, self.early, self.known]
        self._expiring += [self.revisable] * bool(within)
        self._queues = [*self._expiring, self.immature, self.held]

    def now(self) -> float:
        """The time that both clocks have reached."""
        return min(self.event_clock.now(), self.label_clock.now())

    def clock_gap(self) -> float:
        """How far the label clock is ahead of the event clock. It is 0 while that tells nothing."""
        gap = self.label_clock.confirmed() - self.event_clock.confirmed()
        return gap if isfinite(gap) and abs(gap) > self.event_clock.spread() else 0

    def has_had_event(self, id: str) -> bool:
        """Whether an event with this id is remembered, between batches."""
        is_revisable = bool(self.revisable.age) and id in self.revisable.table
        return id in self.pending.table or is_revisable or bool(self.finished.look_up([id]))

    def begin(self, ids: Collection[str], records: int) -> None:
        """Starts a batch that has these ids, in so many records."""
        for queue in self._queues:
            queue.begin(ids)
        self.finished.begin([*filterfalse(self.pending.__contains__, ids)] if self.pending else [*ids])
        self.room.free_until, self.revisable.most = 0, self.room.most
        if not self.revisable.age and (left_over := self.revisable.table):
            left_over.trim(max(len(left_over) - records, 0))

    def admit(self, ids: Collection[str]) -> None:
        """Adds these ids to those of the batch in progress."""
        for queue in self._queues:
            queue.load(ids)
        if others := [*filterfalse(self.pending.__contains__, ids)]:
            self.finished.old |= self.finished.look_up(others)

    def end(self) -> None:
        for queue in self._queues:
            queue.end()
        self.finished.end()

    def with_clocks(self, times: Span) -> Span:
        """The span of a batch's own `times` and the clocks'."""
        found = [*times, *self.event_clock.known_times(), *self.label_clock.known_times()]
        return min(found), max(found)

    def reach(self, times: Span) -> Span:
        """The span of these times, and those of the entries that could fall due during the batch."""
        found = [*times]
        for queue in self._expiring:
            if queue.age < inf and queue.size:
                found += queue.times_in_reach()
        return min(found), max(found)

    def may_fall_due(self, reach: Span, records: int) -> bool:
        """Whether any entry could, in a batch of that reach and size. If not, it needs no sweeps."""
        earliest, latest = reach
        if self.maturity or self.immature.size:
            return True
        for queue in self._expiring:
            if earliest < latest - queue.age or earliest + queue.age < latest:
                return True
            if queue.size + records > queue.most:
                return True
        return False
