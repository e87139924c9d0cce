"""The line of `stream-cp check` on how long new pools take to warm up, and how to shorten that."""

from collections import Counter
from collections.abc import Sequence

from stream_cp.check import Finding
from stream_cp.check.sizing import PendingEstimate
from stream_cp.engine.operator import Operator
from stream_cp.formats.records import Record
from stream_cp.monitoring.formatting import duration
from stream_cp.plurals import counted

# A warm-up that takes this much longer than a label does, in seconds, gets a warning.
_LONG = 86_400
# It lasts until pools are warm for this share of the events or, by label, for every class.
_MOST_EVENTS = 0.9


def warm_up(
    operator: Operator,
    size: PendingEstimate,
    labelled: Sequence[tuple[Record, Record]],
    delay: float,
    tasks: int,
) -> Finding:
    """`labelled` has the sample's events with their labels, whose usual delay that is."""
    config, needed = operator.config, operator.kind.template.scores_needed
    is_grouped = bool(config.events.groups) and not config.calibration.fallback
    share = 1 / size.variants
    if is_grouped:
        counts = Counter(event.group for event, _ in labelled)
        ranked = sorted((counts[event.group] for event, _ in labelled), reverse=True)
        share *= ranked[int(_MOST_EVENTS * len(ranked))] / len(ranked)
    if config.calibration.by_label:
        classes = Counter(label.label for _, label in labelled)
        sent = size.labelled if config.labels.default is not None else 1
        share *= sent * min(classes.values()) / len(labelled)
    labels = needed * tasks / max(share, 1e-12)
    rate = size.events_per_second * config.labels.audit_fraction
    seconds = labels / max(rate * (size.labelled if config.labels.default is None else 1), 1e-12)
    remedies = ["start with --warm-start", *["use fewer partitions"] * (tasks > 1)]
    remedies += ["set calibration.fallback = true"] * is_grouped
    text = (
        f"New pools take about {duration(max(delay, operator.tables.maturity) + seconds)}, and"
        f" {counted(round(labels), 'label')}: each needs {needed:,}, on {counted(tasks, 'partition')}. To"
        f" shorten that, {', or '.join(remedies)}."
    )
    return Finding("warn" if seconds > _LONG else "ok", "Warm-up", text)
