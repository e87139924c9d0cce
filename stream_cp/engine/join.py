"""The join: serves each event, and brings each label together with its prediction by their id.

An id is in one state at a time, which follows from the tables that it is in (tables.py). It is moved by:

    an event   NEW or EARLY -> PENDING, or IMMATURE with `labels.mature_after`. Any other is a duplicate
    a label    as `_ON_LABEL`, at the end of this file, says
    time       IMMATURE or HELD -> PENDING at `labels.mature_after`, and the held label or the default applies
               PENDING -> EXPIRED at `labels.wait`

So a new rule for labels is a state in `state_of` and a row in `_ON_LABEL`, and a step of `sweep` if time
moves it. One that depends on the label's own time or value is a test in the handlers.
"""

from collections.abc import Callable, Collection
from math import inf, nextafter
from typing import Any

from msgspec.structs import replace

from stream_cp.config.schema import Config
from stream_cp.conformal.machines.base import status_for
from stream_cp.counting.tables import Labelled, Prediction
from stream_cp.counting.totals import Totals
from stream_cp.engine.entries import Applied, Revisable, WaitingLabel
from stream_cp.engine.finished import DEFAULTED, ENDS, EXPIRED, LABELLED, LEFT_OUT, PUSHED_OUT, UNAUDITED
from stream_cp.engine.intake import Intake, Result
from stream_cp.engine.predictors import Predictor
from stream_cp.engine.results import Log
from stream_cp.engine.tables import Span, Tables
from stream_cp.formats.outputs import LATE_LABEL, DeadLetter
from stream_cp.formats.records import RESENT, BadRecord, Message, Record
from stream_cp.kinds.base import Kind

# The states of an id besides the ways in which it can finish.
NEW, EARLY, IMMATURE, HELD, PENDING, REVISABLE = (
    b"new",
    b"early",
    b"immature",
    b"held",
    b"pending",
    b"revisable",
)
# A record triggers at most this many expiries, so that a jump in time cannot overfill a transaction.
MAX_EXPIRIES = 100
_USUAL_INTERVAL = bytes(80)


