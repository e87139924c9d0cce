"""The finding that regions rule nothing out. They then keep the guarantee, and are of no use."""

from math import floor, sqrt

from stream_cp.counting.counts import Counts
from stream_cp.monitoring.findings import labels
from stream_cp.monitoring.findings.evidence import LATELY, Evidence, latest_cohorts

_FEWEST_REGIONS = 50
# An honest but unsure classifier often needs every class, so that takes a larger share than an infinite end.
_UNBOUNDED_SHARE, _FULL_SHARE = 0.1, 0.75


def uninformative(seen: Evidence) -> str | None:
    gives_sets, uses_aci = seen.kind.predicts_classes, seen.config.calibration.adapt == "aci"
    # Beside a model's likeliest few classes, a set of all the others is as useless as an infinite end.
    has_no_bound = uses_aci or not gives_sets or seen.summary.unlisted_sets > 0
    # Automatic adaptation widens regions for a spell by design, so only a longer spell counts there.
    lately = LATELY * (5 if seen.stats.adapting and not uses_aci else 1)
    for span in seen.spans(seen.by_cohort, "warm", lately):
        if span.warm < _FEWEST_REGIONS:
            continue
        if span.unbounded >= _UNBOUNDED_SHARE * span.warm and has_no_bound:
            share = span.unbounded / span.warm
        elif span.full >= min(_FULL_SHARE, max(0.9 - seen.target, 0.5)) * span.warm:
            share = span.full / span.warm
        else:
            continue
        what = "hold every class" if gives_sets else "are unbounded"
        cause = _clearing(seen, share) or (_cause_in_sets(seen, span) if gives_sets else None)
        return f"{share:.0%} of {span.warm:,.0f} calibrated regions {what}. {cause or _cause(seen)}"
    return None


def _clearing(seen: Evidence, share: float) -> str | None:
    """Says so if the latest regions are informative again.

    After a cure on a live stream, what is left needs no remedy. Under "aci", the next spell will come.
    """
    newest = latest_cohorts(seen.by_cohort, "warm", 2 * _FEWEST_REGIONS)
    count = max(newest.unbounded, newest.full)
    if seen.live and seen.config.calibration.adapt != "aci" and count < share / 2 * newest.warm:
        return f"That is true of only {count:,.0f} of the latest {newest.warm:,.0f}: wait for this to clear."
    return None


def _cause_in_sets(seen: Evidence, span: Counts) -> str | None:
    if labels.unknown_classes(seen):
        return "Labels of unknown classes cause this: see unknown_labels."
    if (seen.history.samples.latest["magnitude"] == 1).mean() > 0.95:
        return "The predictions look like decisions, all 0 or 1: send the model's probabilities."
    basis = span if span.labelled >= _FEWEST_REGIONS else seen.total
    left_out = basis.unpredicted / max(basis.labelled, 1)
    # Just under the target, a pool's threshold still passes in and out of the unlisted classes.
    if left_out > seen.target / (2 if seen.summary.unlisted_sets else 1):
        spread = 2 * sqrt(left_out * (1 - left_out) / max(basis.labelled, 1))
        reach: float = floor(100 * (1 - left_out - spread)) / 100
        return (
            f"For {left_out:.0%} of labels, the prediction gave their class no probability: send more of the"
            " model's classes, unrounded."
            + f" The highest level within reach is about {reach:g}."
            * (reach > 0)
        )
    right = basis.likeliest / max(basis.labelled, 1)
    classes = sum(each.by == "class" for each in seen.slices)
    if classes > 1 and right < 0.7 / classes:
        return (
            f"The likeliest class is right only {right:.0%} of the time, so the classes look swapped: send"
            " the probability of the second class, or list them in the model's order."
        )
    return None


def _cause(seen: Evidence) -> str:
    if seen.config.calibration.adapt == "aci":
        return 'Adaptation has pushed the level to 100%: try calibration.adapt = "auto", with no step.'
    return "The model is too unsure for this level: lower calibration.confidence_level."
