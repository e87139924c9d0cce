"""Keeps the verdicts on a worker's partitions and on the whole job up to date, and logs their findings.

A verdict takes milliseconds, which is too much for each transaction. So it is computed only for a partition
whose state has changed, every few seconds, and within a small share of the worker's time.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from time import monotonic, thread_time

from stream_cp.engine.stats import Stats
from stream_cp.kafka.rate_limited_log import RateLimitedLog
from stream_cp.kafka.state.changelog import Changelog
from stream_cp.monitoring.partitions import brief, job_verdict
from stream_cp.monitoring.verdict import ADDING_UP, Verdict, verdict

log = logging.getLogger(__name__)

# The least time between two verdicts on one partition.
VERDICT_SECONDS = 2
# Verdicts get this share of a worker's time. At most BURST_SECONDS of it can be saved up, so records wait
# no longer than that and one more verdict.
TIME_SHARE, BURST_SECONDS = 0.02, 0.04
# The least time between two warnings of the same finding in one partition.
REPEAT_SECONDS = 300


class _Logged:
    """Some findings, and what the log has said of them. `subject` is what they are about."""

    def __init__(self, subject: str) -> None:
        # The message of each finding, by its code, worst first.
        self.findings: dict[str, str] = {}
        # The codes that the log last gave as standing.
        self._logged: set[str] = set()
        self._subject, self._warnings = subject, RateLimitedLog(REPEAT_SECONDS)

    def log_changes(self) -> None:
        """Logs the findings that are new, and those that have cleared.

        A finding that comes back within REPEAT_SECONDS is logged when they are over, if it stands then.
        """
        for code in sorted(self._logged - self.findings.keys()):
            self._logged.remove(code)
            log.info("%s, finding %s has cleared", self._subject, code)
        for code, message in self.findings.items():
            if code not in self._logged and self._warnings.take_turn(code, monotonic()):
                self._logged.add(code)
                log.warning("%s, finding %s: %s", self._subject, code, message)

    @contextmanager
    def _outliving_faults(self) -> Iterator[None]:
        """Regions do not depend on the verdict, and a fault here would end the worker after every restore."""
        try:
            yield
        except Exception:
            if self._warnings.take_turn("a failed verdict", monotonic()):
                log.exception("%s: the verdict failed, so its findings are out of date", self._subject)


class PartitionVerdict(_Logged):
    """The last verdict on one partition, of as many as `partitions` gives."""

    def __init__(
        self, changelog: Changelog, idle_seconds: Callable[[], float], partitions: Callable[[], int]
    ) -> None:
        super().__init__(f"partition {changelog.partition.partition}")
        self._changelog, self._idle_seconds, self._partitions = changelog, idle_seconds, partitions
        self.latest: Verdict | None = None
        self.brief, self.computed_at = "", -inf
        # Whether the state has stood still since the verdict before.
        self.is_settled = False
        # The state's number, and whether the partition was idle.
        self._judged: tuple[int, bool] | None = None

    def update(self) -> None:
        """Computes the verdict, unless the state is the same as last time."""
        idle_seconds, partitions = self._idle_seconds(), self._partitions()
        self.is_settled = self._judged == (now := (self._changelog.state_number, idle_seconds > 0))
        if self.is_settled:
            return
        self._judged = now
        with self._outliving_faults():
            stats = self._changelog.operator.stats()
            self.latest = found = verdict(stats, live=True, idle_seconds=idle_seconds, partitions=partitions)
            self.findings = {finding.code: finding.message for finding in found.findings}
            self.brief = brief(found) if partitions > 1 else ""
        self.computed_at = monotonic()


class JobVerdict(_Logged):
    """The verdict on the whole job, which the worker of partition 0 works out."""

    def __init__(self) -> None:
        super().__init__("the job")
        # Each partition's brief, as the group's offsets have it.
        self.noted: dict[int, str] = {}
        self._briefs: dict[int, str] = {}
        self._latest: Verdict | None = None
        self._due_at = -inf

    def update(self, own: Mapping[int, PartitionVerdict], stats: Mapping[int, Stats]) -> Verdict | None:
        """Takes the partitions that this worker serves. None unless it speaks for the job."""
        if 0 not in own or not own[0].brief:
            self.findings, self._briefs, self._latest = {}, {}, None
            return own[0].latest if 0 in own else None
        briefs = self.noted | {number: each.brief for number, each in own.items()}
        if briefs != self._briefs and monotonic() >= self._due_at:
            self._briefs, began = briefs, thread_time()
            with self._outliving_faults():
                self._latest = job_verdict(
                    briefs, stats[0], {number: each.findings for number, each in own.items()}
                )
                self.findings = {code: text for code, _, text in self._latest.findings if code in ADDING_UP}
            self._due_at = monotonic() + (thread_time() - began) / TIME_SHARE
        self.log_changes()
        return self._latest


class VerdictBudget:
    """A token bucket of processor time, which a worker's partitions share for their verdicts."""

    def __init__(self) -> None:
        self._seconds_left, self._filled_at = BURST_SECONDS, monotonic()

    def update(self, verdicts: Collection[PartitionVerdict]) -> None:
        """Updates the oldest verdicts first, while the time lasts."""
        now = monotonic()
        self._seconds_left = min(self._seconds_left + TIME_SHARE * (now - self._filled_at), BURST_SECONDS)
        self._filled_at = now
        for each in sorted(verdicts, key=lambda each: each.computed_at):
            if self._seconds_left <= 0 or now < each.computed_at + VERDICT_SECONDS:
                break
            began = thread_time()
            each.update()
            self._seconds_left -= thread_time() - began
