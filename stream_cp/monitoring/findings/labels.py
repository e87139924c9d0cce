"""Findings about labels that do not come, come late for misses, or are of one class or of unknown ones."""

import reprlib

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.breakdowns import OTHER
from stream_cp.counting.counts import Counts, Floats
from stream_cp.counting.delays import ENDS
from stream_cp.kinds.sets import class_number
from stream_cp.monitoring.findings.evidence import LATELY, Evidence
from stream_cp.monitoring.formatting import duration
from stream_cp.monitoring.significance import above_target
from stream_cp.monitoring.skew import skew_advice
from stream_cp.plurals import counted

# A label is overdue after this margin on the delay within which this share of the labels so far came.
_USUAL_SHARE, _MARGIN = 0.99, 1.25
# Fewer predictions or labels than this make no finding.
_FEWEST = 20
# The latest events of one slice that are judged by themselves.
_SLICE_LATELY = 100
# From this share on, labels count as being of one class.
_NEARLY_ALL = 0.9


def overdue_after(seen: Evidence) -> float:
    """The age from which a prediction with no label is overdue."""
    usual = seen.history.delays.quantile(_USUAL_SHARE)
    # Labels that came too late are not among the delays.
    is_cut_off = seen.stats.tally["late_labels", "delay"] > seen.total.labelled
    return seen.stats.wait if usual is None or is_cut_off else min(_MARGIN * usual, seen.stats.wait)


def overdue(seen: Evidence) -> str | None:
    """Found if the overdue predictions, were they all misses, would raise the error rate by a fair part."""
    cohorts, after = seen.history.cohorts, overdue_after(seen)
    due = cohorts.ends < cohorts.now - after
    overall = _overdue_span(seen, seen.by_cohort, due, LATELY, seen.target / 5)
    found = [
        (span, f" for {each}")
        for each in seen.slices
        if each.by != "class" and _is_current(seen, each.by_cohort[due], seen.by_cohort[due])
        if (span := _overdue_span(seen, each.by_cohort, due, _SLICE_LATELY, seen.target / 2))
    ]
    worst = max(found, key=lambda each: _share(each[0]), default=None)
    # A slice is named only if it stands out. Otherwise labels are missing everywhere.
    if overall and (worst is None or _share(worst[0]) <= min(3 * _share(overall), (1 + _share(overall)) / 2)):
        worst = overall, ""
    if worst is None:
        return None
    span, where = worst
    missing = span.awaited - span.labelled
    return (
        f"{missing:,.0f} of {span.awaited:,.0f} predictions{where} are overdue: they have no label after"
        f" {_time(seen, after)}. The error rate over these could be as high as"
        f" {(span.missed + missing) / (span.judged + missing):.1%}. {_why_unlabelled(seen, missing)}."
    )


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
    """Found if the slower labels miss significantly more often, and misses take much longer on average."""
    _, trials, failures = seen.history.delays.counts
    covered = trials - failures
    if not (failures.any() and covered.any()):
        return None
    slow, quick = ENDS @ failures / failures.sum(), ENDS @ covered / covered.sum()
    starts = seen.history.cohorts.starts
    # The pool lacks the misses of the last `slow - quick`, which stops mattering in a stream far longer.
    matters = len(starts) < 2 or slow - quick > (seen.history.cohorts.now - starts[1]) / 1_000
    cuts = np.flatnonzero(trials)
    rate = failures.sum() / trials.sum()
    tails = ((failures[cut:].sum(), trials[cut:].sum()) for cut in cuts)
    if (
        slow < 1.5 * quick
        or not matters
        or not any(above_target(*tail, rate, 10 * len(cuts)) for tail in tails)
    ):
        return None
    longest = seen.history.delays.quantile(0.999) or 0
    new_pools = seen.needs_new_pools if seen.config.labels.mature_after is None else ""
    return (
        f"Labels take {_time(seen, slow)} on average where the region missed, and {_time(seen, quick)} where"
        " it covered. So the pool and the error rate lack the latest misses. Set labels.mature_after to the"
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


def _overdue_span(
    seen: Evidence, by_cohort: Floats, due: NDArray[np.bool_], lately: int, share: float
) -> Counts | None:
    """The span of due events in which at least that share has no label, if there is one."""
    total = Counts.sum_of(by_cohort)
    # Where times are out of order, a label can be counted in another cohort than its event.
    if total.awaited - total.labelled < _FEWEST:
        return None
    for span in seen.spans(by_cohort[due], "awaited", lately):
        if span.awaited - span.labelled >= max(_FEWEST, share * span.awaited):
            return span
    return None


def _is_current(seen: Evidence, of_slice: Floats, of_all: Floats) -> bool:
    """Whether a slice still has events. On a live stream, one that has stopped coming is not judged."""
    later = Counts.of(of_all).events[::-1].cumsum()[::-1] - Counts.of(of_all).events
    return not seen.live or bool(Counts.of(of_slice).events[later < 2 * LATELY].any())


def _share(span: Counts) -> float:
    return float(1 - span.labelled / span.awaited)


def _time(seen: Evidence, length: float) -> str:
    if seen.stats.timed:
        return duration(length)
    return counted(max(round(length), 1), "row")
