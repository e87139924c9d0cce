"""Prometheus metrics.

Counters hold what this process has committed since it started, never a restored total, so that they can be
summed over workers and across restarts.
"""

from collections import deque
from collections.abc import Collection, Container, Iterable, Mapping
from itertools import product, starmap
from math import nan
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from stream_cp.config.schema import Config
from stream_cp.conformal.alarms.monitors import AlarmKind
from stream_cp.conformal.machines.base import Status
from stream_cp.conformal.rule import Level
from stream_cp.counting.tally import MAX_NAMES, OTHER, REVISED, Key, revised
from stream_cp.engine.stats import Stats
from stream_cp.formats.records import REASONS
from stream_cp.kinds import KINDS
from stream_cp.kinds.values import as_class
from stream_cp.monitoring.build_info import BuildInfo
from stream_cp.monitoring.decisions import curve_points
from stream_cp.monitoring.findings import FINDERS
from stream_cp.monitoring.histogram import BulkHistogram
from stream_cp.monitoring.observations import Observations
from stream_cp.monitoring.targets import class_targets
from stream_cp.monitoring.verdict import GRADES, Verdict

# The gauge `error_rate` is over this many outcomes.
RECENT_OUTCOMES = 1_000

_STATUSES, _OUTCOMES = get_args(Status), ("covered", "missed")
# Each counter's name, its help text, and the values of each of its labels.
COUNTERS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "predictions": ("Regions emitted.", {"status": _STATUSES}),
    "outcomes": (
        "Regions that got a label, by whether they covered it.",
        {"status": _STATUSES, "outcome": _OUTCOMES},
    ),
    "labels": (
        "Labels, by what became of them.",
        {"result": ("joined", "duplicate", "orphaned", "unaudited", "left_out", "revised")},
    ),
    "late_labels": (
        "Orphaned labels whose id matched an expired prediction.",
        {"cause": ("delay", "clock", "limit")},
    ),
    "expired": ("Predictions that expired without a label.", {}),
    "defaults": ("Events that had no label at labels.mature_after, and got labels.default.", {}),
    "duplicate_events": ("Events ignored because their id had been seen.", {}),
    "unaudited_events": ("Events outside the audit sample, which wait for no label.", {}),
    "left_out_events": ("Events that wait for no label, since too many wait already.", {}),
    "forgotten_ids": ("Finished ids that were forgotten within labels.wait, for lack of memory.", {}),
    "overdue_labels": ("Labels that came after labels.mature_after.", {}),
    "unpredicted_labels": ("Labels of a class that the prediction did not mention, after the warm-up.", {}),
    "tombstones": ("Null messages, and database rows that are deleted or not yet labelled.", {}),
    "unbounded": ("Intervals with an infinite end, after the warm-up.", {}),
    "unlisted_sets": ("Sets that hold classes which their prediction did not list, after the warm-up.", {}),
    "alarms": ("Alarms that the drift monitor and the error monitor raised.", {"kind": get_args(AlarmKind)}),
    "rejected": (
        "Records that could not be read or used, and went to the dead letters.",
        {"reason": REASONS},
    ),
}
_OF_VARIANTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "variant_outcomes": ("Outcomes after the warm-up, by variant.", ("variant", "outcome")),
    "compared_outcomes": (
        "A variant's outcomes after the warm-up, on the events that the other variant also has one for.",
        ("variant", "other", "outcome"),
    ),
    "compared_bounded": ("Compared outcomes where both variants' regions are bounded.", ("variant", "other")),
    "compared_size": (
        "The sum of a variant's region sizes, where both variants' are bounded.",
        ("variant", "other"),
    ),
}
# The counters that depend on labels, which corrections can change.
_REVISABLE: dict[str, tuple[str, ...]] = {
    "outcomes": ("status", "outcome"),
    "class_outcomes": ("class", "outcome"),
    "group_outcomes": ("group", "outcome"),
    "unpredicted_labels": (),
    "expected_misses": (),
}
# The help text of the gauges that exported estimators have too. Each is a field of `Stats`.
GAUGES = {
    "target_error_rate": "One minus the confidence level.",
    "pending": "Predictions that wait for a label.",
    "pool_size": "Calibration scores, over all pools.",
    "adapting": "Pools that adapt, and so promise only the long-run error rate.",
}
EXPECTED_MISSES_HELP = "The sum of the target error rates of the outcomes after the warm-up."
FINDING_HELP = "1 while the verdict lists this finding."
VERDICT_HELP = "1 for the grade that the whole job has."
BOUND_HELP, SIDES = "The least and the greatest that the true error rate can be lately.", ("low", "high")
_CURVE_HELP = "The error rate among that share of all events so far, had just the surest been acted on."
_DELAY_BUCKETS = [0, 1, 10, 60, 600, 3_600, 21_600, 86_400, 604_800, 2_592_000]


