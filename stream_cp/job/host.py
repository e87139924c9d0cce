"""A desk for many threads, with its journal, its metrics and its report."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from threading import Lock
from typing import Any

from prometheus_client import Metric

from stream_cp.config import loading, rules
from stream_cp.counting.totals import Mark
from stream_cp.engine.operator import Operator
from stream_cp.engine.results import Results
from stream_cp.engine.stats import Stats
from stream_cp.engine.thresholds import threshold_records
from stream_cp.errors import RunError
from stream_cp.formats.outputs import Column, DeadLetter
from stream_cp.job import opening
from stream_cp.job.calls import Call, Reader
from stream_cp.job.desk import Desk, Taken
from stream_cp.job.interrupts import HeldInterrupts
from stream_cp.job.journal import Journal
from stream_cp.job.recent import Answer
from stream_cp.monitoring.metrics import Metrics
from stream_cp.monitoring.observations import Observations
from stream_cp.monitoring.summary import Summary
from stream_cp.monitoring.timeline import Timeline
from stream_cp.monitoring.verdict import as_dict, verdict

# A record's answers, or its dead letter.
Reply = list[Answer] | DeadLetter


class Host:
    """Takes the settings by dotted key. `say` and `warn` get what it has to tell while it starts.

    A call that fails halfway may leave the operator ahead of the journal, so the next one restores it. One
    that cannot be served raises OSError or RuntimeError, and never the ValueError of a bad record.
    """

    def __init__(
        self,
        given: Mapping[str, Any],
        warm_start: str | os.PathLike[str] | None,
        say: opening.Say,
        warn: opening.Say,
    ) -> None:
        self.config = config = loading.from_settings(given)
        self._lock, self._process, self._is_closed = Lock(), os.getpid(), False
        self._journal = Journal(config.state.directory) if config.state.directory else None
        self._metrics = Metrics(config)
        self._desk: Desk | None = None
        try:
            path = self._journal.path if self._journal else None
            self._timed = opening.is_timed(config, given, path)
            for notice in rules.idle_settings(config, timed=self._timed):
                warn(notice)
            operator = opening.operator_for(config, path, say, timed=self._timed)
            if warm_start is not None:
                opening.warm_start(operator, warm_start, say, warn)
            self._desk = self._start(operator)
        except BaseException:
            if self._journal:
                self._journal.close()
            raise
        self.kind, self._reader = operator.kind, Reader(operator)
        # A call is written as it came only if it would surely do the same again.
        self._leaves_open = not (self._journal and operator.runs_users_code)
        self._why_no_thresholds = rules.why_no_thresholds(config, self.kind, learns=bool(operator.learner))

    def now(self) -> float | None:
        """The time of a call, if the job goes by the clock."""
        return time.time() if self._timed and not self.config.events.time else None

    def answer(self, calls: Sequence[Call]) -> list[Reply]:
        with self._lock, self._changing() as desk:
            taken = desk.take(self._reader.of_calls(calls), leave_open=self._leaves_open)
            if self._journal and taken.new and desk.open_records:
                self._journal.write_calls([calls[at] for at in taken.new])
            return self._replies(desk, taken)

    def answer_frame(self, frame: Any, *, are_labels: bool) -> Iterator[dict[str, Column] | list[Reply]]:
        """For each piece: the answers as columns where each row has just got one, or else the replies."""
        pieces = self._reader.of_frame(frame, are_labels=are_labels, time=self.now())
        for number, records in enumerate(pieces):
            with self._lock, self._changing() as desk:
                desk.end_batch()
                desk.operator.rank_labels(False)  # which would cost half as much again
                taken = desk.take(records, leave_open=False, goes_on=number > 0)
                desk.operator.rank_labels()
                answers = taken.columns or self._replies(desk, taken)
            yield answers

    def stats(self) -> Stats:
        with self._reading() as operator:
            return operator.stats().detached()

    def summary(self) -> dict[str, Any]:
        stats = self.stats()
        return as_dict(Summary.of(stats), verdict(stats, live=True))

    def thresholds(self) -> list[dict[str, Any]]:
        """Raises ValueError if they would not give the regions."""
        if self._why_no_thresholds:
            raise ValueError(self._why_no_thresholds)
        with self._reading() as operator:
            return [*threshold_records(operator, 0)]

    def page(self, title: str) -> str:
        """The report. Its plots are of the time since the job was opened."""
        from stream_cp.report.page import page  # Matplotlib takes a second to import

        with self._reading() as operator:
            stats, timeline = operator.stats().detached(), deepcopy(self._timeline)
        return page(stats, timeline, title, live=True)

    def collect(self) -> list[Metric]:
        """A worker's metrics, as if of partition 0. This makes it a collector for Prometheus."""
        found, metrics = verdict(stats := self.stats(), live=True), self._metrics
        with self._lock:
            metrics.show({0: stats})
            metrics.show_findings({0: [each.code for each in found.findings]})
            metrics.show_verdict(found)
            return [*metrics.registry.collect()]

    def close(self) -> None:
        """Leaves a plain state file, and frees the directory. The figures can still be read."""
        with self._lock:
            if self._is_closed or self._process != os.getpid():
                return
            self._is_closed = True
            try:
                if self._desk:
                    self._desk.end_batch()
                    if self._journal:
                        self._journal.rewrite(self._desk.operator)
            except RunError as error:
                raise OSError(str(error)) from None
            finally:
                if self._journal:
                    self._journal.close()

    @contextmanager
    def _reading(self) -> Iterator[Operator]:
        with self._lock:
            with self._changing(to_read=True) as desk:
                desk.end_batch()
            yield desk.operator

    @contextmanager
    def _changing(self, *, to_read: bool = False) -> Iterator[Desk]:
        """Gives the desk, restored if the last call failed halfway. The caller must hold the lock."""
        if self._process != os.getpid():
            raise RuntimeError(
                "this job was made before its process forked, and a copy would get only some of the labels:"
                " make it in the one process that uses it, or share it through stream-cp serve"
            )
        if self._is_closed and not (to_read and self._desk):
            raise RuntimeError("this job is closed")
        if self._journal and self._desk and not to_read:
            self._journal.check_is_there()
        with HeldInterrupts():
            desk, self._desk = self._desk, None
            try:
                yield (desk := desk or self._restored())
            except RunError as error:
                raise OSError(str(error)) from None
            self._desk = desk

    def _restored(self) -> Desk:
        if not self._journal:
            raise RuntimeError(
                "an earlier call was cut short, and this job has no state.directory to go back to"
            )
        return self._start(
            opening.operator_for(self.config, self._journal.path, lambda _: None, timed=self._timed)
        )

    def _start(self, operator: Operator) -> Desk:
        if self._journal:
            self._journal.rewrite(operator)
        operator.rank_labels()
        self._timeline, self._mark = Timeline.of(operator.stats()), Mark(operator.totals())
        return Desk(operator, self._on_batch)

    def _on_batch(self, operator: Operator, results: Results) -> None:
        if self._journal:
            self._journal.write_delta(operator)
            if self._journal.is_long:
                self._journal.rewrite(operator)
        self._timeline.add(results)
        seen, totals = Observations(), operator.totals()
        seen.add(results)
        seen.expected_misses = totals.expected_misses - self._mark.expected_misses
        seen.delays = seen.delays if self._timed else []  # their histogram is of seconds
        self._metrics.count(self._mark.gains(totals), seen)
        self._mark = Mark(totals)

    def _replies(self, desk: Desk, taken: Taken) -> list[Reply]:
        replies = [*map(desk.answer, taken.records)]
        for each in replies:
            if type(each) is DeadLetter:
                self._metrics.count({("rejected", each.reason): 1}, Observations())
        return replies
