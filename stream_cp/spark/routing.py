"""Sends each label to the task of its event, since a label's row seldom names the group.

It only knows where each id went. What a label then does, or whether it is too late, is for the task's join.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from msgspec import Struct, field, msgpack

from stream_cp.config.durations import span
from stream_cp.config.schema import Config
from stream_cp.engine.clock import Clock, jump_limit
from stream_cp.formats.records import StoredLabel
from stream_cp.spark.rows import Row, as_table
from stream_cp.state.frames import StateError
from stream_cp.state.saves import Jump

VERSION = 1


class Routes(Struct):
    """A router's state, as it is stored."""

    version: int
    # The paths of `events.group`, which the tasks are named by.
    groups: tuple[str, ...]
    # Each id's task, with the time of its latest record. The oldest come first.
    tasks: dict[str, tuple[str, float]] = field(default_factory=dict)
    # The labels that came before their event, each with the digest of its row.
    early: dict[str, list[tuple[StoredLabel, int]]] = field(default_factory=dict)
    recent: list[float] = field(default_factory=list)
    jump: Jump | None = None


class Router:
    """The `Step` for a share of the ids."""

    def __init__(self, config: Config) -> None:
        labels = config.labels
        self._wait, self._most = span("wait", labels.wait, timed=True), labels.max_pending
        revising = span("revise_within", labels.revise_within, timed=True) if labels.revise_within else 0
        # A label may be held for the wait and then corrected. Another wait allows for labels that lag.
        self._memory = 2 * self._wait + revising
        self._routes, self._clock = Routes(VERSION, config.events.groups), Clock(jump_limit(self._wait, 0))

    def load(self, saved: bytes | None) -> None:
        if saved is None:
            return
        routes = msgpack.decode(saved, type=Routes)
        if routes.version > VERSION:
            raise StateError("was made by a later release of stream-cp: upgrade it")
        if routes.groups != self._routes.groups:
            raise StateError(
                f"was made with events.group = {[*routes.groups]}, by which Spark finds each task's state:"
                " put that back, or give the query a new checkpointLocation"
            )
        self._routes, self._clock.jump = routes, routes.jump
        self._clock.recent.extend(routes.recent)

    def take(self, rows: Sequence[Row]) -> pa.Table:
        if times := [row.time for row in rows if row.task]:
            tick = self._clock.ticker(min(times), max(times))
            for time in times:
                tick(time)
        return as_table([*self._routed(rows)])

    def end(self, *, final: bool) -> pa.Table:
        """Forgets the old ids, and gives an error for each label that has waited in vain."""
        routes, since = self._routes, self._clock.now() - self._memory
        recent = [(id, route) for id, route in routes.tasks.items() if route[1] >= since]
        routes.tasks = dict(recent[-self._most :])
        fresh = [id for id, labels in routes.early.items() if (labels[-1][0].time or 0) >= since]
        kept = set() if final else {*fresh[-self._most :]}
        given_up = [row for id in [*routes.early] if id not in kept for row in self._released(id)]
        return as_table([*map(_without_event, given_up)])

    def save(self) -> bytes:
        self._routes.recent, self._routes.jump = [*self._clock.recent], self._clock.jump
        return msgpack.encode(self._routes)

    def _routed(self, rows: Sequence[Row]) -> Iterator[Row]:
        tasks, early = self._routes.tasks, self._routes.early
        for row in rows:
            id = row.id
            task, latest = tasks.get(id) or ("", row.time)
            if row.error:
                yield row
            elif row.is_label and task and row.time - latest <= self._memory:
                tasks[id] = task, max(latest, row.time)
                yield row._replace(task=task)
            elif row.is_label:
                early.setdefault(id, []).append((StoredLabel.of(row.to_record()), row.digest))
            elif task and task != row.task and row.time - latest <= self._wait:
                cause = f"an event of the group {task!r} has this id: add the group's column to events.id"
                yield row.rejected("bad_id", cause)
            else:
                tasks[id] = row.task, max(latest, row.time)
                yield row
                for label in self._released(id) if id in early else ():
                    is_in_time = row.time - label.time <= self._wait
                    yield label._replace(task=row.task) if is_in_time else _without_event(label)

    def _released(self, id: str) -> list[Row]:
        return [Row.of(label.to_record(), digest, 0, "") for label, digest in self._routes.early.pop(id)]


def _without_event(label: Row) -> Row:
    return label.rejected("no_event", "no usable event with this label's id is within labels.wait of it")