class Metrics:
    """A worker's metrics. `count` moves the counters after a commit, and the `show`s set the gauges."""

    def __init__(self, config: Config) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(BuildInfo())
        self._counters: dict[Key, Counter] = {}
        kind, families = KINDS[config.task], {}
        for name, (meaning, labels) in (COUNTERS | kind.counters).items():
            family = families[name] = self.counter(name, meaning, *labels)
            # Every series starts at zero, or Prometheus would miss its first increase.
            for values in product(*labels.values()):
                self._counters[name, *values] = family.labels(*values) if values else family

        self._named = {
            f"{by}_outcomes": self.counter(
                f"{by}_outcomes", f"Outcomes after the warm-up, by {by}.", by, "outcome"
            )
            for by in ("class", "group")
        }
        self._names: dict[str, set[str]] = {name: set() for name in self._named}
        self._has_variants, self._revises = bool(config.events.variant), bool(config.labels.revise_within)
        self._optional = {
            name: self.counter(name, meaning, *labels)
            for name, (meaning, labels) in _optional_counters(config).items()
        }
        self._optional |= {
            name: families[name] for name in ("outcomes", "recall_outcomes") if name in families
        }
        self._start(
            *(
                ("recall_outcomes", as_class(name), each)
                for name in config.calibration.recall or ()
                for each in _OUTCOMES
            )
        )
        self._curve = (
            self.gauge("curve_error_rate", _CURVE_HELP, "partition", "acted") if kind.defers else None
        )
        if self._revises:
            outcomes = [("outcomes", *values) for values in product(_STATUSES, _OUTCOMES)]
            self._start(*outcomes, ("expected_misses",), ("unpredicted_labels",))
        if self._has_variants:
            self._variants = self.gauge("variants", "The variants that a partition has seen.", "partition")

        self._expected_misses = self.counter("expected_misses", EXPECTED_MISSES_HELP)
        self._recent: deque[bool] = deque(maxlen=RECENT_OUTCOMES)
        error_rate = self.gauge("error_rate", "The error rate over this process's latest outcomes.")
        error_rate.set_function(lambda: _share_of_misses(self._recent.copy()))
        given = config.calibration.confidence_level
        target = Level(min(given.values()) if isinstance(given, dict) else given).error_rate
        self.gauge("target_error_rate", GAUGES["target_error_rate"]).set(target)
        self._class_target = self.gauge("class_target_error_rate", "A class's target error rate.", "class")
        self._class_targets: dict[str, float] = {}
        self._pool_size = self.gauge("pool_size", GAUGES["pool_size"], "partition")
        self._adapting = self.gauge("adapting", GAUGES["adapting"], "partition", "group", "class")
        self._shown_adapting: set[tuple[int, str, str]] = set()
        self._pending = self.gauge("pending", GAUGES["pending"], "partition")
        self._waiting = self.gauge("waiting_labels", "Labels that wait for their event.", "partition")
        self._evidence = self.gauge(
            "evidence", "How near a monitor is to an alarm, from 0 to 1.", "partition", "kind"
        )
        self._shown_partitions: set[int] = set()
        self._finding = self.gauge("finding", FINDING_HELP, "code", "partition")
        self._partitions_with_findings: set[int | str] = set()
        self._verdict = self.gauge("verdict", VERDICT_HELP, "grade")
        self._bound = self.gauge("error_rate_bound", BOUND_HELP, "side")
        self._size = self._bulk_histogram(
            "region_size",
            "Classes in a calibrated set, or an interval's width.",
            kind.size_buckets,
        )
        self._delay = self._bulk_histogram(
            "label_delay_seconds", "The time from an event to its label.", _DELAY_BUCKETS
        )

    def count(self, counts: Mapping[Key, float], seen: Observations) -> None:
        """Moves the counters and the histograms.

        Call once the outputs are committed, with what the tally gained in making them.
        """
        # First, so that a scrape in between never sees misses without those that were expected.
        self._expected_misses.inc(seen.expected_misses)
        for key, count in counts.items():
            (self._counters.get(key) or self._series(key)).inc(count)
        self._size.observe(seen.sizes)
        self._delay.observe(seen.delays)
        self._recent.extend(seen.misses)

    def show(self, partitions: Mapping[int, Stats]) -> None:
        """Set the gauges of the partitions served now, and drop those of the rest."""
        if self._curve and self._shown_partitions - set(partitions):
            self._curve.clear()
        for partition, stats in partitions.items():
            self._pool_size.labels(partition).set(stats.pool_size)
            self._pending.labels(partition).set(stats.pending)
            self._waiting.labels(partition).set(stats.early_labels)
            for point in curve_points(stats) if self._curve else ():
                self._curve.labels(partition, point.acted).set(point.error_rate)  # type: ignore[union-attr]
            if self._has_variants:
                self._show_variants(partition, stats)
            for kind in get_args(AlarmKind):
                self._evidence.labels(partition, kind).set(stats.evidence.get(kind, 0))
            if stats.config.calibration.by_label:  # otherwise a class is promised nothing
                self._show_class_targets(stats)
        for partition in self._shown_partitions - set(partitions):
            for gauge in (self._pool_size, self._pending, self._waiting):
                gauge.remove(partition)
            if self._has_variants:
                self._variants.remove(partition)
            for kind in get_args(AlarmKind):
                self._evidence.remove(partition, kind)
        self._shown_partitions = set(partitions)
        self._show_adapting(partitions)

    def show_verdict(self, of_the_job: Verdict | None) -> None:
        """None unless this worker speaks for the job."""
        if of_the_job:
            for grade in GRADES:
                self._verdict.labels(grade).set(grade == of_the_job.grade)
            for side, bound in zip(SIDES, of_the_job.bounds, strict=True):
                self._bound.labels(side).set(bound)
        else:
            self._verdict.clear()
            self._bound.clear()

    def show_findings(self, partitions: Mapping[int | str, Container[str]]) -> None:
        """Takes the codes that stand in each partition served now, and drops the series of the rest."""
        for (partition, standing), code in product(partitions.items(), FINDERS):
            self._finding.labels(code, partition).set(code in standing)
        for partition, code in product(self._partitions_with_findings - set(partitions), FINDERS):
            self._finding.remove(code, partition)
        self._partitions_with_findings = set(partitions)

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, "stream_cp", registry=self.registry)

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, labels, "stream_cp", registry=self.registry)

    def histogram(self, name: str, meaning: str, buckets: Iterable[float]) -> Histogram:
        return Histogram(name, meaning, (), "stream_cp", registry=self.registry, buckets=list(buckets))

    def _bulk_histogram(self, name: str, meaning: str, buckets: Iterable[float]) -> BulkHistogram:
        histogram = BulkHistogram(f"stream_cp_{name}", meaning, buckets)
        self.registry.register(histogram)
        return histogram

    def _show_adapting(self, partitions: Mapping[int, Stats]) -> None:
        """A pool has the names that its outcomes have here. Each partition has a series, if only of 0."""
        counts = {(partition, "", ""): 0 for partition in partitions}
        for partition, stats in partitions.items():
            for own in (stats, *stats.variants.values()):
                for group, label in own.adapting_pools:
                    names = self._exported("group", group, own), self._exported("class", label, own)
                    series = partition, *names
                    counts[series] = counts.get(series, 0) + 1
        for series, count in counts.items():
            self._adapting.labels(*series).set(count)
        for series in self._shown_adapting - counts.keys():
            self._adapting.remove(*series)
        self._shown_adapting = set(counts)

    def _exported(self, kind: str, name: object, stats: Stats) -> str:
        """Just after a restore this process has counted no outcome, so the partition's own names serve."""
        if name is None:
            return ""
        counter, text = f"{kind}_outcomes", str(name)
        names = self._names[counter]
        will_be_named = len(names) < MAX_NAMES and (counter, text, "covered") in stats.tally
        return text if text in names or will_be_named else OTHER

    def _show_class_targets(self, stats: Stats) -> None:
        """Gives a target to each class whose outcomes this process exports.

        OTHER can mix classes of several partitions, and keeps the highest target of any of them.
        """
        exported = self._names["class_outcomes"]
        for name, target in class_targets(stats, stats.target_error_rate).items():
            if name not in exported and len(exported) >= MAX_NAMES:
                name = OTHER
            if name in exported and target > self._class_targets.get(name, -1):
                self._class_targets[name] = target
                self._class_target.labels(name).set(target)

    def _show_variants(self, partition: int, stats: Stats) -> None:
        self._variants.labels(partition).set(len(stats.variants))
        self._start(*(("variant_outcomes", *values) for values in product(stats.variants, _OUTCOMES)))

    def _series(self, key: Key) -> Counter:
        """The series of a key that has a name in it, or that only some configs have."""
        family, *values = key
        if (counter := family.removeprefix(REVISED)) in self._named:
            # Each partition caps its names, and this caps a process's.
            names = self._names[counter]
            values[0] = values[0] if values[0] in names or len(names) < MAX_NAMES else OTHER
            if values[0] not in names:
                names.add(values[0])
                self._start(*((counter, values[0], outcome) for outcome in _OUTCOMES))
        elif counter == "compared_outcomes":
            self._start(*((counter, *values[:2], outcome) for outcome in _OUTCOMES))
        return (self._named.get(family) or self._optional[family]).labels(*values)

    def _start(self, *keys: Key) -> None:
        """Starts these series and those of their revisions at zero, so that no share of them is missing."""
        changes = product(keys, ("added", "removed")) if self._revises else ()
        for family, *values in (*keys, *starmap(revised, changes)):
            if counter := self._named.get(family) or self._optional.get(family):
                counter.labels(*values)


def _share_of_misses(misses: Collection[bool]) -> float:
    return sum(misses) / len(misses) if misses else nan


def _optional_counters(config: Config) -> dict[str, tuple[str, tuple[str, ...]]]:
    """The help text and the labels of the counters for variants and corrections, if these are in use."""
    counters = dict(_OF_VARIANTS) if config.events.variant else {}
    if config.labels.revise_within:
        of_variants = {name: labels for name, (_, labels) in counters.items() if "outcome" in labels}
        own = {
            name: (*labels,)
            for name, (_, labels) in KINDS[config.task].counters.items()
            if "outcome" in labels
        }
        for name, labels in (_REVISABLE | of_variants | own).items():
            meaning = f"What corrections have added to stream_cp_{name}_total, and removed from it."
            counters[REVISED + name] = meaning, (*labels, "change")
    return counters
