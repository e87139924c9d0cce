"""Findings about regions that miss too often: overall, lately, in a group or class, or in some slice."""

import json

from stream_cp.counting.breakdowns import OTHER
from stream_cp.counting.counts import Counts, Floats
from stream_cp.monitoring.bounds import Bounds, Span, far_above
from stream_cp.monitoring.findings import labels
from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.significance import above_target
from stream_cp.monitoring.slices import Slice
from stream_cp.plurals import counted


def overall(seen: Evidence) -> str | None:
    which = "the latest" if seen.resets else "all"
    return " ".join(_missed(seen, each, each.whole, which) for each in seen.streams if each.is_over) or None


def lately(seen: Evidence) -> str | None:
    return (
        " ".join(_missed(seen, each, each.spell, "the latest") for each in seen.streams if each.spell) or None
    )


def in_a_promised_slice(seen: Evidence) -> str | None:
    found = [
        (each.spell, " lately", each) if each.spell and not each.is_over else (each.whole, "", each)
        for each in seen.bounds
        if each.promise.name and (each.spell or each.is_over)
    ]
    for rest in (each for each in seen.slices if each.promised and each.value == OTHER and not found):
        if _latest_half(seen, rest.by_cohort).error_alarms:
            return f"One of the {rest} has too many misses: the alarm in the log names it. {_remedy(seen)}"
    if not found:
        return None
    span, when, worst = max(found, key=lambda each: each[0].error_rate - each[0].target)
    more = counted(len(found) - 1, "other group or class", "other groups or classes")
    others = f" {more} also fell short." if len(found) > 1 else ""
    level = f"against its confidence level of {100 * (1 - span.target):.4g}%"
    covered = _covered(seen, worst.promise.name + when, span.error_rate, span.trials)
    return f"{_of_variant(worst)}{covered}, {level}.{others} {_remedy(seen, worst)}"


def drift(seen: Evidence) -> str | None:
    """Scores that have changed are a finding only if some promise is in doubt, and nothing follows them."""
    alarms = _latest_half(seen, seen.by_cohort).drift_alarms if seen.live else seen.summary.alarms["drift"]
    at_risk = any(each.is_at_risk for each in seen.bounds)
    if not (alarms and at_risk) or seen.stats.adapting_pools or seen.config.calibration.window_size:
        return None
    return (
        f"New scores no longer resemble earlier ones ({counted(round(alarms), 'drift alarm')}), and"
        f" {'adaptation is off' if seen.stats.adapt == 'off' else 'no pool adapts'}. {_remedy(seen)}"
    )


def _could_sharpen(seen: Evidence) -> bool:
    config = seen.config
    needs_thresholds = config.events.threshold or config.output.thresholds
    takes_it = "calibration.sharpen" in seen.kind.config_keys()
    return takes_it and not (config.calibration.sharpen or needs_thresholds)


def uneven(seen: Evidence) -> str | None:
    unpromised = [(each, each.total) for each in seen.slices if not each.promised]
    if seen.kind.defers:  # the decisions near the threshold are meant to be wrong more often
        unpromised = [each for each in unpromised if each[0].by != "size"]
    least = max(far_above(seen.target), far_above(seen.total.error_rate, 1.5))
    short = [
        (each, total)
        for each, total in unpromised
        if total.error_rate >= least
        and above_target(total.failures, total.trials, total.target, len(unpromised))
    ]
    if not short:
        return None
    worst, total = max(short, key=lambda each: each[1].error_rate)
    found = _covered(seen, str(worst), total.error_rate, total.judged)
    return f"{found}. The confidence level holds only on average over all events. {_to_even_out(seen, worst)}"


