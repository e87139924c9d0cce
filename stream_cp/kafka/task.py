"""A task: partition n of the input topics, the operator that reads them, and its changelog."""

import logging
import time
from collections.abc import Iterator
from math import inf
from operator import itemgetter

from msgspec.structs import replace

from stream_cp.config.schema import Config
from stream_cp.counting.totals import Mark
from stream_cp.engine import steps
from stream_cp.engine.changes import moving, resets
from stream_cp.engine.entries import oldest, time_of
from stream_cp.engine.operator import Operator, WarmStart
from stream_cp.engine.results import Results
from stream_cp.kafka.admission.settings import check_settings
from stream_cp.kafka.admission.state import InGroup, Wanted, task_offsets
from stream_cp.kafka.admission.trial import Trial
from stream_cp.kafka.errors import ServiceDown
from stream_cp.kafka.inbox import RECORDS_PER_BATCH, RECORDS_PER_TRANSACTION, Inbox
from stream_cp.kafka.messages import Messages
from stream_cp.kafka.outbox import Outbox
from stream_cp.kafka.rate_limited_log import RateLimitedLog
from stream_cp.kafka.records import Committed, Outgoing, Partition, TransactionPart
from stream_cp.kafka.state import refilling
from stream_cp.kafka.state.bookmarks import Bookmark, job_of
from stream_cp.kafka.state.cache import Cache
from stream_cp.kafka.state.changelog import Changelog
from stream_cp.kafka.thresholds import Thresholds
from stream_cp.kafka.topics import Topics
from stream_cp.kafka.verdicts import PartitionVerdict
from stream_cp.monitoring.metrics import Metrics
from stream_cp.monitoring.observations import Observations

log = logging.getLogger(__name__)

# An input seldom gives more than a region and an outcome, but one can release many held labels.
_MAX_OUTPUTS = 2 * RECORDS_PER_TRANSACTION
# A partition with no event for so long is idle.
IDLE_SECONDS = 60


