"""Findings about labels that do not come, come late for misses, or are of one class or of unknown ones."""

import reprlib
from math import inf
from typing import NamedTuple

import numpy as np

from stream_cp.counting.breakdowns import OTHER
from stream_cp.counting.counts import Counts, Floats
from stream_cp.kinds.classifiers import class_number
from stream_cp.kinds.values import as_class
from stream_cp.monitoring.findings.evidence import LATELY, Evidence
from stream_cp.monitoring.formatting import duration
from stream_cp.monitoring.significance import above_target
from stream_cp.monitoring.skew import skew_advice
from stream_cp.monitoring.slices import Slice
from stream_cp.plurals import counted

# Fewer predictions or labels than this make no finding.
_FEWEST = 20
# The latest events of one slice that are judged by themselves.
_SLICE_LATELY = 100
# From this share on, labels count as being of one class.
_NEARLY_ALL = 0.9
# Late labels matter if they keep this share of a pool's misses out of it.
_MISSES_LACKING = 0.1


def overdue(seen: Evidence) -> str | None:
    """Found if the overdue predictions, were they all misses, would raise an error rate by a fair part."""
    due = seen.overdue.due
    overall = _overdue_span(seen, seen.by_cohort, seen.by_cohort, LATELY, seen.target / 5)
    found = []
    for each in seen.slices:
        if each.by not in ("class", "decided") and _is_current(
            seen, each.by_cohort[due], seen.by_cohort[due]
        ):
            span = _overdue_span(seen, each.by_cohort, each.by_cohort, _SLICE_LATELY, seen.target / 2)
            found += [(span, f" for {each}", "these")] if span else []
        elif each.by == "class" and each.promised and not overall:
            span = _overdue_span(seen, seen.by_cohort, each.by_cohort, _SLICE_LATELY, each.total.target)
            found += [(span, "", f"{each}, were they all of it,")] if span else []
    worst = max(found, key=lambda each: each[0].share, default=None)
    # A slice is named only if it stands out. Otherwise labels are missing everywhere.
    if overall and (worst is None or worst[0].share <= min(3 * overall.share, (1 + overall.share) / 2)):
        worst = overall, "", "these"
    if worst is None:
        return _reports_that_stop(seen) or _only_alerts_labelled(seen)
    (missing, awaited, own, age), where, whose = worst
    highest = (own.missed + missing) / (own.judged + missing)
    harm = f"The error rate over {whose} could be as high as {highest:.1%}"
    if seen.kind.defers and own.total_size < own.events:  # a deferred event is no error
        harm = "The promise needs the label of every event with review"
    return (
        f"{missing:,.0f} of {awaited:,.0f} predictions{where} are overdue: they have no label after"
        f" {_time(seen, min(age, seen.stats.wait))}. {harm}. {_why_unlabelled(seen, missing)}."
    )


def _reported(seen: Evidence) -> list[Slice]:
    """With `labels.default`, the classes whose labels someone must send."""
    default = seen.config.labels.default
    spellings = (
        set()
        if default is None
        else {as_class(default), *{"false": "0", "true": "1"}.get(as_class(default), "")}
    )
    return [each for each in seen.slices if spellings and each.by == "class" and each.value not in spellings]


def _reports_that_stop(seen: Evidence) -> str | None:
    """Found if the share of labels that are not the default has lately fallen to significantly under half."""
    if not (reported := _reported(seen)):
        return None
    reports = (
        Counts.of(sum((each.by_cohort for each in reported[1:]), reported[0].by_cohort))
        .labelled[::-1]
        .cumsum()
    )
    labels = Counts.of(seen.by_cohort).labelled[::-1].cumsum()
    for sent, among in zip(reports.tolist(), labels.tolist(), strict=True):
        usual = (reports[-1] - sent) / max(labels[-1] - among, 1)
        if reports[-1] - sent >= _FEWEST and above_target(among - sent, among, 1 - usual / 2):
            return (
                f"Only {sent:,.0f} of the latest {among:,.0f} labels were sent, where {usual:.2%} used to be."
                " The rest got labels.default, which may be wrong: check that reports still come."
            )
    return None


