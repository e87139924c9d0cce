"""A stream's slices with their counts: by group, class, each of `monitor.slices`, and size of prediction."""

from typing import Literal, NamedTuple

import numpy as np

from stream_cp.config.schema import Config
from stream_cp.counting.batches import BY_TIME
from stream_cp.counting.breakdowns import MAX_NAMES, OTHER, ByMagnitude
from stream_cp.counting.counts import Counts, Floats
from stream_cp.counting.rows import CLASS, DECIDED, GROUP
from stream_cp.engine.stats import Stats
from stream_cp.kinds import KINDS
from stream_cp.kinds.values import as_class

# Predictions are divided by size into about so many slices, with equal numbers of events.
SIZE_SLICES = 10


class Slice(NamedTuple):
    """The events that share one value."""

    by: Literal["group", "class", "decided", "field", "size"]
    # What the events are sliced by, such as "group", "hour" or "top probability", and this slice's value.
    subject: str
    value: str
    # Whether it has pools of its own, and so is promised the level.
    promised: bool
    # Indexed by cohort and by field of `Counts`.
    by_cohort: Floats

    @property
    def total(self) -> Counts:
        return Counts.sum_of(self.by_cohort)

    def __str__(self) -> str:
        if self.by == "size":
            return f"events with a {self.subject} of {self.value}"
        if self.value == OTHER:
            return f"{self.subject} values beyond the first {MAX_NAMES}"
        return f"{self.subject} {self.value!r}"


def slices(stats: Stats) -> list[Slice]:
    history, config = stats.history(), stats.config
    kind = KINDS[config.task]
    # Without labels, the size of a prediction decides its outcome.
    found = _by_size(history.by_magnitude, kind.magnitude_name) if kind.takes_labels else []
    for path in (GROUP, DECIDED, CLASS, *config.monitor.slice_paths):
        if breakdown := history.by_name.get(path):
            for value, index in breakdown.names.items():
                found.append(_named(path, value, breakdown.counts[:, index], config))
    return found


def _named(path: str, value: str, by_cohort: Floats, config: Config) -> Slice:
    by_label = config.calibration.by_label
    if path == GROUP:
        total = Counts.sum_of(by_cohort)
        return Slice("group", "group", value, bool(total.fallback < total.trials), by_cohort)
    if path == DECIDED:
        return Slice("decided", "decided class", value, by_label, by_cohort)
    if path == CLASS and KINDS[config.task].defers:
        return _recall(value, by_cohort, config)
    if path == CLASS:
        return Slice("class", "class", value, by_label, by_cohort)
    return Slice("field", path.removeprefix("@") if path in BY_TIME else path, value, False, by_cohort)


def _recall(name: str, by_cohort: Floats, config: Config) -> Slice:
    """A true class of decisions, whose deferred events count as covered.

    Those are all labelled, so they count only for the audit's share, as if they were sampled like the rest.
    """
    counts, audit = Counts.of(by_cohort), config.labels.audit_fraction
    levels = {as_class(each): level for each, level in (config.calibration.recall or {}).items()}
    deferred = audit * (counts.labelled - counts.judged)
    judged, trials = counts.judged + deferred, counts.trials + deferred
    target = 1 - levels[name] if name in levels else Counts.sum_of(by_cohort).target
    own = counts._replace(judged=judged, trials=trials, expected=target * judged)
    return Slice("class", "true class", name, name in levels, np.stack(own, axis=-1))


def _by_size(breakdown: ByMagnitude, subject: str) -> list[Slice]:
    events = Counts.sum_of(breakdown.counts).events
    places = (SIZE_SLICES * (events.cumsum() - events / 2) / max(events.sum(), 1)).astype(int)
    found = []
    for place in np.unique(places):
        first, last = np.flatnonzero(places == place)[[0, -1]].tolist()
        by_cohort = breakdown.counts[:, first : last + 1].sum(axis=1)
        found.append(Slice("size", subject, span_of(*breakdown.bounds(first, last)), False, by_cohort))
    return found


def span_of(low: float, high: float) -> str:
    """The two ends, with as few digits from three up as tell them apart."""
    for digits in range(3, 10):
        rounded = [float(f"{end:.{digits}g}") + 0.0 for end in (low, high)]  # adding zero turns -0.0 into 0.0
        ends = dict.fromkeys(f"{end:,.10g}" for end in rounded)
        if len(ends) == 2:
            break
    return " to ".join(ends)
