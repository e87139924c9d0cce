"""Names a skewed clock, where labels are lost because their times and their events' disagree."""

from collections.abc import Collection

from stream_cp.engine.stats import Stats
from stream_cp.monitoring.formatting import duration
from stream_cp.plurals import counted

# A gap between the clocks counts only if this share of the labels is lost. Otherwise it does no harm.
_LOST_SHARE = 0.05


def clock_skew(stats: Stats) -> float | None:
    """The seconds by which the latest labels are stamped after the latest events, or before if negative.

    None unless that is over `labels.wait`, and labels are being lost.
    """
    lost = stats.tally["labels", "orphaned"] + stats.early_labels
    is_skewed = stats.timed and abs(stats.clock_gap) > stats.wait and lost > _LOST_SHARE * stats.labels
    return stats.clock_gap if is_skewed else None


def skew_advice(partitions: Collection[Stats]) -> str | None:
    """What shows that a clock is to blame for the lost labels, and what to check. None if nothing does."""
    ahead = sum(each.tally["late_labels", "clock"] for each in partitions)
    if skew := max(filter(None, map(clock_skew, partitions)), key=abs, default=None):
        side = "after" if skew > 0 else "before"
        seen = f"The latest labels are stamped {duration(abs(skew))} {side} the latest events"
    elif ahead > sum(each.tally["labels", "orphaned"] for each in partitions) / 2:
        labels_were = counted(ahead, "label was", "labels were")
        seen = f"{labels_were} stamped more than labels.wait after the latest events"
    else:
        return None
    config = next(iter(partitions)).config
    paths = {"events.time": config.events.time, "labels.time": config.labels.time}
    fields = "".join(f", and the field {path!r} of {key}" for key, path in paths.items() if path)
    otherwise = "raise labels.wait" if ahead else "check that events.id and labels.id find the same ids"
    return (
        f"{seen}, so a clock may be skewed: check the two producers' clocks{fields}. If the times are right,"
        f" {otherwise}"
    )