def _only_alerts_labelled(seen: Evidence) -> str | None:
    """Found if a class is reported only where the model saw it, though the model expects to overlook many."""
    breakdown, total = seen.history.by_magnitude, seen.total
    tops = np.array([breakdown.bounds(at, at)[1] for at in range(len(breakdown.keys))]).clip(max=1)
    if seen.kind.defers:  # whose magnitudes are doubts
        tops = 1 - np.array([breakdown.bounds(at, at)[0] for at in range(len(tops))])
    unseen = Counts.sum_of(breakdown.counts).labelled @ (1 - tops) - (total.labelled - total.likeliest)
    for each in _reported(seen):
        own = each.total
        is_never_missed = own.likeliest == own.labelled or (not own.missed and own.expected >= 7)
        if is_never_missed and own.labelled >= 2 * _FEWEST and unseen >= max(_FEWEST, own.labelled / 5):
            return (
                f"{own.labelled:,.0f} labels are of {each}, and the model never overlooked one, though by its"
                " own probabilities it should have. If only its alerts are checked, the rest wrongly get"
                " labels.default: label a random sample of events too, as with labels.audit_fraction."
            )
    return None


def _why_unlabelled(seen: Evidence, missing: float) -> str:
    """The likeliest cause of so many missing labels, and what to do about it."""
    expired, orphaned = seen.summary.expired, seen.summary.orphaned_labels
    if expired <= missing / 2 or orphaned <= expired / 10:
        return "Find out why their labels do not come: if hard cases go unlabelled, the rate shown is too low"
    if skew := skew_advice([seen.stats]):
        return skew
    wait_longer = "raise labels.wait and labels.max_pending"
    if seen.stats.tally.sum("late_labels") > orphaned / 2:
        return f"Labels came after their predictions had expired: {wait_longer}"
    # Ids are not remembered for ever, so a very late label looks like a wrong id.
    return (
        "Labels came, but matched no prediction: check that events.id and labels.id find the same ids."
        f" If they do, {wait_longer}"
    )


def one_class(seen: Evidence) -> str | None:
    """Found if most events have no label, and nearly all labels are of a class that few predictions favour.

    A calibrated model that favours a class for a share s of events expects it for at most (1 + s) / 2.
    """
    classes, total = [each for each in seen.slices if each.by == "class"], seen.total
    if not classes or seen.config.labels.default is not None or total.labelled >= total.awaited / 2:
        return None
    commonest = max(classes, key=lambda each: each.total.labelled)
    count, latest = commonest.total.labelled, seen.history.samples.latest
    favoured = float(np.mean(latest["category"] == class_number(commonest.value)))
    if count < _NEARLY_ALL * total.labelled or not above_target(count, total.labelled, (1 + favoured) / 2):
        return None
    return (
        f"{count:,.0f} of {total.labelled:,.0f} labels are {reprlib.repr(commonest.value)}, and"
        f" {1 - total.labelled / total.awaited:.0%} of events have none, so only that class is calibrated."
        " If a missing label means another class, set labels.default to that class, and labels.mature_after"
        f" and labels.wait to the longest label delay.{seen.needs_new_pools}"
    )


def late_misses(seen: Evidence) -> str | None:
    """Found if the slower labels miss significantly more often, by enough to keep many misses from the pools.

    Each is held to its own pool's level, so a slow class with a lower level is no such case.
    """
    _, trials, failures, expected = seen.history.delays.counts
    slow, quick = seen.history.delays.means()
    # A window holds less of the stream than a growing pool does.
    kept = min((seen.config.calibration.window_size or inf) / max(seen.total.labelled, 1), 1)
    if not slow - quick > _MISSES_LACKING * kept * seen.history.cohorts.length > 0:
        return None
    cuts, rate = np.flatnonzero(trials), failures.sum() / expected.sum()
    tails = (
        (failures[cut:].sum(), trials[cut:].sum(), rate * expected[cut:].sum() / trials[cut:].sum())
        for cut in cuts
    )
    if not any(above_target(*tail, 10 * len(cuts)) for tail in tails):
        return None
    longest = seen.history.delays.quantile(0.999) or 0
    new_pools = seen.needs_new_pools if seen.config.labels.mature_after is None else ""
    return (
        f"Labels take {_time(seen, slow)} on average where the region missed, and {_time(seen, quick)}"
        " in all. So the pool and the error rate lack the latest misses. Set labels.mature_after to the"
        f" longest delay, about {_time(seen, longest)}, and labels.wait no lower.{new_pools}"
    )


