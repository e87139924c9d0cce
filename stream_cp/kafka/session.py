"""The poll, process and commit loop, from joining the consumer group until its clients are replaced."""

import time
from contextlib import ExitStack, closing
from itertools import count

from stream_cp.config.kind import kind_for
from stream_cp.formats.decoding import Decoder
from stream_cp.kafka.admission import cluster
from stream_cp.kafka.admission.state import Wanted, copy_offsets, starting_offsets
from stream_cp.kafka.admission.trial import Ahead, any_id
from stream_cp.kafka.budget import WORK_SECONDS, fill_transaction
from stream_cp.kafka.chore import LASTING_SECONDS
from stream_cp.kafka.committer import Committer
from stream_cp.kafka.errors import Interrupted, Unreachable
from stream_cp.kafka.housekeeping import Housekeeping
from stream_cp.kafka.inbox import Lane
from stream_cp.kafka.pace import SMALL_BYTES
from stream_cp.kafka.records import Membership, Partition, size_of
from stream_cp.kafka.repartition import redistribution
from stream_cp.kafka.repartition.copying import RepartitionTask
from stream_cp.kafka.state.notes import Note
from stream_cp.kafka.state.restoring import Restore
from stream_cp.kafka.task import PartitionTask
from stream_cp.kafka.topics import Topics
from stream_cp.kafka.watch import Watch
from stream_cp.kafka.worker_state import WorkerState

# How often the gauges and the findings are refreshed.
REFRESH_SECONDS = 1
# The size of the producer's record batches.
BATCH_BYTES = 2**18


