"""The remarks under a verdict, which change no grade."""

import reprlib
from collections.abc import Iterator

from stream_cp.conformal.storage import described
from stream_cp.counting.batches import ABSENT
from stream_cp.engine.stats import Stats
from stream_cp.kinds import KINDS
from stream_cp.monitoring.findings.evidence import LATELY, Evidence
from stream_cp.monitoring.input_warnings import AFTER_DEFAULT
from stream_cp.monitoring.summary import Summary
from stream_cp.plurals import counted

NO_EVENT = "No usable event has come."
NOT_COMPARED = (
    "No two variants were judged on the same event, so their sizes cannot be compared: check that events.id"
    " gives an event one id for all of them."
)
_NAMED_POOLS = 10


def why_unjudged(seen: Evidence) -> str | None:
    """Says why there is no error rate. None if there is one."""
    summary, stats = seen.summary, seen.stats
    if not summary.events:
        return NO_EVENT
    noun = "label" if KINDS[summary.task].takes_labels else "event"
    if not stats.labels and summary.rejected:
        return "No usable label has come: see the rejected records."
    if not stats.labels:
        return (
            f"No usable label has come: none is in the field {stats.config.events.label!r}. Check"
            " events.label or, for labels that come separately, labels.label."
        )
    if not summary.judged and summary.events == summary.warming_up:
        return f"Still warming up, after {counted(summary.joined, noun)}: {warm_up_needs(stats)}."
    if summary.acted == 0:
        return "Every event has been deferred so far, so there is no error rate to show."
    if not summary.judged:
        return "No calibrated region has a label yet, so there is no error rate to show."
    return None


def warm_up_needs(stats: Stats) -> str:
    config, needed = stats.config, stats.scores_needed
    kinds = ["class"] * config.calibration.by_label + ["group"] * bool(config.events.groups)
    each = f" for each {' and '.join(kinds)}" if kinds else ""
    each += ", and as many of each class in calibration.recall" * bool(config.calibration.recall)
    ready = ", from a model that is trained and gives a prediction" if stats.hosted_model else ""
    held = ", and a label counts only after labels.mature_after" if config.labels.mature_after else ""
    scores = f"there {'is' if needed == 1 else 'are'} {counted(needed, 'score')}"
    return f"{KINDS[config.task].wording.warming_up} until {scores}{each}{ready}{held}"


def _least_covered_class(summary: Summary) -> Iterator[str]:
    judged = [(each.covered / each.judged, name) for name, each in summary.classes.items() if each.judged]
    if judged:
        coverage, name = min(judged)
        labels = counted(summary.classes[name].judged, "label")
        which = "that is covered least" if summary.acted is None else "whose decisions are least often right"
        yield f"The class {which} is {reprlib.repr(name)}, at {coverage:.1%} of {labels}."


def _adapting(stats: Stats) -> str:
    """Names the pools that have begun to adapt."""
    shared = "the shared pool" if stats.config.events.groups else ""
    names = sorted(filter(None, (described(key) or shared for key in stats.adapting_pools)))
    more = f", and {len(names) - _NAMED_POOLS:,} more" if len(names) > _NAMED_POOLS else ""
    which = f" for {'; '.join(names[:_NAMED_POOLS])}{more}" if names else ""
    return f"Regions now adapt{which}, to keep the level. Their promise is the long-run error rate."


def of(seen: Evidence, found: set[str]) -> Iterator[str]:
    """What is too slight, or too long past, to be among the findings, whose codes are `found`."""
    summary, stats = seen.summary, seen.stats
    words, by_label = KINDS[summary.task].wording, stats.config.calibration.by_label
    if summary.judged and summary.warming_up > summary.events / 2:
        share = summary.warming_up / summary.events
        caveat = " The error rate is that of the classes that have enough." if by_label else ""
        yield f"{share:.0%} of regions were warming up: {warm_up_needs(stats)}.{caveat}"
    if stats.adapt == "on_drift" and stats.adapting_pools:
        yield _adapting(stats)
    if by_label:
        yield from _least_covered_class(summary)
    for path in stats.config.monitor.slice_fields:
        if (breakdown := stats.history().by_name.get(path)) and breakdown.names.keys() == {ABSENT}:
            yield f"No event has the field {path!r} of monitor.slices."
    cohorts = stats.history().cohorts
    if cohorts.events >= LATELY and cohorts.starts[1] == cohorts.starts[-1] == cohorts.now:
        yield "Events all have the same time, so missing labels and recent changes cannot be seen."
    if summary.alarms["errors"] and not found & {"misses", "recent_misses", "group_misses"}:
        yield f"For a while, one pool's {words.rate} was above the target."
    audited = summary.events - summary.unaudited_events - summary.left_out_events
    if summary.judged and "unlabelled" not in found:
        if summary.expired:
            yield f"{summary.expired:,} of {counted(audited, 'prediction')} expired without a label."
        elif not summary.defaults and summary.pending - summary.immature_labels > summary.joined / 10:
            yield f"Only {summary.joined / audited:.0%} of predictions have a label so far."
    if forgotten := stats.tally["forgotten_ids",]:
        remedy = "raise labels.max_bytes, or add partitions"
        yield f"{forgotten:,} ids were forgotten early, so a repeat would count again: {remedy}."
    elif (most := stats.config.labels.max_settled) and summary.events - summary.pending > most:
        yield f"A repeat counts again unless its id is among the last {most:,}: unset labels.max_settled."
    if summary.rejected > summary.events / 100 and "lost_records" not in found:
        rejected = counted(summary.rejected, "record was rejected, and is", "records were rejected, and are")
        yield f"{rejected} in none of these figures."
    late = counted(summary.overdue_labels, "label")
    if stats.config.labels.default is not None:
        if summary.overdue_labels and "lost_records" not in found:
            yield f"{late} came too late to replace the default. {AFTER_DEFAULT}"
    elif summary.overdue_labels > summary.joined / 100 and "late_misses" not in found:
        yield f"{late} came later than labels.mature_after: raise it to the longest label delay."
