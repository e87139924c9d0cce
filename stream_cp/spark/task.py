"""The host of an operator for one group, or for one share of the ids."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow as pa
from msgspec import convert
from msgspec.structs import asdict

from stream_cp.backtest.replay import Bookmark, operator_for_a_file
from stream_cp.backtest.schedule import Schedule
from stream_cp.config.schema import Config
from stream_cp.engine import persistence
from stream_cp.engine.changes import resets
from stream_cp.formats.codec import Decoded
from stream_cp.spark import regions
from stream_cp.spark.rows import Row
from stream_cp.state.frames import StateError


class Task:
    """A `Step` that is a replay of records which are decoded already. It is stored as a replay's state is."""

    def __init__(self, config: Config, schema: pa.Schema) -> None:
        self._operator, self._bookmark = operator_for_a_file(config), Bookmark(numbered=False)
        self._output = regions.Output(self._operator.outputs, schema)

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(0, self._bookmark, self._bookmark.events, self._operator.config)

    def load(self, saved: bytes | None) -> None:
        if saved is not None:
            loader = persistence.Loader(self._operator)
            loader.feed(saved)
            if not loader.done:
                raise StateError("is cut short")
            self._bookmark = convert(loader.bookmark, Bookmark)
        resets.apply(self._operator)  # a new task notes them too, or they would empty its pools next time

    def take(self, rows: Sequence[Row]) -> pa.Table:
        if rows[0].error:  # these have a key of their own
            return self._output.errors([row.id for row in rows], [row.error for row in rows])
        records = [row.to_record() for row in rows]
        events = [record for record in records if record.is_event]
        due = self._schedule.with_events(list[Decoded](records), events, [])
        return self._output.of(self._operator.apply(due))

    def end(self, *, final: bool) -> pa.Table:
        due = self._schedule.release_all() if final else []
        return self._output.of(self._operator.apply(due, final=final))

    def save(self) -> bytes:
        bookmark = Bookmark(**asdict(self._schedule.waiting()), events=self._schedule.events, numbered=False)
        return b"".join(persistence.snapshot(self._operator, bookmark))