def unknown_classes(seen: Evidence) -> str | None:
    """Found if many labels are of classes to which their predictions never gave any probability."""
    classes = [(each, each.total) for each in seen.slices if each.by == "class"]
    unknown = [each for each, total in classes if total.unpredicted == total.labelled]
    if not unknown:
        return None
    # The share is that of these classes among all labels, over the same cohorts.
    by_cohort, column = seen.by_cohort.copy(), Counts._fields.index("unpredicted")
    by_cohort[:, column] = sum(each.by_cohort[:, column] for each in unknown)
    for span in seen.spans(by_cohort, "labelled"):
        if span.unpredicted >= max(_FEWEST / 2, span.labelled * seen.target / 2):
            names = [each.value for each in sorted(unknown, key=lambda each: -each.total.labelled)]
            # By label, a prediction is given every class that has a pool, whether the model named it or not.
            if names[0] in seen.history.classes and not seen.config.calibration.by_label:
                return (
                    f"{span.unpredicted / span.labelled:.0%} of {span.labelled:,.0f} labels are of classes"
                    f" whose probability is always 0, such as {reprlib.repr(names[0])}. Check the model,"
                    " and send its probabilities unrounded."
                )
            known = [
                name
                for name in (*seen.history.classes, *(each.value for each, _ in classes))
                if name not in names
            ]
            return (
                f"{span.unpredicted / span.labelled:.0%} of {span.labelled:,.0f} labels are of classes"
                f" that no prediction names, such as {', '.join(map(reprlib.repr, names[:3]))}."
                f" {_spelling(names, known)}"
            )
    return None


def _spelling(unknown: list[str], known: list[str]) -> str:
    folded = {name.strip().casefold(): name for name in known}
    for name in unknown:
        if like := folded.get(name.strip().casefold()):
            return f"Predictions spell {reprlib.repr(name)} as {reprlib.repr(like)}: spell the two alike."
    if unknown[0].casefold() in ("none", "nan", "null", "na", "n/a"):
        return "If that stands for no label, send null or leave the label out."
    if OTHER in unknown:
        return 'There are very many such classes: if the labels are quantities, the task is "regression".'
    return f"Predictions name {reprlib.repr([*dict.fromkeys(known)])}: check that the two are spelt alike."


class _Unlabelled(NamedTuple):
    """So many of those `awaited` are overdue, from an `age` on. They may belong with the `own` labels."""

    missing: float
    awaited: float
    own: Counts
    age: float

    @property
    def share(self) -> float:
        return float(self.missing / (self.missing + self.own.labelled))


def _overdue_span(
    seen: Evidence, events: Floats, labels: Floats, lately: int, share: float
) -> _Unlabelled | None:
    """The whole of a file, or else the latest span, if at least that share of it is overdue."""
    due, missing = seen.overdue.due, seen.overdue.since_each(events)
    if missing[-1] < _FEWEST:
        return None
    awaited, labelled = ((each * due[:, np.newaxis])[::-1].cumsum(axis=0) for each in (events, labels))
    latest = int(np.searchsorted(Counts.of(labelled).labelled + missing, lately).clip(max=len(due) - 1))
    for at in [latest] if seen.live else [-1, latest]:
        found = _Unlabelled(
            missing[at], Counts.of(awaited[at]).awaited, Counts.of(labelled[at]), seen.overdue.ages[due].min()
        )
        if found.missing >= _FEWEST and found.share >= share:
            return found
    return None


def _is_current(seen: Evidence, of_slice: Floats, of_all: Floats) -> bool:
    """Whether a slice still has events. On a live stream, one that has stopped coming is not judged."""
    later = Counts.of(of_all).events[::-1].cumsum()[::-1] - Counts.of(of_all).events
    return not seen.live or bool(Counts.of(of_slice).events[later < 2 * LATELY].any())


def _time(seen: Evidence, length: float) -> str:
    if seen.stats.timed:
        return duration(length)
    return counted(max(round(length), 1), "row")
