"""Runs the operator over a file's messages. It numbers events, and holds labels back until they are due."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct, field
from msgspec.structs import asdict

from stream_cp.backtest.io.sources import BATCH_SIZE
from stream_cp.backtest.schedule import Schedule, Waiting
from stream_cp.config.schema import Config
from stream_cp.conformal.mistakes import warn
from stream_cp.engine import storage
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.engine.steps import in_batches
from stream_cp.formats.codec import Decoded
from stream_cp.formats.outputs import DeadLetter
from stream_cp.formats.records import BadRecord, Message, Record
from stream_cp.plurals import counted


class Interruption(Struct):
    """Where an interrupted run stopped: the records that it had read, and a digest to recognise them by."""

    records: int
    digest: bytes
    # The length of each output file then, by its path.
    written: dict[str, int] = field(default_factory=dict)


class Bookmark(Waiting):
    """What a replay stores beside the operator's state."""

    events: int = 0
    # Whether events without an id are numbered. The first event decides.
    numbered: bool | None = None
    interruption: Interruption | None = None


class Replay:
    """The host of an operator for a file.

    With a delay of N, the label that comes with event t is applied just before event t + N is predicted.
    A message that is `on_labels_topic` is from a labels file, and must be fed before its event.
    """

    def __init__(self, config: Config, delay: int = 0) -> None:
        self.operator = operator_for_a_file(config)
        self._delay, self._warned_of_no_time = delay, False
        self.resume(Bookmark())

    def resume(self, bookmark: Bookmark) -> None:
        self._numbered = bookmark.numbered
        self._schedule = Schedule(self._delay, bookmark, bookmark.events, self.operator.config)

    def bookmark(self, interruption: Interruption | None = None) -> Bookmark:
        waiting, events = asdict(self._schedule.waiting()), self._schedule.events
        return Bookmark(**waiting, events=events, numbered=self._numbered, interruption=interruption)

    def feed(self, messages: Sequence[Message]) -> Results:
        return self.operator.apply(self.arrange(messages))

    def arrange(self, messages: Sequence[Message]) -> list[Decoded]:
        """The records to apply for these messages, which are all from one file."""
        operator, records = self.operator, self.operator.decode(messages)
        if messages and messages[0].on_labels_topic:
            if operator.config.labels.time:
                self._warn_of_no_time(each for each in records if type(each) is Record and each.time is None)
            have_events = [
                bool(operator.tables.events) and type(each) is Record and operator.has_had_event(each.id)
                for each in records
            ]
            return self._schedule.with_labels_file(records, have_events)
        events = self._numbered_events(records)
        claims = self._schedule.claim(events)
        if operator.config.labels_have_times:
            self._warn_of_no_time(
                each for each in events if each.label_time is None and each.label is not None
            )
        return self._schedule.with_events(records, events, claims)

    def due_at_end(self, *, final: bool) -> Iterator[list[Record]]:
        """The labels that are due once an input has ended. If it is the `final` one, that is all of them."""
        schedule, most = self._schedule, self.operator.config.labels.max_pending
        labels = schedule.release_unclaimed(keep_up_to=0 if final else most)
        return in_batches(labels + schedule.release_all() if final else labels)

    def finish(self) -> Results:
        """Ends the stream. Any labels that are still held back are applied."""
        return self.operator.apply([*chain(*self.due_at_end(final=True))], final=True)

    def close(self) -> None:
        """Frees the join's tables, and removes their folder in `state.directory`. Take `stats` first."""
        self.operator.storage.close()

    def _warn_of_no_time(self, records: Iterator[Record]) -> None:
        if self._warned_of_no_time or not (record := next(records, None)):
            return
        self._warned_of_no_time = True
        when = f"{counted(self._delay, 'event')} late" if self._delay else "with its event"
        warn(
            f"{record.message.source.place}: the label has no time in {self.operator.config.labels.time!r}"
            f" (labels.time), so it arrives {when}, as does any other without one"
        )

    def _numbered_events(self, records: list[Decoded]) -> list[Record]:
        """The events. Each gets a number if it needs one, or a dead letter if it is not like the first."""
        events, number = [], self._schedule.events
        for row, record in enumerate(records):
            if type(record) is not Record or not record.is_event:
                continue
            if self._numbered is None:
                self._numbered = not record.id
            if record.id.isdecimal() if self._numbered else not record.id:
                records[row] = DeadLetter.of(record.message.source, self._why_unlike_the_first())
                continue
            number += 1
            record.id = record.id or f"{number}"
            events.append(record)
        return events

    def _why_unlike_the_first(self) -> BadRecord:
        if self._numbered:
            return BadRecord("bad_id", "earlier events had no id and were numbered, so this one could clash")
        return BadRecord("missing_field", f"{self.operator.config.events.id!r} is missing or empty")


def operator_for_a_file(config: Config) -> Operator:
    """Close its `storage` after use."""
    timed = config.events.time is not None
    return Operator(config, timed=timed, from_file=True, storage=storage.for_one_run(config))


def batches(
    messages: Iterator[Message], limit: Callable[[], int] = lambda: BATCH_SIZE
) -> Iterator[list[Message]]:
    """Batches of at most `limit()`. What was read before an error is still given."""
    while True:
        batch: list[Message] = []
        try:
            batch.extend(islice(messages, limit()))
        except Exception:
            if batch:
                yield batch
            raise
        if not batch:
            return
        yield batch
