"""The finding that regions rule nothing out, or defer. They then keep the guarantee, and are of no use."""

from math import floor, sqrt

import numpy as np

from stream_cp.counting.counts import Counts
from stream_cp.kinds.values import as_class
from stream_cp.monitoring.findings import labels
from stream_cp.monitoring.findings.evidence import LATELY, Evidence, latest_cohorts
from stream_cp.monitoring.slices import span_of
from stream_cp.plurals import counted

_FEWEST_REGIONS, _FEWEST_LABELS = 50, 500
_COLD_SHARE, _WIDER, _FEWEST_ACTED = 0.25, 1.75, 0.01
# An honest but unsure classifier often needs every class, so that takes a larger share than an infinite end.
_UNBOUNDED_SHARE, _FULL_SHARE = 0.1, 0.75


def uninformative(seen: Evidence) -> str | None:
    if seen.kind.defers:
        return _lacks_a_class(seen) or _defers_all(seen) or _never_warm(seen)
    return _rule_nothing_out(seen) or _never_warm(seen) or _wider_than_the_labels(seen)


def _lacks_a_class(seen: Evidence) -> str | None:
    """Found if events go on being deferred after many labels, for want of those of a class in `recall`."""
    latest, recall = latest_cohorts(seen.by_cohort, "events", LATELY), seen.config.calibration.recall
    cold = 1 - latest.warm / max(latest.events, 1)
    if not recall or cold < _COLD_SHARE or seen.total.labelled < 5 * LATELY:
        return None
    counts = {each.value: each.total.labelled for each in seen.slices if each.by == "class"}
    name = min(map(as_class, recall), key=lambda each: counts.get(each, 0))
    remedy = "Check its spelling, or lower its level"
    if seen.config.events.groups and counts.get(name):
        remedy = "Each group needs its own: use larger groups, or none"
    return (
        f"{cold:.0%} of the latest {latest.events:,.0f} events were deferred to warm up. The class {name!r}"
        f" of calibration.recall has had {counted(round(counts.get(name, 0)), 'label')}. {remedy}."
    )


def _defers_all(seen: Evidence) -> str | None:
    """Found if hardly any event is acted on, lately or for a third of a file, after labels enough to act."""
    settings, latest = seen.config.calibration, latest_cohorts(seen.by_cohort, "warm", LATELY)
    needed = (20 if settings.pac_risk else 3) * seen.stats.scores_needed / seen.config.labels.audit_fraction
    counts = Counts.of(seen.by_cohort)
    is_idle = (counts.total_size <= _FEWEST_ACTED * counts.warm) & (counts.labelled.cumsum() > needed)
    if latest.warm < LATELY or seen.total.labelled < needed:
        return None
    if latest.total_size <= _FEWEST_ACTED * latest.warm:
        what = f"{latest.warm - latest.total_size:,.0f} of the latest {latest.warm:,.0f} events were deferred"
    elif not seen.live and (share := counts.warm[is_idle].sum() / seen.total.warm) > 1 / 3:
        what = f"For {share:.0%} of the stream nearly every event was deferred"
    else:
        return None
    recall = " or calibration.recall" if settings.recall else ""
    cause = "was certified" if settings.pac_risk else "kept the level, or earlier mistakes were still owed"
    return (
        f"{what}, since no threshold {cause}. It goes on learning from the reviews. To act on more, improve"
        f" the model, or lower calibration.confidence_level{recall}."
    )


def _never_warm(seen: Evidence) -> str | None:
    """Found if many regions go on warming up, long after other pools have got many labels."""
    latest, total = latest_cohorts(seen.by_cohort, "events", LATELY), seen.total
    cold = 1 - latest.warm / max(latest.events, 1)
    is_lasting = total.labelled >= 5 * LATELY and cold >= max(
        _COLD_SHARE, 0.8 * (1 - total.warm / max(total.events, 1))
    )
    if (
        not (is_lasting and total.expected >= 100 and seen.config.events.groups)
        or seen.config.calibration.by_label
    ):
        return None
    fallback = "set calibration.fallback = true, or " * ("calibration.fallback" in seen.kind.config_keys())
    return (
        f"{cold:.0%} of the latest {latest.events:,.0f} regions are still warming up, as their groups have"
        f" too few labels: {fallback}use larger groups."
    )


def _wider_than_the_labels(seen: Evidence) -> str | None:
    """Found if intervals are far wider than one that ignores the model would be."""
    values, latest = seen.history.recent.values, seen.history.samples.latest
    if len(values) < _FEWEST_LABELS or len(latest) < 2 or not latest["warm"].all():
        return None
    # So few labels do not show their rarest.
    tail, margin = (seen.target / 2, _WIDER) if seen.target * len(values) >= 20 else (0, 10)
    low, high = np.quantile(values.astype(float), [tail, 1 - tail])
    width = float(np.quantile(latest["size"], 0.25, method="lower"))
    if not (0 < margin * (high - low) < width < np.inf and np.ptp(latest["magnitude"]) > 0):
        return None
    return (
        f"Intervals are about {width:.3g} wide, though {1 - 2 * tail:.0%} of the latest labels lie in"
        f" {span_of(low, high)}. Check the model, give labels its unit, and leave out labels that"
        f" only stand for none.{seen.needs_new_pools}"
    )


def _rule_nothing_out(seen: Evidence) -> str | None:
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