class PartitionTask:
    """Processes one partition of each input topic. It is served between `start` and `stop`."""

    def __init__(
        self,
        number: int,
        config: Config,
        topics: Topics,
        metrics: Metrics,
        messages: Messages,
        cache: Cache,
        trial: Trial,
    ) -> None:
        self.number, self.topics, self._job = number, topics, job_of(config, topics)
        self.partitions = [Partition(topic, number) for topic in topics.names.inputs]
        partition = Partition(topics.names.changelog, number)
        self.changelog = Changelog(
            partition,
            lambda storage: Operator(config, timed=True, partition=number, storage=storage),
            lambda: cache.new_storage(partition),
        )
        self.verdict = PartitionVerdict(self.changelog, self.idle_seconds, lambda: self.topics.task_count)
        # The fetched records. None while the task is not served.
        self.inbox: Inbox | None = None
        # The input offsets that the state has reached.
        self.saved: dict[Partition, int] = {}
        self.thresholds = Thresholds(number, None)
        # Lines for the log, once the snapshot that they speak of is committed.
        self._log_lines: list[str] = []
        # The labels that `redistribution` has brought together with their events, by id.
        self._stranded: list[str] = []
        # The steps between a restore and `start`.
        self._preparation: Iterator[None] | None = None
        self._log = RateLimitedLog(seconds=60)
        self._config, self._metrics, self._messages, self._trial = config, metrics, messages, trial
        # Whether the stored bookmark is out of date, so that a delta is due even without a record.
        self._owes_bookmark = False
        self._noted_brief = ""
        self._had_event_at = time.monotonic()
        # The tasks of this worker, which share its memory.
        self.partitions_served = 1

    @property
    def operator(self) -> Operator:
        return self.changelog.operator

    def wanted_offsets(self, in_group: InGroup) -> Wanted:
        """Where to read these partitions from. Raises if the state is another job's, or does not fit them."""
        return task_offsets(self._config, self.topics, self.changelog, in_group)

    @property
    def bookmark(self) -> Bookmark | None:
        """That of the state in memory. None if the task has never stored any."""
        return Bookmark.of(self.changelog.bookmark)

    def has_lost_log(self, topics: Topics, first: int) -> bool:
        """Whether the changelog, which now begins at `first`, lacks records that this state came from."""
        changelog = self.changelog
        has_lost_head = changelog.base is not None and first > changelog.base
        return changelog.is_lost or has_lost_head or self._has_other_changelog(topics)

    def follow(self, topics: Topics, changelog_first: int) -> None:
        """Takes the topics as they are now, and makes a snapshot due if the changelog has lost the state."""
        changelog, is_new_topic = self.changelog, self._has_other_changelog(topics)
        is_news = is_new_topic or (self.has_lost_log(topics, changelog_first) and not changelog.is_lost)
        self.topics, self._job = topics, job_of(self._config, topics)
        if is_news and changelog.state_number:
            changelog.lose(with_its_topic=is_new_topic)
            what = "was deleted" if is_new_topic else f"has lost its records before offset {changelog_first}"
            log.warning("%s %s, so the state is being stored again from memory", changelog.partition, what)

    def apply_resets(self) -> steps.Steps[list[str]]:
        """Applies the resets that are due.

        Gives lines for the log. Raises `RunError` for a change of settings that the config does not allow.
        """
        yield from check_settings(self._config, self.changelog)
        topic = self.topics.names.thresholds
        self.thresholds = Thresholds(
            self.number, self.topics.partition(topic, self.number) if topic else None
        )
        if resets.due(self.operator):
            self.changelog.mark_changed()
        return (yield from refilling.reset(self.operator, self.number, self.thresholds))

    def snapshot_after_move(self) -> Iterator[Outgoing]:
        """The records that store a task which is not served, once `redistribution` has changed it."""
        self.changelog.max_record_bytes = self.topics.max_record_bytes[self.topics.names.changelog]
        while self.thresholds.has_work:
            yield from self.thresholds.take_records()
        yield from self.changelog.write_whole(self._new_bookmark())

    def prepare(self, seconds: float) -> bool:
        """Spends about so long on what must precede `start`, such as new resets. True once that is done."""
        self._preparation = self._preparation or self._prepare()
        return steps.advance(self._preparation, seconds)

    def start(self, offsets: dict[Partition, int], warm_start: WarmStart | None) -> None:
        """Begins to serve from `offsets`. It finishes `prepare`, and fills empty pools from `warm_start`."""
        self.prepare(inf)
        self.operator.share_memory(self.partitions_served)
        self._log_lines += refilling.warm_start(self.operator, self.number, warm_start)
        self._noted_brief = ""
        self.inbox, self.saved, self._had_event_at = Inbox(offsets), dict(offsets), time.monotonic()
        self._owes_bookmark = self.bookmark not in (None, self._new_bookmark())
        self.changelog.max_record_bytes = self.topics.max_record_bytes[self.topics.names.changelog]
        if self._log_lines:
            self.changelog.begin_snapshot(self._new_bookmark(), of_new_state=True)
        if self.topics.names.repartitioned:
            self.operator.tables.complete_to = -inf
        self.changelog.start_writing()
        # Part of the restore, so that a partition is never served without its findings.
        self.verdict.update()

    def stop(self) -> None:
        self.inbox = self._preparation = None
        self.changelog.stop_writing()

    def has_work(self) -> bool:
        if self.inbox is None:
            return False
        return (
            self.changelog.in_snapshot
            or self.changelog.is_lost
            or self._owes_bookmark
            or self.thresholds.has_work
            or bool(self._stranded)
            or self.inbox.has_work()
        )

    def idle_seconds(self) -> float:
        """For how long no event has come, if predictions would by now have matured or expired. Otherwise 0.

        The join goes by the records' time. By the wall's, it would give up on labels that are only delayed.
        """
        now, quiet = time.time(), time.monotonic() - self._had_event_at
        for tables in (lane.tables for lane in self.operator.lanes.values()):
            queue = tables.immature if tables.immature.table else tables.pending
            first = quiet > min(queue.age, IDLE_SECONDS) and oldest(queue.table)
            if first and time_of(first[1]) + queue.age < now:
                return max(now - self.operator.tables.event_clock.recent[-1], quiet)
        return 0

    def note_verdict(self) -> None:
        """Makes a commit due if no record has come to carry the latest brief to the other workers."""
        self._owes_bookmark |= self.verdict.is_settled and self._brief() != self._noted_brief

    def refresh_thresholds(self) -> None:
        """Gathers the pools' thresholds, if they are due. Call it only when all work is committed."""
        if self.changelog.is_committed:
            self.thresholds.refresh(self.operator, self.changelog.state_number)

    def work(self, share: float, deadline: float) -> TransactionPart | None:
        """Thresholds, a piece of a snapshot, or the outputs and delta of the next records, to be committed.

        It takes at most `share` of a transaction's records and bytes, and stops once `deadline` has passed.
        """
        if self.inbox is None:
            return None
        if self.thresholds.has_work:
            return TransactionPart(
                self.thresholds.take_records(), self._offsets(self.changelog.committed_number)
            )
        if not self.changelog.in_snapshot and self.changelog.snapshot_due:
            self.changelog.begin_snapshot(self._new_bookmark())
        if self.changelog.takes_a_delta and (part := self._process(self.inbox, share, deadline)):
            return part
        if not self.changelog.in_snapshot:
            return None
        pieces = self.changelog.write_snapshot(share)
        return TransactionPart(pieces, self._offsets(self.changelog.number_after_commit), self._on_snapshot)

    def _has_other_changelog(self, topics: Topics) -> bool:
        return topics.id(topics.names.changelog) != self.topics.id(topics.names.changelog)

    def _prepare(self) -> Iterator[None]:
        self._log_lines = yield from self.apply_resets()
        # Stranded labels are joined before any copied record is taken, so there are none after that.
        names, stored, self._stranded = self.topics.names, self._stored_offsets(), []
        if names.repartitioned and not any(map(stored.get, names.repartitioned)):
            self._stranded = yield from moving.stranded_labels(self.operator)

    def _process(self, inbox: Inbox, share: float, deadline: float) -> TransactionPart | None:
        had_stranded = bool(self._stranded)
        is_owed = had_stranded or self._owes_bookmark
        if not (is_owed or inbox.has_work() or inbox.offsets() != self.saved):
            return None
        operator, before = self.operator, Mark(self.operator.totals())
        outbox = Outbox(operator, self.topics, self.number)
        observations, warnings = Observations(), dict[str, str]()
        try:
            for results in self._join_stranded() if had_stranded else self._take(inbox, share):
                outbox.add(results)
                observations.add(results)
                if results.served:
                    self._had_event_at = time.monotonic()
                warnings = self._warnings_of(results) | warnings
                del results  # the next batch then reuses its memory, which is still in the processor's cache
                if time.monotonic() > deadline or len(outbox.records) >= _MAX_OUTPUTS:
                    break
        except ServiceDown:  # before any record was taken
            raise
        except Exception:  # part of a batch may have been applied
            self.changelog.reset()
            raise
        self.saved, self._owes_bookmark = inbox.offsets(), False
        delta = self.changelog.write_delta(self._new_bookmark())
        totals = operator.totals()
        observations.expected_misses = totals.expected_misses - before.expected_misses
        gains = before.gains(totals)

        def on_commit(offsets: list[int]) -> None:
            self.changelog.on_commit(offsets)
            self._metrics.count(gains, observations)
            for subject, text in warnings.items():
                self._log.warn(subject, text)

        return TransactionPart(outbox.records + delta, self._offsets(self.changelog.state_number), on_commit)

    def _take(self, inbox: Inbox, share: float) -> Iterator[Results]:
        """Each batch's results. Unlike a loop's variable, `map` keeps no batch alive during the next."""
        return map(self.operator.process, map(itemgetter(1), inbox.take_decoded(share, self._messages.of)))

    def _join_stranded(self) -> Iterator[Results]:
        ids, self._stranded = self._stranded[:RECORDS_PER_BATCH], self._stranded[RECORDS_PER_BATCH:]
        yield moving.join_stranded(self.operator, ids)

    def _on_snapshot(self, offsets: list[int]) -> None:
        self.changelog.on_commit(offsets)
        while self._log_lines and not self.changelog.in_snapshot:
            log.info("%s", self._log_lines.pop(0))

    def _warnings_of(self, results: Results) -> dict[str, str]:
        """A line for the log about the first dead letter of each reason, and the first alarm of each kind."""
        warnings: dict[str, str] = {}
        for letter in results.dead_letters:
            warnings.setdefault(letter.reason, letter.notice)
        for alarm, _ in results.alarms:
            warnings.setdefault(alarm.kind, f"partition {self.number}, {alarm.kind} alarm: {alarm.message}")
        return warnings

    def _brief(self) -> str:
        return self.verdict.brief if self.number and self.partitions_served < self.topics.task_count else ""

    def _offsets(self, state_number: int) -> dict[Partition, Committed]:
        self._noted_brief = self._brief()
        notes = {at: replace(self._trial.note(at), state=state_number) for at in self.saved}
        notes[self.partitions[0]] = replace(notes[self.partitions[0]], brief=self._noted_brief)
        return {at: notes[at].on(to) for at, to in self.saved.items()}

    def _new_bookmark(self) -> Bookmark:
        """The bookmark to store with the state.

        After a move it keeps the sources' offsets, in case the group's expire before the first copy.
        """
        sources = {*self.topics.names.sources}
        offsets = {topic: offset for topic, offset in self._stored_offsets().items() if topic in sources}
        offsets |= {partition.topic: offset for partition, offset in self.saved.items()}
        return Bookmark(offsets, self.topics.task_count, self._config.kafka.repartition, self._job)

    def _stored_offsets(self) -> dict[str, int]:
        return bookmark.offsets if (bookmark := self.bookmark) else {}