class Session:
    """One set of Kafka clients, and the tasks that the group assigns to them.

    After `Unreachable`, the next `step` goes on where the last one stopped. After any other error the worker
    closes `stack`, and with it the clients, and opens a new session.
    """

    def __init__(self, state: WorkerState, stack: ExitStack) -> None:
        self._state, self._config, self._health = state, state.config, state.health
        settings, client = self._config.kafka, state.client
        self._admin = stack.enter_context(closing(client.admin(settings)))
        self._health.connected.set(1)
        state.has_connected = True
        self._topics = self._find_topics()
        self._member = stack.enter_context(closing(client.member(settings, self._topics.names.read)))
        self._reader = stack.enter_context(closing(client.reader(settings)))
        # A topic's limit on a message applies to a whole batch of them.
        batch_bytes = min(BATCH_BYTES, *self._topics.max_record_bytes.values())
        self.committer = stack.enter_context(closing(Committer(client, settings, batch_bytes)))
        self.committer.finish()
        stack.callback(self._stop_serving)
        # The assignment that the tasks have been set up for.
        self._membership: Membership | None = None
        self._restore: Restore | None = None
        self._repartition_task: RepartitionTask | None = None
        self._move: redistribution.Redistribution | redistribution.Waiting | None = None
        self._housekeeping = self._new_housekeeping()
        self._refreshed_at, self._must_seek = 0.0, False
        self._first_task = count()
        self._watch = stack.enter_context(closing(Watch(self._admin, self._topics, self._health)))
        self._watch.start()

    def step(self) -> None:
        """Polls once, and makes at most one new transaction. On return, all work is committed."""
        if not self._has_full_lane():
            self._state.pace.rest()
        self._poll()
        self._follow_watch()
        self._finish_transaction()
        if self._move and self._membership:
            self._health.report("moving waiting predictions to the partitions of their ids")
            if self._move.step(self.committer, self._membership, self._health):
                self._reassign(self._membership)
            return
        if self._restore:
            self._continue_restore(self._restore)
        if self._membership:
            self._state.cache.update([task.changelog for task in self._state.served()], self._state.tasks)
        self._housekeeping.step()
        if time.monotonic() - self._refreshed_at > REFRESH_SECONDS:
            self._state.refresh()
            self._refreshed_at = time.monotonic()
        objection = None if self._state.trial.is_over else self._state.trial.objection(self._ahead())
        if self._membership and self._is_due():
            self._health.progress.move_to([task.inbox for task in self._all_tasks() if task.inbox])
            if not objection:
                self._work(self._membership)
        if (outage := self._housekeeping.outage) and self.committer.idle_seconds > LASTING_SECONDS:
            raise Unreachable(str(outage))
        waiting = "restoring state" if self._restore else objection
        self._health.report(waiting if self._membership else "joining the group")

    @property
    def has_only_copy(self) -> bool:
        """Whether the changelog has lost a state that is still to be stored again from memory."""
        return any(task.changelog.is_lost for task in self._state.served())

    def save_to_cache(self) -> None:
        """Caches the state of each task.

        Call it before the worker stops, so that its next restore has little to read.
        """
        self._state.cache.save([task.changelog for task in self._state.served()])

    def _poll(self) -> None:
        """Fetches for the partitions that do not have enough records ahead, or follows a rebalance."""
        lanes = self._lanes()
        if self._member.membership is self._membership:
            for partition, lane in lanes.items():
                if self._must_seek:
                    self._member.seek(partition, lane.fetched_to)
                lane.share = 1 / len(lanes)
                self._member.set_paused(partition, lane.is_full)
        self._must_seek = True  # unless all that this poll fetches reaches the lanes
        try:
            fetched = self._member.poll(self._poll_timeout())
        except Interrupted as trouble:
            unread = [f"{at}, offset {lane.fetched_to}" for at, lane in lanes.items() if not lane.is_complete]
            raise type(trouble)(f"{trouble} (next to read: {'; '.join(unread) or 'nothing'})") from None
        if self._member.membership is not self._membership:
            self._reassign(self._member.membership)
        else:
            for partition, lane in lanes.items():
                lane.add(fetched.get(partition, ()), self._member.position(partition))
        self._must_seek = False

    def _poll_timeout(self) -> float:
        if not self._membership:
            return 1  # kafka-python abandons a join that completes between two polls, so leave few gaps
        if self._restore or isinstance(self._move, redistribution.Redistribution):
            return 0
        if self._health.problem or not self._has_work():
            return 0.1
        return 0 if self._is_due() else self._state.pace.seconds_left()

    def _is_due(self) -> bool:
        return not self._state.pace.seconds_left() or self._has_full_lane()

    def _has_full_lane(self) -> bool:
        return any(lane.is_full for lane in self._lanes().values())

    def _work(self, membership: Membership) -> None:
        """Commits what the tasks can do now, even if one of them waits for a service."""
        pace, began_at = self._state.pace, time.monotonic()
        parts, outage = fill_transaction(self._all_tasks(), next(self._first_task), pace.share)
        if parts:
            sent_at = time.monotonic()
            with self._health.commit_seconds.time():
                self.committer.commit(parts, membership)
            pace.on_commit(began_at, size_of(parts), time.monotonic() - sent_at, is_behind=self._has_work())
            self._state.show_gauges()
        if outage:
            raise outage

    def _finish_transaction(self) -> None:
        """Sends a transaction again after an outage, unless its size seems to be why it fails."""
        if self.committer.failed_sends > 1 and (size := self.committer.pending_bytes) > SMALL_BYTES:
            raise Interrupted(self._state.pace.shrink(size, 1 / 8))
        self.committer.finish()

    def _find_topics(self) -> Topics:
        """Checks the topics and the group as they are now, and makes the worker's topics if they are gone."""
        topics = self._state.topics = cluster.prepare(self._admin, self._config, self._state.topics)
        in_group = self._admin.group_offsets(topics.partitions(topics.names.read))
        cluster.check_group(self._config, in_group)
        cluster.check_copying(
            self._admin, self._config, topics.partitions(topics.names.repartitioned), in_group
        )
        self._state.trial.take_notes(in_group)
        return topics

    def _follow_watch(self) -> None:
        """Acts on the watch's latest look. This comes before a transaction that waits for a deleted topic."""
        if not (sight := self._watch.take()):
            return
        if sight.have_changed:
            before, now = self._topics, self._find_topics()
            if changed := [topic for topic in now.names.read if now.id(topic) != before.id(topic)]:
                raise Interrupted(f"topic {changed[0]} was made anew")
            self._topics = self._watch.topics = now
        cluster.check_group(self._config, sight.in_group)
        self._state.trial.take_notes(sight.in_group)
        briefs = ((at.partition, Note.of(committed).brief) for at, committed in sight.in_group.items())
        self._state.job_verdict.noted = {number: brief for number, brief in briefs if brief}
        for task in self._state.served():
            task.follow(self._topics, sight.changelog_firsts.get(task.changelog.partition, 0))

    def _reassign(self, membership: Membership | None) -> None:
        """Follows a rebalance. A task that stays keeps its state, and catches up with its changelog."""
        self._stop_serving()
        self._housekeeping = self._new_housekeeping()
        if membership is None:
            return
        # The topics are checked again, because a change of their partition counts causes a rebalance.
        self._topics = self._watch.topics = self._find_topics()
        names, state = self._topics.names, self._state
        assigned = [
            {number for topic, number in membership.partitions if topic == name} for name in names.inputs
        ]
        if assigned[0] != assigned[-1]:
            raise Interrupted("the group gave out events and labels differently")
        if redistribution.is_due(self._admin, self._member, self._topics):
            state.keep_tasks(())
            self._move, self._membership = self._new_move(leads=0 in assigned[0]), membership
            return
        state.keep_tasks(assigned[0])
        self._catch_up_with_topics()
        state.tasks = {n: state.tasks.get(n) or state.new_task(n, self._topics) for n in sorted(assigned[0])}
        for task in state.tasks.values():
            task.partitions_served = len(state.tasks)
        restore = (
            Restore(self._reader, self._admin, state.tasks.values(), state.cache) if state.tasks else None
        )
        sources = [at for name in names.sources for at in sorted(membership.partitions) if at.topic == name]
        if names.repartitioned and sources:
            in_group = {partition: self._member.committed(partition) for partition in sources}
            offsets, ends = self._seek(copy_offsets(self._config, self._topics, in_group))
            decoder = Decoder(self._config, kind_for(self._config))
            self._repartition_task = RepartitionTask(
                offsets, self._topics, state.messages, decoder, state.trial
            )
            self._set_ends(ends)
        self._membership, self._restore, self._housekeeping = membership, restore, self._new_housekeeping()

    def _catch_up_with_topics(self) -> None:
        """Drops each state in memory that another worker has gone on from, if the changelog lacks its past.

        If none has, what is in memory may be the only copy, and is kept whatever the changelog holds.
        """
        tasks = self._state.tasks.values()
        firsts = self._admin.first_offsets([task.changelog.partition for task in tasks]) if tasks else {}
        for task in tasks:
            if task.has_lost_log(self._topics, first := firsts[task.changelog.partition]):
                latest = Note.of(self._member.committed(task.partitions[0])).state or 0
                if latest > task.changelog.state_number:
                    task.changelog.reset()
            task.follow(self._topics, first)

    def _new_move(self, *, leads: bool) -> redistribution.Redistribution | redistribution.Waiting:
        if not leads:
            return redistribution.Waiting(self._admin, self._member, self._topics)
        state = self._state
        tasks = [state.new_task(number, self._topics) for number in range(self._topics.task_count)]
        return redistribution.Redistribution(
            self._reader, self._admin, self._member, tasks, state.cache, state.trial
        )

    def _continue_restore(self, restore: Restore) -> None:
        for task in restore.step(self._health):
            wanted = task.wanted_offsets({at: self._member.committed(at) for at in task.partitions})
            if not task.prepare(WORK_SECONDS):
                break
            offsets, ends = self._seek(wanted)
            task.start(offsets, self._state.warm_start)
            self._set_ends(ends)
            del restore.tasks[task.changelog.partition]
        self._state.restore_progress.show(restore.offsets_left())
        if not restore.tasks:
            self._restore = None

    def _seek(self, wanted: Wanted) -> tuple[dict[Partition, int], dict[Partition, int]]:
        """Moves the consumer to these offsets, or to the earliest for None. Returns those, and the ends."""
        offsets = starting_offsets(self._admin, self._config, wanted)
        for partition, offset in offsets.items():
            self._member.seek(partition, offset)
        self._refreshed_at = 0
        return offsets, self._admin.stable_ends(offsets)

    def _set_ends(self, ends: dict[Partition, int]) -> None:
        """Tells each lane where its partition ends.

        A task cannot merge its topics until it knows where they end. Housekeeping keeps that current.
        """
        lanes = self._lanes()
        for partition, end in ends.items():
            lanes[partition].end = end

    def _stop_serving(self) -> None:
        self.committer.abandon()
        if self._move:
            self._move.close()
        self._membership = self._restore = self._repartition_task = self._move = None
        self._state.stop_serving()

    def _new_housekeeping(self) -> Housekeeping:
        return Housekeeping(self._admin, self._topics, self._lanes, self._state.served)

    def _ahead(self) -> list[Ahead]:
        """What is about to be read. The copies of `kafka.repartition` are made with no knowledge of ids."""
        return [
            (at, lane, task.operator.has_had_event if isinstance(task, PartitionTask) else any_id)
            for task in self._all_tasks()
            if task.inbox
            for at, lane in task.inbox.lanes.items()
        ]

    def _has_work(self) -> bool:
        return any(task.has_work() for task in self._all_tasks())

    def _lanes(self) -> dict[Partition, Lane]:
        return {at: lane for task in self._all_tasks() if task.inbox for at, lane in task.inbox.lanes.items()}

    def _all_tasks(self) -> list[PartitionTask | RepartitionTask]:
        return [*self._state.tasks.values(), *filter(None, [self._repartition_task])]