class Join(Intake):
    """The join of one lane."""

    def __init__(
        self,
        config: Config,
        kind: Kind[Any],
        predictor: Predictor,
        tables: Tables,
        totals: Totals,
        *,
        timed: bool,
        variant: str | None = None,
    ) -> None:
        super().__init__(config, tables, totals, timed=timed)
        self._variant = variant
        self._kind, self._predictor, self.learn = kind, predictor, predictor.learn
        self._predict, self._region_of = predictor.predict, predictor.region_of
        self._samples, self._is_hosted = config.labels.audit_fraction < 1, config.model.factory is not None
        self._takes_labels, self._label_is_a_class = kind.takes_labels, kind.label_is_a_class
        default = config.labels.default
        self._default = None if default is None else kind.read_label(default)
        # The regions served and the pending at the last sweep, if only a change in those can make one due.
        self._calm_at: tuple[int, int] | None = None
        self._drops_labels = True
        # Whether the batch is only planned, and calibrated afterwards.
        self.plans = False

    def state_of(self, id: str) -> bytes:
        """That of an id of the batch."""
        tables = self.tables
        if id in tables.pending:
            return PENDING if id not in tables.immature else HELD if id in tables.held else IMMATURE
        if id in tables.revisable:
            return REVISABLE
        return tables.finished.end_of(id) or (EARLY if id in tables.early else NEW)

    def on_event(self, event: Record, time: float) -> bool:
        tables, id, served = self.tables, event.id, self.log.served
        finished = tables.finished
        is_known = id in tables.pending or id in finished.new or id in finished.old or id in tables.revisable
        if is_known and self._is_duplicate(id, time):
            self.totals.tally["duplicate_events",] += 1
            return True
        pending = region = None
        if not self.plans:
            try:
                pending = self._predict(event.input, event.group, event.time)
                region = self._region_of(pending)
                if self._is_hosted and event.label is not None:  # the decoder did not know the classes
                    self._as_class(event.label, region)
            except Exception as error:
                self._reject(event, error)
                return False
        prediction = Prediction(time, region, pending, event.slices, event.variant, event, len(served))
        served.append(prediction)
        if self.sweeps and time - tables.wait > tables.event_clock.recent[-1] and finished.fingerprints.runs:
            self._seal()  # the ids from before a long pause must not seem as young as those after it
        self._tick_events(time)
        events, tables.events = tables.events, tables.events + 1
        if (self._samples or events >= tables.room.free_until) and (
            end := self._end_at_once(prediction, events)
        ):
            prediction.awaited = False
            self.totals.tally["unaudited_events" if end == UNAUDITED else "left_out_events",] += 1
            self._finish(id, end)
        else:
            tables.pending[id] = prediction
            if tables.maturity:
                tables.immature[id] = prediction
        if not self._takes_labels:  # the score is its own label
            self.on_label(Record(id, event.time, event.message, prediction.region.prediction), time)
            self._tick_labels(time)
        elif id in tables.early:
            early = tables.early.pop(id)
            self.on_label(early.record, early.time)
        return True

    def on_label(self, label: Record, time: float) -> Result | None:
        return _ON_LABEL[self.state_of(label.id)](self, label, time)

    def sweep(self, *, final: bool = False) -> None:
        tables, pending = self.tables, self.tables.pending
        if final or self._calm_at != (len(self.log.served), len(pending)):
            now, most = tables.event_clock.now(), inf if final else MAX_EXPIRIES
            mature_to, is_calm = self._release_matured(now, most, final=final)
            oldest = pending.oldest()
            is_fresh = not oldest or now - tables.wait <= oldest[1].time <= now + tables.wait
            if final or not is_fresh or pending.size > pending.most:
                self._expire_overdue(most, mature_to, final=final)
                is_calm = False
            self._calm_at = (len(self.log.served), len(pending)) if is_calm else None
        if self._drops_labels or tables.early:
            self._drop_old_labels(tables.revisable, final=final)

    def begin_with(self, ids: Collection[str], records: int, times: Span, log: Log) -> Span:
        reach = super().begin_with(ids, records, times, log)
        self._calm_at, self._drops_labels = None, self._revises or bool(self.tables.early.size)
        return reach

    # Events

    def _is_duplicate(self, id: str, time: float) -> bool:
        state = self.state_of(id)
        return state not in (NEW, EARLY) and not (
            state in ENDS and self.tables.finished.is_outdated(id, time)
        )

    def _end_at_once(self, prediction: Prediction, events: int) -> bytes | None:
        """How an id finishes if it is not to wait for its label."""
        tables, id = self.tables, prediction.event.id
        prediction.audit = self._audit(id)
        if prediction.audit is False and self._defers:
            prediction.audit = prediction.region.decision is None
        if prediction.audit is False:
            return UNAUDITED
        if events < tables.room.free_until:
            return None
        # An immature prediction has had no chance of a label.
        may_push_out = (
            not self.totals.tally["late_labels", "limit"] and tables.immature.size < tables.pending.most
        )
        if self._predictor.takes_plans:  # it must weigh the same whether it has its region yet or not
            prediction = replace(prediction, pending=_USUAL_INTERVAL)
        is_admitted = tables.room.admits(id, prediction, events, may_push_out=may_push_out)
        if self._revises and tables.room.most != tables.revisable.most:  # the memory bounds that table too
            tables.revisable.most, self.sweeps = tables.room.most, True
        return None if is_admitted else LEFT_OUT

    def _finish(self, id: str, end: bytes) -> None:
        finished = self.tables.finished
        finished.new[id] = end
        if len(finished.new) >= finished.full_at:
            self._seal()

    def _seal(self) -> None:
        forgotten = self.tables.finished.seal(self.tables.event_clock.confirmed())
        self.totals.tally.add(("forgotten_ids",), forgotten)

    # Labels

    def _judge(
        self, record: Record, time: float, is_in_time: bool = False, end: bytes = LABELLED
    ) -> Result | None:
        """Applies a label to a pending prediction. One that was held, and the default, came in time."""
        tables, id, log = self.tables, record.id, self.log
        prediction = tables.pending[id]
        delay = 0 if time < prediction.time else time - prediction.time
        try:
            label = (
                self._as_class(record.label, prediction.region) if self._label_is_a_class else record.label
            )
            if delay > tables.wait:
                self._expire(id, EXPIRED)
                return self._late(record, time)
            places = self._predictor.corrections.places(prediction.region, label) if self._revises else None
            judgement = None if self.plans else self.learn(prediction.pending, label)
        except Exception as error:
            self._reject(record, error)
            return None
        del tables.pending[id]
        self._finish(id, end)
        row = Labelled(prediction, label, judgement, delay, len(log.served), record, end is DEFAULTED)
        log.judged.append(row)
        if tables.maturity and not is_in_time:
            self.totals.tally["overdue_labels",] += 1
        if judgement and places is not None:
            known = prediction.region, prediction.time, prediction.slices, tables.events
            row.applied = Applied(*known, label, False, judgement[2], places)
            tables.revisable[id] = Revisable(
                max(time, prediction.time + tables.maturity), row.applied, prediction
            )
        return "joined"

    def _hold(self, label: Record, time: float) -> Result | None:
        """Keeps a label until its event is mature, so that slow labels count as soon as quick ones."""
        prediction = self.tables.pending[label.id]
        # A label past `labels.wait` still waits for a default, which the events' clock may not have reached.
        if time - prediction.time > self.tables.wait and self._default is None:
            return self._judge(label, time)
        try:
            self._as_class(label.label, prediction.region)
        except BadRecord as error:
            self._reject(label, error)
            return None
        self.tables.held[label.id] = WaitingLabel(time, label)
        return "held"

    def _exchange_early(self, label: Record, time: float) -> Result:
        early = self.tables.early[label.id]
        if not self._revises or early.record.label == label.label or _is_outdated(label, time, early.time):
            return self._repeat(label, early)
        self._keep(self.tables.early, label, time)
        return self._count("revised")

    def _exchange_held(self, label: Record, time: float) -> Result | None:
        held, region = self.tables.held[label.id], self.tables.pending[label.id].region
        if not self._revises or _is_outdated(label, time, held.time):
            return self._repeat(label, held)
        try:
            if self._as_class(label.label, region) == self._as_class(held.record.label, region):
                return self._count("duplicate")
        except BadRecord as error:
            self._reject(label, error)
            return None
        self.tables.held.put_last(label.id, WaitingLabel(held.time, label))
        return self._count("revised")

    def _revise(self, record: Record, time: float) -> Result | None:
        """Replaces an applied label by a different one, within `labels.revise_within` of it."""
        tables, id, log = self.tables, record.id, self.log
        since, old, prediction = (entry := tables.revisable[id]).time, entry.applied, entry.prediction
        region, end = old.region, tables.finished.end_of(id)
        try:
            label = self._as_class(record.label, region)
            if label == old.label or (_is_outdated(record, time, since) and end != DEFAULTED):
                return self._count("duplicate")
            if time - since > tables.revisable.age:
                return _ON_LABEL[end or LABELLED](self, record, time)
            score, places = self._predictor.corrections.correct(
                region, old.label, old.score, old.places, label, may_move=label not in old.reset_classes
            )
        except Exception as error:  # a class that the prediction lacks, or a user's score function
            self._reject(record, error)
            return None
        time, applied = (
            max(time, since),
            replace(old, label=label, is_repeat=False, score=score, places=places),
        )
        tables.revisable.put_last(id, Revisable(time, applied, prediction))
        tables.finished.reopen(id)
        self._finish(id, LABELLED)
        judgement = label in region, status_for(region, label), score, None
        delay, position = time - prediction.time, len(log.served)
        log.judged.append(Labelled(prediction, label, judgement, delay, position, record, replaces=old))
        return self._count("revised")

    def _after_default(self, label: Record, _: float) -> Result:
        if self._default is None:
            return self._repeat(label, None)
        if label.label == self._default:
            return self._count("duplicate")
        self.totals.tally["overdue_labels",] += 1
        return self._count("orphaned")

    def _not_asked_for(self, label: Record, _: float) -> Result:
        if self._defers:
            self.log.unasked.append((label, self._variant))
        return self._count("unaudited")

    def _late(self, label: Record, time: float, *, was_pushed_out: bool = False) -> Result:
        """Gives a dead letter for a label whose id matched, but too late.

        One that is far ahead of all events points to its clock.
        """
        clock = self.tables.event_clock
        is_ahead = time - max(clock.recent) > max(self.tables.wait, clock.spread())
        cause = "clock" if is_ahead else "limit" if was_pushed_out else "delay"
        self.totals.tally["late_labels", cause] += 1
        why = "labels.max_pending had pushed its prediction out" if was_pushed_out else "labels.wait was over"
        letter = DeadLetter(LATE_LABEL, f"it came after {why}", label.message.source)
        self.letters.append(self.log.placed(letter))
        return self._count("orphaned")

    def _as_class(self, label: Any, region: Any) -> Any:
        """The label as the region knows it. If the prediction lists every class, it must be one of them."""
        if not self._label_is_a_class or label in region.prediction:
            return label
        try:
            return self._kind.match_label(
                label, region.prediction, closed=self._kind.template.is_closed(region)
            )
        except ValueError as error:
            raise BadRecord("bad_label", error) from None

    # Time

    def _release_matured(self, now: float, most: float, *, final: bool) -> tuple[float, bool]:
        """Gives the time up to which events are mature, and whether the next to mature is due later.

        That goes by the events' clock alone: when labels arrive must not decide which of them count yet.
        That holds at the end of a stream too, since the labels held by then are only the quick ones.
        """
        tables, immature = self.tables, self.tables.immature
        now = now if self.timed else tables.events
        if self._default is not None:
            now = max(now, tables.label_clock.now()) if final and self.timed else min(now, tables.complete_to)
        mature_to = now - tables.maturity
        while most and (oldest := immature.oldest()):
            if mature_to < oldest[1].time <= now + tables.maturity and immature.size <= immature.most:
                break
            if oldest[1].time > mature_to and not immature.next_due(-inf, now):
                return mature_to, False
            self._release(oldest[0], mature_to)
            most -= 1
        return mature_to, most > 0

    def _release(self, id: str, mature_to: float) -> None:
        """Ends an id's wait for `labels.mature_after`, and applies its held label or the default.

        Both kinds thus join the pool in the order of their events. Neither is ever applied sooner, since the
        pool would then favour the class whose labels are sent.
        """
        tables = self.tables
        del tables.immature[id]
        held = tables.held.pop(id, None)
        if self._default is not None and (prediction := tables.pending.get(id)):
            if prediction.time > mature_to:  # a lower limit has pushed it out
                self._expire(id, EXPIRED)
            elif not held or held.time - prediction.time > tables.wait:
                self._apply_default(id, prediction.time)
        if held and id in tables.pending:
            self._judge(held.record, held.time, True)
        elif held:
            self.on_label(held.record, held.time)

    def _apply_default(self, id: str, predicted_at: float) -> None:
        time = predicted_at + self.tables.maturity
        while time - predicted_at > self.tables.wait:  # by rounding, where the two spans are equal
            time = nextafter(time, -inf)
        label = Record(id, None, Message(None, position=f"labels.default, for id {id[:100]}"), self._default)
        if (
            not self._judge(label, time, True, DEFAULTED)
            and (last := self.letters[-1]).letter.reason == "bad_label"
        ):
            remedy = "correct labels.default, or name the prediction's classes in events.classes"
            last.letter = replace(last.letter, error=f"{last.letter.error}: {remedy}")

    def _expire_overdue(self, most: float, mature_to: float, *, final: bool) -> None:
        """At the end of a stream no label is on its way, so the later of the two clocks counts."""
        tables, pending = self.tables, self.tables.pending
        events, labels = tables.event_clock.now(), tables.label_clock.now()
        now = max(events, labels) if final else min(events, labels, tables.complete_to)
        while most and (id := pending.next_due(now - tables.wait, -inf if final else now)):
            tables.immature.load([id])
            if id in tables.immature:
                tables.held.load([id])
                self._release(id, mature_to)
            if id in pending:
                self._expire(id, EXPIRED if pending[id].time < now - tables.wait else PUSHED_OUT)
            most -= 1

    def _expire(self, id: str, end: bytes) -> None:
        del self.tables.pending[id]
        self.tables.immature.pop(id, None)
        self.totals.tally["expired",] += 1
        self._finish(id, end)


def _is_outdated(label: Record, time: float, standing_since: float) -> bool:
    """Whether it is a dead letter that was sent again, after a later label for its id has come."""
    return time < standing_since and any(name == RESENT for name, _ in label.message.headers)


# What a label does to an id in each state.
_ON_LABEL: dict[bytes, Callable[[Join, Record, float], Result | None]] = {
    NEW: Join._wait_for_event,
    EARLY: Join._exchange_early,
    IMMATURE: Join._hold,
    HELD: Join._exchange_held,
    PENDING: Join._judge,
    REVISABLE: Join._revise,
    LABELLED: lambda join, label, _: join._repeat(label, None),
    DEFAULTED: Join._after_default,
    EXPIRED: Join._late,
    PUSHED_OUT: lambda join, label, time: join._late(label, time, was_pushed_out=True),
    UNAUDITED: Join._not_asked_for,
    LEFT_OUT: lambda join, *_: join._count("left_out"),
}
