"""The summary of a stream: the figures that the terminal and the report show, and that `--json` prints."""

from collections.abc import Iterator
from itertools import combinations
from typing import get_args

from msgspec import Struct

from stream_cp.conformal.alarms.monitors import AlarmKind
from stream_cp.counting import counts
from stream_cp.counting.totals import Sums
from stream_cp.engine.stats import Stats
from stream_cp.kinds import KINDS
from stream_cp.monitoring.decisions import CurvePoint, curve_points, recalls
from stream_cp.monitoring.skew import clock_skew


class OutcomeCounts(Struct, frozen=True):
    """How many regions of one class or group covered their label, and how many missed it."""

    covered: int
    missed: int

    @property
    def judged(self) -> int:
        return self.covered + self.missed


class Comparison(Struct, frozen=True):
    """Two variants on the events that both have judged, once warm. Each pair has a figure for each."""

    variants: tuple[str, str]
    events: int
    coverage: tuple[float, float]
    # Over the events where both regions are bounded. None if there are none.
    mean_size: tuple[float, float] | None


class Summary(Struct, frozen=True):
    """A stream's totals so far. The fields are the keys of the JSON, and so are public.

    Outcomes and sizes leave out regions made while warming up, which cannot miss. A region is "judged" if it
    was made after the warm-up and has met its label.

    `joined` counts the regions that met a label, and `joined_labels` the labels that met a region. They
    differ where there are default labels, or variants. Outcomes go by the latest labels.

    `unlisted_sets` hold classes that their prediction did not list. Sizes count those that have been a label.

    `adapting` counts the pools that adapt, and so promise only the long-run error rate.

    A set with one class has no promise of its own, so its share and its error rate are only shown. For
    decisions, only those `acted` on are judged, and `classes` are the decided ones. Other tasks have None.

    Where levels differ by class, or have changed, the target is the mean of what the outcomes were promised.
    """

    task: str
    confidence_level: float
    target_error_rate: float
    error_rate: float | None
    events: int
    warming_up: int
    fallback: int
    covered: int
    missed: int
    joined: int
    pending: int
    expired: int
    rejected: int
    duplicate_events: int
    duplicate_labels: int
    orphaned_labels: int
    skewed_labels: int
    clock_skew: float | None
    waiting_labels: int
    immature_labels: int
    overdue_labels: int
    unpredicted_labels: int
    unaudited_events: int
    unaudited_labels: int
    left_out_events: int
    left_out_labels: int
    pool_size: int
    adapting: int
    mean_size: float | None
    interval_score: float | None
    unbounded: int
    unlisted_sets: int
    alarms: dict[str, int]
    classes: dict[str, OutcomeCounts]
    groups: dict[str, OutcomeCounts]
    joined_labels: int
    defaults: int
    revised: int
    variants: dict[str, OutcomeCounts]
    comparisons: list[Comparison]
    one_class_share: float | None
    one_class_error_rate: float | None
    acted: int | None
    deferred: int | None
    reviews: int | None
    recall: dict[str, float]
    curve: list[CurvePoint]

    @property
    def judged(self) -> int:
        return self.covered + self.missed

    @property
    def unlisted_share(self) -> float:
        return self.unlisted_sets / max(self.events - self.warming_up, 1)

    @classmethod
    def of(cls, stats: Stats) -> "Summary":
        tally, sums, defers = stats.tally, Sums(stats.sums), KINDS[stats.config.task].defers
        covered, missed = tally.warm("covered"), tally.warm("missed")
        judged = covered + missed
        target = stats.expected_misses / judged if judged else stats.target_error_rate
        events = tally.sum("predictions")
        bounded = events - tally["predictions", "warming_up"] - tally["unbounded",]
        return cls(
            task=stats.config.task,
            confidence_level=stats.confidence_level,
            target_error_rate=float(f"{target:.8g}") or stats.target_error_rate,
            error_rate=missed / judged if judged else None,
            events=events,
            warming_up=tally["predictions", "warming_up"],
            fallback=tally["predictions", "fallback"],
            covered=covered,
            missed=missed,
            joined=tally.sum("outcomes"),
            pending=stats.pending,
            expired=tally["expired",],
            rejected=tally.sum("rejected"),
            duplicate_events=tally["duplicate_events",],
            duplicate_labels=tally["labels", "duplicate"],
            orphaned_labels=tally["labels", "orphaned"],
            skewed_labels=tally["late_labels", "clock"],
            clock_skew=clock_skew(stats),
            waiting_labels=stats.early_labels,
            immature_labels=stats.held_labels,
            overdue_labels=tally["overdue_labels",],
            unpredicted_labels=tally["unpredicted_labels",],
            unaudited_events=tally["unaudited_events",],
            unaudited_labels=tally["labels", "unaudited"],
            left_out_events=tally["left_out_events",],
            left_out_labels=tally["labels", "left_out"],
            pool_size=stats.pool_size,
            adapting=stats.adapting,
            mean_size=stats.total_size / bounded if bounded else None,
            interval_score=stats.interval_score,
            unbounded=tally["unbounded",],
            unlisted_sets=tally["unlisted_sets",],
            alarms={kind: tally["alarms", kind] for kind in get_args(AlarmKind)},
            classes={name: OutcomeCounts(*pair) for name, pair in tally.by_name("class_outcomes").items()},
            groups={name: OutcomeCounts(*pair) for name, pair in tally.by_name("group_outcomes").items()},
            joined_labels=tally["labels", "joined"],
            defaults=tally["defaults",],
            revised=tally["labels", "revised"],
            variants={
                name: OutcomeCounts(own.tally.warm("covered"), own.tally.warm("missed"))
                for name, own in stats.variants.items()
            },
            comparisons=[*_comparisons(stats)],
            one_class_share=_share(sums["sets", "one"], sums["sets", "other"]),
            one_class_error_rate=_share(
                *(sums["one_class_outcomes", each] for each in ("missed", "covered"))
            ),
            acted=round(sums["decisions", "acted"]) if defers else None,
            deferred=round(sums["decisions", "deferred"]) if defers else None,
            reviews=round(sums["reviews",]) if defers else None,
            recall=recalls(stats),
            curve=curve_points(stats) if defers else [],
        )


def _share(part: float, rest: float) -> float | None:
    return part / (part + rest) if part + rest else None


def _comparisons(stats: Stats) -> Iterator[Comparison]:
    tally, sizes = stats.tally, stats.compared_sizes
    for a, b in combinations(stats.variants, 2):
        covered = tally["compared_outcomes", a, b, "covered"], tally["compared_outcomes", b, a, "covered"]
        if events := covered[0] + tally["compared_outcomes", a, b, "missed"]:
            bounded = tally["compared_bounded", a, b]
            mean_size = (sizes[a, b] / bounded, sizes[b, a] / bounded) if bounded else None
            yield Comparison((a, b), events, (covered[0] / events, covered[1] / events), mean_size)


def without_repeats(summary: Summary, history: counts.Counts) -> tuple[int, int]:
    """The regions missed and judged, with each run of identical records counted once.

    Only the repeats come from `history`, which lacks the events in state from an earlier release.
    """
    return (
        summary.missed - int(history.missed - history.failures),
        summary.judged - int(history.judged - history.trials),
    )
