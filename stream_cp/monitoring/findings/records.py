"""Findings about the input: records that are out of order, unused or lacking, and too many groups."""

from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.formatting import duration
from stream_cp.monitoring.input_warnings import AFTER_DEFAULT
from stream_cp.monitoring.skew import skew_advice
from stream_cp.plurals import counted

# So large a share of the records makes a finding.
_SHARE = 0.05


def out_of_order(seen: Evidence) -> str | None:
    """Found if many events are out of time order.

    Only for a file. A live stream is served in the order that it comes, so it cannot see the future.
    """
    cohorts = seen.history.cohorts
    if seen.live or cohorts.out_of_order <= _SHARE * cohorts.events:
        return None
    return (
        f"{cohorts.out_of_order / cohorts.events:.0%} of events come after events with much later times, so"
        f" this backtest has seen the future. Sort the file by {seen.config.events.time!r}, as --sort does."
    )


def lost(seen: Evidence) -> str | None:
    summary, tally = seen.summary, seen.stats.tally
    # A label that came after its prediction expired is accounted for with the overdue ones, unless a clock
    # is to blame.
    skew = skew_advice([seen.stats])
    orphaned = summary.orphaned_labels if skew else max(summary.orphaned_labels - summary.expired, 0)
    orphaned += summary.waiting_labels * (not seen.live)
    after_default = summary.overdue_labels * (seen.config.labels.default is not None)
    # Each variant's event may bring the label that they share.
    shared = summary.joined_labels + summary.unaudited_labels * seen.kind.defers
    repeated = summary.duplicate_labels - max(len(summary.variants) - 1, 0) * shared
    bad_labels = tally["rejected", "bad_label"]
    labels = seen.stats.labels + bad_labels
    events = summary.events + summary.duplicate_events
    reasons = {key[1]: count for key, count in tally.items() if key[0] == "rejected"}
    commonest = max(reasons, key=reasons.__getitem__, default="")
    count, among, what, remedy = max(
        (
            summary.rejected,
            events + summary.rejected,
            "records were rejected",
            f"The commonest reason is {commonest}: the dead letters give each record's error.",
        ),
        (bad_labels, labels, "labels were rejected", "The dead letters give each one's error, as bad_label."),
        (
            summary.duplicate_events,
            events,
            "events repeated an id",
            "Check that events.id names one event: it may list several paths, such as a series and its date."
            + " If several models score one event, set events.variant." * (not summary.variants),
        ),
        (
            repeated,
            labels,
            "labels repeated an id",
            "Only an id's first label counts, unless a different one comes within labels.revise_within.",
        ),
        (after_default, labels, "labels came after the default", AFTER_DEFAULT),
        (
            orphaned - after_default,
            labels,
            "labels found no prediction",
            f"{skew or 'Check that events.id and labels.id find the same ids'}.",
        ),
        key=lambda each: each[0] / max(each[1], 1),
    )
    if count <= _SHARE * among:
        return None
    return f"{what[0].upper()}{what[1:]}: {count:,} of {among:,}, left out of these figures. {remedy}"


def left_out(seen: Evidence) -> str | None:
    """Found if events were lately left out. The guarantee holds, but the figures rest on fewer labels."""
    summary = seen.summary
    if not summary.left_out_events or (seen.live and not seen.stats.is_thinning):
        return None
    most, limit = seen.stats.most_pending, "labels.max_pending"
    if most < seen.config.labels.max_pending:
        limit = "labels.max_bytes or the memory, or set state.directory"
    return (
        f"{summary.left_out_events:,} of {counted(summary.events, 'event')} got a region but waited for no"
        f" label, since only {most:,} may wait. They were not chosen by their labels, so the guarantee holds."
        f" To judge them all, raise {limit}."
    )


def idle(seen: Evidence) -> str | None:
    if not seen.idle_seconds:
        return None
    return (
        f"No event has come for {duration(seen.idle_seconds)}, so the stream's time stands still: its"
        f" {counted(seen.stats.pending, 'waiting prediction')} cannot mature or expire, and are in none"
        " of these figures. They will once events come again. If some should have, check their producer."
    )


def group_limit(seen: Evidence) -> str | None:
    for span in seen.spans(seen.by_cohort, "labelled"):
        if span.past_group_limit:
            return (
                f"There are more groups than calibration.max_groups, {seen.config.calibration.max_groups:,}."
                " The rest share one pool, so the confidence level is not guaranteed for each. They have"
                f" {span.past_group_limit:,.0f} of {counted(round(span.labelled), 'label')}."
                " Raise calibration.max_groups."
            )
    return None