def _to_even_out(seen: Evidence, worst: Slice) -> str:
    """What to try so that the level holds for this slice too."""
    if worst.by == "group":
        return "The group uses the shared pool: send more labels for it, or raise calibration.max_groups."
    settings, kind = seen.config.calibration, seen.kind
    by_time = worst.by == "field" and worst.subject not in seen.config.monitor.slice_fields
    if worst.by == "class" and kind.defers:
        level = next((each for each in (0.95, 0.99, 0.999) if 1 - each < worst.total.error_rate), 0.9999)
        return f"To limit that, set calibration.recall = {{ {json.dumps(worst.value)} = {level} }}."
    if worst.by in ("class", "decided"):
        remedy = "To guarantee it for each class, set calibration.by_label = true."
    elif worst.by == "field" and not by_time:
        remedy = f"To guarantee it for each value, add {worst.subject!r} to events.group."
    elif worst.by == "size" and kind.uneven_remedy and settings.score not in kind.adaptive_scores:
        remedy = kind.uneven_remedy
    else:  # `events.group` takes only fields of the event
        each = worst.subject if by_time else f"range of {worst.subject}"
        remedy = f"To guarantee it for each {each}, send that as a field and add the field to events.group."
    if (worst.by == "size" or by_time) and _could_sharpen(seen):
        adapt = [f'adapt = "{settings.adapt}"'] if settings.adapt in ("off", "aci") else []
        also = _in_place_of(seen, *adapt)
        remedy = f"To fit each region to its event, try calibration.sharpen = true{also}. {remedy}"
    return remedy + seen.needs_new_pools


def _latest_half(seen: Evidence, by_cohort: Floats) -> Counts:
    """The counts since the stream's last half of labels began. Before that, a pool is mostly older scores."""
    labelled = Counts.of(seen.by_cohort).labelled.cumsum()
    return Counts.sum_of(by_cohort[labelled >= labelled[-1] / 2])


def _remedy(seen: Evidence, of: Bounds | None = None) -> str:
    """What to try for too many misses. Each of these can be changed on a running job."""
    if seen.wording.remedy:
        return seen.wording.remedy
    if labels.late_misses(seen):
        return "Misses are labelled late, which can cause this. Adapting will not help: see late_misses."
    if seen.stats.adapt == "on_drift" and not (of.promise.adapts if of else seen.stats.adapting):
        if seen.config.calibration.window_size:  # the evidence cannot see that a window lags its events
            return 'Try calibration.adapt = "auto", or remove calibration.window_size.'
        return 'The pool will adapt if this goes on. To adapt at once, set calibration.adapt = "auto".'
    if seen.stats.adapt in ("on_drift", "auto"):
        sharpen = " Or try calibration.sharpen = true." if _could_sharpen(seen) else ""
        return f"Adaptation has not caught up: retrain the model, or get its labels sooner.{sharpen}"
    return f'Try calibration.adapt = "auto"{_in_place_of(seen)}.'


def _in_place_of(seen: Evidence, *others: str) -> str:
    """Names the settings that the config would refuse beside `adapt = "auto"` or `sharpen`."""
    settings = seen.config.calibration
    defaults, names = type(settings)(), ("pac_risk", "freeze_after", "step")
    clashing = [*others, *(name for name in names if getattr(settings, name) != getattr(defaults, name))]
    return f" in place of {' and '.join(clashing)}" if clashing else ""


def _missed(seen: Evidence, bounds: Bounds, span: Span, which: str) -> str:
    regions = counted(round(span.trials), f"calibrated {seen.wording.region}")
    share = f"{span.error_rate:.1%} of {which} {regions} {seen.wording.missed}"
    return (
        f"{_of_variant(bounds)}{share}, against a target of {100 * span.target:.4g}%. {_remedy(seen, bounds)}"
    )


def _of_variant(bounds: Bounds) -> str:
    return "" if bounds.promise.variant is None else f"Variant {bounds.promise.variant!r}: "


def _covered(seen: Evidence, name: str, error_rate: float, count: float) -> str:
    if not seen.kind.takes_labels:
        return f"For {name}, only {1 - error_rate:.1%} of {count:,.0f} events passed unflagged"
    if seen.kind.defers:
        return f"For {name}, {error_rate:.1%} of {count:,.0f} were wrongly decided"
    return f"For {name}, regions covered only {1 - error_rate:.1%} of {count:,.0f} labels"
